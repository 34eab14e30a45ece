"""Requests, repeated when that is safe, and lists, fetched a page at a time."""

import json
import logging
import random
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from tickwell_client.config import LOOPBACK
from tickwell_client.errors import (
    ApiError,
    Invalid,
    Misconfigured,
    Unreachable,
    not_understood,
    refusal,
)
from tickwell_client.records import Record
from tickwell_client.wires import Awaiting, Blocking

W = TypeVar("W", bound=Blocking | Awaiting)
R = TypeVar("R", bound=Record)

MAX_PAGE = 1000

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 30
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Session(Generic[W]):
    def __init__(
        self, wire: type[W], url: str, token: str, team: str | None, timeout: float, retries: int
    ) -> None:
        if team is not None and not re.fullmatch(r"[!-~]+", team):
            raise Invalid(f"{team!r} is not a team's name")
        self.url = url
        self._retries = retries
        self._warned_of_expiry = False
        headers = {"Authorization": f"Bearer {token}", "User-Agent": "tickwell-client"}
        self.wire: W = wire(
            base_url=url,
            headers=httpx.Headers(headers | ({"Tickwell-Team": team} if team else {}), "utf-8"),
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            verify=_trusted_authorities(),
            # A proxy from the environment would be handed the token, and look on its own machine.
            mounts={f"all://{f'[{host}]' if ':' in host else host}": None for host in LOOPBACK},
        )

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """The answer's JSON, or None if it is empty. The options are those of `send`."""
        return _json_of(await self.send(method, path, **options))

    async def items(
        self, record: type[R], path: str, key: str, limit: int | None, **filters: Any
    ) -> AsyncIterator[R]:
        """A list's items. Each page is fetched when the one before it has been used up."""
        params = filters | {"limit": min(limit or MAX_PAGE, MAX_PAGE)}
        while limit != 0:
            page = await self.call("GET", path, params=params)
            if not isinstance(page, dict) or key not in page:
                raise not_understood(f"is no list of {key}")
            for item in page[key][:limit]:
                yield record.read(item)
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]
            limit = None if limit is None else max(0, limit - len(page[key]))

    async def stream(self, path: str, params: Mapping[str, Any]) -> AsyncIterator[bytes]:
        """A body as it arrives, however long the silences in it."""
        patient = httpx.Timeout(self.wire.http.timeout.connect, read=None)
        response = await self.send("GET", path, params=params, timeout=patient, stream=True)
        try:
            async for piece in self.wire.pieces(response):
                yield piece
        except httpx.RequestError as error:
            raise Unreachable(f"The answer of {self.url} broke off: {error}") from error

    async def send(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        timeout: float | httpx.Timeout | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        """A POST or PATCH that may have taken effect is sent again only if it is `repeatable`."""
        request = self._build(method, path, body, params or {}, headers or {}, timeout)
        repeatable = repeatable or method in ("GET", "PUT", "DELETE")
        in_doubt = False
        for tries in count():
            backoff_s = min(_FIRST_WAIT_S * 2**tries, _LONGEST_WAIT_S) * random.uniform(0.5, 1)
            try:
                response = await self.wire.send(request, stream)
            except httpx.RequestError as error:
                if distrust := _distrust_behind(error):
                    raise Unreachable(
                        f"The certificate of {self.url} is not trusted ({distrust}). "
                        "Check the URL; for a private CA, set SSL_CERT_FILE to its certificate."
                    ) from error
                in_doubt |= not isinstance(error, _NEVER_SENT)
                if tries >= self._retries or (in_doubt and not repeatable):
                    raise self._unreachable(error, in_doubt and method != "GET") from error
                await self.wire.sleep(backoff_s)
                continue
            if response.is_success:
                break
            status, asked_s = response.status_code, _retry_after_s(response)
            if status == 404 and method == "DELETE" and in_doubt:
                break  # The try whose answer was lost did the work.
            in_doubt |= status >= 500
            # A 429 with no Retry-After is a quota, which waiting does not mend.
            passing = (status == 429 and asked_s is not None) or (
                status in (502, 503, 504) and repeatable
            )
            if not passing or tries >= self._retries or (asked_s or 0) > _LONGEST_WAIT_S:
                raise self._refusal(response)
            await self.wire.sleep((asked_s or 0) + backoff_s)
        self._warn_of_expiry(response)
        return response

    def _warn_of_expiry(self, response: httpx.Response) -> None:
        expires_at = response.headers.get("Tickwell-Token-Expires-At")
        if expires_at and not self._warned_of_expiry:
            self._warned_of_expiry = True
            logging.getLogger("tickwell.client").warning(
                "This Tickwell token expires at %s. An owner of the team can issue a new one.",
                expires_at,
            )

    def _build(
        self,
        method: str,
        path: str,
        body: Any,
        params: Mapping[str, Any],
        headers: Mapping[str, str],
        timeout: float | httpx.Timeout | None,
    ) -> httpx.Request:
        for name, value in headers.items():
            if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", text(value, f"The {name}")):
                raise Invalid(f"The {name} must be one line of ASCII, with no space around it")
        query = {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in params.items()
            if value is not None
        }
        try:
            return self.wire.http.build_request(
                method,
                path,
                content=None if body is None else json.dumps(body, default=_as_json),
                params=httpx.URL(path).params.merge(query),  # httpx would drop the path's own
                headers={
                    **headers,
                    **({} if body is None else {"Content-Type": "application/json"}),
                },
                timeout=timeout or self.wire.http.timeout,
            )
        except (UnicodeError, httpx.InvalidURL) as error:
            raise Invalid(f"This cannot be sent: {error}") from None

    def _unreachable(self, error: httpx.RequestError, in_doubt: bool) -> Unreachable:
        cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)) or type(error).__name__
        if in_doubt:
            advice = "The request may have taken effect: look before you repeat it."
        elif self.wire.http.base_url.host in LOOPBACK:
            advice = "Is the server running? Start it with `tickwell serve`, or set TICKWELL_URL."
        else:
            advice = "Check the URL, and that the server is running."
        return Unreachable(f"No answer from {self.url} ({cause.rstrip('.')}). {advice}")

    def _refusal(self, response: httpx.Response) -> ApiError:
        status = response.status_code
        if "problem+json" in response.headers.get("Content-Type", ""):
            return refusal(status, _json_of(response) or {})
        # Not Tickwell's answer but a proxy's or a stranger's, whose 404 says nothing about a job.
        detail = f"{self.url} answered {status} {response.reason_phrase}"
        if location := response.headers.get("Location"):
            detail += f", pointing to {location}"
        return ApiError(status, {"status": status, "detail": detail})


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be text, not {type(value).__name__}")
    return value


def seconds(length: float | timedelta) -> float:
    return length.total_seconds() if isinstance(length, timedelta) else length


def segment(name: str) -> str:
    """A name as one part of a path, whatever it holds."""
    if not name:
        raise Invalid("A name or id cannot be empty")
    return quote(text(name, "A name or id"), safe="", errors="backslashreplace").replace(".", "%2E")


def _trusted_authorities() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context(trust_env=True)
    except OSError as error:
        raise Misconfigured(
            f"SSL_CERT_FILE must name a file of PEM certificates: {error.strerror}"
        ) from None


def _distrust_behind(error: BaseException | None) -> str | None:
    """Why a certificate was refused, if that is the cause. No repeat would mend it."""
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message.rstrip(".")
        error = error.__cause__ or error.__context__
    return None


def _json_of(response: httpx.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise not_understood("is not JSON") from None


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON")


def _retry_after_s(response: httpx.Response) -> float | None:
    asked = response.headers.get("Retry-After", "")
    try:
        if asked.isdecimal():
            return float(asked)
        return max(0.0, (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return None
