"""Idempotency keys, in the home database: each stands for one job or run for a day."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from tickwell.store.db.database import Connection, columns, delete_batch

KEPT_FOR = timedelta(hours=24)


class KeyUse(NamedTuple):
    """What a key stands for."""

    fingerprint: bytes
    """Of the request, to tell a repeat from another use of the key."""
    job_id: int
    due_at: datetime | None = None


async def take_keys(
    home: Connection, team_id: int, makes: Literal["job", "run"], wanted: Mapping[str, KeyUse]
) -> dict[str, KeyUse]:
    """Take the keys that are free, and return what each of the others stands for.

    A request that is racing for a key is waited for.
    """
    if not wanted:
        return {}
    taken = await home.fetch(
        """
        INSERT INTO tickwell.idempotency_keys AS old
            (team_id, makes, key, fingerprint, job_id, due_at)
        SELECT $1, $2, * FROM unnest($4::text[], $5::bytea[], $6::bigint[], $7::timestamptz[])
        ON CONFLICT (team_id, makes, key) DO UPDATE
        SET fingerprint = excluded.fingerprint, job_id = excluded.job_id,
            due_at = excluded.due_at, created_at = excluded.created_at
        WHERE old.created_at < tickwell.now() - $3::interval
        RETURNING key
        """,
        *(team_id, makes, KEPT_FOR),
        *columns((key, *wanted[key]) for key in sorted(wanted)),
    )
    if len(taken) == len(wanted):
        return {}
    earlier = await home.fetch(
        """
        SELECT key, fingerprint, job_id, due_at FROM tickwell.idempotency_keys
        WHERE team_id = $1 AND makes = $2 AND key = ANY($3)
        """,
        *(team_id, makes, list(wanted.keys() - {row["key"] for row in taken})),
    )
    return {row["key"]: KeyUse(*row[1:]) for row in earlier}


async def prune(connection: Connection, before: datetime) -> int:
    """Delete a batch of expired keys, and say how many.

    A key is kept for a day however long history is, so `before` has no say.
    """
    expired = "created_at < tickwell.now() - $1::interval"
    return await delete_batch(connection, "idempotency_keys", expired, KEPT_FOR)
