"""The SQL around pg_dump and pg_restore: snapshots that agree, and mending what was restored."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime

from tickwell.model.errors import Conflict
from tickwell.store.cluster.routing import Cluster
from tickwell.store.db.database import Connection, Database, transaction
from tickwell.store.installation.entry import UNFINISHED_RESTORE
from tickwell.store.runs import reservations

MARK_UNFINISHED = f"UPDATE tickwell.installation SET shard = '{UNFINISHED_RESTORE}'"

MOVE_PATIENCE_S = 30

# More claims than a shard can make: in a burst, and in each second for good.
_MOST_CLAIMS_AT_ONCE = 10_000_000
_MOST_CLAIMS_A_SECOND = 20_000


@dataclass(frozen=True)
class Snapshot:
    """An open transaction, whose view pg_dump can share."""

    database: Database
    connection: Connection
    snapshot_id: str
    taken_at: datetime
    major: int
    buckets: list[int]

    async def release(self) -> None:
        """An old snapshot keeps dead rows in the queue, so let go as soon as it is dumped."""
        await self.connection.execute("ROLLBACK")


@asynccontextmanager
async def snapshots(cluster: Cluster) -> AsyncIterator[list[Snapshot]]:
    """One of every database, home last, in which each bucket is exactly where the map says.

    Home is last so that it knows every team and secret that the others refer to.
    """
    deadline = time.monotonic() + MOVE_PATIENCE_S
    while time.monotonic() < deadline:
        await cluster.refresh()
        databases = sorted(cluster.shards.values(), key=lambda shard: shard is cluster.home)
        async with AsyncExitStack() as stack:
            taken = [await _take_snapshot(stack, database) for database in databases]
            held = {snapshot.database.name: snapshot.buckets for snapshot in taken}
            if held == await _mapped_buckets(taken[-1].connection):
                yield taken
                return
        await asyncio.sleep(0.1)
    raise Conflict(
        "Buckets are moving between shards. Back up when the move has ended; "
        "`tickwell shards list` shows what it waits for"
    )


async def _take_snapshot(stack: AsyncExitStack, database: Database) -> Snapshot:
    connection = await stack.enter_async_context(database.connection(timeout_s=None))
    await connection.execute(
        """
        BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
        SET LOCAL idle_in_transaction_session_timeout = 0
        """
    )
    row = await connection.fetchrow(
        """
        SELECT pg_export_snapshot(), tickwell.now(),
               current_setting('server_version_num')::integer / 10000,
               ARRAY(SELECT bucket FROM tickwell.owned_buckets ORDER BY bucket)
        """
    )
    assert row is not None
    snapshot = Snapshot(database, connection, *row)
    stack.push_async_callback(snapshot.release)
    return snapshot


async def _mapped_buckets(connection: Connection) -> dict[str, list[int]]:
    rows = await connection.fetch(
        """
        SELECT name,
               ARRAY(SELECT bucket FROM tickwell.bucket_map WHERE shard = name ORDER BY bucket)
                   AS buckets
        FROM tickwell.shards
        """
    )
    return {row["name"]: row["buckets"] for row in rows}


async def _schemas_with_tables(connection: Connection) -> list[str] | None:
    schemas: list[str] | None = await connection.fetchval(
        r"""
        SELECT array_agg(DISTINCT nspname::text)
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema$)'
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
        """
    )
    return schemas


async def is_empty(connection: Connection) -> bool:
    """What a restore left when it was cut short does not count."""
    schemas = await _schemas_with_tables(connection)
    if schemas != ["tickwell"]:
        return schemas is None
    if await connection.fetchval("SELECT to_regclass('tickwell.installation')") is None:
        return False
    shard: str = await connection.fetchval("SELECT shard FROM tickwell.installation")
    return shard == UNFINISHED_RESTORE


async def has_nothing_to_lose(connection: Connection) -> bool:
    """It is empty, or just as `migrate` made it: a deployment migrates before anyone restores."""
    if await is_empty(connection):
        return True
    if await _schemas_with_tables(connection) != ["tickwell"]:
        return False
    if await connection.fetchval("SELECT to_regclass('tickwell.events')") is None:
        return False
    unused: bool = await connection.fetchval(
        """
        SELECT (SELECT shard FROM tickwell.installation) = 'home'
           AND (SELECT count(*) FROM tickwell.shards) = 1
           AND (SELECT count(*) FROM tickwell.teams) = 1
           AND NOT EXISTS (
               SELECT FROM tickwell.jobs
               UNION ALL SELECT FROM tickwell.runs
               UNION ALL SELECT FROM tickwell.secrets
               UNION ALL SELECT FROM tickwell.tokens
               UNION ALL SELECT FROM tickwell.events
               UNION ALL SELECT FROM tickwell.schedulers
               UNION ALL SELECT FROM tickwell.workers
           )
        """
    )
    return unused


async def discard_unfinished(connection: Connection) -> None:
    """Drop what a restore that was cut short, or `migrate` alone, has left."""
    async with transaction(connection):
        if await connection.fetchval("SELECT to_regclass('tickwell.events')"):
            # An API that is already up must not add anything between the look and the drop.
            await connection.execute("LOCK tickwell.jobs, tickwell.events")
        if await has_nothing_to_lose(connection):
            await connection.execute("DROP SCHEMA IF EXISTS tickwell CASCADE")


async def last_fence_serial(connection: Connection) -> int:
    serial: int = await connection.fetchval("SELECT last_value FROM tickwell.fence_serials")
    return serial


async def skip_used_numbers(connection: Connection, fence_serial: int, taken_at: datetime) -> None:
    """Receivers have seen the ids and tokens that were issued after the backup; go past them."""
    await connection.execute(
        """
        SELECT setval('tickwell.fence_serials',
                      $1::bigint + $3::bigint
                      + $4::bigint * greatest(extract(epoch FROM tickwell.now() - $2)::bigint, 0)),
               setval('tickwell.job_serials',
                      greatest(last_value, (extract(epoch FROM tickwell.now()) * 1e6)::bigint))
        FROM tickwell.job_serials
        """,
        fence_serial,
        taken_at,
        _MOST_CLAIMS_AT_ONCE,
        _MOST_CLAIMS_A_SECOND,
    )


async def count_jobs(connection: Connection) -> tuple[int, int]:
    """The unfinished jobs, and those of them with a tick or a run that is overdue."""
    row = await connection.fetchrow(
        """
        SELECT count(*),
               count(*) FILTER (WHERE NOT paused AND (
                   next_run_at <= tickwell.now()
                   OR job_id IN (SELECT job_id FROM tickwell.queue WHERE ready_at <= tickwell.now())
               ))
        FROM tickwell.jobs
        WHERE finished_at IS NULL
        """
    )
    assert row is not None
    return row[0], row[1]


async def pause_everything(connection: Connection) -> list[tuple[int, int]]:
    """Returns the team and id of each job that was not paused before."""
    for reservation_id in await reservations.unsettled(connection):
        await reservations.settle(connection, reservation_id)
    rows = await connection.fetch(
        """
        WITH stopped AS (
            UPDATE tickwell.jobs
            SET paused = true, version = version + 1, updated_at = tickwell.now()
            WHERE NOT paused AND deleted_at IS NULL
              AND (finished_at IS NULL OR job_id IN (SELECT job_id FROM tickwell.queue))
            RETURNING team_id, job_id
        ), held AS (
            UPDATE tickwell.queue SET paused = true WHERE job_id IN (SELECT job_id FROM stopped)
        ), excused AS (
            UPDATE tickwell.deadlines SET pauses = pauses || tickwell.now()
            WHERE job_id IN (SELECT job_id FROM stopped)
        )
        SELECT team_id, job_id FROM stopped
        """
    )
    return [(team_id, job_id) for team_id, job_id in rows]


async def mark_finished(connection: Connection, name: str) -> None:
    await connection.execute("UPDATE tickwell.installation SET shard = $1", name)
