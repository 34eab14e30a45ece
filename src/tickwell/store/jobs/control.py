"""Changing jobs: edit, pause, resume and delete. Each function needs a transaction.

Runs are made a few seconds ahead of time. So a change locks the job and those runs, settles the
ticks up to now under the old definition, and deletes the runs that are not yet due, which the new
definition then makes again, or does not. A job that comes back with `restating` set has more open
runs than the change could reach at once.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from tickwell.model.errors import Invalid, NotFound, Stale
from tickwell.model.job import Job, edited, retimed, with_closed_days
from tickwell.model.run import SkipReason
from tickwell.model.spec import JobSpec
from tickwell.model.ticks import Firing, Room, Stretch
from tickwell.store.db.database import Connection, read_clock
from tickwell.store.jobs import deadlines, definitions, propagation, run_control
from tickwell.store.jobs.audit import keep_revisions
from tickwell.store.runs import firing
from tickwell.store.teams.calendars import closed_days_of

Change = tuple[Job, Job]
"""A job before and after. If nothing differs, nothing is written and the version stays."""

# Of a hundred ticks each. Only a long outage within a long grace leaves a job further behind.
_SETTLING_ROUNDS = 20


async def edit_job(
    connection: Connection,
    team_id: int,
    job_id: int,
    revise: Callable[[Job], JobSpec],
    *,
    version: int | None = None,
    home: Connection | None = None,
) -> Change:
    """Give the job the definition that `revise` makes from it. Calendars are read at `home`."""
    job, now = await _lock(connection, team_id, job_id, version)
    spec = revise(job)
    calendars = await closed_days_of(home or connection, team_id, [spec.calendar])
    change = job, edited(job, spec, now, None, calendars)
    await _carry_out(connection, [change], now)
    return change


async def edit_jobs(
    connection: Connection,
    team_id: int,
    job_ids: Sequence[int],
    revise: Callable[[Job], JobSpec],
    set_name: str | None,
    home: Connection | None = None,
) -> list[Change]:
    found = await definitions.lock_jobs(connection, team_id, job_ids)
    if len(found) < len(job_ids):
        raise NotFound("one of the jobs has just been deleted")
    now = await _lock_runs_made_ahead(connection, job_ids)
    specs = [(job, revise(job)) for job in found]
    calendars = await closed_days_of(home or connection, team_id, (s.calendar for _, s in specs))
    changes = [(job, edited(job, spec, now, set_name, calendars)) for job, spec in specs]
    await _carry_out(connection, changes, now)
    return changes


async def renew_closed_days(
    connection: Connection, team_id: int, job_ids: Sequence[int], home: Connection
) -> list[Change]:
    """Give the jobs what their calendars now close."""
    found = await definitions.lock_jobs(connection, team_id, job_ids)
    calendars = await closed_days_of(home, team_id, (job.calendar for job in found))
    now = await _lock_runs_made_ahead(connection, job_ids)
    changes = []
    for job in found:
        if (days := calendars.get(job.calendar or "")) and days != job.closed_days:
            with suppress(Invalid):  # its schedule cannot be read; the edit that mends it does this
                changes.append((job, with_closed_days(job, days, now)))
    await _carry_out(connection, changes, now)
    return changes


async def pause_job(
    connection: Connection, team_id: int, job_id: int, *, version: int | None = None
) -> Change:
    job, now = await _lock(connection, team_id, job_id, version)
    change = job, dataclasses.replace(job, paused=True)
    await _carry_out(connection, [change], now)
    return change


async def resume_job(
    connection: Connection,
    team_id: int,
    job_id: int,
    catch_up: str | None = None,
    *,
    version: int | None = None,
) -> Change:
    job, now = await _lock(connection, team_id, job_id, version)
    change = job, dataclasses.replace(job, paused=False)
    await _carry_out(connection, [change], now, catch_up)
    return change


async def delete_job(
    connection: Connection, team_id: int, job_id: int, *, version: int | None = None
) -> Job:
    job, now = await _lock(connection, team_id, job_id, version)
    return (await _delete(connection, [job], now))[0]


async def delete_jobs(
    connection: Connection, team_id: int, job_ids: Sequence[int], wanted: Callable[[Job], bool]
) -> list[Job]:
    """Those that are still there, and still `wanted` once they are locked."""
    found = list(filter(wanted, await definitions.lock_jobs(connection, team_id, job_ids)))
    now = await _lock_runs_made_ahead(connection, [job.job_id for job in found])
    return await _delete(connection, found, now)


async def _delete(connection: Connection, jobs: Sequence[Job], now: datetime) -> list[Job]:
    busy = await _with_runs_under_way(connection, [job.job_id for job in jobs], now)
    deleted = []
    for job in jobs:
        gone = dataclasses.replace(job, next_run_at=None, version=job.version + 1)
        gone.updated_at = gone.finished_at = gone.deleted_at = now
        if job.job_id in busy or (job.next_run_at and job.next_run_at <= now):
            await _settle(connection, job, now)
            await _skip_unfired(connection, job, now)
            await propagation.begin(connection, job, gone)
        deleted.append(gone)
    await definitions.save_jobs(connection, deleted)
    return deleted


async def _lock(
    connection: Connection, team_id: int, job_id: int, version: int | None
) -> tuple[Job, datetime]:
    job = await definitions.read_live_job(connection, team_id, job_id, lock=True)
    if version is not None and version != job.version:
        raise Stale(f"the job has changed: it is at version {job.version}; read it again")
    return job, await _lock_runs_made_ahead(connection, [job_id])


async def _lock_runs_made_ahead(connection: Connection, job_ids: Sequence[int]) -> datetime:
    """Returns the instant of the change: no run that is due after it can have been claimed."""
    await connection.execute(
        """
        SELECT FROM tickwell.queue WHERE job_id = ANY($1) AND due_at > tickwell.now()
        ORDER BY job_id, due_at FOR UPDATE
        """,
        job_ids,
    )
    return await read_clock(connection)


async def _carry_out(
    connection: Connection, changes: Sequence[Change], now: datetime, catch_up: str | None = None
) -> None:
    """Store each new job, and bring the object up to date with what was stored."""
    changes = [(old, new) for old, new in changes if new != old]
    if not changes:
        return
    busy = await _with_runs_under_way(connection, [old.job_id for old, _ in changes], now)
    for old, new in changes:
        # Most jobs are between runs, and need no statement of their own.
        if old.job_id in busy or _has_past_tick(old, new, now):
            await _hand_over(connection, dataclasses.replace(old), new, now, catch_up)
        new.version, new.updated_at, new.set_aside_until = old.version + 1, now, None
        if new.next_run_at:
            new.finished_at = None
    await keep_revisions(connection, [new for old, new in changes if retimed(old, new)])
    changed = [new for _, new in changes]
    await definitions.save_jobs(connection, changed)
    await definitions.fire_imminent(connection, changed, now)
    await deadlines.follow_changes(connection, changes, now)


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


def _has_past_tick(old: Job, new: Job, now: datetime) -> bool:
    if old.paused and new.paused and not _starts_anew(old, new, now):
        return False  # the ticks of the pause wait for the resume
    return any(tick <= now for tick in (old.run_at or old.next_run_at, new.next_run_at) if tick)


def _starts_anew(old: Job, new: Job, now: datetime) -> bool:
    """A new timing that counts from earlier has the old one's ticks since then."""
    return retimed(old, new) and new.timed_since == now


async def _hand_over(
    connection: Connection, old: Job, new: Job, now: datetime, catch_up: str | None
) -> None:
    """Pass the job's ticks and open runs from the old definition to the new."""
    await _settle(connection, old, now)
    if _starts_anew(old, new, now):
        await _skip_unfired(connection, old, now)
        await run_control.move_run_at(connection, old, new)
        new.next_run_at = await _first_free_tick(connection, new, new.next_run_at)
    else:
        new.next_run_at = old.next_run_at
    await propagation.begin(connection, old, new)
    if old.paused and not new.paused and new.schedule:
        await _end_pause(connection, new, now, catch_up or new.catch_up)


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
        plan.add_missed(job, now, reason, "skip", Room(0))
    except Invalid:
        plan.stretches.append(Stretch(job.job_id, first, now, job.team_id, None, reason))
    await firing.write_firing(connection, plan)


async def _end_pause(connection: Connection, job: Job, now: datetime, catch_up: str) -> None:
    """Account for the ticks that fell in the job's pause."""
    plan = Firing()
    room = await firing.queue_room(connection, [job.team_id])
    plan.add_missed(job, now, "paused", catch_up, room[job.team_id])
    await firing.write_firing(connection, plan)
