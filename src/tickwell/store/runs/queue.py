"""Putting runs on the queue, and taking off those that will not start."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import accumulate, chain
from typing import get_args

from tickwell.model.ids import RunKey
from tickwell.model.run import SkipReason, StopReason
from tickwell.model.ticks import NewRun
from tickwell.store.db.database import Connection, columns

# The statistics may say that the queue is empty when it is full, and then the planner would scan
# it once for each row of a join. So a batch finds its rows through a LATERAL sub-select that cannot
# be flattened, or changes them with ON CONFLICT; both always use the key. The caller holds the
# rows' locks, so their places are stable.
ROWS_BY_KEY = """
    ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM tickwell.queue WHERE job_id = key.job_id AND due_at = key.due_at)
        FROM unnest($1::bigint[], $2::timestamptz[]) AS key (job_id, due_at)
    ))
"""

# The state of a queue row that only has to wait for its turn.
WAITING = "CASE WHEN limit_name IS NULL THEN 'waiting' ELSE 'limited' END"

# A job's limit as its queue rows have it.
LIMIT_OF_JOB = """ "limit", CASE WHEN "limit" IS NOT NULL THEN coalesce(limit_key, '') END """

# True for the queue row `run` if overlap keeps it from starting. An earlier tick that may still
# turn into a catch-up run counts, so that catching up goes in order. A manual run passes what a
# freeze holds, as it passes what a pause holds.
BEHIND = """(
    EXISTS (
        SELECT FROM tickwell.queue AS other
        WHERE other.job_id = run.job_id AND other.due_at <> run.due_at
          AND other.state = 'running' AND (other.overlap <> 'allow' OR other.exclusive)
        OFFSET 0
    ) OR EXISTS (
        SELECT FROM tickwell.queue AS other
        WHERE other.job_id = run.job_id AND other.due_at < run.due_at AND NOT other.paused
          AND (other.overlap <> 'allow' OR other.grace_until <= tickwell.now())
          AND (run.trigger <> 'manual' OR other.freeze_id IS NULL
               OR other.ready_at <= tickwell.now())
        OFFSET 0
    )
)"""


async def enqueue(
    connection: Connection,
    runs: Sequence[NewRun],
    attempts: int = 0,
    retried_at: datetime | None = None,
) -> None:
    """Runs that differ only in their job, as a herd's do, are described once."""
    alike: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    for run in runs:
        alike[run[1:]].append(run.job_id)
    if not alike:
        return
    bounds = list(accumulate(map(len, alike.values()), initial=0))
    shared = ", ".join(NewRun._fields[1:])
    await connection.execute(
        f"""
        INSERT INTO tickwell.queue (job_id, {shared}, attempt, retried_at, state)
        SELECT unnest(($1::bigint[])[before + 1:last]), {shared},
               $20::integer, $21::timestamptz, {WAITING}
        FROM unnest(
            $2::timestamptz[], $3::integer[], $4::text[], $5::timestamptz[], $6::timestamptz[],
            $7::timestamptz[], $8::timestamptz[], $9::smallint[], $10::text[], $11::text[],
            $12::text[], $13::boolean[], $14::text[], $15::text[], $16::bigint[],
            $17::timestamptz[], $18::integer[], $19::integer[]
        ) AS run ({shared}, before, last)
        """,
        list(chain.from_iterable(alike.values())),
        *(*columns(alike), bounds[:-1], bounds[1:], attempts, retried_at),
    )


async def skip(connection: Connection, keys: Sequence[RunKey], reason: SkipReason) -> None:
    """Turn these locked, waiting runs into skipped records."""
    if not keys:
        return
    await connection.execute(
        f"""
        WITH gone AS (
            DELETE FROM tickwell.queue WHERE {ROWS_BY_KEY}
            RETURNING job_id, due_at, team_id, trigger
        ), tallied AS (
            INSERT INTO tickwell.tallies (team_id, name, label, n)
            SELECT team_id, 'skipped', $3, count(*) FROM gone GROUP BY team_id
        )
        INSERT INTO tickwell.runs (
            job_id, due_at, team_id, trigger,
            state, reason, finished_at, skipped_until, skipped_count
        )
        SELECT *, 'skipped', $3, tickwell.now(), due_at, 1 FROM gone
        ON CONFLICT (job_id, due_at) DO UPDATE
        SET state = 'skipped', reason = $3, finished_at = excluded.finished_at,
            skipped_until = excluded.due_at, skipped_count = 1
        """,
        *columns(keys),
        reason,
    )


