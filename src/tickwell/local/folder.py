"""The data folder: its lock and its keys."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import SecretStr

from tickwell.local.private_files import write_private
from tickwell.model.errors import Conflict, Misconfigured
from tickwell.settings import SHORTEST_KEY

KeyName = Literal["admin_token", "secret_key"]


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Make the folder if need be, and hold it. The kernel lets go when the process ends."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = (self.path / "lock").open("a+")
        except OSError as error:
            raise Misconfigured(
                f"Cannot use {self.path} as the data folder: {error.strerror}. "
                "Choose another with --data-dir"
            ) from None
        with file:
            file.seek(0)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(
                    f"The data folder {self.path} is in use by process {file.read()}. "
                    "Stop that one, or choose another folder with --data-dir"
                ) from None
            # Root would get in, and leave files behind that the folder's own user cannot open.
            if os.geteuid() == 0 and (owner := os.fstat(file.fileno()).st_uid) != 0:
                raise Misconfigured(
                    f"The data folder {self.path} belongs to the user with id {owner}. "
                    "Run this as that user, not as root"
                )
            file.truncate(0)
            print(os.getpid(), end="", file=file, flush=True)
            yield

    def key_file(self, name: KeyName) -> Path:
        return self.path / name.replace("_", "-")

    def read_key(self, name: KeyName) -> SecretStr | None:
        try:
            key = self.key_file(name).read_text(errors="replace").strip()
        except FileNotFoundError:
            return None
        if len(key) < SHORTEST_KEY:
            raise Misconfigured(f"{self.key_file(name)} must hold 32 characters or more")
        return SecretStr(key)

    def store_key(self, name: KeyName, key: SecretStr) -> None:
        write_private(self.key_file(name), key.get_secret_value() + "\n")

    def make_key(self, name: KeyName) -> SecretStr:
        key = SecretStr(secrets.token_hex(32))
        self.store_key(name, key)
        return key
