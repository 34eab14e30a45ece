"""Find PostgreSQL's programs on this machine."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OLDEST_MAJOR = 15

# Debian, Red Hat and Homebrew keep each version's programs off PATH.
_USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


@dataclass(frozen=True)
class Binaries:
    folder: Path
    major: int

    def path(self, program: str) -> str:
        return str(self.folder / program)


def installed(program: str = "postgres", *, fetched_to: Path | None = None) -> list[Binaries]:
    """Every supported PostgreSQL here that has this program, newest first."""
    folders = dict.fromkeys(path.resolve().parent for path in _places(program, fetched_to))
    found = (Binaries(folder, _major_of(folder / program)) for folder in folders)
    return sorted((b for b in found if b.major >= OLDEST_MAJOR), key=lambda b: -b.major)


def _places(program: str, fetched_to: Path | None) -> Iterator[Path]:
    for pattern in _USUAL_FOLDERS:
        yield from Path("/").glob(f"{pattern}/{program}")
    if on_path := shutil.which(program):
        yield Path(on_path)
    if fetched_to:
        # The marker is written last: without it, the fetch was cut short.
        yield from (marker.parent / "bin" / program for marker in fetched_to.glob("*/complete"))


def _major_of(program: Path) -> int:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(version[1]) if version else 0
