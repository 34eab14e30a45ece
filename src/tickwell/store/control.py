"""Changing a job: edit, pause, resume and delete. Each function needs a transaction.

Runs are made a few seconds ahead of time. So a change locks the job and its queue rows, settles
the ticks up to now under the old definition, and deletes the runs that are not yet due, which the
new definition then makes again, or does not.
"""

import dataclasses
from collections.abc import Callable
from datetime import datetime
from operator import attrgetter

from tickwell.model.errors import Invalid, NotFound, Stale
from tickwell.model.ids import RunKey, format_job_id
from tickwell.model.job import Job, edited, retimed
from tickwell.model.run import SkipReason, StopReason
from tickwell.model.spec import JobSpec
from tickwell.model.ticks import Firing, Stretch
from tickwell.store import firing, jobs, queue, run_control
from tickwell.store.audit import keep_revision
from tickwell.store.database import Connection, read_clock

# Of a hundred ticks each. Only a long outage within a long grace leaves a job further behind.
_SETTLING_ROUNDS = 20

_repeated_in_queue = attrgetter("priority", "pool", "kind", "paused", "overlap")


async def edit_job(
    connection: Connection,
    team_id: int,
    job_id: int,
    revise: Callable[[Job], JobSpec],
    *,
    version: int | None = None,
    set_name: str | None = None,
) -> tuple[Job, Job]:
    """Give the job the definition that `revise` makes from it. Returns it before and after.

    If nothing differs, nothing is written and the version stays.
    """
    job, now = await _lock(connection, team_id, job_id, version)
    new = edited(job, revise(job), now)
    new.set_name = set_name or job.set_name
    return job, await _change(connection, job, new, now)


async def pause_job(
    connection: Connection, team_id: int, job_id: int, *, version: int | None = None
) -> tuple[Job, Job]:
    job, now = await _lock(connection, team_id, job_id, version)
    return job, await _change(connection, job, dataclasses.replace(job, paused=True), now)


async def resume_job(
    connection: Connection,
    team_id: int,
    job_id: int,
    catch_up: str | None = None,
    *,
    version: int | None = None,
) -> tuple[Job, Job]:
    job, now = await _lock(connection, team_id, job_id, version)
    new = dataclasses.replace(job, paused=False)
    return job, await _change(connection, job, new, now, catch_up)


async def delete_job(
    connection: Connection, team_id: int, job_id: int, *, version: int | None = None
) -> Job:
    job, now = await _lock(connection, team_id, job_id, version)
    await _settle(connection, job, now)
    await _skip_unfired(connection, job, now)
    await _cancel_open_runs(connection, job, "deleted")
    job.next_run_at, job.version = None, job.version + 1
    job.updated_at = job.finished_at = job.deleted_at = now
    await jobs.save_job(connection, job)
    return job


async def _lock(
    connection: Connection, team_id: int, job_id: int, version: int | None
) -> tuple[Job, datetime]:
    job = await jobs.read_job(connection, team_id, job_id, lock=True)
    if job.deleted_at:
        raise NotFound(f"the job {format_job_id(job_id)} has been deleted")
    if version is not None and version != job.version:
        raise Stale(f"the job has changed: it is at version {job.version}; read it again")
    await connection.execute(
        "SELECT FROM tickwell.queue WHERE job_id = $1 ORDER BY due_at FOR UPDATE", job_id
    )
    # Read last: no run that is due after this instant can have been claimed.
    return job, await read_clock(connection)


async def _change(
    connection: Connection, job: Job, new: Job, now: datetime, catch_up: str | None = None
) -> Job:
    if new == job:
        return job
    old = dataclasses.replace(job)
    await _settle(connection, old, now)
    if retimed(old, new):
        await _skip_unfired(connection, old, now)
        await keep_revision(connection, old, now)
        if old.run_at:
            await queue.restore_lost_rows(connection, RunKey(old.job_id, old.run_at))
            await _cancel_open_runs(connection, old, "rescheduled", only_tick=old.run_at)
        if new.run_at:
            await run_control.reopen_rescheduled(connection, new, RunKey(new.job_id, new.run_at))
        new.next_run_at = await _first_free_tick(connection, new, new.next_run_at)
    else:
        new.next_run_at = old.next_run_at

    await _restate_open_runs(connection, old, new)
    if old.paused and not new.paused and new.schedule:
        await _end_pause(connection, new, now, catch_up or new.catch_up)
    new.version, new.updated_at, new.set_aside_until = job.version + 1, now, None
    if new.next_run_at:
        new.finished_at = None
    await jobs.save_job(connection, new)
    await jobs.fire_imminent(connection, [new], now)
    return new


