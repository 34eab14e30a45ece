"""Run pg_dump, pg_restore and psql."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from tickwell.local.binaries import Binaries, installed
from tickwell.local.fetch import fetch
from tickwell.model.errors import Unavailable

_PASSWORD_BEFORE_HOST = re.compile(r"^([a-z]+://[^:/?]*):([^/?]*)(@)")
_PASSWORD_IN_QUERY = re.compile(r"([?&])password=([^&]*)()&?")
_HEADER_LINES = 20


def client_programs(major: int, fetched_to: Path) -> Binaries:
    """The oldest that can read this version, as newer ones write SQL that it may not know."""
    able = [b for b in installed("pg_dump", fetched_to=fetched_to) if b.major >= major]
    return able[-1] if able else fetch(major, fetched_to)


def dump(programs: Binaries, url: str, snapshot_id: str, output: IO[bytes]) -> None:
    options = ["--format=custom", "--schema=tickwell", f"--snapshot={snapshot_id}"]
    with _running(programs, "pg_dump", options, url) as (_, dumped):
        shutil.copyfileobj(dumped, output)


def load(programs: Binaries, url: str, dumped: IO[bytes], last_statement: str) -> None:
    """Load a dump and run one more statement, all or nothing.

    The commit is ours to send: psql's --single-transaction would also commit a script that ended
    because this process was killed.
    """
    psql = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}"]
    pg_restore = ["--file=-", "--no-owner", "--no-privileges", "--no-tablespaces"]
    with _running(programs, "psql", psql, url) as (server, _), ThreadPoolExecutor(1) as thread:
        server.write(b"BEGIN;\n")
        with _running(programs, "pg_restore", pg_restore) as (archive, script):
            thread.submit(_feed, dumped, archive)
            for _line in range(_HEADER_LINES):
                # Programs of version 17 and later set this, and older servers refuse it.
                if not (line := script.readline()).startswith(b"SET transaction_timeout"):
                    server.write(line)
            shutil.copyfileobj(script, server)
        server.write(f"{last_statement};\nANALYZE tickwell.jobs;\nCOMMIT;\n".encode())


def without_password(url: str) -> tuple[str, dict[str, str]]:
    """A URL that is fit for a command line, which any user can read, and the variables for it."""
    env = {}
    for pattern in (_PASSWORD_BEFORE_HOST, _PASSWORD_IN_QUERY):
        if found := pattern.search(url):
            env["PGPASSWORD"] = unquote(found[2])
            url = pattern.sub(r"\1\3", url).rstrip("?&")
    return url, env


def _feed(source: IO[bytes], pipe: IO[bytes]) -> None:
    with pipe:
        shutil.copyfileobj(source, pipe)


@contextlib.contextmanager
def _running(
    programs: Binaries, name: str, options: list[str], url: str | None = None
) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yields the program's input and output. If it fails, raises with its own words."""
    command = [programs.path(name), *options]
    env = {"PGCONNECT_TIMEOUT": "10", "PGTARGETSESSIONATTRS": "read-write"} | dict(os.environ)
    if url:
        url, password = without_password(url)
        command += ["--no-password", f"--dbname={url}"]
        env |= password
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        )
        assert process.stdin and process.stdout
        try:
            with process:
                yield process.stdin, process.stdout
        except BrokenPipeError:
            # Unless this program has a complaint, the broken pipe was another's.
            if process.wait() <= 0:
                raise
        if process.wait() != 0:
            errors.seek(0)
            raise Unavailable(f"{name} failed: {errors.read().decode(errors='replace').strip()}")
