"""A child process that does not outlive its parent."""

import signal
import subprocess
from collections.abc import Sequence
from typing import Any

# The parent holds the only writing end of this shell's input, so `read` returns when the parent
# is gone, however it went. Unlike prctl's death signal, that works on macOS, survives a change of
# user, and does not fire when the thread that started the child ends.
_WATCH = 'read -r _ || kill -s "$1" "$2" 2>/dev/null'


class Child:
    """Runs in a session of its own, so that Ctrl-C reaches it only when the parent says so."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        when_orphaned: signal.Signals = signal.SIGKILL,
        **popen: Any,
    ) -> None:
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, start_new_session=True, **popen
        )
        self.pid = self._process.pid
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "watch", when_orphaned.name[3:], str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )

    def poll(self) -> int | None:
        """The exit status, negative for a signal; None while it runs."""
        status = self._process.poll()
        if status is not None:
            self._dismiss_watcher()
        return status

    def wait(self, timeout: float | None = None) -> int:
        status = self._process.wait(timeout)
        self._dismiss_watcher()
        return status

    def send(self, number: signal.Signals) -> None:
        """Does nothing once the process has ended."""
        self._process.send_signal(number)

    def _dismiss_watcher(self) -> None:
        # The process id is free to be used again from here on.
        if self._watcher.returncode is None:
            self._watcher.kill()
            self._watcher.communicate()