async def cancel(connection: Connection, keys: Sequence[RunKey], reason: StopReason) -> None:
    """End these locked runs. A running one is marked, and ends when its attempt has.

    History gets the mark too, so that it outlasts even the loss of the queue row.
    """
    if not keys:
        return
    await connection.execute(
        f"""
        WITH marked AS (
            UPDATE tickwell.queue SET stop_reason = coalesce(stop_reason, $3)
            WHERE {ROWS_BY_KEY} AND lease_until IS NOT NULL
            RETURNING job_id, due_at, team_id, trigger, 'open', NULL::timestamptz
        ), gone AS (
            DELETE FROM tickwell.queue WHERE {ROWS_BY_KEY} AND lease_until IS NULL
            RETURNING job_id, due_at, team_id, trigger, 'cancelled', tickwell.now()
        )
        INSERT INTO tickwell.runs (job_id, due_at, team_id, trigger, state, finished_at, reason)
        SELECT *, $3 FROM marked UNION ALL SELECT *, $3 FROM gone
        ON CONFLICT (job_id, due_at) DO UPDATE
        SET state = excluded.state, finished_at = excluded.finished_at, reason = $3
        """,
        *columns(keys),
        reason,
    )


async def give_up(connection: Connection, keys: Sequence[RunKey]) -> None:
    """End as dead these locked runs that wait for a retry."""
    if keys:
        await connection.execute(
            f"""
            WITH gone AS (
                DELETE FROM tickwell.queue WHERE {ROWS_BY_KEY}
                RETURNING job_id, due_at, team_id, trigger
            ), dead AS (
                INSERT INTO tickwell.runs (job_id, due_at, team_id, trigger, state, finished_at)
                SELECT *, 'dead', tickwell.now() FROM gone
                ON CONFLICT (job_id, due_at) DO UPDATE
                SET state = 'dead', finished_at = excluded.finished_at
                RETURNING team_id, job_id, due_at, reason
            ), tallied AS (
                INSERT INTO tickwell.tallies (team_id, name, n) SELECT team_id, 'dead', 1 FROM dead
            )
            INSERT INTO tickwell.incidents (kind, team_id, job_id, due_at, error)
            SELECT 'dead', * FROM dead
            """,
            *columns(keys),
        )


async def trim_catch_up(
    connection: Connection, limits: Mapping[int, int], reason: SkipReason = "missed"
) -> None:
    """Of each job's catch-up runs that have not started, keep so many of the latest."""
    if not limits:
        return
    rows = await connection.fetch(
        """
        SELECT surplus.* FROM unnest($1::bigint[], $2::integer[]) AS job (id, keep)
        CROSS JOIN LATERAL (
            SELECT job_id, due_at FROM tickwell.queue
            WHERE job_id = job.id AND trigger = 'catch_up' AND attempt = 0 AND retried_at IS NULL
            ORDER BY due_at DESC OFFSET job.keep
            FOR UPDATE
        ) AS surplus
        """,
        list(limits),
        list(limits.values()),
    )
    await skip(connection, [RunKey(*row) for row in rows], reason)


async def unblock(connection: Connection, job_ids: Collection[int]) -> None:
    """Let the first blocked run of each job go, if nothing is ahead of it any more."""
    if not job_ids:
        return
    await connection.execute(
        f"""
        UPDATE tickwell.queue SET state = {WAITING}
        WHERE ctid = ANY(ARRAY(
            SELECT run.place FROM unnest($1::bigint[]) AS job (id)
            CROSS JOIN LATERAL (
                SELECT ctid AS place, job_id, due_at, grace_until, trigger FROM tickwell.queue
                WHERE job_id = job.id AND state = 'blocked' AND overlap <> 'allow' AND NOT paused
                ORDER BY due_at LIMIT 1
                FOR UPDATE SKIP LOCKED
            ) AS run
            -- Past its grace a claim would only block it again; its review frees it.
            WHERE coalesce(run.grace_until > tickwell.now(), true) AND NOT {BEHIND}
        ))
        """,
        list(job_ids),
    )


