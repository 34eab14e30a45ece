"""For receivers of long jobs: send heartbeats while a block of code runs, and then its outcome."""

import logging
import ssl
import threading
import time
import traceback
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Any, Self

import httpx

from tickwell_client.config import LOOPBACK
from tickwell_client.errors import Invalid

log = logging.getLogger("tickwell")

_BEAT_EVERY_S = 10
_RETRY_AFTER_S = 1
_GATHER_S = 0.5
_PART_BYTES = 1 << 20
_BUFFER_BYTES = 16 << 20


class Reporter:
    """Reports on the attempt that a callback with `reports_back` began.

        with Reporter(request.headers) as attempt:
            for table in tables:
                if attempt.stop.is_set():
                    raise RuntimeError("stopped")
                attempt.log(f"exporting {table}")

    Leaving the block reports success, and an exception failure; the exception goes on. With
    `async with`, the event loop is not held up. `url` replaces the callback's own word for where
    Tickwell is, which its signature does not cover. The outcome is offered for `patience_s`.
    """

    def __init__(
        self, headers: Mapping[str, str], *, url: str | None = None, patience_s: float = 3600
    ) -> None:
        found = {name.lower(): value for name, value in headers.items()}
        url, token = url or found.get("tickwell-attempt-url"), found.get("tickwell-attempt-token")
        if not url or not token:
            raise Invalid("This callback cannot report back: set reports_back in its target")
        self.stop = threading.Event()
        """Set once the run is cancelled or replaced, or the attempt is over."""
        self.recorded = False
        """After the block: whether Tickwell took the outcome."""
        self._url, self._token, self._patience_s = url.rstrip("/"), token, patience_s
        self._ending: dict[str, Any] | None = None
        self._failure: dict[str, Any] | None = None
        self._give_up_at = float("inf")
        self._unsent = bytearray()
        self._part: tuple[bytes, str] | None = None
        self._dropped = 0
        self._lock = threading.Lock()
        self._news = threading.Event()
        self._tried = threading.Event()
        self._thread = threading.Thread(target=self._report, name="tickwell", daemon=True)

    def log(self, line: str) -> None:
        """Add a line to the attempt's log. It never waits, and never fails."""
        data = line.removesuffix("\n").encode(errors="backslashreplace") + b"\n"
        with self._lock:
            if len(self._unsent) >= _BUFFER_BYTES:
                self._dropped += len(data)
            else:
                self._unsent += data
        self._news.set()

    def fail(self, error: str, *, retry: bool = True) -> None:
        """Have the block end as a failure. With `retry=False` the run is dead at once."""
        error = error[:2000].replace("\0", "").encode(errors="backslashreplace").decode()
        self._failure = {"outcome": "failed", "error": error, "retry": retry}

    def __enter__(self) -> Self:
        self._thread.start()
        self._tried.wait()  # so that `stop` is already set if the attempt is over
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        if error is not None:
            self.log("".join(traceback.format_exception(error)))
            if self._failure is None:
                self.fail(traceback.format_exception_only(error)[0].strip())
        self._give_up_at = time.monotonic() + self._patience_s
        self._ending = self._failure or {"outcome": "succeeded"}
        self._news.set()
        self._thread.join()

    async def __aenter__(self) -> Self:
        import asyncio  # slow to import, and loaded by whoever gets here

        try:
            return await asyncio.to_thread(self.__enter__)
        except asyncio.CancelledError:
            self._give_up_at = 0  # no block will run, so none may seem alive
            raise

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind, error, None)

    def _report(self) -> None:
        try:
            with httpx.Client(
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=_BEAT_EVERY_S,
                verify=_trusted_authorities(),
                trust_env=httpx.URL(self._url).host not in LOOPBACK,
            ) as http:
                self._converse(http)
        except _Over as over:
            log.warning("Tickwell takes no more reports on this attempt: %s", over)
            self.stop.set()
        finally:
            self._tried.set()

    def _converse(self, http: httpx.Client) -> None:
        beat_at, offered = 0.0, False
        while time.monotonic() < self._give_up_at:
            self._news.clear()
            ending = self._ending
            try:
                if not offered and (ending or time.monotonic() >= beat_at):
                    beat_at = time.monotonic() + self._beat(http)
                    self._tried.set()
                with suppress(_Away):  # a log store that is down must not hold back the outcome
                    while self._send_part(http) and (ending or time.monotonic() < beat_at):
                        pass
                if ending:
                    offered = True
                    self.recorded = self._post(http, "finish", json=ending).is_success
                    return
            except _Away as away:
                log.warning("No answer from %s: %s", self._url, away)
                self._tried.set()
                time.sleep(_RETRY_AFTER_S)
                continue
            self._news.wait(beat_at - time.monotonic())
            if not self._ending:
                time.sleep(max(0, min(_GATHER_S, beat_at - time.monotonic())))
        raise _Over(f"it gave no answer for {self._patience_s:g} s")

    def _beat(self, http: httpx.Client) -> float:
        """Says when the next is due."""
        answer = self._post(http, "heartbeat")
        if answer.is_success and answer.json()["stop"]:
            self.stop.set()
        return min(_BEAT_EVERY_S, float(answer.headers.get("Tickwell-Heartbeat-S", "inf")) / 3)

    def _send_part(self, http: httpx.Client) -> bool:
        """Says whether more than a part's worth is left, or anything at the end."""
        part, key = self._part = self._part or (self._take_lines(), uuid.uuid4().hex)
        if part:
            self._post(http, "log", content=part, headers={"Idempotency-Key": key})
        self._part = None
        return len(self._unsent) > (0 if self._ending else _PART_BYTES)

    def _take_lines(self) -> bytes:
        with self._lock:
            if self._dropped:
                self._unsent += f"[tickwell: {self._dropped:,} bytes are missing here]\n".encode()
                self._dropped = 0
            # Secrets are masked within a part, so it ends with a line if it can.
            end = self._unsent.rfind(b"\n", 0, _PART_BYTES) + 1 or _PART_BYTES
            part = bytes(self._unsent[:end])
            del self._unsent[:end]
        return part

    def _post(self, http: httpx.Client, what: str, **content: Any) -> httpx.Response:
        try:
            answer = http.post(f"{self._url}/v1/attempt:{what}", **content)
        except httpx.RequestError as error:
            raise _Away(error) from None
        # Anything but JSON is the word of a proxy whose server is away.
        ours = "json" in answer.headers.get("Content-Type", "")
        if not ours or answer.is_server_error or "Retry-After" in answer.headers:
            raise _Away(f"{answer.status_code} {answer.reason_phrase}")
        if answer.status_code in (401, 409):
            raise _Over(answer.text)
        if not answer.is_success:
            log.warning("Tickwell refused the %s: %s", what, answer.text)
        return answer


class _Away(Exception):
    """The request is worth repeating."""


class _Over(Exception):
    """No request is."""


@cache
def _trusted_authorities() -> ssl.SSLContext:
    """Loading them takes longer than a request."""
    return httpx.create_ssl_context()
