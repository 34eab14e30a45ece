"""How teams share one API process: its memory, its connections and the time of its event loop."""

import asyncio
import gc
import re
import time
import types
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any

from starlette.types import Message, Scope, Send

from tickwell.api.shapes import BATCH_PATHS, SMALL_BYTES
from tickwell.model.errors import Unavailable

AT_ONCE = 4
WAIT_S = 25

_LOG = re.compile(r"/v1/runs/[^/]*/logs")  # it may be followed for hours
_LARGE_ANSWER = 256 * 1024
_READ_WITHIN_S = 20
_LONG_STEP_S = 0.002
_REST_PER_COST = 0.5
_COMPANY_S = 1
"""After another team's latest step. Resting can halve the speed of a team's batches."""
_COLLECT_AFTER_BYTES = 4 << 20


class Allowance:
    """So many bytes in hand for each team, in order of arrival. What is larger goes alone."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lines: dict[Hashable, deque[tuple[int, asyncio.Event]]] = {}

    @asynccontextmanager
    async def taking(self, team: Hashable, size: int = 0) -> AsyncIterator[None]:
        line = self._lines.setdefault(team, deque())
        line.append(place := (max(size, self.size // AT_ONCE), asyncio.Event()))
        self._admit(line)
        try:
            try:
                await asyncio.wait_for(place[1].wait(), None if place[1].is_set() else WAIT_S)
            except TimeoutError:
                raise Unavailable(
                    f"the team's other requests kept this one waiting for {WAIT_S} s; "
                    "send fewer at a time"
                ) from None
            yield
        finally:
            line.remove(place)
            self._admit(line)
            if not line:
                del self._lines[team]

    def _admit(self, line: deque[tuple[int, asyncio.Event]]) -> None:
        in_hand = 0
        for size, admitted in line:
            if in_hand and in_hand + size > self.size:
                return
            in_hand += size
            admitted.set()


class LoopTime:
    """After one of a team's requests has held the loop, all of them rest for a moment.

    A request takes some tens of passes of the loop. Without the rest, another team's would wait
    in each of those for a long step of every one of this team's.
    """

    def __init__(self) -> None:
        self._rest_until: dict[Hashable, float] = {}
        self._latest_team: Hashable = None
        self._company_until = 0.0

    @types.coroutine
    def metered(self, team: Hashable, work: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """Await `work`, timing each of its steps. A team that is alone here never rests."""
        thrown: BaseException | None = None
        while True:
            try:
                while not thrown and (rest_s := self._rest_s(team)):
                    yield from asyncio.sleep(rest_s).__await__()
            except BaseException as error:
                thrown = error
            began = time.thread_time()
            try:
                awaited = work.throw(thrown) if thrown else work.send(None)
            except StopIteration:
                return
            finally:
                self._charge(team, time.thread_time() - began)
            try:
                thrown = None
                yield awaited
            except BaseException as error:
                thrown = error

    def _charge(self, team: Hashable, cost_s: float) -> None:
        now = time.monotonic()
        if self._latest_team not in (None, team):
            self._company_until = now + _COMPANY_S
        self._latest_team = team
        if cost_s > _LONG_STEP_S and now < self._company_until:
            self._rest_until[team] = now + cost_s * _REST_PER_COST

    def _rest_s(self, team: Hashable) -> float:
        if team in self._rest_until:
            if (rest_s := self._rest_until[team] - time.monotonic()) > 0:
                return max(rest_s, 0.001)  # the loop's timers are no finer
            del self._rest_until[team]
        return 0


class Shares:
    def __init__(self, body_bytes: int) -> None:
        self._bodies = Allowance(body_bytes)
        self._reads = Allowance(AT_ONCE)
        self._time = LoopTime()
        self._uncollected = 0

    async def serve(
        self,
        team: Hashable,
        scope: Scope,
        size: int,
        handle: Callable[[Send], Coroutine[Any, Any, None]],
        send: Send,
    ) -> None:
        """Small writes never wait: creates are quick only when many come together."""
        path = scope["path"]
        if path.endswith(":apply"):  # however small, its answer may quote 16 MB of old jobs
            turn = self._bodies.taking(team, self._bodies.size)
        elif size > SMALL_BYTES or path in BATCH_PATHS:
            turn = self._bodies.taking(team, size)
        elif path.endswith(":preview") or (scope["method"] == "GET" and not _LOG.fullmatch(path)):
            turn = self._reads.taking(team)
        else:
            return await self._time.metered(team, handle(send))
        async with turn:
            self._collect_before(size)
            return await self._time.metered(team, handle(_until_read(send)))

    def _collect_before(self, size: int) -> None:
        """A refusal leaves its body in a cycle, and the collector counts objects, not bytes."""
        if self._uncollected > _COLLECT_AFTER_BYTES:
            self._uncollected = 0
            gc.collect()
        self._uncollected += size


def _until_read(send: Send) -> Send:
    """A large answer is in our memory until the client has taken it, so its turn lasts so long."""

    async def send_and_wait(message: Message) -> None:
        if len(message.get("body", b"")) < _LARGE_ANSWER or message.get("more_body"):
            return await send(message)
        await send({**message, "more_body": True})
        with suppress(TimeoutError):  # The server then closes the connection.
            await asyncio.wait_for(send({"type": "http.response.body"}), _READ_WITHIN_S)
        return None

    return send_and_wait
