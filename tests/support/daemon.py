"""A third party's server, started for a test."""

import os
import signal
import time

import httpx

from tests.support.programs import require
from tickwell.local.child import Child

DEADLINE_S = 120


class Daemon:
    """Its environment is bare, so no proxy or credential of the developer's reaches it."""

    def __init__(self, folder, program, *arguments, env=None):
        self._log = folder / f"{program}.log"
        with self._log.open("ab") as output:
            self._child = Child(
                [str(require(program)), *map(str, arguments)],
                when_orphaned=signal.SIGTERM,
                stdout=output,
                stderr=output,
                cwd=folder,
                env={"PATH": os.environ["PATH"], "HOME": str(folder)} | (env or {}),
            )

    def wait_until(self, ready):
        deadline = time.monotonic() + DEADLINE_S
        while not ready():
            hopeful = self._child.poll() is None and time.monotonic() < deadline
            assert hopeful, f"{self._log.stem} is not ready:\n{self._log.read_text()[-3000:]}"
            time.sleep(0.05)

    def stop(self, how=signal.SIGKILL):
        self._child.send(how)
        self._child.wait(DEADLINE_S)


def answers(client, url):
    """Whether an httpx client gets anything but a server error."""
    try:
        return not client.get(url).is_server_error
    except httpx.TransportError:
        return False
