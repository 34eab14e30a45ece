"""Creating jobs: all of a batch or none, and each only once however often it is asked for."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from tickwell.model.errors import Invalid
from tickwell.model.ids import BUCKETS, bucket_for, new_job_id
from tickwell.model.job import Job, new_job
from tickwell.model.spec import JobSpec
from tickwell.model.team import Team
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.job_quota import over_limit
from tickwell.service.jobs.vetting import vet
from tickwell.service.pacing import paced
from tickwell.service.refusals import BatchRefused, NameTaken, Refusals, check_allowed
from tickwell.store.cluster.writing import ClusterTransaction, transact_on
from tickwell.store.db.database import read_clock
from tickwell.store.jobs import definitions, idempotency, quota
from tickwell.store.jobs.idempotency import KeyUse
from tickwell.store.jobs.listing import read_creation_times
from tickwell.store.jobs.sizes import in_pages
from tickwell.store.teams import calendars, events
from tickwell.store.teams.events import Event

_NAMES_IN_EVENT = 10


class Order(NamedTuple):
    """One job to be made."""

    spec: JobSpec
    bucket: int
    key: str | None
    fingerprint: bytes


def _as_given(value: BaseModel | datetime) -> object:
    """Without defaults, so that a release with a new field still recognises a repeat."""
    if isinstance(value, datetime):
        return value.timestamp()
    return {name: getattr(value, name) for name in value.model_fields_set - {"idempotency_key"}}


_canonical = json.JSONEncoder(sort_keys=True, check_circular=False, default=_as_given).encode


def order_for(team: Team, spec: JobSpec, key: str | None, salt: object = None) -> Order:
    # A repeat must come to the same shard, so a key stands in for a missing name.
    bucket = bucket_for(team.name, spec.name or key)
    if key is None:
        return Order(spec, bucket, None, b"")
    fingerprint = hashlib.sha256(_canonical([spec, salt]).encode()).digest()
    return Order(spec, bucket, key, fingerprint[:16])


async def create_job(
    context: Context, caller: Caller, spec: JobSpec, key: str | None = None
) -> Job:
    """`key` is an idempotency key that came beside the job rather than in it."""
    caller.require_editor()
    if key and spec.idempotency_key not in (None, key):
        raise Invalid("differs from the Idempotency-Key header: give one", field="idempotency_key")
    order = order_for(caller.team, spec, key or spec.idempotency_key)

    def one_each(made: Sequence[Job]) -> list[Event]:
        return [caller.job_event("job.created", job) for job in made]

    try:
        return await context.creates.submit(
            # A shard that is away must not fail, or hold up, the creates for the others.
            (caller, context.cluster.shard_of(order.bucket)),
            order,
            lambda orders: fill_orders(context, caller.team, orders, one_each),
        )
    except BatchRefused as refused:
        raise refused.first from None


async def create_jobs(
    context: Context, caller: Caller, specs: Sequence[JobSpec], key: str | None = None
) -> list[Job]:
    """A `key` for the batch covers each job that has none of its own."""
    caller.require_editor()
    orders = [
        # No key of a user's has a line break.
        order_for(caller.team, spec, f"{key}\n{index}", salt=len(specs))
        if key and not spec.idempotency_key
        else order_for(caller.team, spec, spec.idempotency_key)
        async for index, spec in paced(enumerate(specs))
    ]
    return await fill_orders(context, caller.team, orders, lambda made: batch_event(caller, made))


def batch_event(caller: Caller, made: Sequence[Job]) -> list[Event]:
    if len(made) <= 1:
        return [caller.job_event("job.created", job) for job in made]
    first = [caller.job_event("", job).subject for job in made[:_NAMES_IN_EVENT]]
    return [caller.event("jobs.created", f"{len(made):,} jobs", count=len(made), first=first)]


async def fill_orders(
    context: Context,
    team: Team,
    orders: Sequence[Order],
    events_for: Callable[[Sequence[Job]], list[Event]],
    set_name: str | None = None,
) -> list[Job]:
    """Each order's job as it was first made, now or earlier. Raises BatchRefused."""
    if not orders:
        return []
    counted = await context.job_counts.is_near_limit(team)

    async def work(tx: ClusterTransaction) -> list[Job]:
        if counted:
            await quota.lock_quota(tx, team.team_id)
        creation = _Creation(tx, team, orders, set_name)
        answers, made = await creation.carry_out()
        if counted and made and await quota.count_jobs(tx, team.team_id) > team.max_jobs:
            raise over_limit(team)
        await events.record(tx.home, *events_for(made))
        return answers

    buckets = range(BUCKETS) if counted else {order.bucket for order in orders}
    return await transact_on(context.cluster, buckets, work)


