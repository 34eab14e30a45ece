"""Applying policies to waiting runs: those that a claim blocked, and those that waited long."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import structlog

from tickwell.halving import in_halves
from tickwell.model.freeze import covering
from tickwell.model.ids import RunKey, format_job_id
from tickwell.model.job import TickingJob
from tickwell.model.review import Presence, Verdict, WaitingRun, review
from tickwell.model.run import SkipReason
from tickwell.model.ticks import CATCH_UP_RUNS
from tickwell.store.db.database import Connection, Database, columns, read_clock
from tickwell.store.runs import queue
from tickwell.store.runs.firing import TICKING_COLUMNS
from tickwell.store.runs.frozen import freezes_of

log = structlog.get_logger()

_BATCH = 1000
_DUE = "review_at <= tickwell.now() AND NOT paused AND reservation_id IS NULL"
_OLDEST = f"ORDER BY review_at LIMIT {_BATCH}"
_settled = attrgetter(
    "job_id", "due_at", "grace_until", "review_at", "trigger", "overlap", "ready_at", "freeze_id"
)
_SKIPS: tuple[SkipReason, ...] = ("expired", "missed", "frozen", "overlap")


async def review_due(shard: Database) -> bool:
    """One batch of the runs whose review is due. Says whether there may be more."""

    async def put_off(job_id: int, error: Exception) -> None:
        log.error("runs cannot be reviewed", job_id=format_job_id(job_id), exc_info=error)
        await shard.run(_put_off, job_id)

    due = await shard.run(_due_jobs)
    await in_halves(sorted(set(due)), partial(shard.transact, _review_runs), put_off)
    return len(due) == _BATCH


async def _due_jobs(connection: Connection) -> list[int]:
    rows = await connection.fetch(f"SELECT job_id FROM tickwell.queue WHERE {_DUE} {_OLDEST}")
    return [row[0] for row in rows]


async def _put_off(connection: Connection, job_id: int) -> None:
    await connection.execute(
        f"""
        UPDATE tickwell.queue SET review_at = tickwell.now() + interval '1 min'
        WHERE job_id = $1 AND {_DUE}
        """,
        job_id,
    )


async def _review_runs(connection: Connection, job_ids: list[int]) -> None:
    rows = await connection.fetch(
        f"""
        SELECT job_id, due_at, ready_at, expires_at, grace_until, review_at, attempt, trigger,
               overlap, freeze_id, asked_at, overlap <> 'allow' AND {queue.BEHIND}
        FROM tickwell.queue AS run
        WHERE {_DUE} AND job_id + 0 = ANY($1)  -- + 0 keeps the planner on queue_review
        {_OLDEST} FOR UPDATE SKIP LOCKED
        """,
        job_ids,
    )
    if not rows:
        return
    runs = [WaitingRun(*row) for row in rows]
    jobs = await _read_jobs(connection, {run.job_id for run in runs})
    workers = await _read_presence(connection)
    freezes = await freezes_of(connection, jobs.values(), min(run.due_at for run in runs))
    now = await read_clock(connection)

    verdicts: defaultdict[Verdict, list[WaitingRun]] = defaultdict(list)
    catching_up: defaultdict[SkipReason, dict[int, int]] = defaultdict(dict)
    for run in runs:
        job, trigger = jobs[run.job_id], run.trigger
        verdicts[review(run, job, workers[job.pool, job.kind], freezes[job.job_id], now)].append(
            run
        )
        if run.trigger != trigger:
            why: SkipReason = "frozen" if covering(freezes[job.job_id], run.due_at) else "missed"
            catching_up[why][job.job_id] = CATCH_UP_RUNS[job.catch_up]

    for reason in _SKIPS:
        await queue.skip(connection, [RunKey(r.job_id, r.due_at) for r in verdicts[reason]], reason)
    await _save(connection, verdicts["waiting"], blocked=False)
    await _save(connection, verdicts["blocked"] + verdicts["replacing"], blocked=True)
    await _replace_earlier(connection, verdicts["replacing"])
    for reason, limits in catching_up.items():
        await queue.trim_catch_up(connection, limits, reason)
    await queue.unblock(connection, {run.job_id for run in runs if run.overlap != "allow"})


async def _read_jobs(connection: Connection, job_ids: set[int]) -> dict[int, TickingJob]:
    rows = await connection.fetch(
        f"SELECT {TICKING_COLUMNS} FROM tickwell.jobs WHERE job_id = ANY($1)", list(job_ids)
    )
    return {row["job_id"]: TickingJob(*row) for row in rows}


async def _read_presence(connection: Connection) -> defaultdict[tuple[str, str], list[Presence]]:
    rows = await connection.fetch(
        """
        SELECT pool, unnest(kinds), alive_since, seen_at,
               worker_id IN (SELECT worker_id FROM tickwell.live_workers)
        FROM tickwell.workers
        """
    )
    workers = defaultdict(list)
    for pool, kind, *presence in rows:
        workers[pool, kind].append(Presence(*presence))
    return workers


async def _save(connection: Connection, runs: Sequence[WaitingRun], *, blocked: bool) -> None:
    """In one statement: the server plans each anew, and a claimer waits for this."""
    if not runs:
        return
    await connection.execute(
        f"""
        WITH new AS MATERIALIZED (
            SELECT *, (SELECT ctid FROM tickwell.queue
                       WHERE job_id = run.job_id AND due_at = run.due_at) AS place
            FROM unnest(
                $1::bigint[], $2::timestamptz[], $3::timestamptz[], $4::timestamptz[], $5::text[],
                $6::text[], $7::timestamptz[], $8::bigint[]
            ) AS run (job_id, due_at, grace_until, review_at, trigger, overlap, ready_at, freeze_id)
        )
        UPDATE tickwell.queue
        SET grace_until = new.grace_until, review_at = new.review_at, trigger = new.trigger,
            overlap = new.overlap, ready_at = new.ready_at, freeze_id = new.freeze_id,
            state = CASE WHEN $9 THEN 'blocked' ELSE {queue.WAITING} END
        FROM new WHERE queue.ctid = new.place
        """,
        *columns(map(_settled, runs)),
        blocked,
    )


async def _replace_earlier(connection: Connection, runs: Sequence[WaitingRun]) -> None:
    if not runs:
        return
    latest = dict(sorted((run.job_id, run.due_at) for run in runs))
    rows = await connection.fetch(
        """
        SELECT earlier.* FROM unnest($1::bigint[], $2::timestamptz[]) AS run (job_id, due_at)
        CROSS JOIN LATERAL (
            SELECT job_id, due_at FROM tickwell.queue
            WHERE job_id = run.job_id AND due_at < run.due_at AND trigger <> 'catch_up'
              AND retried_at IS NULL
            FOR UPDATE
        ) AS earlier
        """,
        *columns(latest.items()),
    )
    await queue.cancel(connection, [RunKey(*row) for row in rows], "replaced")
