"""What a container or a command prints: masked, passed to its log, and its end kept."""

from collections.abc import Callable, Mapping
from typing import Protocol

from tickwell.model.attempt import Attempt
from tickwell.targets.secrets import Masker

TAIL_BYTES = 4096


class Log(Protocol):
    async def write(self, data: bytes) -> None:
        """May slow a job that prints fast, but neither blocks it for good nor fails."""

    async def close(self) -> bool:
        """Whether everything has been stored."""


OpenLog = Callable[[Attempt], Log]


def note(text: str) -> bytes:
    """A line of our own in a job's log."""
    return f"\n[tickwell: {text}]\n".encode()


class Output:
    def __init__(self, log: Log, secrets: Mapping[str, str]) -> None:
        self._log = log
        self._masker = Masker(secrets)
        self.tail = b""

    async def write(self, data: bytes, *, last: bool = False) -> None:
        masked = self._masker.feed(data, last=last)
        self._keep(masked)
        await self._log.write(masked)

    async def close(self) -> None:
        await self.write(b"", last=True)
        if not await self._log.close():
            self._keep(note("the log store was down, so the stored log may lack its end"))

    def last_line(self) -> str:
        line = self.tail.strip().rpartition(b"\n")[2][-300:].decode(errors="replace")
        return "".join(filter(str.isprintable, line))

    def _keep(self, data: bytes) -> None:
        self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
