"""Keep child processes running, and stop them in good order."""

import asyncio
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from tickwell.local.child import Child

log = structlog.get_logger()

SILENT_FOR_S = 60
_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 15
_STEADY_AFTER_S = 30
_KILL_AFTER_S = 5


class Supervised:
    """A process that is started again when it ends, or stops touching its liveness file."""

    def __init__(
        self, name: str, launch: Callable[[], Child], liveness_file: Path | None = None
    ) -> None:
        self.name = name
        self._launch = launch
        self._liveness_file = liveness_file
        self._wait_s = _FIRST_WAIT_S
        self._restart_at: float | None = None
        self._start(time.monotonic())

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    @property
    def has_shown_life(self) -> bool:
        return self._liveness_file is None or self._liveness_file.exists()

    def tend(self, now: float) -> None:
        """One pass of supervision; `now` is monotonic time."""
        status = self.child.poll()
        if status is None:
            self._kill_if_silent(now)
        elif self._restart_at is None:
            if now - self._started_at > _STEADY_AFTER_S:
                self._wait_s = _FIRST_WAIT_S
            log.warning(
                "process ended", process=self.name, status=status, restart_in_s=self._wait_s
            )
            self._restart_at = now + self._wait_s
            self._wait_s = min(2 * self._wait_s, _LONGEST_WAIT_S)
        elif now >= self._restart_at:
            self._restart_at = None
            self._start(now)

    def _start(self, now: float) -> None:
        self._started_at = self._touched_at = now
        self._touch = 0
        if self._liveness_file:
            self._liveness_file.unlink(missing_ok=True)
        self.child = self._launch()

    def _kill_if_silent(self, now: float) -> None:
        # The file's age would count the hours that a laptop slept, so watch for a change instead.
        if self._liveness_file is None or not self.has_shown_life:
            return
        touch = self._liveness_file.stat().st_mtime_ns
        if touch != self._touch:
            self._touch, self._touched_at = touch, now
        elif now - self._touched_at > SILENT_FOR_S:
            log.error("process is stuck, so it is killed", process=self.name)
            self.child.send(signal.SIGKILL)


async def stop_all(
    processes: Sequence[Supervised], patience_s: float, hurry: asyncio.Event
) -> None:
    """Ask with SIGTERM; when patience ends or `hurry` is set, insist with SIGINT; then kill."""
    stages = (
        (signal.SIGTERM, patience_s, hurry),
        (signal.SIGINT, _KILL_AFTER_S, None),
        (signal.SIGKILL, _KILL_AFTER_S, None),
    )
    for number, seconds, cut_short in stages:
        for process in processes:
            process.child.send(number)
        deadline = time.monotonic() + seconds
        while any(process.running for process in processes) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            if cut_short and cut_short.is_set():
                break
