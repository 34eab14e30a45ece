"""The private PostgreSQL of local mode, under the data folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tickwell.local.binaries import Binaries, installed
from tickwell.local.fetch import fetch
from tickwell.local.postmaster import Postmaster
from tickwell.local.private_files import sync_folder
from tickwell.local.tuning import configuration, usable_memory
from tickwell.model.errors import Misconfigured

FETCHED_MAJOR = 18
_SOCKET = ".s.PGSQL.5432"
_LONGEST_SOCKET_PATH = 103
_LARGEST_LOG = 10 * 2**20

# The only way in is a socket in the database's own folder, which has mode 700.
_SOCKET_ONLY = {"listen_addresses": "", "unix_socket_directories": ".", "port": 5432}


class PrivateDatabase:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "postgres"
        self.fetched_to = data_dir / "postgres-programs"
        self._log = data_dir / "postgres.log"

    @property
    def major(self) -> int | None:
        """The version that made the database, and the only one that can run it."""
        try:
            return int((self.folder / "PG_VERSION").read_text())
        except FileNotFoundError:
            return None

    def advice(self) -> str | None:
        """How to move on, if the machine has a newer version than the database."""
        newest = max(binaries.major for binaries in installed(fetched_to=self.fetched_to))
        if self.major is None or newest <= self.major:
            return None
        return (
            f"The database stays on PostgreSQL {self.major}. To move it to {newest}, stop, run "
            "`tickwell backup FILE`, then `tickwell restore FILE --data-dir NEW_FOLDER`."
        )

    @contextmanager
    def running(self) -> Iterator[Postmaster]:
        """Start it, after making it if need be. The caller holds the data folder's lock."""
        binaries = self._binaries()
        if self.major is None:
            self._create(binaries)
        if self._log.exists() and self._log.stat().st_size > _LARGEST_LOG:
            self._log.replace(self._log.with_suffix(".log.1"))
        (self.folder / "postgresql.conf").write_text(configuration(usable_memory()))
        postmaster = Postmaster(binaries, self.folder, self._log, _SOCKET_ONLY)
        try:
            postmaster.start()
            yield postmaster
        finally:
            postmaster.stop()

    @contextmanager
    def url(self) -> Iterator[str]:
        """A URL that this user's processes can connect to while the block lasts."""
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            host = str(self.folder)
            # Drivers split a host at commas, and the kernel refuses a long path to a socket.
            if "," in host or len(bytes(self.folder / _SOCKET)) > _LONGEST_SOCKET_PATH:
                host = f"/proc/{os.getpid()}/fd/{handle}"
            if not Path(host).exists():
                raise Misconfigured(f"{self.folder} is too long a path; choose a short --data-dir")
            yield f"postgresql://tickwell@/tickwell?host={quote(host)}&port=5432"
        finally:
            os.close(handle)

    def _binaries(self) -> Binaries:
        major = self.major
        for binaries in installed(fetched_to=self.fetched_to):
            if major in (None, binaries.major):
                return binaries
        return fetch(major or FETCHED_MAJOR, self.fetched_to)

    def _create(self, binaries: Binaries) -> None:
        if self.folder.exists() and any(self.folder.iterdir()):
            raise Misconfigured(f"{self.folder} holds files but no database; move it away")
        # Made under another name, so that a first start that is cut short leaves nothing half made.
        draft = self.folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        Postmaster(binaries, draft, self._log, {}).initialise(
            "CREATE ROLE tickwell LOGIN",
            "CREATE DATABASE tickwell OWNER tickwell",
        )
        draft.rename(self.folder)
        sync_folder(self.folder.parent)
