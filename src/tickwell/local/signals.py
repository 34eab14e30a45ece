"""What signals mean to `serve` and to each role."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

from tickwell.settings import Settings

_LONGEST_RUN_S = 7 * 24 * 3600
_HURRY_S = 2


class Shutdown:
    """SIGTERM or Ctrl-C sets `stop`. A Ctrl-C after that sets `hurry`.

    A second SIGTERM means nothing more, as `timeout` and service managers often send two.
    """

    def __init__(self) -> None:
        self.stop = asyncio.Event()
        self.hurry = asyncio.Event()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self.stop.set)
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            loop.add_signal_handler(signal.SIGHUP, self.stop.set)

    def _interrupt(self) -> None:
        (self.hurry if self.stop.is_set() else self.stop).set()


async def run_until_signalled(
    role: Callable[[asyncio.Event], Coroutine[Any, Any, None]], settings: Settings
) -> None:
    """Run one role. SIGUSR1 stops it too, but lets its runs take as long as they need."""
    shutdown = Shutdown()

    def retire() -> None:
        settings.drain_s = _LONGEST_RUN_S
        shutdown.stop.set()

    async def cut_short() -> None:
        await shutdown.hurry.wait()
        settings.drain_s = 0
        await asyncio.sleep(_HURRY_S)
        running.cancel()

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, retire)
    running = asyncio.create_task(role(shutdown.stop))
    cutting = asyncio.create_task(cut_short())
    await asyncio.wait([running])
    cutting.cancel()
    if not running.cancelled():
        running.result()
