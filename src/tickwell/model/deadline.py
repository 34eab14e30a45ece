"""Deadlines: whether a job's ticks were followed by a success in time, and if not, why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from tickwell.model.audit import Revision
from tickwell.model.freeze import Freeze, covering
from tickwell.model.timing import INSTANT

# After a longer outage only the first and the last missed tick are told, not a million between.
_FAR_BEHIND = timedelta(minutes=1)
# A worker needs a moment to record a success that was just in time.
_RECORDING = timedelta(seconds=1)
_WHILE_PAUSED = timedelta(days=1)

_WAITS_FOR = {
    "due_time": "its jitter to pass",
    "backoff": "its next retry (backoff)",
    "resume": "the job to be resumed",
    "freeze": "a freeze to end",
    "overlap": "an earlier run to end (overlap)",
    "quota": "room under the team's cap (quota)",
    "limit": "its turn under its limit",
    "slot": "a free slot, as all workers are busy",
    "worker": "a worker, as none of its pool is alive",
    "isolation": "its turn among runs whose workers died (isolation)",
}
_SKIPPED_AS = {
    "overlap": "an earlier run was unfinished (overlap)",
    "missed": "an outage outlasted its grace (missed)",
    "expired": "it had not started in time (expired)",
    "max_queued": "the team's queue was full (max_queued)",
}


@dataclass(slots=True)
class Deadline:
    """How far one job's ticks have been judged."""

    judged_until: datetime
    not_before: datetime
    """No deadline falls earlier: a job is not late for the time before it was given one."""
    pauses: list[datetime]
    """The instants of pauses and resumes, in turn."""
    within: timedelta
    revisions: Sequence[Revision]
    """Oldest first."""

    def next_tick(self) -> datetime | None:
        """The first that is still to be judged."""
        for timing, since, until in self.revisions:
            tick = timing.tick_after(
                self.judged_until if timing.run_at else max(self.judged_until, since)
            )
            if tick and tick <= until:
                return tick
        return None

    def due(self, tick: datetime) -> datetime:
        return max(tick + self.within, self.not_before)

    def meet(self, due_at: datetime) -> None:
        """The run for this time has succeeded, which answers for every tick up to it."""
        self.judged_until = max(self.judged_until, due_at)

    def excuse(self, tick: datetime, freezes: Sequence[Freeze], now: datetime) -> bool:
        """If the tick lies in a pause or a freeze, pass over all that do so far."""
        ends = [end or now for start, end in self._pauses() if start < tick <= (end or tick)]
        if freeze := covering(freezes, tick):
            ends.append(min(freeze.ends_at - INSTANT, now))
        if ends:
            self.judged_until = max(tick, *ends)
        return bool(ends)

    def miss(self, tick: datetime, now: datetime) -> None:
        self.judged_until = tick
        timing, since, _ = self.revisions[-1]
        if now - self.due(tick) > _FAR_BEHIND and tick > since:
            latest = timing.latest_ticks(tick, now - self.within, 1)[-1]
            self.judged_until = max(tick, latest - INSTANT)

    def rest(self, now: datetime) -> datetime | None:
        """Forget what lies behind, and say when to look again, if any tick is left."""
        if (tick := self.next_tick()) is None:
            return None
        self.judged_until = max(self.judged_until, min(tick - INSTANT, now))
        while self.pauses[1:] and self.pauses[1] <= self.judged_until:
            del self.pauses[:2]
        if len(self.pauses) == 1 and self.pauses[0] < tick:
            return max(self.due(tick), now + _WHILE_PAUSED)  # a resume brings that forward
        return self.due(tick) + _RECORDING

    def _pauses(self) -> Iterator[tuple[datetime, datetime | None]]:
        return zip_longest(self.pauses[::2], self.pauses[1::2])


class Standing(NamedTuple):
    """What has become of a tick."""

    state: str
    attempt: int
    reason: str | None
    waiting_for: str | None


def why_late(run: Standing | None) -> str:
    if run is None:
        return "the tick had no run yet: no scheduler had fired it"
    match run.state:
        case "queued":
            failure = f"; the last attempt failed: {run.reason}" if run.reason else ""
            return f"its run was waiting for {_WAITS_FOR[run.waiting_for or 'slot']}{failure}"
        case "running":
            return f"its run was still running, in attempt {run.attempt}"
        case "skipped":
            return f"the tick had been skipped: {_SKIPPED_AS.get(run.reason or '', run.reason)}"
        case "succeeded":
            return "its run had not succeeded; it has since"
        case "dead":
            return f"its run was dead: {run.reason or 'its last attempt failed'}"
    return "its run had been " + ("replaced" if run.reason == "replaced" else "cancelled")
