"""The request that a callback sends, signed as Standard Webhooks describes."""

import json
import re
import string
from binascii import b2a_base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from json.encoder import encode_basestring
from urllib.parse import quote, urlsplit

import idna
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from tickwell.model.attempt import Attempt, Request
from tickwell.model.errors import TickwellError
from tickwell.model.ids import format_job_id, format_run_id
from tickwell.model.target import MAX_BODY_BYTES, MAX_HEADERS, MAX_HEADERS_LENGTH
from tickwell.model.team import Credentials
from tickwell.model.times import format_instant
from tickwell.targets.filling import Filling, UnknownSecret

_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_CACHED_UP_TO = 2000
_MAX_FILLED_URL = 128 * 1024
_MAX_FILLED_BODY = 2 * MAX_BODY_BYTES


def build_request(attempt: Attempt, credentials: Credentials, now: int) -> Request:
    """Raises a TickwellError if a secret is missing or cannot stand where it is used."""
    target = attempt.target_json
    plain = _plain_template(target) if len(target) <= _CACHED_UP_TO else None
    method, url, headers, body, auth = plain or _template(target, credentials.secrets)

    job_id = format_job_id(attempt.job_id)
    due_at, run_suffix = _about(attempt.due_at)
    run_id = f"run{job_id[3:]}{run_suffix}"
    if body is None:
        name = "null" if attempt.job_name is None else encode_basestring(attempt.job_name)
        body = (
            f'{{"run_id":"{run_id}","job_id":"{job_id}","job_name":{name},'
            f'"team":{encode_basestring(credentials.team.name)},"due_at":"{due_at}",'
            f'"attempt":{attempt.number},"fence_token":{attempt.fence_token},'
            f'"args":{attempt.args_json}}}'
        ).encode()

    if not credentials.signing_keys:
        raise TickwellError("the team's signing secret cannot be decrypted: rotate it")
    signed = f"{run_id}.{now}.".encode() + body
    signatures = b" v1,".join([_sign(key, signed) for key in credentials.signing_keys])
    # libcurl sends an entry verbatim, and spends much time on each, so ours are all one entry.
    own_headers = (
        f"webhook-id: {run_id}\r\nwebhook-timestamp: {now}\r\nIdempotency-Key: {run_id}\r\n"
        f"Tickwell-Job-Id: {job_id}\r\nTickwell-Due-At: {due_at}\r\n"
        f"Tickwell-Attempt: {attempt.number}\r\nTickwell-Fence-Token: {attempt.fence_token}\r\n"
        "webhook-signature: v1,"
    ).encode() + signatures
    return Request(method, url, [*headers, own_headers], body, auth)


def prepared(attempt: Attempt, credentials: Credentials, second: int) -> Credentials:
    """With the request made and signed ahead for that second, unless it takes a secret or fails."""
    with suppress(TickwellError):
        if len(attempt.target_json) <= _CACHED_UP_TO and _plain_template(attempt.target_json):
            return replace(credentials, request=build_request(attempt, credentials, second))
    return credentials


def filled_url(url: str, secrets: Mapping[str, str]) -> bytes:
    return _encoded_url(Filling("url", _MAX_FILLED_URL, secrets).fill(url, quote=_inside_url))


def _sign(key: bytes, message: bytes) -> bytes:
    mac = _keyed(key).copy()
    mac.update(message)
    return b2a_base64(mac.finalize(), newline=False)


@lru_cache(maxsize=4096)
def _keyed(key: bytes) -> HMAC:
    return HMAC(key, SHA256())


@lru_cache(maxsize=256)
def _about(due_at: datetime) -> tuple[str, str]:
    """The instant as text, and as the end of a run id. A herd shares both."""
    return format_instant(due_at), format_run_id(0, due_at)[len(format_job_id(0)) :]


@lru_cache(maxsize=4096)
def _plain_template(target_json: str) -> Request | None:
    """None if it takes a secret, and so differs from team to team."""
    try:
        return _template(target_json, {})
    except UnknownSecret:
        return None


def _template(target_json: str, secrets: Mapping[str, str]) -> Request:
    target = json.loads(target_json)
    method, body = target["method"], target["body"]
    if (count := len(target["headers"])) > MAX_HEADERS:
        raise TickwellError(
            f"target.headers: has {count:,} items, and the limit is {MAX_HEADERS}; edit the job"
        )
    in_headers = Filling("headers", MAX_HEADERS_LENGTH, secrets)
    in_body = Filling("body", _MAX_FILLED_BODY, secrets)
    content_type = "application/json"
    if method in ("GET", "HEAD"):
        body, content_type = "", ""
    elif isinstance(body, str):
        body = in_body.fill(body)
        if not _is_json(body):
            content_type = "text/plain; charset=utf-8"
    elif body is not None:
        body = in_body.fill(json.dumps(body, ensure_ascii=False), quote=_inside_json)

    # To libcurl, "Name:" removes a header and "Name;" sends it empty.
    headers = {"content-type": f"Content-Type: {content_type}".strip(), "expect": "Expect:"}
    for name, value in target["headers"].items():
        value = in_headers.fill(value).strip()
        if _CONTROL.search(value):
            raise TickwellError(f"a secret in the header {name} contains a control character")
        headers[name.lower()] = f"{name}: {value}" if value else f"{name};"
    return Request(
        method,
        filled_url(target["url"], secrets),
        [line.encode() for line in headers.values()],
        None if body is None else body.encode(),
        target.get("auth"),
    )


def _encoded_url(url: str) -> bytes:
    if url.isascii():
        return url.encode()
    host = urlsplit(url).hostname or ""
    try:
        ascii_host = host if host.isascii() else idna.encode(host, uts46=True).decode()
    except UnicodeError:
        raise TickwellError(f"{host!r} is not a valid host name") from None
    url = re.sub(re.escape(host), ascii_host, url, count=1, flags=re.IGNORECASE)
    return quote(url, safe=string.punctuation).encode()


def _inside_url(value: str) -> str:
    return quote(value, safe="")


def _inside_json(value: str) -> str:
    return encode_basestring(value)[1:-1]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
