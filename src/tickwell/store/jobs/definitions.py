"""Storing and locking jobs."""

import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import attrgetter

from pydantic import TypeAdapter

from tickwell.model.errors import NotFound, Reserved
from tickwell.model.ids import bucket_of, format_job_id
from tickwell.model.job import Job
from tickwell.store.cluster.buckets import require_buckets
from tickwell.store.db.database import Connection
from tickwell.store.jobs import deadlines
from tickwell.store.runs import firing

_NAMES = [field.name for field in dataclasses.fields(Job)]
_values = attrgetter(*_NAMES)
_JOBS = TypeAdapter(list[Job])

JOB_COLUMNS = ", ".join(f'"{name}"' for name in _NAMES)
"""Select these, and `Job(*row)` is the job."""

_PLACES = ", ".join(f"${number}" for number in range(1, len(_NAMES) + 1))

# Ticks this near cannot wait for a scheduler's next pass.
_IMMINENT = timedelta(seconds=2)


async def take_serials(home: Connection, count: int) -> list[int]:
    """Numbers for `new_job_id`, rising."""
    serials: list[int] = await home.fetchval(
        "SELECT ARRAY(SELECT nextval('tickwell.job_serials') FROM generate_series(1, $1))", count
    )
    return serials


async def insert_jobs(connection: Connection, jobs: Sequence[Job], now: datetime) -> set[int]:
    """Returns the ids that went in: not those whose id or name was taken. Needs a transaction."""
    await require_buckets(connection, {bucket_of(job.job_id) for job in jobs})
    # As JSON: an array for each of this many columns takes twice as long to encode.
    rows = await connection.fetch(
        f"""
        INSERT INTO tickwell.jobs ({JOB_COLUMNS})
        SELECT {JOB_COLUMNS} FROM json_populate_recordset(NULL::tickwell.jobs, $1::text::json)
        ON CONFLICT DO NOTHING
        RETURNING job_id
        """,
        _JOBS.dump_json(list(jobs), exclude_none=True).decode(),
    )
    inserted = {row[0] for row in rows}
    fresh = [job for job in jobs if job.job_id in inserted]
    await deadlines.enrol(connection, fresh, now)
    await fire_imminent(connection, fresh, now)
    return inserted


async def fire_imminent(connection: Connection, jobs: Sequence[Job], now: datetime) -> None:
    """Leaves the given objects as they are, so that they still show their next tick."""
    horizon = now + _IMMINENT
    imminent = [
        dataclasses.replace(job)
        for job in jobs
        if job.next_run_at and job.next_run_at <= horizon and not job.paused
    ]
    await firing.fire(connection, imminent, now, horizon)


async def read_job(connection: Connection, team_id: int, job_id: int, *, lock: bool = False) -> Job:
    """Deleted jobs too: their history stays."""
    row = await connection.fetchrow(
        f"""
        SELECT {JOB_COLUMNS} FROM tickwell.jobs WHERE job_id = $1 AND team_id = $2
        {"FOR NO KEY UPDATE" if lock else ""}
        """,
        job_id,
        team_id,
    )
    if row is None:
        raise NotFound(f"there is no job {format_job_id(job_id)}")
    if lock:
        await _refuse_reserved(connection, team_id, [job_id])
    return Job(*row)


async def read_live_job(
    connection: Connection, team_id: int, job_id: int, *, lock: bool = False
) -> Job:
    job = await read_job(connection, team_id, job_id, lock=lock)
    if job.deleted_at:
        raise NotFound(f"the job {format_job_id(job_id)} has been deleted")
    return job


async def lock_jobs(connection: Connection, team_id: int, job_ids: Sequence[int]) -> list[Job]:
    """Those that exist and are not deleted."""
    rows = await connection.fetch(
        f"""
        SELECT {JOB_COLUMNS} FROM tickwell.jobs
        WHERE job_id = ANY($1) AND team_id = $2 AND deleted_at IS NULL
        ORDER BY job_id FOR NO KEY UPDATE
        """,
        job_ids,
        team_id,
    )
    await _refuse_reserved(connection, team_id, [row["job_id"] for row in rows])
    return [Job(*row) for row in rows]


async def _refuse_reserved(connection: Connection, team_id: int, job_ids: Sequence[int]) -> None:
    """A worker that has reserved a job's run has its definition, and a token for it."""
    rows = await connection.fetch(
        """
        SELECT id FROM unnest($1::bigint[]) AS id
        WHERE EXISTS (SELECT FROM tickwell.reservations WHERE team_id = $2) AND (
            SELECT true FROM tickwell.queue
            WHERE job_id = id AND due_at > tickwell.now() - interval '1 min'
              AND reservation_id IS NOT NULL
            LIMIT 1
        )
        """,
        job_ids,
        team_id,
    )
    if rows:
        raise Reserved(team_id, [row[0] for row in rows])


async def save_jobs(connection: Connection, jobs: Sequence[Job]) -> None:
    await connection.executemany(
        f"""
        UPDATE tickwell.jobs SET ({JOB_COLUMNS}) = ({_PLACES})
        WHERE job_id = ${_NAMES.index("job_id") + 1}
        """,
        [_values(job) for job in jobs],
    )


async def finish_jobs(connection: Connection) -> None:
    """Mark as finished the jobs that have no tick left and no open run."""
    await connection.execute(
        """
        UPDATE tickwell.jobs SET finished_at = tickwell.now()
        WHERE job_id = ANY(ARRAY(
            SELECT job_id FROM tickwell.jobs AS job
            WHERE next_run_at IS NULL AND finished_at IS NULL
              AND (SELECT true FROM tickwell.queue WHERE job_id = job.job_id LIMIT 1) IS NULL
            LIMIT 10000
            FOR NO KEY UPDATE SKIP LOCKED
        ))
        """
    )
