"""Firing one shard's due jobs, in batches that are split evenly among teams."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

import structlog

from tickwell.halving import in_halves
from tickwell.model.errors import Unavailable
from tickwell.model.ids import BUCKETS, format_job_id
from tickwell.model.job import TickingJob
from tickwell.model.ticks import LOOK_AHEAD
from tickwell.model.times import EVER
from tickwell.store.db import partitions
from tickwell.store.db.database import Connection, Database, read_clock
from tickwell.store.runs import firing

log = structlog.get_logger()

BATCH = 1000
POLL_S = 1
_PHASE_S = 0.4

# A second in which this many jobs are due is a herd. Its runs are made earlier than others', so
# that all are queued in time even if firing manages no more than the rate below.
_HERD = 2000
_SURE_RATE = 4000
_HERD_SIGHT = timedelta(minutes=5)
# Spotting them reads every job in sight, so with many it is done less often.
HERDS_EVERY_S = 4
_REST_PER_COST, _MOST_REST_S = 100, 20

_NEGLECTED = timedelta(seconds=15)

Period = tuple[datetime, datetime]


class Firer:
    def __init__(self, shard: Database, buckets: Callable[[], range]) -> None:
        self.worked_at = 0.0
        """When a pass last ended well, by the monotonic clock."""
        self._shard = shard
        self._buckets = buckets
        self._herds: dict[datetime, datetime] = {}
        """By its second, when to begin on each."""
        self._last_team = 0
        self._since = EVER

    async def fire_due(self) -> float:
        """One batch of what is due soon, and two of the nearest herd that has jobs left."""
        now = await self._shard.run(read_clock)
        fired = await self._fire(self._buckets(), (self._since, now + LOOK_AHEAD), now)
        if not fired:
            # While an old snapshot is held, every tick fired since then is still in the index.
            self._since = now - _NEGLECTED
        for second in sorted(second for second, begin in self._herds.items() if begin <= now):
            # One batch is planned here while the database writes the other.
            batches = (self._fire(self._buckets(), (second, second), now) for _ in range(2))
            if early := sum(await asyncio.gather(*batches)):
                fired += early
                break
            del self._herds[second]
        self.worked_at = time.monotonic()
        if fired:
            return 0 if fired >= BATCH / 10 else POLL_S / 20
        # Runs start on the second, so the next ticks are fired in between.
        return max((_PHASE_S - now.timestamp()) % POLL_S, POLL_S / 10)

    async def fire_neglected(self) -> float | None:
        """Long overdue jobs of any bucket. Their scheduler may be alive, but cut off from here."""
        now = await self._shard.run(read_clock)
        fired = await self._fire(range(BUCKETS), (EVER, now - _NEGLECTED), now)
        return 0 if fired else None

    async def spot_herds(self) -> float:
        began, now = time.monotonic(), await self._shard.run(read_clock)
        coming = await self._shard.run(firing.busy_seconds, now, now + _HERD_SIGHT, _HERD)
        for second, count in coming:
            begin = second - 2 * LOOK_AHEAD - timedelta(seconds=count // _SURE_RATE)
            self._herds[second] = min(begin, self._herds.get(second, begin))
        return min(max(HERDS_EVERY_S, (time.monotonic() - began) * _REST_PER_COST), _MOST_REST_S)

    async def _fire(self, buckets: range, period: Period, now: datetime) -> int:
        """One batch of the jobs whose next tick is in the period. Returns how many advanced."""
        teams = await self._shard.run(firing.due_teams, buckets, *period)
        if not teams:
            return 0
        # Start after the team that came last, in case a batch does not reach them all.
        teams = sorted(teams, key=lambda team: (team <= self._last_team, team))[:BATCH]
        horizon = max(period[1], now + LOOK_AHEAD)
        due: list[TickingJob] = []

        async def fire(connection: Connection) -> list[TickingJob]:
            per_team = BATCH // len(teams)
            due[:] = await firing.lock_due_jobs(connection, buckets, teams, period, per_team)
            return await firing.fire(connection, due, now, horizon, bounded=True)

        try:
            advanced = await self._shard.transact(fire)
        except Exception as error:
            if isinstance(error, Unavailable) or not due:
                raise
            await partitions.keep_ahead(self._shard)  # after a long stop, today may have none
            job_ids = [job.job_id for job in due]
            await in_halves(job_ids, partial(self._retry, horizon), self._set_aside)
            return len(due)
        if advanced:
            self._last_team = advanced[-1].team_id
        return len(advanced)

    async def _retry(self, horizon: datetime, job_ids: list[int]) -> None:
        async def fire(connection: Connection) -> None:
            jobs = await firing.lock_jobs(connection, job_ids)
            await firing.fire(connection, jobs, await read_clock(connection), horizon, bounded=True)

        await self._shard.transact(fire)

    async def _set_aside(self, job_id: int, error: Exception) -> None:
        log.error("job set aside", job_id=format_job_id(job_id), exc_info=error)
        await self._shard.run(firing.set_aside, job_id, f"it could not be fired: {error}")
