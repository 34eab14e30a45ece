"""What a request to the API must pass before it is routed: token, rate, its team's turn and size.

The token comes first, so that a stranger cannot make us read a body.
"""

import asyncio
import time
from collections.abc import Hashable
from datetime import datetime
from functools import partial

from fastapi import Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tickwell.api.problems import problem, refusal
from tickwell.api.rate_limit import RateLimit
from tickwell.api.shapes import BATCH_PATHS, check_item_count
from tickwell.api.sharing import Shares
from tickwell.console.errors import as_page
from tickwell.model.attempt import AttemptKey
from tickwell.model.errors import TickwellError
from tickwell.model.times import format_instant
from tickwell.service.caller import Caller, Unauthenticated
from tickwell.service.context import Context
from tickwell.service.teams.authentication import authenticate

MAX_BODY_MB, MAX_BATCH_MB = 1, 16
MAX_FORM_MB = 4
"""A browser may send each byte of a job as three."""
BODY_TIMEOUT_S = 30
ATTEMPT_ROUTES = "/v1/attempt:"

_AGENT_ROUTES = "/v1/agent:"
_JSON = (b"content-type", b"application/json")
_CLOSE = {"Connection": "close"}


def needs_token(path: str) -> bool:
    return path.startswith(("/v1/", "/metrics"))


class _Refused(Exception):
    def __init__(self, answer: Response) -> None:
        self.answer = answer


class Gate:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app = app
        self._context = context
        self._rate = RateLimit(context.settings.rate_limit)
        self._shares = Shares(MAX_BATCH_MB << 20)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        try:
            if not needs_token(scope["path"]):
                return await self._serve(scope, headers, receive, send)
            sharer: Hashable
            if scope["path"].startswith(ATTEMPT_ROUTES):
                key = scope["attempt"] = self._admit_receiver(headers)
                sharer = "receivers", key.run.job_id
            else:
                identify = scope["identify"] = partial(self._identify, headers)
                caller = scope["caller"] = await identify()
                self._count(caller.token_id)
                # A team's batches must not cost its agents their leases.
                sharer = caller.team.team_id, scope["path"].startswith(_AGENT_ROUTES)
                if caller.expires_soon_at:
                    send = _warning_of(caller.expires_soon_at, send)
            # Every body is JSON, whatever `curl -d` calls it.
            scope["headers"] = [_JSON, *scope["headers"]]
            serve = partial(self._serve, scope, headers, receive)
            await self._shares.serve(
                sharer, scope, _expected_size(scope["path"], headers), serve, send
            )
        except TickwellError as error:
            return await refusal(error)(scope, receive, send)
        except _Refused as refused:
            if b"text/html" in headers.get(b"accept", b"") and not needs_token(scope["path"]):
                refused.answer = as_page(refused.answer)
            return await refused.answer(scope, receive, send)
        except ClientDisconnect:
            return None

    async def _serve(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        if b"content-length" in headers or b"transfer-encoding" in headers:
            body = await _read_body(scope["path"], headers, receive)
            if needs_token(scope["path"]) and not scope["path"].endswith(":log"):
                await check_item_count(body)
            receive = _replaying(body, receive)
        await self._app(scope, receive, send)

    async def _identify(self, headers: dict[bytes, bytes]) -> Caller:
        team = headers.get(b"tickwell-team", b"").decode(errors="replace")
        return await authenticate(self._context, _bearer(headers), team)

    def _admit_receiver(self, headers: dict[bytes, bytes]) -> AttemptKey:
        if not (key := self._context.attempt_tokens.read(_bearer(headers))):
            raise Unauthenticated("this route takes only a callback's Tickwell-Attempt-Token")
        self._count(str(key.fence_token))
        return key

    def _count(self, token_id: str) -> None:
        if not self._rate.admits(token_id, time.monotonic()):
            detail = (
                f"a token may make {self._rate.per_second:,} requests a second "
                "(TICKWELL_RATE_LIMIT); slow down, or create jobs in batches"
            )
            raise _Refused(problem(429, detail, headers={"Retry-After": "1"}))


def _bearer(headers: dict[bytes, bytes]) -> str:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token.strip():
        raise Unauthenticated("send your token in the header Authorization: Bearer TOKEN")
    return token.strip().decode(errors="replace")


def _warning_of(expires_at: datetime, send: Send) -> Send:
    header = (b"tickwell-token-expires-at", format_instant(expires_at).encode())

    async def send_with_warning(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], header]
        await send(message)

    return send_with_warning


def _limit_mb(path: str) -> int:
    if path.startswith("/jobs/"):
        return MAX_FORM_MB
    return MAX_BATCH_MB if path in BATCH_PATHS else MAX_BODY_MB


def _expected_size(path: str, headers: dict[bytes, bytes]) -> int:
    if b"transfer-encoding" in headers:
        return _limit_mb(path) << 20
    declared = headers.get(b"content-length", b"")
    _check_size(size := int(declared) if declared.isdigit() else 0, _limit_mb(path))
    return size


async def _read_body(path: str, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    limit_mb = _limit_mb(path)
    _expected_size(path, headers)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while (message := await receive())["type"] == "http.request":
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                _check_size(size, limit_mb)
                if not message.get("more_body"):
                    return b"".join(chunks)
    except TimeoutError:
        detail = f"the body must arrive within {BODY_TIMEOUT_S} s; send less at a time"
        raise _Refused(problem(408, detail, headers=_CLOSE)) from None
    raise ClientDisconnect


def _check_size(size: int, limit_mb: int) -> None:
    if size > limit_mb * 1024 * 1024:
        raise _Refused(problem(413, f"the request is too large: the limit is {limit_mb} MB"))


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
