"""Running callbacks: libcurl's multi interface, refilled in batches, with no task for each run."""

import asyncio
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pycurl

from tickwell.model.attempt import Attempt, Request
from tickwell.model.errors import Misconfigured
from tickwell.model.run import Result
from tickwell.model.team import Credentials
from tickwell.settings import Settings
from tickwell.targets.address_guard import AddressGuard
from tickwell.targets.attempt_tokens import AttemptTokens
from tickwell.targets.auth import NO_PROOF, Proof, proof_of
from tickwell.targets.callback import build_request
from tickwell.targets.lines import Lines, Waiting
from tickwell.targets.multis import Multis
from tickwell.targets.oauth2 import PATIENCE_S, AccessTokens, OAuthClient
from tickwell.targets.proxy import Proxy
from tickwell.targets.runner import Report
from tickwell.targets.secrets import mask_text
from tickwell.targets.transfer import Transfer
from tickwell.trust import machine_ca_file

# Sockets are polled in steps, which costs less than waking for each. Steps come quickly while
# things happen, and slow down while all wait or when there are many to poll.
_SHORTEST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.02
_PAUSE_PER_CALLBACK_S = 0.000_01


class HttpRunner:
    def __init__(self, settings: Settings, report: Report, slots: int) -> None:
        self._report = report
        self._guard = AddressGuard(settings.egress_allow, settings.egress_deny, settings.local_mode)
        self._attempt_tokens = AttemptTokens(settings)
        proxy_url = settings.egress_proxy
        self._proxy = Proxy(proxy_url.get_secret_value()) if proxy_url else None
        self._public_url = settings.public_url
        self._access_tokens = AccessTokens()
        self._files = ExitStack()
        self._ca_bundle = self._files.enter_context(_ca_bundle(settings.ca_file))
        self._multis = Multis(slots)
        self._active: dict[int, Transfer] = {}
        self._lines = Lines(self._active, self._is_opening)
        self._lacking_token: dict[int, asyncio.Task[None]] = {}
        self._token_requests: dict[Transfer, asyncio.Future[tuple[Result, bytes]]] = {}
        self._idle: list[Transfer] = []
        self._by_handle: dict[pycurl.Curl, Transfer] = {}
        self._next_step: asyncio.Handle | None = None
        self._step_is_due = False
        self._moved_at = 0.0

    def available(self) -> bool:
        return True

    def start(self, attempt: Attempt, credentials: Credentials) -> None:
        self._lines.join(attempt, credentials)
        if not self._step_is_due:
            self._schedule(0)

    def stop(self, attempt: Attempt) -> None:
        if transfer := self._active.get(attempt.fence_token):
            self._finish(transfer, Result("cancelled"))
        elif task := self._lacking_token.pop(attempt.fence_token, None):
            task.cancel()
            self._report(attempt, Result("cancelled"))
        elif self._lines.leave(attempt):
            self._report(attempt, Result("cancelled"))

    async def close(self) -> None:
        if self._next_step:
            self._next_step.cancel()
        self._access_tokens.close()
        self._multis.close()
        for handle in self._by_handle:
            handle.close()
        self._files.close()

    def _schedule(self, pause_s: float) -> None:
        if self._next_step:
            self._next_step.cancel()
        loop = asyncio.get_running_loop()
        self._step_is_due = not pause_s
        self._next_step = (
            loop.call_later(pause_s, self._step) if pause_s else loop.call_soon(self._step)
        )

    def _step(self) -> None:
        self._step_is_due = False
        began, ended = time.monotonic(), 0
        try:
            starting = self._lines.take(began)
            self._begin_all(starting)
            if (ended := self._collect()) or starting:
                self._moved_at = began
        finally:
            held_back = self._lines.any_held_back()
            if self._lines.any_free_to_go() or (held_back and ended):
                self._schedule(0)
            elif self._active or self._token_requests or held_back:
                crowd_s = 0 if held_back else len(self._active) * _PAUSE_PER_CALLBACK_S
                pause_s = max(_SHORTEST_PAUSE_S, (began - self._moved_at) / 4, crowd_s)
                self._schedule(min(pause_s, _LONGEST_PAUSE_S))

    def _is_opening(self, token: int) -> bool:
        transfer = self._active.get(token)
        return transfer.is_shaking_hands() if transfer else token in self._lacking_token

    def _begin_all(self, starting: list[Waiting]) -> None:
        now = int(time.time())
        for attempt, credentials in starting:
            try:
                self._begin(attempt, credentials, now)
            except Exception as error:  # an attempt that is never reported is held for ever
                self._report(attempt, _failure(error, credentials))

    def _begin(self, attempt: Attempt, credentials: Credentials, now: int) -> None:
        request, proof = credentials.request, NO_PROOF
        if request is None:
            request = build_request(attempt, credentials, now)
            request.headers.extend(self._attempt_tokens.headers(attempt))
        if request.auth:
            proof = proof_of(request.auth, attempt, credentials, self._public_url, now)
        if client := proof.client:
            if not isinstance(token := self._access_tokens.known(client), str):
                waiting = self._send_with_new_token(attempt, credentials, request, client)
                self._lacking_token[attempt.fence_token] = asyncio.create_task(waiting)
                return
            proof = Proof(token, client)
        transfer = self._send(attempt, credentials, request, attempt.timeout_s, proof)
        self._active[attempt.fence_token] = transfer

    async def _send_with_new_token(
        self, attempt: Attempt, credentials: Credentials, request: Request, client: OAuthClient
    ) -> None:
        """The wait counts against the attempt's timeout."""
        deadline = time.monotonic() + attempt.timeout_s
        exchange = partial(self._request_token, attempt, credentials)
        result = None
        try:
            async with asyncio.timeout(attempt.timeout_s):
                token = await self._access_tokens.get(client, exchange, credentials.secrets)
            if isinstance(token, Result):
                result = replace(token)
            else:
                left_s = deadline - time.monotonic()
                transfer = self._send(attempt, credentials, request, left_s, Proof(token, client))
                self._active[attempt.fence_token] = transfer
                self._schedule(0)
        except TimeoutError:
            late = f"no OAuth2 token within the timeout of {attempt.timeout_s:g} s"
            result = Result("timed_out", late)
        except Exception as error:
            result = _failure(error, credentials)
        del self._lacking_token[attempt.fence_token]
        if result:
            self._report(attempt, result)

    async def _request_token(
        self, attempt: Attempt, credentials: Credentials, request: Request
    ) -> tuple[Result, bytes]:
        try:
            transfer = self._send(attempt, credentials, request, PATIENCE_S, keep_reply=True)
        except Exception as error:
            return _failure(error, credentials), b""
        self._token_requests[transfer] = asyncio.get_running_loop().create_future()
        self._schedule(0)
        return await self._token_requests[transfer]

    def _send(
        self,
        attempt: Attempt,
        credentials: Credentials,
        request: Request,
        timeout_s: float,
        proof: Proof = NO_PROOF,
        keep_reply: bool = False,
    ) -> Transfer:
        if not self._idle:
            self._idle.append(self._new_transfer())
        self._idle[-1].prepare(attempt, credentials, request, timeout_s, proof, keep_reply)
        self._multis.add(self._idle[-1])
        return self._idle.pop()

    def _new_transfer(self) -> Transfer:
        transfer = Transfer(self._guard, self._ca_bundle, self._proxy, self._multis.looking_up)
        self._by_handle[transfer.curl] = transfer
        return transfer

    def _collect(self) -> int:
        done, failed = self._multis.perform()
        for handle in done:
            transfer = self._by_handle[handle]
            self._finish(transfer, transfer.result())
        for handle, code, message in failed:
            transfer = self._by_handle[handle]
            self._finish(transfer, transfer.result(code, message))
        return len(done) + len(failed)

    def _finish(self, transfer: Transfer, result: Result) -> None:
        self._multis.remove(transfer)
        self._idle.append(transfer)
        if answered := self._token_requests.pop(transfer, None):
            answered.set_result((result, transfer.reply))
            return
        del self._active[transfer.attempt.fence_token]
        if result.http_status == 401 and transfer.proof.client:
            self._access_tokens.drop(transfer.proof.client, transfer.proof.token)
        self._report(transfer.let_go(), result)


def _failure(error: Exception, credentials: Credentials) -> Result:
    return Result("failed", mask_text(str(error), credentials.secrets))


@contextmanager
def _ca_bundle(private_ca: Path | None) -> Iterator[str]:
    """A file with the machine's CAs, else certifi's, and the private one beside them."""
    public = machine_ca_file()
    if private_ca is None:
        yield public
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(private_ca)
    except OSError as error:
        raise Misconfigured(f"TICKWELL_CA_FILE is not a readable PEM file: {error}") from None
    with tempfile.NamedTemporaryFile(prefix="tickwell-", suffix=".pem") as both:
        both.write(Path(public).read_bytes() + b"\n" + private_ca.read_bytes())
        both.flush()
        yield both.name
