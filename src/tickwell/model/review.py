"""A job's policies, applied to a run that has not started: expiry, catch-up and overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from tickwell.model.errors import Invalid
from tickwell.model.job import TickingJob
from tickwell.model.run import SkipReason, Trigger
from tickwell.model.ticks import catch_up_overlap, earliest, missed_up_to

_SOON = timedelta(seconds=0.5)


class Presence(NamedTuple):
    """A period in which one worker could have taken the run."""

    since: datetime
    until: datetime
    alive: bool


@dataclass(slots=True)
class WaitingRun:
    job_id: int
    due_at: datetime
    ready_at: datetime
    expires_at: datetime | None
    grace_until: datetime | None
    review_at: datetime | None
    attempt: int
    trigger: Trigger
    overlap: str
    behind: bool
    """Another run of the job is running, or an earlier one is unfinished."""


Verdict = Literal["waiting", "blocked", "replacing"] | SkipReason


def review(run: WaitingRun, job: TickingJob, workers: Sequence[Presence], now: datetime) -> Verdict:
    """Decide, and note on the run what is settled and when to look at it again."""
    if run.expires_at and run.expires_at <= now:
        return "expired"
    anyone_alive = any(worker.alive for worker in workers)

    if (deadline := run.grace_until) and deadline <= now:
        if not any(worker.since <= deadline <= worker.until for worker in workers):
            if any(worker.alive and worker.since <= deadline for worker in workers):
                # Its next sign of life, or the lack of one, will tell.
                run.review_at = now + _SOON
                return "blocked"
            if not _makes_up_for(run.due_at, job, now):
                return "missed"
            run.trigger = "catch_up"
            run.overlap = catch_up_overlap(job.overlap, job.catch_up)
        run.grace_until = None

    run.review_at = earliest(run.expires_at, run.grace_until)
    if run.overlap == "allow" or not run.behind or run.ready_at > now:
        return "waiting"
    # While no worker is alive the tick may yet count as missed, and then catch_up decides.
    if run.grace_until and not anyone_alive:
        return "waiting"
    if run.attempt == 0 and run.overlap == "replace":
        return "replacing"
    if run.attempt == 0 and run.overlap == "skip" and run.trigger == "schedule":
        return "overlap"
    return "blocked"


def _makes_up_for(tick: datetime, job: TickingJob, now: datetime) -> bool:
    if job.catch_up != "once":
        return job.catch_up == "all"
    try:
        following = job.tick_after(max(tick, job.timed_since))
    except Invalid:  # firing sets such a job aside, so no tick follows
        return True
    return following is None or following > missed_up_to(job, now)
