"""Real processes on two servers: the commands, and life without one of the databases."""

import json
import time
from types import SimpleNamespace

import httpx
import pytest

from tests.support.deployment import ADMIN_TOKEN, Deployment, unix
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from tickwell.model.ids import bucket_for

NAMES = {
    "home": next(name for name in map(str, range(99)) if bucket_for("default", name) < 512),
    "east": next(name for name in map(str, range(99)) if bucket_for("default", name) >= 512),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A job ticks every second on each shard, and has done so through the rebalance."""
    folder = tmp_path_factory.mktemp("shards")
    with (
        Postgres(folder / "home") as home,
        Postgres(folder / "east") as east,
        Receiver() as receiver,
        Deployment(folder / "roles", home.url()) as deployment,
    ):
        deployment.migrate()
        api_role, *_ = deployment.start_all("api", "scheduler", "worker")
        api = deployment.api
        job_ids = {}
        for shard, name in NAMES.items():
            job = {"name": name, "schedule": "* * * * * *", "target": receiver.url(f"/{shard}")}
            job_ids[shard] = api.call("POST", "/v1/jobs", json=job).json()["job_id"]

        def tickwell(*arguments):
            env = {"TICKWELL_URL": api_role.url, "TICKWELL_TOKEN": ADMIN_TOKEN}
            done = deployment.processes.run("shards", *arguments, env=env)
            assert done.returncode == 0, done.stderr
            return done

        def ask(path, method="GET"):
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            url = api_role.url + path
            return httpx.request(method, url, headers=headers, timeout=60, trust_env=False)

        def keeps_ticking(shard):
            after = time.time() + 6  # past the runs that were queued ahead
            wait_until(
                lambda: any(
                    each.path == f"/{shard}" and unix(each.json["due_at"]) > after
                    for each in list(receiver.requests)
                )
            )

        wait_until(lambda: receiver.requests)
        tickwell("add", "east", east.url())
        rebalanced = tickwell("rebalance")
        yield SimpleNamespace(**locals())


def test_rebalance_shows_its_progress_and_where_the_buckets_ended_up(site):
    assert "buckets to go; home to east" in site.rebalanced.stderr
    rows = [line.split()[:4] for line in site.rebalanced.stdout.splitlines()[1:]]
    assert rows == [["home", "up", "512", "1"], ["east", "up", "512", "1"]]


def test_with_a_shard_down_the_others_go_on_and_nothing_pretends_to_be_whole(site):
    site.east.kill()
    try:
        site.keeps_ticking("home")
        assert site.ask(f"/v1/jobs/{site.job_ids['home']}").status_code == 200
        for path in ("/v1/jobs", "/v1/runs", f"/v1/jobs/{site.job_ids['east']}"):
            answer = site.ask(path)
            assert answer.status_code == 503 and "'east'" in answer.json()["detail"]
        assert 'tickwell_shard_up{shard="east"} 0' in site.ask("/metrics").text
        # What the shard was given stays reserved: its runs may still be running.
        assert site.home.sql("SELECT cap FROM tickwell.team_slots") == "100"
        team = site.api.call("POST", "/v1/teams", json={"name": "meanwhile"})
        assert team.status_code == 201
    finally:
        site.east.start()
    wait_until(
        lambda: site.east.sql("SELECT cap FROM tickwell.team_slots WHERE team_id = 2") == "100"
    )


def test_with_home_down_the_other_shards_jobs_go_on(site):
    site.home.kill()
    try:
        site.keeps_ticking("east")
        assert site.ask(f"/v1/jobs/{site.job_ids['east']}:run", "POST").status_code == 503
    finally:
        site.home.start()


def test_running_processes_take_up_a_new_url(site):
    # The drain below then shows that no tick was lost over it.
    wait_until(lambda: all(each["reachable"] for each in site.api.get("/v1/shards")["shards"]))
    site.east.sql("CREATE ROLE successor LOGIN SUPERUSER")
    site.tickwell("edit", "east", "--url", site.east.url().replace("postgres@", "successor@"))
    ticks = len(site.receiver.at("/east"))
    wait_until(lambda: len(site.receiver.at("/east")) > ticks + 2)
    polls = "SELECT true FROM pg_stat_activity WHERE usename = 'successor' AND query ~ 'queue'"
    wait_until(lambda: site.east.sql(polls))


def test_a_drain_loses_no_tick_and_no_count(site):
    def succeeded():
        lines = site.api.call("GET", "/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if 'outcome="succeeded"' in line)

    wait_until(lambda: all(each["reachable"] for each in site.api.get("/v1/shards")["shards"]))
    before = succeeded()
    drained = json.loads(site.tickwell("drain", "east", "--json").stdout)

    assert [(each["name"], each["buckets"]) for each in drained["shards"]] == [("home", 1024)]
    assert succeeded() >= before > 0
    for job_id in site.job_ids.values():
        audit = site.api.get(f"/v1/jobs/{job_id}:audit")
        assert audit["ran"] > 0 and audit["missing"] == []
    assert not site.api.failures
    assert "Traceback" not in site.deployment.processes.output()
