"""Editing many jobs at once."""

from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter

from tickwell.model.errors import NotFound
from tickwell.model.job import Job, edited, retimed
from tickwell.model.spec import JobSpec
from tickwell.model.ticks import LOOK_AHEAD
from tickwell.store import control
from tickwell.store.database import Connection, read_clock
from tickwell.store.jobs import JOB_COLUMNS

_NAMES = JOB_COLUMNS.split(", ")
_values = attrgetter(*_NAMES)
_SAVE = f"""
    UPDATE tickwell.jobs
    SET ({JOB_COLUMNS}) = ({", ".join(f"${number}" for number in range(1, len(_NAMES) + 1))})
    WHERE job_id = ${_NAMES.index("job_id") + 1}
"""


async def edit_jobs(
    connection: Connection,
    team_id: int,
    job_ids: Sequence[int],
    revise: Callable[[Job], JobSpec],
    set_name: str | None,
) -> list[tuple[Job, Job]]:
    """As `control.edit_job` for each. Needs a transaction.

    Most jobs are between runs, with nothing to settle or withdraw, and those are written together.
    """
    rows = await connection.fetch(
        f"""
        SELECT {JOB_COLUMNS} FROM tickwell.jobs
        WHERE job_id = ANY($1) AND team_id = $2 AND deleted_at IS NULL
        ORDER BY job_id FOR NO KEY UPDATE
        """,
        job_ids,
        team_id,
    )
    if len(rows) < len(job_ids):
        raise NotFound("one of the jobs has just been deleted")
    now = await read_clock(connection)
    busy = await _with_runs_under_way(connection, job_ids, now)

    together, apart = [], []
    for job in (Job(*row) for row in rows):
        new = edited(job, revise(job), now)
        new.set_name = set_name or job.set_name
        if new != job and job.job_id not in busy and _no_tick_is_near(job, new, now):
            new.version, new.updated_at, new.set_aside_until = job.version + 1, now, None
            new.finished_at = None if new.next_run_at else new.finished_at
            together.append((job, new))
        else:
            apart.append(
                await control.edit_job(connection, team_id, job.job_id, revise, set_name=set_name)
            )
    await _keep_revisions(connection, [old for old, new in together if retimed(old, new)], now)
    await connection.executemany(_SAVE, [_values(new) for _, new in together])
    return together + apart


def _no_tick_is_near(old: Job, new: Job, now: datetime) -> bool:
    if old.paused and new.paused and not retimed(old, new):
        return True  # the ticks of the pause wait for the resume
    return all(tick > now + LOOK_AHEAD for tick in (old.next_run_at, new.next_run_at) if tick)


async def _with_runs_under_way(
    connection: Connection, job_ids: Sequence[int], now: datetime
) -> set[int]:
    """The jobs that have an open run, or a record of a tick that is still to come."""
    rows = await connection.fetch(
        """
        SELECT id FROM unnest($1::bigint[]) AS id
        WHERE (SELECT true FROM tickwell.queue WHERE job_id = id LIMIT 1)
           OR (SELECT true FROM tickwell.runs WHERE job_id = id AND due_at > $2 LIMIT 1)
        """,
        job_ids,
        now,
    )
    return {row["id"] for row in rows}


async def _keep_revisions(connection: Connection, jobs: Sequence[Job], until: datetime) -> None:
    await connection.execute(
        """
        INSERT INTO tickwell.job_revisions
            (job_id, version, since, until, anchor, run_at, start_at, end_at, schedule, tz)
        SELECT job_id, version, timed_since, $2, anchor, run_at, start_at, end_at, schedule, tz
        FROM tickwell.jobs WHERE job_id = ANY($1)
        """,
        [job.job_id for job in jobs],
        until,
    )
