"""Asking every shard, and making do without those that are away."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from tickwell.model.errors import Unavailable
from tickwell.store.cluster import Cluster
from tickwell.store.database import Database

T = TypeVar("T")

_PATIENCE_S = 4


async def on_reachable(
    cluster: Cluster, work: Callable[..., Awaitable[T]], *args: Any
) -> dict[str, T]:
    """What `work(connection, *args)` gives, by the name of each shard that answers in time."""
    answers = {}

    async def ask(shard: Database) -> None:
        if shard is cluster.home:
            answers[shard.name] = await shard.run(work, *args)
            return
        with suppress(Unavailable, TimeoutError):
            answers[shard.name] = await asyncio.wait_for(shard.run(work, *args), _PATIENCE_S)

    await asyncio.gather(*map(ask, cluster.shards.values()))
    return answers