@dataclass(slots=True)
class _Creation:
    tx: ClusterTransaction
    team: Team
    orders: Sequence[Order]
    set_name: str | None
    closed_days: dict[str, str] = field(default_factory=dict)

    async def carry_out(self) -> tuple[list[Job], list[Job]]:
        """A job for each order, and those among them that are new."""
        ids, repeated = await self._assign_ids()
        made_at = await self._creation_times(repeated)
        named = (order.spec.calendar for order in self.orders)
        self.closed_days = await calendars.closed_days_of(self.tx.home, self.team.team_id, named)
        now = await read_clock(self.tx.home)
        fresh = await self._draft(ids, made_at, now)
        drafts = list(fresh.values())
        if errors := await vet(self.tx.home, self.team.team_id, drafts):
            places = {job_id: index for index, job_id in enumerate(ids)}
            raise BatchRefused({places[drafts[i].job_id]: error for i, error in errors.items()})

        inserted: set[int] = set()
        # In the order of their names, so that batches which share some cannot deadlock.
        by_name = sorted(fresh.values(), key=lambda job: job.name or "")
        for shard, part in self.tx.by_shard(by_name, lambda job: job.job_id):
            for page in in_pages(part):
                inserted |= await definitions.insert_jobs(shard, page, now)
        if refused := fresh.keys() - inserted:
            # Either a repeat that was racing us has just committed, or the name is taken.
            made_at |= await self._creation_times(refused)
            if clashes := refused - made_at.keys():
                raise BatchRefused(
                    {
                        i: NameTaken(fresh[each].name)
                        for i, each in enumerate(ids)
                        if each in clashes
                    }
                )

        # The same id, definition and instant give the same job, so no answer needs storing.
        answers = [
            fresh[job_id] if job_id in inserted else self._job(job_id, order, made_at[job_id])
            async for job_id, order in paced(zip(ids, self.orders, strict=True))
        ]
        return answers, [job for job in fresh.values() if job.job_id in inserted]

    async def _assign_ids(self) -> tuple[list[int], set[int]]:
        """An id for each order, and those that an earlier request was given."""
        serials = await definitions.take_serials(self.tx.home, len(self.orders))
        ids = [new_job_id(n, order.bucket) for n, order in zip(serials, self.orders, strict=True)]
        keyed = [(index, order.key, order) for index, order in enumerate(self.orders) if order.key]
        wanted = {key: KeyUse(order.fingerprint, ids[i]) for i, key, order in reversed(keyed)}
        earlier = await idempotency.take_keys(self.tx.home, self.team.team_id, "job", wanted)
        refusals = Refusals()
        for index, key, order in keyed:
            use = earlier.get(key, wanted[key])
            ids[index] = use.job_id
            if use.fingerprint != order.fingerprint:
                refusals.errors[index] = key_reused()
        refusals.raise_any()
        return ids, {use.job_id for use in earlier.values()}

    async def _draft(
        self, ids: list[int], made_at: dict[int, datetime], now: datetime
    ) -> dict[int, Job]:
        fresh, refusals = {}, Refusals()
        async for index, (job_id, order) in paced(enumerate(zip(ids, self.orders, strict=True))):
            if job_id not in made_at:
                with refusals.of(index):
                    check_allowed(self.team, order.spec)
                    fresh[job_id] = self._job(job_id, order, now)
        refusals.raise_any()
        return fresh

    def _job(self, job_id: int, order: Order, at: datetime) -> Job:
        team = self.team
        return new_job(
            job_id, team.team_id, team.name, order.spec, at, self.set_name, self.closed_days
        )

    async def _creation_times(self, job_ids: set[int]) -> dict[int, datetime]:
        found: dict[int, datetime] = {}
        for shard, part in self.tx.by_shard(job_ids, int):
            found |= await read_creation_times(shard, part)
        return found


def key_reused() -> Invalid:
    return Invalid(
        "was used for a different request within 24 hours: repeat that one, or use a new key",
        field="idempotency_key",
    )
