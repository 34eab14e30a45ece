"""Reading from all shards at once, with every bucket seen exactly once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from tickwell.model.errors import Unavailable
from tickwell.model.ids import BUCKETS
from tickwell.store.cluster import Cluster
from tickwell.store.database import Connection

T = TypeVar("T")

Buckets = list[int] | None
"""The buckets whose rows a shard is to answer with. None when it owns them all."""

_PATIENCE_S = 3


async def gather(cluster: Cluster, work: Callable[..., Awaitable[T]], *args: Any) -> list[T]:
    """Run `work(connection, buckets, *args)` on every shard, in one snapshot on each.

    While a bucket moves, its history lies on two shards and its live rows may be on none. So each
    shard answers for what it owns, and the answers count only if they cover every bucket once.
    """
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        answers = await asyncio.gather(
            *(shard.transact(_ask, work, args) for shard in cluster.shards.values())
        )
        covered = [bucket for owned, _ in answers for bucket in owned]
        if len(covered) == len(set(covered)) == BUCKETS:
            return [answer for _, answer in answers]
        if time.monotonic() > deadline:
            raise Unavailable("jobs are moving between shards; try again shortly")
        await asyncio.sleep(0.05)
        await cluster.refresh()


def within(buckets: str) -> str:
    """The condition for a row's `job_id`, given the parameter that holds the buckets."""
    # + 0 keeps the planner off jobs_by_bucket.
    return f"({buckets}::bigint[] IS NULL OR job_id % 1024 + 0 = ANY({buckets}))"


async def _ask(
    connection: Connection, work: Callable[..., Awaitable[T]], args: tuple[Any, ...]
) -> tuple[list[int], T]:
    await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    owned = await connection.fetchval("SELECT ARRAY(SELECT bucket FROM tickwell.owned_buckets)")
    return owned, await work(connection, None if len(owned) == BUCKETS else owned, *args)
