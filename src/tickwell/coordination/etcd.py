"""Bucket leases in etcd, through its JSON gateway.

Each scheduler keeps one key, `/tickwell/INSTALLATION/schedulers/ID`, bound to an etcd lease.
The gateway takes keys in base64, gives 64-bit numbers as strings, and leaves out zeros.
"""

import asyncio
import ssl
from base64 import b64decode, b64encode
from typing import Any

import httpx

from tickwell.model.errors import Misconfigured, Unavailable
from tickwell.settings import Settings

# Short enough that a frozen member leaves time to renew through another.
_TIMEOUT_S = 1.5


class EtcdLeases:
    def __init__(self, settings: Settings, installation_id: str, scheduler_id: str) -> None:
        self._gateway = _Gateway(settings)
        self._prefix = f"/tickwell/{installation_id}/schedulers/"
        self._scheduler_id = scheduler_id
        self._ttl_s = max(1, int(settings.bucket_lease_s))
        self._lease_id: str | None = None

    async def renew(self) -> None:
        if self._lease_id:
            answer = await self._gateway.call("lease/keepalive", ID=self._lease_id)
            if "TTL" in answer["result"]:  # a lease that has run out is no error to etcd
                return
        lease_id = (await self._gateway.call("lease/grant", TTL=self._ttl_s))["ID"]
        key = _encode(self._prefix + self._scheduler_id)
        await self._gateway.call("kv/put", key=key, lease=lease_id)
        self._lease_id = lease_id

    async def holders(self) -> list[str]:
        lease_id = self._lease_id
        past_the_prefix = self._prefix[:-1] + chr(ord("/") + 1)
        answer = await self._gateway.call(
            "kv/range", key=_encode(self._prefix), range_end=_encode(past_the_prefix)
        )
        keys = [b64decode(each["key"]).decode(errors="replace") for each in answer.get("kvs", [])]
        holders = [key.removeprefix(self._prefix) for key in keys]
        if self._scheduler_id not in holders and self._lease_id == lease_id:
            self._lease_id = None  # the key may have been deleted under a lease that lives on
        return holders

    async def release(self) -> None:
        try:
            if self._lease_id:
                await self._gateway.call("lease/revoke", ID=self._lease_id)
        finally:
            await self._gateway.close()


class _Gateway:
    """Stays with one member for as long as it answers."""

    def __init__(self, settings: Settings) -> None:
        self._members = [_Member(url.get_secret_value()) for url in settings.etcd_urls]
        self._client = httpx.AsyncClient(verify=_tls(settings), trust_env=False, timeout=None)

    async def call(self, path: str, **request: object) -> dict[str, Any]:
        problems = []
        for member in list(self._members):
            try:
                async with asyncio.timeout(_TIMEOUT_S):
                    return await member.call(self._client, path, request)
            except (httpx.HTTPError, OSError, Unavailable) as error:
                problems.append(f"{member.url}: {str(error) or 'no answer'}")
                self._members.remove(member)
                self._members.append(member)
        raise Unavailable(f"etcd is not available: {'; '.join(problems)}")

    async def close(self) -> None:
        await self._client.aclose()


class _Member:
    def __init__(self, text: str) -> None:
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise Misconfigured(
                "TICKWELL_ETCD_URLS must be URLs such as https://user:password@host:2379, "
                "separated by commas"
            )
        self.url = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._login = {"name": url.username, "password": url.password} if url.username else None
        self._token: str | None = None

    async def call(self, client: httpx.AsyncClient, path: str, request: object) -> dict[str, Any]:
        """A token may have expired, or be older than a change of roles: a new one gets a try."""
        if self._token:
            try:
                return await self._post(client, path, request)
            except Unavailable:
                self._token = None
        if self._login:
            self._token = (await self._post(client, "auth/authenticate", self._login))["token"]
        return await self._post(client, path, request)

    async def _post(self, client: httpx.AsyncClient, path: str, request: object) -> dict[str, Any]:
        headers = {"Authorization": self._token} if self._token else {}
        response = await client.post(f"{self.url}/v3/{path}", json=request, headers=headers)
        try:
            answer = dict(response.json())
        except (ValueError, TypeError):
            raise Unavailable(f"HTTP {response.status_code}: {response.text[:200]}") from None
        if "header" not in answer and "result" not in answer:
            raise Unavailable(str(answer.get("message") or answer.get("error") or "not etcd"))
        return answer


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.etcd_ca_file)
    except OSError as error:
        raise Misconfigured(f"TICKWELL_ETCD_CA_FILE is not a readable PEM file: {error}") from None
    try:
        if settings.etcd_cert_file:
            # Without a password, an encrypted key would make OpenSSL ask the terminal for one.
            context.load_cert_chain(settings.etcd_cert_file, password="")
    except OSError as error:
        raise Misconfigured(
            f"TICKWELL_ETCD_CERT_FILE must hold a certificate and its unencrypted key: {error}"
        ) from None
    return context


def _encode(key: str) -> str:
    return b64encode(key.encode()).decode()
