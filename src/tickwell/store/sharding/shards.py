"""The list of shards: adding a database to it, and taking a drained one off."""

from datetime import date
from typing import NamedTuple

from tickwell.model.errors import Conflict
from tickwell.store.cluster import terms
from tickwell.store.cluster.routing import Cluster
from tickwell.store.db import partitions, schema
from tickwell.store.db.database import Connection, Database, transaction
from tickwell.store.installation import backup
from tickwell.store.runs import tallies
from tickwell.store.sharding import shares
from tickwell.store.sharding.shard_urls import trying
from tickwell.store.teams import events
from tickwell.store.teams.events import Event

_ADD_LOCK = int.from_bytes(b"addshard")
_ADD_TIMEOUT_S = 60
_MINUTES_BATCH = 5000


class StoredShard(NamedTuple):
    name: str
    draining: bool
    buckets: int
    goal: int


class _Family(NamedTuple):
    """What a new shard must know of its installation."""

    installation_id: str
    names: list[str]
    first_day: date
    terms: list[terms.Term]


async def list_shards(home: Connection) -> list[StoredShard]:
    rows = await home.fetch(
        """
        SELECT name, draining, count(*) FILTER (WHERE shard = name),
               count(*) FILTER (WHERE coalesce(goal, shard) = name)
        FROM tickwell.shards CROSS JOIN tickwell.bucket_map
        GROUP BY name ORDER BY name <> 'home', name
        """
    )
    return [StoredShard(*row) for row in rows]


async def read_size(connection: Connection) -> tuple[int, int]:
    """Unfinished jobs, and bytes on disk."""
    row = await connection.fetchrow(
        """
        SELECT coalesce(sum(n), 0)::bigint, pg_database_size(current_database())
        FROM tickwell.counts WHERE name = 'jobs'
        """
    )
    assert row is not None
    return row[0], row[1]


async def add_shard(cluster: Cluster, name: str, url: str, event: Event) -> None:
    """Make an empty database a shard with no buckets. A refusal changes neither database."""
    async with cluster.home.connection(_ADD_TIMEOUT_S) as home, transaction(home):
        # One at a time, or two could take the same database under different names.
        await home.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{_ADD_TIMEOUT_S}s'")
        await home.execute("SELECT pg_advisory_xact_lock($1)", _ADD_LOCK)
        family = await _read_family(home)
        if name in family.names:
            raise Conflict(f"a shard named {name!r} exists already")
        async with trying(url, name, _ADD_TIMEOUT_S / 2) as connection:
            await _make_room(connection, family)
            await schema.apply_migrations(connection)
            await _adopt(connection, name, family)
        await shares.begin_dividing(home)
        await home.execute(
            "INSERT INTO tickwell.shards (name, url) VALUES ($1, $2)",
            name,
            cluster.cipher.encrypt(url.encode()),
        )
        await home.execute("UPDATE tickwell.installation SET map_version = map_version + 1")
        await events.record(home, event)


async def _read_family(home: Connection) -> _Family:
    row = await home.fetchrow(
        """
        SELECT installation_id::text, ARRAY(SELECT name FROM tickwell.shards), first_day
        FROM tickwell.installation, tickwell.partition_range
        """
    )
    assert row is not None
    latest = await home.fetch("SELECT duty, number FROM tickwell.turns")
    return _Family._make((*row, [terms.Term(*each) for each in latest]))


async def _make_room(connection: Connection, family: _Family) -> None:
    """A former shard of ours counts as empty, as does what an interrupted add has left."""
    if not await schema.applied_migrations(connection):
        if not await backup.is_empty(connection):
            raise Conflict("that database is not empty; give a new one")
        return
    row = await connection.fetchrow(
        """
        SELECT installation_id::text, shard,
               EXISTS (SELECT FROM tickwell.owned_buckets) OR EXISTS (SELECT FROM tickwell.parcels)
        FROM tickwell.installation
        """
    )
    assert row is not None
    installation_id, shard, has_buckets = row
    if installation_id != family.installation_id:
        raise Conflict("that database belongs to another Tickwell installation; give an empty one")
    if shard == "home":
        raise Conflict("that database is this installation's home, or a copy of it")
    if shard in family.names or has_buckets:
        raise Conflict(f"that database is already the shard {shard!r}, or a copy of it")
    await connection.execute("DROP SCHEMA tickwell CASCADE")


async def _adopt(connection: Connection, name: str, family: _Family) -> None:
    await connection.execute(
        "UPDATE tickwell.installation SET installation_id = $1, shard = $2",
        family.installation_id,
        name,
    )
    await connection.execute("DELETE FROM tickwell.owned_buckets")
    for term in family.terms:
        await terms.raise_fence(connection, term)
    # Its partitions reach as far back as home's, so that history which moves in expires by days.
    for table in ("runs", "attempts"):
        await connection.execute(
            f"""
            ALTER TABLE tickwell.{table} DETACH PARTITION tickwell.{table}_old;
            ALTER TABLE tickwell.{table} ATTACH PARTITION tickwell.{table}_old
                FOR VALUES FROM (MINVALUE) TO ('{family.first_day} 00:00+00')
            """
        )
    await connection.execute(
        "UPDATE tickwell.partition_range SET first_day = $1, end_day = $1", family.first_day
    )
    await partitions.create_ahead(connection)


async def hand_in_minutes(shard: Connection, home: Database) -> bool:
    """Pass a batch of a drained shard's charts to home, if any is left. Needs a transaction."""
    await tallies.fold_tallies(shard)
    minutes = await shard.fetchval(
        """
        WITH taken AS (
            DELETE FROM tickwell.minutes
            WHERE ctid = ANY(ARRAY(SELECT ctid FROM tickwell.minutes ORDER BY minute LIMIT $1))
            RETURNING *
        )
        SELECT json_agg(taken) FROM taken
        """,
        _MINUTES_BATCH,
    )
    if minutes:
        await home.run(_add_counts, "minutes", "minute, team_id, name, label", minutes)
    return bool(minutes)


async def read_totals(shard: Connection) -> str:
    """A drained shard's counters as JSON, for `remove_shard`."""
    totals: str = await shard.fetchval(
        """
        SELECT coalesce(json_agg(total), '[]') FROM tickwell.counts AS total
        WHERE name NOT IN ('jobs', 'queued')
        """
    )
    return totals


async def remove_shard(home: Connection, name: str, totals: str) -> None:
    """Home takes over its counters, so that metrics do not fall. Needs a transaction."""
    term = await terms.next_term(home, "caps")
    await home.execute("DELETE FROM tickwell.shards WHERE name = $1", name)
    await home.execute("UPDATE tickwell.installation SET map_version = map_version + 1")
    await _add_counts(home, "totals", "name, team_id, label", totals)
    if await home.fetchval("SELECT count(*) = 1 FROM tickwell.shards"):
        await shares.end_dividing(home, term)


async def _add_counts(home: Connection, table: str, key: str, json: str) -> None:
    await home.execute(
        f"""
        INSERT INTO tickwell.{table} AS old
        SELECT * FROM json_populate_recordset(NULL::tickwell.{table}, $1) ORDER BY {key}
        ON CONFLICT ({key}) DO UPDATE SET n = {tallies.WITH_OLD}
        """,
        json,
    )
