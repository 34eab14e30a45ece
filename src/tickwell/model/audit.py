"""Recomputing a job's ticks, and checking each against the record."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from tickwell.model.errors import Invalid
from tickwell.model.timing import INSTANT, Timing

MAX_TICKS = 100_000


class Revision(NamedTuple):
    """A timing, and the period in which it held: after `since`, up to and with `until`."""

    timing: Timing
    since: datetime
    until: datetime


class Entry(NamedTuple):
    """A run or a skipped stretch."""

    due_at: datetime
    skipped_until: datetime | None
    state: str


@dataclass(slots=True)
class Audit:
    """A cancelled run counts as `ran`: its tick did become a run."""

    expected: int = 0
    ran: int = 0
    skipped: int = 0
    pending: int = 0
    """Its run is queued or running, or the tick waits for a scheduler or a resume."""
    missing: list[datetime] = field(default_factory=list)


def expected_ticks(
    revisions: Iterable[Revision], since: datetime, until: datetime
) -> list[datetime]:
    ticks = set()
    for tick in chain.from_iterable(_ticks_of(each, since, until) for each in revisions):
        ticks.add(tick)
        if len(ticks) > MAX_TICKS:
            raise Invalid(
                f"this period has more than {MAX_TICKS:,} ticks; audit a shorter one", field="since"
            )
    return sorted(ticks)


def audit(ticks: Sequence[datetime], entries: Sequence[Entry], unfired: datetime | None) -> Audit:
    """`unfired` is the job's first tick that needs no record yet. Entries come oldest first."""
    states = {entry.due_at: entry.state for entry in entries}
    stretches = [(each.due_at, each.skipped_until) for each in entries if each.skipped_until]
    stretches.reverse()
    found = Audit(expected=len(ticks))
    for tick in ticks:
        while stretches and stretches[-1][1] < tick:
            stretches.pop()
        state = states.get(tick)
        if state == "open":
            found.pending += 1
        elif state and state != "skipped":
            found.ran += 1
        elif stretches and stretches[-1][0] <= tick:
            found.skipped += 1
        elif unfired and unfired <= tick:
            found.pending += 1
        else:
            found.missing.append(tick)
    return found


def _ticks_of(revision: Revision, since: datetime, until: datetime) -> Iterator[datetime]:
    timing = revision.timing
    after = since - INSTANT if timing.run_at else max(since - INSTANT, revision.since)
    tick = timing.tick_after(after)
    while tick and tick <= min(until, revision.until):
        yield tick
        tick = timing.tick_after(tick)
