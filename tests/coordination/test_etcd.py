import signal
import subprocess
import sys
from base64 import b64encode

import pytest

from tests.support.etcd import Etcd
from tests.support.waiting import eventually
from tickwell.coordination.etcd import EtcdLeases
from tickwell.model.errors import Misconfigured, Unavailable
from tickwell.settings import Settings

PASSWORD = "p@ss/word"


def encoded(text):
    return b64encode(text.encode()).decode()


def leases_in(urls, installation="ours", name="me", **more):
    return EtcdLeases(Settings(etcd_urls=urls, bucket_lease_s=600, **more), installation, name)


async def holders_after_renewal(leases):
    async def attempt():
        try:
            await leases.renew()
            return await leases.holders()
        except Unavailable:
            return None

    return await eventually(attempt)


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Etcd(tmp_path_factory.mktemp("etcd")) as servers:
        yield servers


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """TLS, client certificates, and a user who may touch nothing but /tickwell/."""
    with Etcd(tmp_path_factory.mktemp("guarded"), size=1, tls=True) as server:
        for name in ("root", "tickwell"):
            server.call("auth/user/add", name=name, password=PASSWORD)
            server.call("auth/role/add", name=name)
            server.call("auth/user/grant", user=name, role=name)
        keys = {"key": encoded("/tickwell/"), "range_end": encoded("/tickwell0")}
        server.call("auth/role/grant", name="tickwell", perm={"permType": "READWRITE", **keys})
        server.call("auth/enable")
        yield server


def signed_in(server, password="p%40ss%2Fword", **files):
    files = {"etcd_ca_file": server.ca_file, "etcd_cert_file": server.cert_file} | files
    return leases_in([server.urls[0].replace("://", f"://tickwell:{password}@")], **files)


async def test_installations_that_share_an_etcd_do_not_see_each_other(etcd):
    assert await holders_after_renewal(leases_in(etcd.urls, "one", "a")) == ["a"]
    assert await holders_after_renewal(leases_in(etcd.urls, "one-more", "b")) == ["b"]
    assert await holders_after_renewal(leases_in(etcd.urls, "one", "a")) == ["a"]


async def test_a_key_deleted_by_hand_comes_back(etcd):
    leases = leases_in(etcd.urls, "tidied")
    await holders_after_renewal(leases)
    assert etcd.call("kv/deleterange", key=encoded("/tickwell/tidied/schedulers/me"))["deleted"]
    assert await holders_after_renewal(leases) == ["me"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
async def test_a_lease_outlives_the_leader_that_it_was_taken_from(etcd, how):
    leader = etcd.leader()
    leases = leases_in(sorted(etcd.urls, key=lambda url: url != leader.url), how.name)
    await holders_after_renewal(leases)
    leader.send(how)
    try:
        assert await holders_after_renewal(leases) == ["me"]
    finally:
        leader.kill()
        etcd.start()


async def test_tls_and_a_password_work_and_a_token_that_is_refused_is_replaced(guarded):
    leases = signed_in(guarded)
    assert await holders_after_renewal(leases) == ["me"]
    root = guarded.call("auth/authenticate", name="root", password=PASSWORD)["token"]
    # This revokes the user's tokens.
    guarded.call("auth/user/changepw", root, name="tickwell", password=PASSWORD)
    assert await holders_after_renewal(leases) == ["me"]


async def test_a_wrong_password_is_named_but_not_shown(guarded):
    with pytest.raises(Unavailable, match="authentication failed") as refusal:
        await signed_in(guarded, "hunter2").renew()
    assert "hunter2" not in str(refusal.value)


async def test_a_certificate_from_an_unknown_authority_is_refused(guarded):
    with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        await signed_in(guarded, etcd_ca_file=None).renew()


async def test_a_server_that_is_not_etcd_counts_as_away(receiver):
    with pytest.raises(Unavailable, match="HTTP 200"):
        await leases_in([receiver.url()]).holders()


@pytest.mark.parametrize("url", ["etcd:2379", "ftp://etcd", "http://", "http://u:hunter2@etcd:x"])
def test_a_wrong_url_is_refused_at_the_start(url):
    with pytest.raises(Misconfigured, match="TICKWELL_ETCD_URLS must be") as refusal:
        leases_in([url])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("setting", ["etcd_ca_file", "etcd_cert_file"])
def test_a_missing_certificate_is_refused_at_the_start(setting, tmp_path):
    with pytest.raises(Misconfigured, match=setting.upper()):
        leases_in(["https://127.0.0.1:9"], **{setting: tmp_path / "missing.pem"})


def test_a_scheduler_without_etcd_does_not_load_its_code():
    check = "import sys, tickwell.scheduler.buckets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert "tickwell.coordination.postgres" in loaded
    assert "tickwell.coordination.etcd" not in loaded
