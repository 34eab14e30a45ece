"""How long recovery takes at default settings, with each fault at its worst moment."""

import argparse
import contextlib
import functools
import signal
import tempfile
import time
from base64 import b64encode
from pathlib import Path

from tests.support.deployment import Deployment, stamp, unix
from tests.support.etcd import Etcd
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.replication import Pair
from tests.support.waiting import wait_until

# Longer than a connection's timeout, as the wait of a real failover manager is.
_UNTIL_PROMOTION_S = 12


@contextlib.contextmanager
def ticking(folder, url, *roles, **settings):
    """A deployment with jobs that tick every second, all over the buckets."""
    with Receiver() as receiver, Deployment(folder / "roles", url, **settings) as deployment:
        deployment.migrate()
        deployment.start_all("api", *roles)
        job = {"schedule": "* * * * * *", "target": receiver.url()}
        deployment.api.call("POST", "/v1/jobs:batchCreate", json={"jobs": [job] * 20})
        wait_until(lambda: receiver.requests)
        yield deployment, receiver


def lease_left_s(postgres, etcd, scheduler_id):
    if etcd:
        installation = postgres.sql("SELECT installation_id FROM tickwell.installation")
        key = b64encode(f"/tickwell/{installation}/schedulers/{scheduler_id}".encode()).decode()
        lease = etcd.call("kv/range", key=key)["kvs"][0]["lease"]
        return int(etcd.call("lease/timetolive", ID=lease)["TTL"])
    left = "SELECT extract(epoch FROM lease_until - now()) FROM tickwell.schedulers"
    return float(postgres.sql(f"{left} WHERE scheduler_id = '{scheduler_id}'"))


def lose_scheduler(folder, how, with_etcd=False):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres(folder / "postgres"))
        etcd = stack.enter_context(Etcd(folder / "etcd")) if with_etcd else None
        roles = ("worker", "scheduler", "scheduler")
        deployment, receiver = stack.enter_context(
            ticking(folder, postgres.url(), *roles, etcd_urls=etcd and ",".join(etcd.urls))
        )
        victim = deployment.of_kind("scheduler")[0]
        wait_until(lambda: postgres.sql("SELECT buckets FROM tickwell.schedulers") == "512\n512")
        left_s = functools.partial(lease_left_s, postgres, etcd, victim.process_id)
        wait_until(lambda: left_s() < 8)
        wait_until(lambda: left_s() >= 9)  # it has just been renewed

        began = time.time()
        victim.process.send(how)
        all_fire = """
            SELECT max(buckets) = 1024
                   AND (SELECT min(next_run_at) FROM tickwell.jobs) > now() + interval '4 s'
            FROM tickwell.schedulers
        """
        wait_until(lambda: postgres.sql(all_fire) == "t")
        took_s = time.time() - began
        time.sleep(2)
        late_s = max(
            call.at - unix(call.json["due_at"]) for call in receiver.requests if call.at > began
        )
        return f"all buckets fire after {took_s:.1f} s; the latest tick was {late_s:.1f} s late"


def lose_worker(folder):
    with (
        Postgres(folder / "postgres") as postgres,
        ticking(folder, postgres.url(), "scheduler", "worker") as (deployment, receiver),
    ):
        job = {"run_at": stamp(int(time.time())), "target": receiver.url("/hold")}
        deployment.api.call("POST", "/v1/jobs", json=job)
        wait_until(lambda: receiver.at("/hold"))
        began = time.time()
        deployment.of_kind("worker")[0].process.kill()
        deployment.start("worker")
        again = wait_until(lambda: receiver.at("/hold")[1:])[0]
        return f"its run starts again after {again.at - began:.1f} s"


def lose_primary(folder, frozen):
    with (
        Pair(folder) as pair,
        ticking(folder, pair.url(), "scheduler", "worker") as (deployment, receiver),
    ):
        if frozen:
            pair.primary.send(signal.SIGSTOP)
        else:
            pair.primary.kill()
        time.sleep(_UNTIL_PROMOTION_S)
        pair.promote()
        began = time.time()
        job = {"schedule": "@yearly", "target": receiver.url(), "idempotency_key": "probe"}
        deployment.api.call("POST", "/v1/jobs", json=job)
        write_s = time.time() - began

        def fresh_calls():
            return [call for call in receiver.requests if unix(call.json["due_at"]) > began - 1]

        tick_s = wait_until(fresh_calls)[0].at - began
        return f"from promotion: {write_s:.1f} s to a write, {tick_s:.1f} s to a new tick's run"


CASES = {
    "dead-scheduler": lambda folder: lose_scheduler(folder, signal.SIGKILL),
    "dead-scheduler-etcd": lambda folder: lose_scheduler(folder, signal.SIGKILL, with_etcd=True),
    "stopped-scheduler": lambda folder: lose_scheduler(folder, signal.SIGTERM),
    "dead-worker": lose_worker,
    "dead-primary": lambda folder: lose_primary(folder, frozen=False),
    "frozen-primary": lambda folder: lose_primary(folder, frozen=True),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeat", type=int, default=1)
    flags = parser.parse_args()
    for name in flags.only:
        for _ in range(flags.repeat):
            print(f"{name:21}", end="", flush=True)
            with tempfile.TemporaryDirectory(prefix="tickwell-recovery-") as folder:
                print(CASES[name](Path(folder)))


if __name__ == "__main__":
    main()
