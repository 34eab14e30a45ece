"""What a worker tells one shard about its reservations, until they are settled."""

import math
import time
from dataclasses import replace
from datetime import datetime, timedelta

from tickwell.model.fairness import Share, divide_slots
from tickwell.model.reservation import KEPT_S, PERMIT_S, Crowd, LoanRequest
from tickwell.store.cluster.routing import Cluster
from tickwell.store.db.database import Database
from tickwell.store.runs import loans, reservations
from tickwell.worker.burst import Loan, Reservation
from tickwell.worker.claiming import Claimer
from tickwell.worker.credentials import CredentialCache
from tickwell.worker.reserving import Reserver
from tickwell.worker.workload import Held, Identity, Workload

CHECK_IN_S = 0.1

# An attempt that lasts longer becomes an ordinary one, which can be seen and stopped.
_BRIEF_S = 1
# History waits for the end of the burst, but not for longer than this.
_FOLD_WITHIN = timedelta(seconds=10)
# Around a reservation's second, nothing that can wait is begun.
_CLEAR_BEFORE_S, _CLEAR_AFTER_S = 0.06, 0.35
_SPARE_SLOTS = 0.1


class Holder:
    def __init__(
        self,
        cluster: Cluster,
        shard: Database,
        me: Identity,
        workload: Workload,
        credentials: CredentialCache,
        claimer: Claimer,
    ) -> None:
        self._cluster = cluster
        self._shard = shard
        self._me = me
        self._workload = workload
        self._credentials = credentials
        self._claimer = claimer
        self._reserver = Reserver(cluster, shard, me, workload, credentials)
        self._held: dict[int, Reservation] = {}
        self._loans: dict[int, Loan] = {}
        self._shares: dict[int, Share] = {}
        self._slots_taken = 0
        self._checked_at = -math.inf
        self._clock: tuple[datetime, float] | None = None
        """The database's time in the last answer, and when that came."""

    async def hold(self) -> float:
        """Check in if it is time, and do one step more. Says how long to sleep."""
        if time.monotonic() >= self._checked_at + CHECK_IN_S or self._due_in_s() <= 0:
            await self.check_in()
        if self._has_time() and (await self.settle_one() or await self.reserve_one()):
            return 0
        if not self._loans:
            return self._reserver.idle_s()
        return min(self._checked_at + CHECK_IN_S - time.monotonic(), self._due_in_s())

    async def reserve_one(self) -> bool:
        return await self._reserver.reserve(self._held.values(), self._open)

    async def check_in(self) -> None:
        """Learn what was recalled, borrow slots, and start what is due. Then report."""
        if not self._loans:
            return
        requests, asked_at = self._requests(), time.monotonic()
        self._take_slots(sum(max(each.kept, each.wanted) for each in requests))
        if wanting := {each.team_id for each in requests if each.wanted}:
            await self._credentials.refresh(wanting)
        permit = await self._shard.run(loans.check_in, self._me.worker_id, self._me.pool, requests)
        self._checked_at, self._shares = asked_at, permit.shares
        self._clock = permit.now, time.monotonic()
        for each in self._held.values():
            late_s = (permit.now - each.crowd.due_at).total_seconds()
            if each.reservation_id not in permit.standing or late_s > KEPT_S:
                each.withdraw()
            elif late_s >= 0 and each.due_since is None:
                each.due_since = self._clock[1] - late_s
                if each.crowd.team_id not in wanting:
                    self._checked_at = -math.inf  # its second came while we were asking
        for team_id, kept, wanted, _ in requests:
            loan = self._loans[team_id]
            its = [each for each in self._held.values() if each.loan is loan]
            loan.permit(
                permit.slots.get(team_id, 0),
                [each for each in its if each.due_since is not None],
                self._credentials.known.get(team_id),
                asked_at + PERMIT_S,
            )
            if loan.is_too_slow():
                for each in loan.line:
                    each.withdraw()
            if not (its or kept or wanted):
                del self._loans[team_id]
        self._take_slots(sum(max(loan.slots, loan.in_use) for loan in self._loans.values()))

        await self._report(list(self._held.values()))
        # The answer that told of them was lost.
        for unknown in (permit.standing | permit.withdrawn) - self._held.keys():
            await self._shard.run(reservations.settle, unknown)

    async def settle_one(self) -> bool:
        if not self._workload.accepting:
            for each in self._held.values():
                each.withdraw()
        if not (chosen := self._next_to_settle()):
            return False
        await self._report([chosen])
        await self._shard.run(reservations.settle, chosen.reservation_id)
        del self._held[chosen.reservation_id]
        self._workload.reserved_bytes -= chosen.size
        if not self._held:
            await self.check_in()  # gives the slots back
        return True

    def _open(self, reservation_id: int, crowd: Crowd) -> Reservation:
        loan = self._loans.setdefault(crowd.team_id, Loan(self._workload))
        self._held[reservation_id] = Reservation(reservation_id, crowd, loan)
        return self._held[reservation_id]

    def _now(self) -> datetime | None:
        """Never ahead of the database's clock, unless that has been set back."""
        return self._clock and self._clock[0] + timedelta(seconds=time.monotonic() - self._clock[1])

    def _due_in_s(self) -> float:
        """Until the first second for which no slots have been asked yet."""
        coming = [
            r.crowd.due_at for r in self._held.values() if r.due_since is None and r.unstarted
        ]
        now = self._now()
        return (min(coming) - now).total_seconds() if coming and now else math.inf

    def _has_time(self) -> bool:
        """Somebody may be waiting for a reservation that was withdrawn."""
        held, lately = self._held.values(), time.monotonic() - _CLEAR_AFTER_S
        just_begun = any((each.due_since or -math.inf) > lately for each in held)
        return self._due_in_s() > _CLEAR_BEFORE_S and (
            not just_begun or any(each.withdrawn for each in held)
        )

    def _requests(self) -> list[LoanRequest]:
        """The worker's slots are divided as a claim would, among these teams and any others."""
        now = self._now()
        needs = {team_id: loan.in_use for team_id, loan in self._loans.items()}
        priorities: dict[int, int] = {}
        for each in self._held.values():
            due_at, team_id, priority = each.crowd
            if each.unstarted and now and due_at <= now:
                needs[team_id] += len(each.unstarted)
                priorities[team_id] = max(priority, priorities.get(team_id, 0))
        shares = {share.team_id: share for share in self._claimer.waiting_shares("http")}
        for team_id in priorities.keys() & self._shares.keys():
            share = self._shares[team_id]
            shares[team_id] = replace(share, running=0, cap=min(needs[team_id], share.cap))
        spare = int(self._workload.slots["http"] * _SPARE_SLOTS)
        free = max(0, self._workload.free("http") + self._slots_taken - spare)
        most = math.ceil(self._workload.slots["http"] / len(self._cluster.shards))
        granted = divide_slots(min(free, most), shares.values())
        return [
            LoanRequest(
                team_id,
                max(loan.slots, loan.in_use) if team_id in priorities else loan.in_use,
                granted.get(team_id, 0) if team_id in priorities else 0,
                priorities.get(team_id, 0),
            )
            for team_id, loan in self._loans.items()
        ]

    def _take_slots(self, slots: int) -> None:
        self._workload.lend("http", slots - self._slots_taken)
        self._slots_taken = slots

    def _next_to_settle(self) -> Reservation | None:
        held, now = self._held.values(), self._now()
        if withdrawn := next((each for each in held if each.withdrawn), None):
            return withdrawn
        bursting = any(each.unstarted and each.due_since is not None for each in held)
        for each in held:
            overdue = now is not None and now > each.crowd.due_at + _FOLD_WITHIN
            if not (each.unstarted or each.under_way) and (overdue or not bursting):
                return each
        return None

    async def _report(self, some: list[Reservation]) -> None:
        """Successes go to the journal. Any other attempt that ended, or lasts, is promoted."""
        for each in some:
            brief_since = math.inf if each.withdrawn else time.monotonic() - _BRIEF_S
            if others := [
                held
                for held in each.under_way.values()
                if held.result or held.claimed_at < brief_since
            ]:
                await self._promote(each, others)
        if noted := {each: each.successes[:] for each in some if each.successes}:
            by_id = {each.reservation_id: successes for each, successes in noted.items()}
            await self._shard.run(reservations.journal, by_id)
            for each, successes in noted.items():
                del each.successes[: len(successes)]

    async def _promote(self, reservation: Reservation, attempts: list[Held]) -> None:
        """If the reservation is gone, the attempts learn that as any that lost their lease."""
        loan, since, began = reservation.loan, reservation.due_since or 0, time.monotonic()
        for held in attempts:
            held.on_end = _wait_for_promotion
        started_s = {held.attempt.job_id: held.claimed_at - since for held in attempts}
        await self._shard.run(
            reservations.promote, reservation.reservation_id, started_s, self._me.lease_s
        )
        loan.slots, loan.in_use = max(0, loan.slots - len(attempts)), loan.in_use - len(attempts)
        self._take_slots(max(0, self._slots_taken - len(attempts)))
        for held in attempts:
            del reservation.under_way[held.attempt.fence_token]
            self._workload.adopt(held, began + self._me.lease_s)


def _wait_for_promotion(_: Held) -> None:
    """Its result stays with it, for the reporter."""