async def _settle(connection: Connection, job: Job, now: datetime) -> None:
    """Fire the ticks up to now, unless paused or far behind, and withdraw those after."""
    for _ in range(_SETTLING_ROUNDS):
        if job.paused or not job.next_run_at or job.next_run_at > now:
            break
        try:
            await firing.fire(connection, [job], now, now)
        except Invalid:  # its schedule can no longer be read, and this change may be the mend
            break
    # If the clock has stepped back, a run that looks not yet due may have started. It stays.
    first_withdrawn = await connection.fetchval(
        """
        WITH unqueued AS (
            DELETE FROM tickwell.queue
            WHERE job_id = $1 AND due_at > $2 AND trigger = 'schedule' AND attempt = 0
        ), withdrawn AS (
            DELETE FROM tickwell.runs
            WHERE job_id = $1 AND due_at > $2 AND trigger = 'schedule' AND state = 'open'
              AND due_at NOT IN (
                  SELECT due_at FROM tickwell.queue
                  WHERE job_id = $1 AND due_at > $2 AND (attempt > 0 OR trigger <> 'schedule')
              )
            RETURNING due_at
        )
        SELECT min(due_at) FROM withdrawn
        """,
        job.job_id,
        now,
    )
    job.next_run_at = await _first_free_tick(connection, job, first_withdrawn or job.next_run_at)


async def _first_free_tick(
    connection: Connection, job: Job, tick: datetime | None
) -> datetime | None:
    """Pass over ticks whose run was cancelled ahead of time: that cancellation stands."""
    while tick and await connection.fetchval(
        "SELECT true FROM tickwell.runs WHERE job_id = $1 AND due_at = $2", job.job_id, tick
    ):
        tick = job.tick_after(tick)
    return tick


async def _skip_unfired(connection: Connection, job: Job, now: datetime) -> None:
    """The job's timing ends here, so the ticks that settling left will never be fired."""
    if not (first := job.next_run_at):
        return
    reason: SkipReason = "paused" if job.paused else "missed"
    plan = Firing()
    try:
        plan.add_missed(job, now, reason, "skip", 0)
    except Invalid:
        plan.stretches.append(Stretch(job.job_id, first, now, job.team_id, None, reason))
    await firing.write_firing(connection, plan)


async def _end_pause(connection: Connection, job: Job, now: datetime, catch_up: str) -> None:
    """Account for the ticks that fell in the job's pause."""
    plan = Firing()
    room = await firing.queue_room(connection, [job.team_id])
    plan.add_missed(job, now, "paused", catch_up, room[job.team_id])
    await firing.write_firing(connection, plan)


async def _restate_open_runs(connection: Connection, old: Job, new: Job) -> None:
    """Claims read the queue alone, so its rows repeat what they need of the job."""
    if new.expires_after_s != old.expires_after_s:
        await connection.execute(
            """
            UPDATE tickwell.queue
            SET expires_at = ready_at + make_interval(secs => $2),
                review_at = least(review_at, ready_at + make_interval(secs => $2))
            WHERE job_id = $1 AND attempt = 0
            """,
            new.job_id,
            new.expires_after_s,
        )
    if _repeated_in_queue(new) == _repeated_in_queue(old):
        return
    await connection.execute(
        """
        UPDATE tickwell.queue
        SET priority = $2, pool = $3, kind = $4,
            paused = coalesce($5, paused),
            overlap = CASE WHEN $6::text IS NULL THEN overlap
                           WHEN trigger = 'catch_up' AND ($6 <> 'allow' OR overlap <> 'allow')
                           THEN 'queue' ELSE $6 END,
            state = CASE state WHEN 'blocked' THEN 'waiting' ELSE state END
        WHERE job_id = $1
        """,
        new.job_id,
        new.priority,
        new.pool,
        new.kind,
        new.paused if new.paused != old.paused else None,
        new.overlap if new.overlap != old.overlap else None,
    )


async def _cancel_open_runs(
    connection: Connection, job: Job, reason: StopReason, only_tick: datetime | None = None
) -> None:
    """With `only_tick`, just that tick's run, and only if it is waiting."""
    rows = await connection.fetch(
        """
        SELECT job_id, due_at FROM tickwell.queue
        WHERE job_id = $1 AND ($2::timestamptz IS NULL OR due_at = $2 AND state <> 'running')
        """,
        job.job_id,
        only_tick,
    )
    await queue.cancel(connection, [RunKey(*row) for row in rows], reason)
