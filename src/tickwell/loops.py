"""Running duties over and over, through any failure, and telling when one is stuck."""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self

import structlog

from tickwell.model.errors import Unavailable

log = structlog.get_logger()

STUCK_AFTER_S = 120
_RETRY_AFTER_S = 0.5

Duty = Callable[[], Awaitable[float | None]]
"""One pass of a loop. It may return how many seconds to wait, in place of the usual interval."""


def new_process_id() -> str:
    """A name for this start of this process. It is kept with every run, so it is short."""
    return f"{socket.gethostname().partition('.')[0][-32:]}-{os.getpid()}-{secrets.token_hex(3)}"


async def wait(event: asyncio.Event, seconds: float) -> None:
    """Sleep, unless the event comes first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Loops:
    """A set of loops that end together."""

    def __init__(self, liveness_file: Path | None = None) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        self._branches: list[Loops] = []
        self._prefix = ""
        self._pass_began: dict[str, float] = {}
        self._liveness_file = liveness_file

    async def __aenter__(self) -> Self:
        if self._liveness_file:
            self.start("liveness", self._show_life, every_s=2)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self) -> None:
        # A library can swallow a cancellation, or turn it into an error that the loop survives.
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=_RETRY_AFTER_S)
        for branch in self._branches:
            await branch.end()

    def branch(self, name: str) -> "Loops":
        """Loops that end with these, and can also be ended by themselves."""
        branch = Loops()
        branch._prefix, branch._pass_began = f"{name}: ", self._pass_began
        self._branches.append(branch)
        return branch

    def start(
        self, name: str, duty: Duty, *, every_s: float, wake: asyncio.Event | None = None
    ) -> None:
        """Do the duty now, and again after each interval or whenever `wake` is set."""
        name = self._prefix + name
        self._tasks.append(asyncio.create_task(self._repeat(name, duty, every_s, wake), name=name))

    async def _repeat(
        self, name: str, duty: Duty, every_s: float, wake: asyncio.Event | None
    ) -> None:
        failure = None
        while True:
            if wake:
                wake.clear()
            self._pass_began[name] = time.monotonic()
            try:
                pause = await duty()
            except Exception as error:
                # An outage is one line, not one for each pass.
                if type(error) is not failure:
                    unforeseen = not isinstance(error, Unavailable)
                    log.error("duty failed", duty=name, error=str(error), exc_info=unforeseen)
                failure = type(error)
                await asyncio.sleep(max(_RETRY_AFTER_S, min(every_s, 30) / 10))
                continue
            finally:
                self._pass_began.pop(name, None)
            if failure:
                log.info("duty works again", duty=name)
                failure = None
            pause = every_s if pause is None else max(pause, 0)
            await (wait(wake, pause) if wake and pause else asyncio.sleep(pause))

    async def _show_life(self) -> None:
        oldest = min(self._pass_began.values())
        if self._liveness_file and time.monotonic() - oldest < STUCK_AFTER_S:
            self._liveness_file.touch()
