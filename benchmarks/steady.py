"""A steady load of cron jobs, on a receiver that answers in 200 ms.

python -m benchmarks.steady --rate 1200 --minutes 20 --snapshot 15 20 --retention 12
"""

import argparse
import asyncio
import threading
import time
from datetime import UTC, datetime

import asyncpg

from benchmarks.rig import Rig, say, sleep_until
from benchmarks.sink import Sink
from tickwell.scheduler.retention import retain_shard
from tickwell.settings import Settings
from tickwell.store.db.database import Database

_TEAMS = 10


def hold_snapshot(rig, start, end):
    """As a long report or a backup does: no row that dies meanwhile can be vacuumed."""

    async def hold():
        connection = await asyncpg.connect(rig.database_url)
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        say("holding an old snapshot")
        await asyncio.sleep(end - time.time())
        await connection.close()
        say("released the snapshot")

    sleep_until(start)
    asyncio.run(hold())


def fill_oldest_day(rig, runs):
    [[day]] = rig.sql("SELECT first_day FROM tickwell.partition_range")
    rig.sql(
        f"""
        INSERT INTO tickwell.runs (job_id, due_at, team_id, state, trigger, finished_at)
        SELECT n, '{day} 12:00Z', 1, 'succeeded', 'schedule', '{day} 12:00Z'
        FROM generate_series(1, {runs}) AS n
        """
    )


def drop_oldest_day(rig, start):
    """The scheduler's own retention pass, as if the oldest day had just outlived its time."""

    async def retain():
        async with Database(rig.database_url) as database:
            while pause_s := await retain_shard(
                database, Settings.model_construct(retention_days=0)
            ):
                await asyncio.sleep(pause_s)

    sleep_until(start)
    asyncio.run(retain())
    [[left]] = rig.sql("SELECT count(*) FROM tickwell.runs WHERE due_at < current_date")
    say(f"retention has run; old runs left: {left}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1200, help="runs a second")
    parser.add_argument("--minutes", type=int, default=15)
    parser.add_argument("--snapshot", type=float, nargs=2, help="hold one between these minutes")
    parser.add_argument("--retention", type=float, help="drop a million old runs at this minute")
    parser.add_argument("--roomy", action="store_true", help="caps and workers for a whole second")
    options = parser.parse_args()
    workers = max(2, options.rate // 1500) if options.roomy else 2
    cap = {"max_concurrent": 2 * options.rate // _TEAMS} if options.roomy else {}

    with Sink() as sink, Rig(workers) as rig:
        if options.retention:
            fill_oldest_day(rig, 1_000_000)
        start = int(time.time() + 12 + options.rate / 400)
        period = {
            "start_at": datetime.fromtimestamp(start, UTC).isoformat(),
            "end_at": datetime.fromtimestamp(start + options.minutes * 60 - 1, UTC).isoformat(),
        }
        say(f"creating {options.rate * 60:,} jobs, each due once a minute")
        for number in range(_TEAMS):
            jobs = (
                {"schedule": f"{second} * * * * *", "target": sink.url("/slow"), **period}
                for second in range(60)
            )
            rig.create(rig.team(f"team-{number}", **cap), jobs)
        rig.multiply(options.rate // _TEAMS)
        assert time.time() < start - 1, "creating the jobs took too long"

        if options.snapshot:
            between = [start + minute * 60 for minute in options.snapshot]
            threading.Thread(target=hold_snapshot, args=(rig, *between)).start()
        if options.retention:
            at = start + options.retention * 60
            threading.Thread(target=drop_oldest_day, args=(rig, at)).start()

        for minute in range(options.minutes):
            before = rig.cpu_s().total()
            sleep_until(start + minute * 60 + 59.6)
            [[rows, size]] = rig.sql(
                "SELECT count(*), pg_total_relation_size('tickwell.queue') FROM tickwell.queue"
            )
            say(
                f"minute {minute + 1}: {(rig.cpu_s().total() - before) / 60:.2f} cores, "
                f"queue {rows:,} rows in {size / 2**20:.0f} MB, MB {rig.memory_mb('VmRSS')}"
            )

        expected = options.rate * 60 * options.minutes
        arrivals = sink.wait_for("/slow", expected)
        for minute in range(options.minutes):
            begin = start + minute * 60
            say(f"minute {minute + 1}: {arrivals.between(begin, begin + 60)}")
        if options.snapshot:
            say(f"before the snapshot: {arrivals.between(start, between[0])}")
            say(f"under the snapshot: {arrivals.between(*between)}")
        say(f"all: {arrivals}; {expected - len(arrivals.delays)} lost")
        [[size]] = rig.sql(
            "SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('tickwell.runs')"
        )
        say(f"history: {size / len(arrivals.delays):.0f} bytes a run, indexes included")


if __name__ == "__main__":
    main()
