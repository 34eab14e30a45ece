"""Reserving a worker's share of the crowded seconds ahead, and making their requests ready."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Collection
from datetime import datetime

from tickwell.model.reservation import BATCH, CROWD, SHARED_UNTIL_S, Crowd
from tickwell.store.cluster import upgrade
from tickwell.store.cluster.routing import Cluster
from tickwell.store.db.database import Database
from tickwell.store.runs import reservations
from tickwell.store.runs.reservations import Outlook
from tickwell.targets.callback import prepared
from tickwell.worker.burst import Reservation
from tickwell.worker.credentials import CredentialCache
from tickwell.worker.workload import Identity, Workload

LOOK_EVERY_S = 1
MOST_BYTES = 130 * 2**20

_BYTES_A_RUN = 1100
"""Beside its definition, which a prepared request may repeat."""
# A crowd of runs that cannot be reserved is read in vain, so looks at it take a tenth of the time.
_REST_PER_COST = 10


class Reserver:
    def __init__(
        self,
        cluster: Cluster,
        shard: Database,
        me: Identity,
        workload: Workload,
        credentials: CredentialCache,
    ) -> None:
        self._cluster = cluster
        self._shard = shard
        self._me = me
        self._workload = workload
        self._credentials = credentials
        self._outlook: Outlook | None = None
        self._crowds: deque[Crowd] = deque()
        self._looked_at = self._look_at = -math.inf

    def idle_s(self) -> float:
        return max(0, self._look_at - time.monotonic())

    async def reserve(
        self, held: Collection[Reservation], keep: Callable[[int, Crowd], Reservation]
    ) -> bool:
        """One batch, of each crowd in turn. Says whether there may be more."""
        if not self._workload.accepting:
            self._look_at = time.monotonic() + LOOK_EVERY_S
            return False
        if not self.idle_s():
            await self._look(held)
        while self._crowds and self._workload.reserved_bytes < MOST_BYTES:
            crowd = self._crowds.popleft()
            if (most := min(BATCH, self._room(crowd.due_at, held))) <= 0:
                continue
            me, most, began = self._me, max(CROWD, math.ceil(most)), time.monotonic()
            made = await self._shard.run(reservations.reserve, me.pool, crowd, me.worker_id, most)
            if made is None:
                rested_at = began + (time.monotonic() - began) * _REST_PER_COST
                self._look_at = max(self._look_at, rested_at)
            elif await self._prepare(keep(made, crowd)) == most:
                self._crowds.append(crowd)
            return True
        return False

    async def _look(self, held: Collection[Reservation]) -> None:
        self._look_at, self._crowds = time.monotonic() + LOOK_EVERY_S, deque()
        self._outlook = outlook = await self._shard.run(reservations.look_ahead, self._me.pool)
        self._looked_at = time.monotonic()
        if outlook is None:
            return
        for each in held:  # a worker has joined
            ahead_s = (each.crowd.due_at - outlook.now).total_seconds()
            if (
                ahead_s > SHARED_UNTIL_S + LOOK_EVERY_S
                and self._room(each.crowd.due_at, held) < -BATCH
            ):
                each.withdraw()
        if bool(outlook.crowds) and await self._cluster.home.run(upgrade.is_steady):
            await self._credentials.refresh({crowd.team_id for crowd in outlook.crowds})
            known = [each for each in outlook.crowds if each.team_id in self._credentials.known]
            random.shuffle(known)  # or all workers would reach for the same runs
            self._crowds += sorted(known, key=lambda each: (each.due_at, -each.priority))

    def _room(self, due_at: datetime, held: Collection[Reservation]) -> float:
        """How many more runs of that second are this worker's to take."""
        assert self._outlook
        ahead_s = (due_at - self._outlook.now).total_seconds() + self._looked_at - time.monotonic()
        if ahead_s < SHARED_UNTIL_S:
            return math.inf
        mine = sum(len(each.unstarted) for each in held if each.crowd.due_at == due_at)
        return self._outlook.shares[due_at] - mine

    async def _prepare(self, reservation: Reservation) -> int:
        """One that is left empty, as by an error here, is settled like any that is done."""
        attempts = await self._shard.run(reservations.read_attempts, reservation.reservation_id)
        credentials = reservation.prepared_with = self._credentials.known[reservation.crowd.team_id]
        second = int(reservation.crowd.due_at.timestamp())
        for attempt in attempts:
            reservation.unstarted.append((attempt, prepared(attempt, credentials, second)))
            reservation.size += _BYTES_A_RUN + 2 * (
                len(attempt.target_json) + len(attempt.args_json)
            )
        self._workload.reserved_bytes += reservation.size
        return len(attempts)
