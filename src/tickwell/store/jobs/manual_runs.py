"""Runs that somebody asks for: now, for an earlier time, or as a backfill.

Each function that writes needs a transaction.
"""

from collections.abc import Sequence
from datetime import datetime

from tickwell.model.errors import OverLimit
from tickwell.model.ids import RunKey
from tickwell.model.job import Job
from tickwell.model.reruns import free_instant
from tickwell.model.ticks import NewRun, new_run, patient_run
from tickwell.store.db import partitions
from tickwell.store.db.database import Connection, read_clock
from tickwell.store.jobs import definitions
from tickwell.store.runs import firing, queue

# The runs of the job $1 within each of the seconds $2.
_IN_SECONDS = """
    unnest($2::timestamptz[]) AS tick CROSS JOIN LATERAL (
        SELECT due_at, state, backfill FROM tickwell.runs
        WHERE job_id = $1 AND due_at >= tick AND due_at < tick + interval '1 s' OFFSET 0
    ) AS run
"""


async def run_now(
    connection: Connection,
    team_id: int,
    job_id: int,
    now: datetime | None = None,
    args: str | None = None,
) -> RunKey:
    job = await definitions.read_live_job(connection, team_id, job_id, lock=True)
    now = now or await read_clock(connection)
    second = now.replace(microsecond=0)
    taken = await _taken(connection, job_id, [second])
    due_at = now if now != second and now not in taken else free_instant(second, taken)
    await _insert(connection, job, [new_run(job, due_at, "manual")], now, args)
    return RunKey(job_id, due_at)


async def lock_for_reruns(connection: Connection, team_id: int, job_id: int) -> Job:
    await partitions.hold_days(connection)
    return await definitions.read_live_job(connection, team_id, job_id, lock=True)


async def rerun(
    connection: Connection, job: Job, due_at: datetime, now: datetime, args: str | None
) -> RunKey:
    (run,) = await _reruns(connection, job, [due_at.replace(microsecond=0)], now)
    await _insert(connection, job, [run], now, args, patient=True)
    return RunKey(job.job_id, run.due_at)


async def backfill(
    connection: Connection, job: Job, ticks: Sequence[datetime], now: datetime
) -> None:
    runs = [run._replace(overlap="queue") for run in await _reruns(connection, job, ticks, now)]
    await _insert(connection, job, runs, now, None, patient=True, in_backfill=True)
    # Each is let go by the end of the one before it. Until then no claim need look at it.
    await connection.execute(
        "UPDATE tickwell.queue SET state = 'blocked' WHERE job_id = $1 AND due_at = ANY($2)",
        job.job_id,
        [run.due_at for run in runs[1:]],
    )


async def needing_no_backfill(
    connection: Connection, job_id: int, ticks: Sequence[datetime], unsuccessful_only: bool
) -> set[datetime]:
    """The ticks that an unfinished backfill has; and, if asked, those that succeeded or yet may."""
    rows = await connection.fetch(
        f"""
        SELECT tick FROM {_IN_SECONDS}
        WHERE state = 'open' AND backfill OR $3 AND state IN ('open', 'succeeded')
        """,
        *(job_id, ticks, unsuccessful_only),
    )
    return {row[0] for row in rows}


async def made_by_request(
    connection: Connection, job_id: int, asked_at: datetime, since: datetime, until: datetime
) -> list[RunKey]:
    """The runs, due in these whole seconds, that were asked for at that very instant."""
    rows = await connection.fetch(
        """
        SELECT job_id, due_at FROM tickwell.runs
        WHERE job_id = $1 AND due_at >= $3 AND due_at < $4::timestamptz + interval '1 s'
          -- Release 0.1.0 noted no asked_at.
          AND coalesce(asked_at, due_at) = $2 AND trigger = 'manual'
        """,
        *(job_id, asked_at, since.replace(microsecond=0), until.replace(microsecond=0)),
    )
    return [RunKey(*row) for row in rows]


async def _reruns(
    connection: Connection, job: Job, seconds: Sequence[datetime], now: datetime
) -> list[NewRun]:
    taken = await _taken(connection, job.job_id, seconds)
    return [patient_run(job, free_instant(each, taken), "manual", now) for each in seconds]


async def _taken(connection: Connection, job_id: int, seconds: Sequence[datetime]) -> set[datetime]:
    rows = await connection.fetch(f"SELECT due_at FROM {_IN_SECONDS}", job_id, seconds)
    return {row[0] for row in rows}


async def _insert(
    connection: Connection,
    job: Job,
    runs: Sequence[NewRun],
    now: datetime,
    args: str | None,
    *,
    patient: bool = False,
    in_backfill: bool = False,
) -> None:
    if (await firing.queue_room(connection, [job.team_id]))[job.team_id].at(now) < len(runs):
        lack = "is full" if len(runs) == 1 else f"has no room for {len(runs):,} runs"
        raise OverLimit(f"the team's queue {lack} (max_queued); wait, or cancel some runs")
    await connection.execute(
        """
        WITH job AS (
            -- Retention counts from finished_at, and must not take the job before these runs.
            UPDATE tickwell.jobs
            SET earliest_rerun = least(earliest_rerun, ($2::timestamptz[])[1]),
                finished_at = CASE WHEN finished_at IS NOT NULL THEN $4::timestamptz END
            WHERE job_id = $1
        )
        INSERT INTO tickwell.runs
            (job_id, due_at, team_id, trigger, state, asked_at, args, backfill)
        SELECT $1, unnest($2), $3, 'manual', 'open', $4, $5, $6
        """,
        *(job.job_id, [run.due_at for run in runs], job.team_id, now, args, in_backfill),
    )
    asked = [run._replace(asked_at=now) for run in runs]
    await queue.enqueue(connection, asked, retried_at=now if patient else None)
