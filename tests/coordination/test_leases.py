"""What a lease must do, wherever it is held."""

import asyncio
import contextlib
import uuid

import pytest

from tests.support.etcd import Etcd
from tests.support.waiting import eventually
from tickwell.coordination.etcd import EtcdLeases
from tickwell.coordination.leases import buckets_for
from tickwell.coordination.postgres import PostgresLeases
from tickwell.model.errors import Unavailable
from tickwell.model.ids import BUCKETS
from tickwell.settings import Settings

LONG_S, SHORT_S = 600, 2


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Etcd(tmp_path_factory.mktemp("etcd")) as servers:
        yield servers


class Patient:
    """Tries again as a scheduler's loop does: a busy machine can make etcd miss a deadline."""

    def __init__(self, leases):
        self.release = leases.release
        self._leases = leases

    async def renew(self):
        await self._call(self._leases.renew)

    async def holders(self):
        return sorted(await self._call(self._leases.holders))

    async def sees(self, *names):
        return await self.holders() == list(names)

    async def _call(self, method):
        for _ in range(30):
            with contextlib.suppress(Unavailable):
                return await method()
            await asyncio.sleep(0.2)
        return await method()


@pytest.fixture(params=["postgres", "etcd"])
def leases_of(request, cluster):
    if request.param == "postgres":
        return lambda name, lease_s=LONG_S: Patient(PostgresLeases(cluster.home, name, lease_s))
    urls, installation = request.getfixturevalue("etcd").urls, str(uuid.uuid4())
    return lambda name, lease_s=LONG_S: Patient(
        EtcdLeases(Settings(etcd_urls=urls, bucket_lease_s=lease_s), installation, name)
    )


async def test_all_see_the_same_holders_each_once(leases_of):
    first, second = leases_of("a"), leases_of("b")
    assert await first.holders() == []
    for leases in (first, second, first):
        await leases.renew()
    assert await first.holders() == await second.holders() == ["a", "b"]


async def test_a_released_lease_is_gone_before_it_runs_out(leases_of):
    staying, leaving = leases_of("staying"), leases_of("leaving")
    await staying.renew()
    await leaving.renew()
    await leaving.release()
    assert await staying.holders() == ["staying"]


async def test_only_a_lease_that_is_not_renewed_runs_out_and_it_can_be_taken_again(leases_of):
    lively, silent = leases_of("lively", SHORT_S), leases_of("silent", SHORT_S)
    await lively.renew()
    await silent.renew()

    async def only_the_lively_one_is_left():
        await lively.renew()
        return await lively.sees("lively")

    async def the_silent_one_is_back():
        await silent.renew()
        return "silent" in await lively.holders()

    await eventually(only_the_lively_one_is_left)
    await eventually(the_silent_one_is_back)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 100])
def test_holders_divide_all_buckets_evenly(count):
    holders = [f"scheduler-{number}" for number in range(count)]
    shares = [buckets_for(name, holders[::-1]) for name in holders]
    assert sorted(bucket for share in shares for bucket in share) == list(range(BUCKETS))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
