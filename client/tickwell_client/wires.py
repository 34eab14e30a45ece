"""How one body of code serves both clients.

Every call is written once, as a coroutine that waits only through a wire. `AsyncClient` hands the
coroutine to its caller. The wire of `Client` blocks where the other would suspend, so there the
coroutine runs to its end in one step, and needs no event loop.
"""

from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterator
from time import sleep
from typing import Any, TypeVar

import httpx

from tickwell_client.errors import Misconfigured

T = TypeVar("T")


class Blocking:
    def __init__(self, **options: Any) -> None:
        self.http = httpx.Client(**options)

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        response = self.http.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def pieces(self, response: httpx.Response) -> AsyncIterator[bytes]:
        try:
            for piece in response.iter_bytes():
                yield piece
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        sleep(seconds)

    def result(self, call: Coroutine[Any, Any, T]) -> T:
        return _finish(call)

    def items(self, call: Coroutine[Any, Any, AsyncIterator[T]]) -> Iterator[T]:
        return _unroll(_finish(call))


class Awaiting:
    def __init__(self, **options: Any) -> None:
        self.http = httpx.AsyncClient(**options)
        self._loop: object = None

    def _keep_to_one_loop(self) -> None:
        """A connection of another loop would send the request, and only then fail."""
        import asyncio  # slow to import, and loaded by whoever gets here

        loop = asyncio.get_running_loop()
        self._loop = self._loop or loop
        if loop is not self._loop:
            raise Misconfigured(
                "This AsyncClient was first used in another event loop, so nothing was sent. "
                "Make one for each loop, such as each `asyncio.run`, or use Client"
            )

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        self._keep_to_one_loop()
        response = await self.http.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    async def pieces(self, response: httpx.Response) -> AsyncIterator[bytes]:
        try:
            async for piece in response.aiter_bytes():
                yield piece
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    def result(self, call: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return call

    async def items(self, call: Coroutine[Any, Any, AsyncIterator[T]]) -> AsyncIterator[T]:
        async for item in await call:
            yield item


def _finish(call: Awaitable[T]) -> T:
    try:
        next(call.__await__())
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a call of the blocking client waited for something other than its wire")


def _unroll(items: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield _finish(anext(items))
        except StopAsyncIteration:
            return
