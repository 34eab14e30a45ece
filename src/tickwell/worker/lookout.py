"""Surveying a shard's lanes at a cost that stays small while an old snapshot is held.

A backup or a long report keeps PostgreSQL from forgetting the runs that have left the queue. They
pile up at the head of each lane, and a full survey reads past them all. So after a slow one, the
next few start from the heads that it found. They miss only a run that comes back with an old
`ready_at`, as after a lost lease, and that until the next full survey.
"""

import time
from collections.abc import Collection
from datetime import timedelta

from tickwell.model.run import Kind
from tickwell.model.times import EVER
from tickwell.store import lanes
from tickwell.store.database import Database, read_clock
from tickwell.store.lanes import Lane

_SLOW_S = 0.005
_REST_PER_COST = 20
_LONGEST_REST_S = 1
# A run is queued a moment after the instant that its transaction took for the present.
_SLACK = timedelta(seconds=2)


class Lookout:
    def __init__(self, shard: Database, pool: str) -> None:
        self._shard = shard
        self._pool = pool
        self._lanes: list[Lane] = []
        self._since = EVER
        self._full_survey_at = 0.0

    async def survey(self, kinds: Collection[Kind]) -> list[Lane]:
        if time.monotonic() < self._full_survey_at:
            older = [
                lane for lane in self._lanes if lane.ready_at < self._since and lane.kind in kinds
            ]
            self._lanes = await self._shard.run(lanes.survey, self._pool, kinds, self._since, older)
        else:
            await self._survey_fully(kinds)
        return self._lanes

    async def _survey_fully(self, kinds: Collection[Kind]) -> None:
        began = time.monotonic()
        if len(self._lanes) > 0 or await self._shard.run(lanes.any_waiting):
            self._lanes = await self._shard.run(lanes.survey, self._pool, kinds)
        cost_s = time.monotonic() - began
        if cost_s > _SLOW_S:
            self._since = await self._shard.run(read_clock) - _SLACK
            self._full_survey_at = time.monotonic() + min(cost_s * _REST_PER_COST, _LONGEST_REST_S)
