"""A backup file: a zip of one pg_dump for each database, and a manifest.

A zip has checksums and ends with its index, so a file that is damaged or cut off shows it.
"""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from tickwell.model.errors import Invalid

MANIFEST = "tickwell-backup.json"


class Manifest(BaseModel):
    format: Literal[1] = 1
    taken_at: AwareDatetime
    key_check: str
    """A known text, encrypted with the installation's secret key."""
    pg_dump_majors: dict[str, int]
    """By the name of each database."""


def dump_name(database: str) -> str:
    return f"{database}.dump"


def is_backup(path: Path) -> bool:
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()


@contextmanager
def open_checked(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Reads the whole file once before it yields."""
    damaged = Invalid(f"{path} is cut off, damaged, or not a Tickwell backup")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            dumps = {dump_name(name) for name in ("home", *manifest.pg_dump_majors)}
            if archive.testzip() or not dumps <= set(archive.namelist()):
                raise damaged
    # The last two are for a file that was packed again: compressed, or with a password.
    except (zipfile.BadZipFile, KeyError, EOFError, zlib.error, RuntimeError):
        raise damaged from None
    except ValidationError as error:
        if any(each["type"] == "literal_error" for each in error.errors()):
            raise Invalid(f"{path} is in a format of a later Tickwell; upgrade") from None
        raise damaged from None
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}") from None
    with zipfile.ZipFile(path) as archive:
        yield archive, manifest
