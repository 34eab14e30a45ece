"""What each database does for one herd, by the number of shards; and how long a move pauses jobs.

python -m benchmarks.shards work --runs 20000 --shards 1 2 4
python -m benchmarks.shards pause --history 1000000
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.rig import daily_at, say, sleep_until
from benchmarks.sink import Sink
from tests.support.deployment import Deployment, stamp
from tests.support.postgres import Postgres
from tests.support.waiting import wait_until

_TEAMS = 10
_BATCH = 1000
_CONFIG = {"fsync": "on", "shared_buffers": "256MB", "max_wal_size": "4GB"}
_STATISTICS_LAG_S = 11  # an idle backend reports its counts after ten seconds


class Work(NamedTuple):
    cpu_s: float
    wal_mb: float
    rows: float
    runs: float


@contextlib.contextmanager
def installation(count):
    """So many servers, of which all but home are shards with no bucket yet."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(Postgres(Path(folder) / str(n), _CONFIG)) for n in range(count)
        ]
        deployment = stack.enter_context(Deployment(Path(folder) / "roles", servers[0].url()))
        deployment.migrate()
        deployment.start_all("api", "scheduler", "worker")
        for number, server in enumerate(servers[1:], 1):
            shard = {"name": f"shard-{number}", "url": server.url()}
            deployment.api.call("POST", "/v1/shards", json=shard, expect=[409])  # if repeated
        yield deployment.api, servers


def rebalance(api):
    api.call("POST", "/v1/shards:rebalance")
    shown_at = time.monotonic()
    while not (placement := api.get("/v1/shards"))["settled"]:
        if time.monotonic() > shown_at + 5:
            say(f"moving: {placement['move']}")
            shown_at = time.monotonic()
        time.sleep(0.5)


def create(api, team, job, count):
    for done in range(0, count, _BATCH):
        jobs = [job] * min(_BATCH, count - done)
        key = {"Idempotency-Key": f"{time.time()}"}
        api.call("POST", "/v1/jobs:batchCreate", team, key, json={"jobs": jobs})


def work_so_far(server):
    postmaster = psutil.Process(server.pid)
    cpu_s = sum(postmaster.cpu_times()[:4])
    for backend in postmaster.children():
        with contextlib.suppress(psutil.Error):
            cpu_s += sum(backend.cpu_times()[:2])
    counts = server.sql(
        """
        SELECT pg_current_wal_insert_lsn() - '0/0', sum(n_tup_ins + n_tup_upd + n_tup_del),
               (SELECT count(*) FROM tickwell.runs WHERE state = 'succeeded')
        FROM pg_stat_user_tables
        """
    )
    wal, rows, runs = map(float, counts.split("|"))
    return Work(cpu_s, wal / 1e6, rows, runs)


def measure_work(count, runs):
    """From before the herd is fired until its last result is recorded."""
    with Sink() as sink, installation(count) as (api, servers):
        rebalance(api)
        lead_s = 16 + runs / 4000
        due = int(time.time() + 5 + runs / 600 + _STATISTICS_LAG_S + lead_s)
        say(f"{count} shards: creating {runs:,} jobs, due in {due - time.time():.0f} s")
        for team in (f"team-{number}" for number in range(_TEAMS)):
            api.call("POST", "/v1/teams", json={"name": team})
            job = {"schedule": daily_at(due), "target": sink.url("/herd")}
            create(api, team, job, runs // _TEAMS)
        assert time.time() < due - lead_s - _STATISTICS_LAG_S, "creating the jobs took too long"

        sleep_until(due - lead_s)
        before = [work_so_far(server) for server in servers]
        sleep_until(due)
        herd = sink.wait_for("/herd", runs)
        cpu_s = [work_so_far(server).cpu_s for server in servers]
        time.sleep(_STATISTICS_LAG_S)
        say(f"{count} shards: {herd}")
        for number, server in enumerate(servers):
            after = work_so_far(server)._replace(cpu_s=cpu_s[number])
            work = Work(*(late - early for late, early in zip(after, before[number], strict=True)))
            say(
                f"  database {number}: {work.runs:,.0f} runs, {work.cpu_s:.1f} CPU s, "
                f"{work.wal_mb:.1f} MB of WAL, {work.rows:,.0f} rows written"
            )


def measure_pause(history, idle_jobs, ticking_jobs):
    """A pause shows as the delay of a job that ticks every second."""
    with Sink() as sink, installation(2) as (api, [home, _]):
        never = {"run_at": stamp(time.time() + 86_400), "target": sink.url("/never")}
        create(api, "default", never, idle_jobs)
        say(f"writing {history:,} runs of history")
        home.sql(
            f"""
            INSERT INTO tickwell.runs
                (job_id, due_at, team_id, attempt, finished_at, state, trigger)
            SELECT job_id, date_trunc('second', now()) - n * interval '1 s', team_id, 1, now(),
                   'succeeded', 'schedule'
            FROM tickwell.jobs, generate_series(1, {history // idle_jobs}) AS n;
            ANALYZE
            """
        )
        create(
            api, "default", {"schedule": "* * * * * *", "target": sink.url("/tick")}, ticking_jobs
        )
        wait_until(lambda: sink.count("/tick") > 8 * ticking_jobs)

        began = time.time()
        rebalance(api)
        ended = time.time()
        time.sleep(3)
        ticks = sink.arrivals("/tick")
        during = ticks.between(int(began) + 1, int(ended) + 1)
        lost = (int(ended) - int(began)) * ticking_jobs - len(during.due)
        say(f"before the move: {ticks.between(began - 5, began)}")
        say(f"moved 512 buckets in {ended - began:.0f} s: {during}")
        say(f"{lost} ticks lost, {ticks.repeats} repeated")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["work", "pause"])
    parser.add_argument("--runs", type=int, default=20_000, help="in the herd")
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--history", type=int, default=1_000_000, help="runs, of which half move")
    parser.add_argument("--jobs", type=int, default=10_000, help="that have that history")
    parser.add_argument("--ticking", type=int, default=100, help="jobs that tick every second")
    options = parser.parse_args()
    if options.what == "pause":
        measure_pause(options.history, options.jobs, options.ticking)
    else:
        for count in options.shards:
            measure_work(count, options.runs)


if __name__ == "__main__":
    main()