async def unblock_all(connection: Connection) -> None:
    """For a run that was blocked just as the one ahead of it ended, or whose lead was cancelled."""
    rows = await connection.fetch(
        """
        WITH RECURSIVE blocked (job_id) AS (
            SELECT min(job_id) FROM tickwell.queue WHERE state = 'blocked'
            UNION ALL
            SELECT (SELECT min(job_id) FROM tickwell.queue
                    WHERE state = 'blocked' AND job_id > blocked.job_id)
            FROM blocked WHERE job_id IS NOT NULL
        )
        SELECT job_id FROM blocked WHERE job_id IS NOT NULL
        """
    )
    await unblock(connection, [row[0] for row in rows])


async def any_row_lost(connection: Connection) -> bool:
    """Whether there may be work for `restore_lost_rows`. Counting is far cheaper than matching."""
    return bool(
        await connection.fetchval(
            """
            SELECT (SELECT count(*) FROM tickwell.runs WHERE state = 'open')
                   <> (SELECT count(*) FROM tickwell.queue)
            """
        )
    )


async def restore_lost_rows(connection: Connection, key: RunKey | None = None) -> int:
    """Enqueue again open runs that have no queue row, and say how many. Needs a transaction.

    Only a hand or a damaged restore makes such runs. With no key given it looks at all that
    are due.
    """
    suspects = await connection.fetch(
        """
        SELECT job_id, due_at FROM tickwell.runs AS run
        WHERE state = 'open'
          AND (job_id = $1 AND due_at = $2 OR $1 IS NULL AND due_at < tickwell.now())
          AND (SELECT true FROM tickwell.queue
               WHERE job_id = run.job_id AND due_at = run.due_at) IS NULL
          AND (SELECT true FROM tickwell.jobs WHERE job_id = run.job_id)
        LIMIT 1000
        """,
        *(key or (None, None)),
    )
    if not suspects:
        return 0
    # Under the jobs' locks, and with a fresh look, so that no pause or delete is missed.
    await connection.execute(
        "SELECT FROM tickwell.jobs WHERE job_id = ANY($1) ORDER BY job_id FOR NO KEY UPDATE",
        [row[0] for row in suspects],
    )
    restored = await connection.fetch(
        f"""
        WITH run AS (
            SELECT run.* FROM unnest($1::bigint[], $2::timestamptz[]) AS key (job_id, due_at)
            JOIN tickwell.runs AS run USING (job_id, due_at)
            WHERE state = 'open'
            FOR UPDATE OF run SKIP LOCKED
        )
        INSERT INTO tickwell.queue (
            job_id, due_at, ready_at, team_id, trigger, attempt,
            priority, pool, kind, overlap, paused, limit_name, limit_key, state, stop_reason,
            asked_at, retried_at
        )
        SELECT job_id, due_at, greatest(due_at, asked_at), run.team_id, trigger, attempt,
               priority, pool, kind,
               CASE WHEN backfill OR due_at < asked_at AND overlap <> 'allow' THEN 'queue'
                    ELSE overlap END,
               paused AND trigger <> 'manual', {LIMIT_OF_JOB},
               CASE WHEN "limit" IS NULL THEN 'waiting' ELSE 'limited' END,
               CASE WHEN deleted_at IS NOT NULL THEN 'deleted'
                    WHEN reason = ANY($3) THEN reason END,
               asked_at, CASE WHEN due_at < asked_at THEN asked_at END
        FROM run JOIN tickwell.jobs USING (job_id)
        ON CONFLICT DO NOTHING
        RETURNING job_id, due_at, stop_reason
        """,
        *columns(suspects),
        get_args(StopReason),
    )
    for reason in get_args(StopReason):
        await cancel(connection, [RunKey(*row[:2]) for row in restored if row[2] == reason], reason)
    return len(restored)
