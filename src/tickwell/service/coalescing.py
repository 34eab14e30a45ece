"""Turning requests that arrive together into one batch."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from tickwell.model.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

_MAX_BATCH = 500

_Waiter = tuple[Any, asyncio.Future[Any]]
_Work = Callable[[list[Any]], Awaitable[list[Any]]]


class Coalescer:
    """A lone item goes at once. Those that come meanwhile under its key go together next."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, tuple[list[_Waiter], asyncio.Task[None]]] = {}

    async def submit(
        self, key: Hashable, item: T, work: Callable[[list[T]], Awaitable[list[R]]]
    ) -> R:
        """`work` does all of a batch or none of it, and is the same for all under one key."""
        if key not in self._lines:
            self._lines[key] = ([], asyncio.create_task(self._serve(key, work)))
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._lines[key][0].append((item, answer))
        return await answer

    async def _serve(self, key: Hashable, work: _Work) -> None:
        line, _ = self._lines[key]
        try:
            while batch := line[:_MAX_BATCH]:
                del line[:_MAX_BATCH]
                await _answer(batch, work)
        finally:
            del self._lines[key]


async def _answer(batch: list[_Waiter], work: _Work) -> None:
    try:
        results = await work([item for item, _ in batch])
    except Exception as error:
        # After an outage the batch may have committed, so it must not be tried again.
        if len(batch) > 1 and not isinstance(error, Unavailable):
            # One item's refusal is not its neighbours': halve the batch until it stands alone.
            await _answer(batch[: len(batch) // 2], work)
            await _answer(batch[len(batch) // 2 :], work)
            return
        for _, answer in batch:
            if not answer.done():
                answer.set_exception(error)
    else:
        for (_, answer), result in zip(batch, results, strict=True):
            if not answer.done():
                answer.set_result(result)
