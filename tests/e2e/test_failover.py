"""The primary dies or freezes, and its synchronous standby takes over."""

import signal
import threading
import time

import httpx
import pytest

from tests.support.deployment import ADMIN_TOKEN, Deployment, stamp, unix
from tests.support.replication import Pair
from tests.support.waiting import wait_until

LEASE_S = 5


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Pair(tmp_path_factory.mktemp("pair")) as servers:
        yield servers


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, pair):
    folder = tmp_path_factory.mktemp("roles")
    with Deployment(folder, pair.url(), lease_s=LEASE_S, heartbeat_s=1) as roles:
        roles.migrate()
        roles.start_all("api", "scheduler", "worker")
        yield roles


@pytest.mark.parametrize("frozen", [False, True], ids=["dead", "frozen"])
def test_a_failover_costs_no_process_no_tick_and_no_attempt(deployment, pair, receiver, frozen):
    api, outage = deployment.api, threading.Event()
    receiver.routes["/ends-in-the-outage"] = lambda *_: outage.wait() and 200

    def create(path, **fields):
        return api.call("POST", "/v1/jobs", json={"target": receiver.url(path), **fields}).json()

    def start_run(path):
        create(path, run_at=stamp(int(time.time())), max_retries=0)
        return f"/v1/runs/{wait_until(lambda: receiver.at(path))[0].json['run_id']}"

    def outcomes(run):
        wait_until(lambda: api.get(run)["state"] == "succeeded")
        return [attempt["outcome"] for attempt in api.get(run)["attempts"]]

    ticking = create("/tick", schedule="* * * * * *")
    long_run, short_run = start_run("/hold"), start_run("/ends-in-the-outage")

    if frozen:
        pair.primary.send(signal.SIGSTOP)
    else:
        pair.primary.kill()
    failed_at = time.time()
    outage.set()
    refusal = httpx.get(
        f"{deployment.of_kind('api')[0].url}/v1/jobs",
        headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
        timeout=60,
        trust_env=False,
    )
    assert refusal.status_code == 503
    assert int(refusal.headers["Retry-After"]) > 0
    wait_until(lambda: time.time() > failed_at + LEASE_S + 1)  # every lease has run out
    pair.promote()
    promoted_at = time.time()

    assert outcomes(short_run) == ["succeeded"]
    wait_until(lambda: unix(api.get(long_run)["lease_until"] or stamp(0)) > promoted_at + LEASE_S)
    receiver.released.set()
    assert outcomes(long_run) == ["succeeded"]
    assert len(receiver.at("/hold")) == len(receiver.at("/ends-in-the-outage")) == 1

    ticks = set(range(int(unix(ticking["created_at"])) + 1, int(promoted_at) + 1))
    wait_until(lambda: ticks <= {unix(call.json["due_at"]) for call in receiver.at("/tick")})
    assert all(role.process.running for role in deployment.roles)
    assert not api.failures

    api.call("DELETE", f"/v1/jobs/{ticking['job_id']}")
    pair.rebuild_standby()
