"""Answers that may be a moment old."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_ENTRIES = 10_000


class Cache(Generic[K, V]):
    """Those who ask at the same time share one load. A failure is not kept."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: dict[K, tuple[float, asyncio.Task[V]]] = {}

    async def get(self, key: K, load: Callable[[], Coroutine[Any, Any, V]]) -> V:
        now = time.monotonic()
        expires, task = self._entries.get(key, (now, None))
        if task is None or now >= expires or _failed(task):
            if len(self._entries) >= _MAX_ENTRIES:
                self.clear()
            task = asyncio.create_task(load())
            self._entries[key] = (now + self._seconds, task)
        return task.result() if task.done() else await asyncio.shield(task)

    def clear(self) -> None:
        """Also forgets loads that are under way: they may have read the old state."""
        self._entries.clear()


def _failed(task: asyncio.Task[Any]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)
