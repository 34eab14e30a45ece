"""Runs on request: now, for an earlier time, or for every tick of a period."""

import asyncio
import hashlib
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field
from pydantic_core import to_json

from tickwell.model.audit import Revision
from tickwell.model.errors import Invalid
from tickwell.model.ids import bucket_of, parse_job_id
from tickwell.model.reruns import MAX_BACKFILL, ticks_to_backfill, too_many
from tickwell.model.schedule.manual import is_manual
from tickwell.model.spec import MAX_ARGS_BYTES
from tickwell.model.times import format_instant, to_utc
from tickwell.model.values import Input, JsonOf, example
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.jobs.control import reach_open_runs
from tickwell.service.jobs.creation import key_reused
from tickwell.service.paging import Moment, check_order
from tickwell.service.runs.answers import read_detail, recorded
from tickwell.service.views import RunDetail
from tickwell.store.cluster.upgrade import require_upgraded
from tickwell.store.cluster.writing import ClusterTransaction
from tickwell.store.db.database import Connection, read_clock
from tickwell.store.jobs import definitions, idempotency, manual_runs
from tickwell.store.jobs.audit import read_revisions
from tickwell.store.jobs.idempotency import KeyUse
from tickwell.store.runs.recalls import change_jobs
from tickwell.store.teams import events

_EXAMPLE: dict[str, Any] = {"since": "2026-01-01T00:00:00Z", "until": "2026-01-04T00:00:00Z"}


class RunRequest(Input):
    """A time with no offset is read in the job's zone."""

    due_at: Moment | None = Field(
        default=None, description="The earlier time that the run is for. Its target sees that."
    )
    args: Annotated[Any, JsonOf(MAX_ARGS_BYTES)] = Field(
        default=None, description="In place of the job's, for this run alone."
    )


class Backfill(Input):
    """A time with no offset is read in the job's zone."""

    model_config = example(_EXAMPLE)

    since: Moment = Field(description="The ticks at or after this time.")
    until: Moment = Field(description="And at or before this time, or now if that is earlier.")
    only: Literal["unsuccessful"] | None = Field(
        default=None, description="Leave out the ticks that have succeeded, or are unfinished."
    )
    dry_run: bool = Field(default=False, strict=True, description="Only count.")


class Backfilled(BaseModel):
    runs: int


Asked = TypeVar("Asked", RunRequest, Backfill)


async def run_job(
    context: Context,
    caller: Caller,
    job_id: str,
    key: str | None = None,
    wanted: RunRequest | None = None,
) -> RunDetail:
    """A repeat with the same idempotency key gets the same run."""
    caller.require_editor()
    team_id, number = caller.team.team_id, parse_job_id(job_id)
    asked = await _in_utc(context, team_id, number, wanted or RunRequest())
    args = None if asked.args is None else to_json(asked.args).decode()

    async def work(tx: ClusterTransaction) -> RunDetail:
        shard = tx.shard_of(number)
        now, repeated = await _asked_at(tx, team_id, number, key, asked)
        at = asked.due_at or now
        if repeated and (made := await manual_runs.made_by_request(shard, number, now, at, at)):
            return await read_detail(shard, team_id, made[0])
        if asked.due_at or args:
            await require_upgraded(tx.home)
        if asked.due_at:
            job = await manual_runs.lock_for_reruns(shard, team_id, number)
            _check_past(asked.due_at, now, "due_at")
            run = await manual_runs.rerun(shard, job, asked.due_at, now, args)
        else:
            run = await manual_runs.run_now(shard, team_id, number, now, args)
        return await recorded(tx, caller, "run.created", run)

    # A pause that is still on its way through the job's runs must not reach this one.
    await reach_open_runs(context, caller, number)
    return await change_jobs(context.cluster, [bucket_of(number)], work)


async def backfill_job(
    context: Context, caller: Caller, job_id: str, wanted: Backfill, key: str | None = None
) -> Backfilled:
    """A tick whose run from an earlier backfill is unfinished gets no second one."""
    caller.require_editor()
    team_id, number = caller.team.team_id, parse_job_id(job_id)
    wanted = await _in_utc(context, team_id, number, wanted)
    period = wanted.since, wanted.until
    check_order(*period)

    async def timings(shard: Connection) -> list[Revision]:
        now = await read_clock(shard)
        job = await definitions.read_live_job(shard, team_id, number)
        _check_past(wanted.since, now, "since")
        return await read_revisions(shard, job, now)

    revisions = await context.cluster.on_bucket(bucket_of(number), timings)
    ticks = await asyncio.to_thread(ticks_to_backfill, revisions, *period)
    if not ticks and is_manual(revisions[-1].timing.schedule):
        raise Invalid("a job that runs @manually has no ticks to backfill: run it for each time")

    async def work(tx: ClusterTransaction) -> int:
        shard = tx.shard_of(number)
        now, repeated = await _asked_at(
            tx, team_id, number, None if wanted.dry_run else key, wanted
        )
        job = await manual_runs.lock_for_reruns(shard, team_id, number)
        if repeated and (made := await manual_runs.made_by_request(shard, number, now, *period)):
            return len(made)
        done = await manual_runs.needing_no_backfill(shard, number, ticks, bool(wanted.only))
        left = [tick for tick in ticks if tick not in done]
        if len(left) > MAX_BACKFILL:
            raise too_many(f"{len(left):,}")
        if left and not wanted.dry_run:
            await require_upgraded(tx.home)
            await manual_runs.backfill(shard, job, left, now)
            covered = {"since": format_instant(left[0]), "until": format_instant(left[-1])}
            event = caller.job_event("job.backfilled", job, count=len(left), **covered)
            await events.record(tx.home, event)
        return len(left)

    await reach_open_runs(context, caller, number)
    return Backfilled(runs=await change_jobs(context.cluster, [bucket_of(number)], work))


async def _in_utc(context: Context, team_id: int, job_id: int, request: Asked) -> Asked:
    """Times with no offset are the job's own: Tuesday in UTC is still Monday in New York."""
    times = {field: value for field, value in request if isinstance(value, datetime)}
    tz = "UTC"
    if not all(each.tzinfo for each in times.values()):
        job = await context.cluster.on_bucket(
            bucket_of(job_id), definitions.read_live_job, team_id, job_id
        )
        tz = job.tz
    for field, moment in times.items():
        try:
            times[field] = to_utc(moment, tz)
        except Invalid as error:
            raise Invalid(str(error), field=field) from None
    return request.model_copy(update=times)


async def _asked_at(
    tx: ClusterTransaction, team_id: int, job_id: int, key: str | None, request: BaseModel
) -> tuple[datetime, bool]:
    """When the request first came, and whether this repeats it.

    A fault between the two commits leaves a key without its runs, which the repeat then makes.
    """
    now = await read_clock(tx.shard_of(job_id))
    if not key:
        return now, False
    given = request.model_dump(exclude_none=True)
    ours = KeyUse(hashlib.sha256(to_json(given)).digest() if given else b"", job_id, now)
    earlier = (await idempotency.take_keys(tx.home, team_id, "run", {key: ours})).get(key)
    if not (earlier and earlier.due_at):
        return now, False
    if earlier._replace(due_at=now) != ours:
        raise key_reused()
    return earlier.due_at, True


def _check_past(instant: datetime, now: datetime, field: str) -> None:
    if instant.replace(microsecond=0) > now:
        raise Invalid(
            f"is still to come: it is {format_instant(now.replace(microsecond=0))} now, and a run "
            "can be made only for a time that has passed",
            field=field,
        )
