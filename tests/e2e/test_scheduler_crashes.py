"""Schedulers die, race and lose etcd, and every tick still runs once."""

import time
from collections import Counter

import pytest

from tests.support.deployment import Deployment, unix
from tests.support.etcd import Etcd
from tests.support.ports import free_port
from tests.support.waiting import wait_until

AN_HOUR_S = 3600


@pytest.fixture(scope="module")
def shared(tmp_path_factory, new_database):
    with Deployment(tmp_path_factory.mktemp("roles"), new_database(), bucket_lease_s=2) as roles:
        roles.start_all("api", "worker")
        yield roles


@pytest.fixture
def deployment(shared, sql):
    yield shared
    for scheduler in shared.of_kind("scheduler"):
        scheduler.process.kill()
    sql("DELETE FROM tickwell.schedulers; UPDATE tickwell.jobs SET next_run_at = NULL")


@pytest.fixture
def sql(shared, postgres):
    return lambda statement: postgres.sql(statement, shared.database_url.rpartition("/")[2])


@pytest.fixture
def shares(sql):
    """How many buckets each scheduler with a lease says that it has."""
    query = "SELECT buckets FROM tickwell.schedulers WHERE lease_until > now()"
    return lambda: [int(count) for count in sql(query).split()]


class Ticking:
    """Jobs that tick each second, in enough buckets that every scheduler has some."""

    def __init__(self, deployment, receiver, seconds, count=20):
        self._receiver = receiver
        job = {"schedule": "* * * * * *", "target": receiver.url(), "max_retries": 0}
        answer = deployment.api.call("POST", "/v1/jobs:batchCreate", json={"jobs": [job] * count})
        self._made_at = {job["job_id"]: unix(job["created_at"]) for job in answer.json()["jobs"]}
        self.last = int(max(self._made_at.values())) + seconds
        self._ticks = Counter(
            (job_id, tick)
            for job_id, made_at in self._made_at.items()
            for tick in range(int(made_at) + 1, self.last + 1)
        )

    def delivered(self):
        calls = [request.json for request in self._receiver.requests]
        ticks = [(call["job_id"], unix(call["due_at"])) for call in calls]
        return Counter((job, at) for job, at in ticks if job in self._made_at and at <= self.last)

    def assert_each_tick_comes_once(self):
        wait_until(lambda: self.delivered() >= self._ticks)
        assert self.delivered() == self._ticks


def start_two(deployment, **options):
    launched = [deployment.launch("scheduler", **options) for _ in range(2)]
    return [each.wait_until_up() for each in launched]


def test_ticks_that_fall_while_no_scheduler_lives_run_late_and_once(deployment, receiver):
    deployment.start("scheduler").process.kill()
    ticking = Ticking(deployment, receiver, seconds=4)
    wait_until(lambda: time.time() > ticking.last)
    assert all(tick < ticking.last for _, tick in ticking.delivered())

    deployment.start("scheduler")
    ticking.assert_each_tick_comes_once()


def test_a_killed_schedulers_buckets_go_to_the_other(deployment, receiver, shares):
    victim, _ = start_two(deployment)
    wait_until(lambda: shares() == [512, 512])
    victim.process.kill()
    Ticking(deployment, receiver, seconds=4).assert_each_tick_comes_once()
    wait_until(lambda: shares() == [1024])


def test_a_stopped_scheduler_hands_over_without_waiting_for_its_lease(deployment, shares):
    leaving, _ = start_two(deployment, bucket_lease_s=AN_HOUR_S)
    wait_until(lambda: shares() == [512, 512])
    assert leaving.process.stop() == 0
    wait_until(lambda: shares() == [1024])


def test_two_schedulers_that_race_for_all_buckets_fire_each_tick_once_through_a_clock_step(
    deployment, receiver, shares, sql
):
    def set_clock(expression):
        sql(
            f"""CREATE OR REPLACE FUNCTION tickwell.now() RETURNS timestamptz
            LANGUAGE sql STABLE AS $$ SELECT {expression} $$"""
        )

    start_two(deployment, etcd_urls=f"http://127.0.0.1:{free_port()}", bucket_lease_s=30)
    wait_until(lambda: shares() == [1024, 1024])
    ticking = Ticking(deployment, receiver, seconds=4, count=50)
    wait_until(ticking.delivered)
    set_clock("statement_timestamp() - interval '1.5 s'")
    try:
        ticking.assert_each_tick_comes_once()
    finally:
        set_clock("statement_timestamp()")


def test_etcd_divides_the_buckets_among_those_that_reach_the_database_and_may_go_away(
    deployment, receiver, shares, tmp_path
):
    with Etcd(tmp_path / "etcd") as etcd:
        first, _ = start_two(deployment, etcd_urls=",".join(etcd.urls), proxied=True)
        wait_until(lambda: shares() == [512, 512])
        with first.cut_off():
            wait_until(lambda: shares() == [1024])
        wait_until(lambda: shares() == [512, 512])

    wait_until(lambda: shares() == [1024, 1024])
    Ticking(deployment, receiver, seconds=4).assert_each_tick_comes_once()
