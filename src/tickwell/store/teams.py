"""Teams, in the home database."""

import dataclasses
import secrets
from typing import Any

import asyncpg

from tickwell.crypto import Cipher
from tickwell.model.errors import Conflict
from tickwell.model.team import Team
from tickwell.store import slots
from tickwell.store.database import Connection

_FIELDS = [field.name for field in dataclasses.fields(Team)]


def team_from(row: asyncpg.Record) -> Team:
    values = {name: row[name] for name in _FIELDS}
    return Team(**values | {"allowed_pools": tuple(row["allowed_pools"])})


def new_signing_key() -> bytes:
    return secrets.token_bytes(32)


async def create_team(connection: Connection, cipher: Cipher, name: str, **limits: Any) -> Team:
    """Needs a transaction. `limits` are fields of Team."""
    wanted = Team(0, name, **limits)
    row = await connection.fetchrow(
        """
        INSERT INTO tickwell.teams (
            name, max_concurrent, weight, max_jobs, max_queued, allowed_pools, allow_commands,
            kubernetes_namespace, kubernetes_service_account, signing_key
        )
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
        ON CONFLICT (name) DO NOTHING
        RETURNING *
        """,
        *dataclasses.astuple(wanted)[1:],
        cipher.encrypt(new_signing_key()),
    )
    if row is None:
        raise Conflict(f"a team named {name!r} exists already")
    team = team_from(row)
    await slots.publish_limits(connection, team)
    return team
