"""Client certificates, against nginx, which says whom it took each request to be from."""

import ssl
from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.callbacks import Callbacks, credentials
from tests.support.identity import certificate_checker
from tests.support.receiver import Receiver
from tests.support.waiting import eventually

AUTH = {"type": "certificate", "secret": "CLIENT"}
AUTHORITY = trustme.CA()


def issue(name, authority=AUTHORITY, **options):
    issued = authority.issue_cert(f"{name}.test", common_name=name, **options)
    return issued.private_key_and_cert_chain_pem.bytes().decode()


def parts(pem):
    key, mark, chain = pem.partition("-----BEGIN CERTIFICATE")
    return key, mark + chain


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("nginx")


@pytest.fixture(scope="module")
def url(folder):
    with certificate_checker(folder, AUTHORITY) as url:
        yield url


@pytest.fixture
async def call(folder, url):
    async with Callbacks(ca_file=folder / "ca.pem") as callbacks:
        yield callbacks


@pytest.fixture
def send(call, url):
    async def send(pem, team_id=1, path="/"):
        return await call(url + path, pem and AUTH, credentials(team_id, CLIENT=pem or "none"))

    return send


async def test_a_connection_is_kept_for_the_one_team_and_certificate(send):
    ours, theirs = issue("ours"), issue("theirs")
    turns = [(ours, 1), (theirs, 2), (None, 1), (ours, 3), (theirs, 1)]
    first = [(await send(*turn)).log.decode().split() for turn in turns]
    assert [name for _, name in first] == ["ours", "theirs", "nobody", "ours", "theirs"]
    assert len({connection for connection, _ in first}) == len(turns)
    assert [(await send(*turn)).log.decode().split() for turn in turns] == first


async def test_nobody_resumes_the_tls_session_of_anothers_certificate(send):
    ours, theirs = issue("ours"), issue("theirs")
    turns = [(ours, 1), (None, 2), (theirs, 2), (None, 2), (ours, 1), (None, 2)]
    names = [(await send(*turn, "/close")).log.split()[1] for turn in turns]
    assert names == [b"ours", b"nobody", b"theirs", b"nobody", b"ours", b"nobody"]


async def test_the_server_refuses_no_certificate_and_a_strangers(send):
    assert (await send(None)).http_status == 403
    assert (await send(issue("ours", trustme.CA()))).http_status == 400


async def test_a_file_as_people_save_it_works(send):
    key, chain = parts(issue("ours", AUTHORITY.create_child_ca(), key_type=trustme.KeyType.RSA))
    leaf, end, issuer = chain.partition("END CERTIFICATE-----\n")
    for pem in (
        chain + key,
        issuer + key + leaf + end,
        "\ufeff" + (key + chain).replace("\n", "\r\n"),
        f"Bag Attributes\n    friendlyName: é\n{chain}Key Attributes: none\n{key}".strip(),
        "".join(f"    {line}\n" for line in (chain + key).splitlines()),
    ):
        assert (await send(pem)).log.endswith(b" ours")


async def test_a_secret_that_cannot_serve_is_named_and_never_quoted(send, call, url):
    key, chain = parts(issue("ours"))
    locked = serialization.load_pem_private_key(key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"passphrase"),
    )
    expired = issue("ours", not_after=datetime(2020, 1, 1, tzinfo=UTC))
    for pem, cause in [
        (key, "holds no certificate"),
        (chain, "holds no private key"),
        (chain + key[:80], "holds no private key"),
        (chain + locked.decode(), "holds a key with a passphrase"),
        (chain + parts(issue("other"))[0], "holds a key that does not belong"),
        (expired, "expired at 2020-01-01"),
    ]:
        result = await send(pem)
        assert f"the secret CLIENT {cause}" in result.error and "BEGIN" not in result.error
    assert "no secret named 'CLIENT'" in (await call(url, AUTH)).error


async def test_a_certificate_that_the_server_quotes_is_masked(send):
    assert (await send(issue("ours"), path="/quote")).log == b"***"


async def test_a_herd_takes_turns_on_its_connections(call, url, monkeypatch):
    monkeypatch.setattr("tickwell.targets.lines._FRESH_FOR_S", 1000)  # however slow the machine
    team = credentials(CLIENT=issue("ours"))
    *herd, stopped = [call.start(url, AUTH, team) for _ in range(100)]
    call.runner.stop(stopped)
    assert (await call.result(stopped)).outcome == "cancelled"
    answers = [(await call.result(each)).log.split() for each in herd]
    assert {name for _, name in answers} == {b"ours"}
    assert len({connection for connection, _ in answers}) <= 64


async def test_a_slow_receiver_gets_as_many_connections_as_it_takes(call):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
    with Receiver(tls=context) as slow:
        team = credentials(CLIENT=issue("ours"))
        herd = [call.start(slow.url("/hold"), AUTH, team) for _ in range(100)]
        await eventually(lambda: len(slow.requests) == len(herd))
        slow.released.set()
        assert {(await call.result(each)).outcome for each in herd} == {"succeeded"}
