"""One libcurl handle, used for one callback after another."""

import socket
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import pycurl

from tickwell.model.attempt import Attempt, Request
from tickwell.model.errors import TickwellError
from tickwell.model.passwords import without_password
from tickwell.model.run import Result
from tickwell.model.team import Credentials
from tickwell.targets.address_guard import AddressGuard
from tickwell.targets.auth import NO_PROOF, Proof
from tickwell.targets.certificates import Certificate
from tickwell.targets.proxy import Proxy, written_address
from tickwell.targets.secrets import Masker, mask_text

LOG_BYTES = 4096

# Up to here a reply is read to its end, which keeps the connection for the next callback.
_READ_BYTES = 64 * 1024
_DENIED = "callbacks may not reach the address {}; the admin can allow it in TICKWELL_EGRESS_ALLOW"
_LOCATION_KEPT = 500
_START_OF_A_JWT = b"eyJ"
_USER_AGENT = f"Tickwell/{version('tickwell')}"


class Transfer:
    attempt: Attempt
    credentials: Credentials
    proof: Proof

    def __init__(
        self,
        guard: AddressGuard,
        ca_bundle: str,
        proxy: Proxy | None,
        looking_up: dict["Transfer", float],
    ) -> None:
        self.curl = pycurl.Curl()
        # Looking a method up on a handle is slow enough to show in a herd.
        self._set: Callable[[int, Any], None] = self.curl.setopt
        self._get: Callable[[int], Any] = self.curl.getinfo
        self._guard = guard
        self._proxy = proxy
        self._looking_up = looking_up
        self._heavy = False
        self._tls = self._opening = False
        self.reply = b""
        """Its start, unmasked."""
        self._kept = LOG_BYTES
        self._certificate: Certificate | None = None
        self._received = 0
        self._denied: str | None = None
        self._setup: tuple[str, bytes, float] | None = None
        self._set(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        self._set(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        self._set(pycurl.PROXY, "")
        self._set(pycurl.NOSIGNAL, True)
        self._set(pycurl.TCP_KEEPALIVE, True)
        # The smallest buffers that serve: a worker may hold thousands of handles.
        self._set(pycurl.UPLOAD_BUFFERSIZE, 16 * 1024)
        self._set(pycurl.BUFFERSIZE, LOG_BYTES)
        self._set(pycurl.USERAGENT, _USER_AGENT)
        # libcurl parses a bundle once for all connections, but only if no folder is set beside it.
        self._set(pycurl.CAINFO, ca_bundle)
        self.curl.unsetopt(pycurl.CAPATH)
        self._set(pycurl.WRITEFUNCTION, self._take_reply)
        if proxy:
            proxy.set_up(self.curl, ca_bundle)
        else:
            self._set(pycurl.OPENSOCKETFUNCTION, self._open_socket)
            self._set(pycurl.RESOLVER_START_FUNCTION, self._look_up)

    def prepare(
        self,
        attempt: Attempt,
        credentials: Credentials,
        request: Request,
        timeout_s: float,
        proof: Proof = NO_PROOF,
        keep_reply: bool = False,
    ) -> None:
        """The request is the attempt's callback, or one that is made for its sake."""
        method, url, headers, body, _ = request
        self.attempt, self.credentials, self.proof = attempt, credentials, proof
        self.reply, self._received, self._denied, self._opening = b"", 0, None, False
        self._kept = _READ_BYTES if keep_reply else LOG_BYTES
        if proof.certificate is not self._certificate:
            self._present(proof.certificate)
        if proof.token:
            headers = [*headers, b"Authorization: Bearer " + proof.token.encode()]
        if self._setup != (setup := (method, url, timeout_s)):
            self._setup = None
            if self._proxy and (host := written_address(url)) and not self._guard.permits(host):
                raise TickwellError(_DENIED.format(host))
            self._set(pycurl.URL, url)
            self._set(pycurl.TIMEOUT_MS, max(1, round(timeout_s * 1000)))
            self._set(pycurl.HTTPGET, True)
            self._set(pycurl.NOBODY, method == "HEAD")
            self._set(pycurl.CUSTOMREQUEST, method)
            self._setup, self._tls = setup, url[:6].lower() == b"https:"
        self._heavy = len(attempt.target_json) > 1024 or bool(credentials.secrets)
        self._heavy |= len(body or b"") > 1024
        self._set(pycurl.HTTPHEADER, headers)
        if method not in ("GET", "HEAD"):
            self._set(pycurl.POSTFIELDS, body)

    def is_shaking_hands(self) -> bool:
        """It has begun a TLS connection, and cannot send yet."""
        self._opening = self._opening and not self._get(pycurl.APPCONNECT_TIME)
        return self._opening

    def let_go(self) -> Attempt:
        """A thousand idle handles must not each keep the last request that they sent."""
        attempt = self.attempt
        del self.attempt, self.credentials
        if self._heavy:
            self._set(pycurl.HTTPHEADER, [b"Expect:"])
            self._set(pycurl.POSTFIELDS, b"")
            self._setup = None
        return attempt

    def result(self, code: int = pycurl.E_OK, message: str = "") -> Result:
        """What came of it, given libcurl's verdict."""
        status = self._get(pycurl.RESPONSE_CODE) or None
        if code == pycurl.E_COULDNT_RESOLVE_HOST:
            self._looking_up.pop(self, None)
        log = self.reply
        whole = self._received == len(log) and not code
        # In two passes, so that a new token does not make the team's secrets be indexed anew.
        for hidden in (self._quotable(), self.credentials.secrets) if log else ():
            if hidden:
                log = Masker(hidden).feed(log, last=whole)
        log = log[:LOG_BYTES]

        if not code or self._received > _READ_BYTES:
            if status and 200 <= status < 300:
                return Result("succeeded", None, status, log=log)
            error = f"the receiver answered {status}"
            if status and 300 <= status < 400:
                error += f"{self._redirect()}; redirects are not followed"
            if status == 407 and self._proxy:
                error = "the egress proxy answered 407: check the login in TICKWELL_EGRESS_PROXY"
            wait_s = self._get(pycurl.RETRY_AFTER)
            return Result("failed", error, status, log=log, retry_after_s=wait_s)
        if code == pycurl.E_OPERATION_TIMEDOUT:
            error = f"no complete answer within the timeout of {self.attempt.timeout_s:g} s"
            if "Operation timed out" not in message:  # it was the look-up or the connection
                error = mask_text(message, self.credentials.secrets)
            return Result("timed_out", error, status, log=log)
        if self._denied and code == pycurl.E_COULDNT_CONNECT:
            message = _DENIED.format(self._denied)
        elif self._proxy:
            message = f"through the egress proxy: {message}"
        error = mask_text(message, self.credentials.secrets)
        return Result("failed", error, status, log=log, broken_off=True)

    def _redirect(self) -> str:
        """libcurl has made the Location absolute, and may have copied our URL's login into it."""
        url = mask_text(self._get(pycurl.REDIRECT_URL) or "", self.credentials.secrets)
        return url and f" with the Location {without_password(url)[:_LOCATION_KEPT]}"

    def _quotable(self) -> dict[str, str]:
        """What the request carried, beside the team's secrets, that the log must not show."""
        token, client, certificate = self.proof
        hidden = self._proxy.hidden if self._proxy else {}
        if certificate:
            return hidden | {"(certificate)": certificate.public}
        # Each identity token is new, and not worth an index unless the reply has a JWT at all.
        if token and (client or _START_OF_A_JWT in self.reply):
            return hidden | {"(token)": token}
        return hidden

    def _present(self, certificate: Certificate | None) -> None:
        for option in (pycurl.SSLCERT_BLOB, pycurl.SSLKEY_BLOB):
            self._set(option, certificate and certificate.pem)
        # Whoever resumed the TLS session would be taken for the certificate's holder.
        self._set(pycurl.SSL_SESSIONID_CACHE, certificate is None)
        self._certificate = certificate

    def _look_up(self) -> int:
        self._looking_up.setdefault(self, time.monotonic())
        return 0

    def _open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        self._looking_up.pop(self, None)
        if not self._guard.permits(address.addr[0]):
            self._denied = address.addr[0]
            return pycurl.SOCKET_BAD
        self._opening = self._tls
        try:
            return socket.socket(address.family, address.socktype, address.protocol)
        except OSError:
            return pycurl.SOCKET_BAD

    def _take_reply(self, chunk: bytes) -> int | None:
        if len(self.reply) < self._kept:
            self.reply += chunk[: self._kept - len(self.reply)]
        self._received += len(chunk)
        return 0 if self._received > _READ_BYTES else None  # a short count ends the transfer
