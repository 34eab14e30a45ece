"""An installation's databases, and which of them holds each bucket."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from tickwell.crypto import Cipher
from tickwell.loops import Loops
from tickwell.model.errors import NotFound, Unavailable
from tickwell.model.ids import BUCKETS
from tickwell.settings import Settings
from tickwell.store import installation
from tickwell.store.buckets import BucketMoved, require_buckets
from tickwell.store.database import Connection, Database

T = TypeVar("T")

MAP_REFRESH_S = 1
_MOVE_PATIENCE_S = 5


class Cluster:
    """Home is always a shard too, so one database is just the smallest case."""

    def __init__(self, home: Database, cipher: Cipher, installation_id: str) -> None:
        self.home = home
        self.cipher = cipher
        self.installation_id = installation_id
        self.shards = {home.name: home}
        self._shard_by_bucket = [home] * BUCKETS
        self._map_version = 0
        self._refreshing = asyncio.Lock()

    def shard_of(self, bucket: int) -> Database:
        return self._shard_by_bucket[bucket]

    def buckets_of(self, shard: Database) -> list[int]:
        return [bucket for bucket, owner in enumerate(self._shard_by_bucket) if owner is shard]

    def by_shard(self, items: Iterable[T], bucket: Callable[[T], int]) -> dict[Database, list[T]]:
        groups = defaultdict(list)
        for item in items:
            groups[self._shard_by_bucket[bucket(item)]].append(item)
        return groups

    async def on_all(self, work: Callable[..., Awaitable[T]], *args: Any) -> list[T]:
        """Run `work(connection, *args)` on every shard at once. Fails if any one is away."""
        return await asyncio.gather(*(shard.run(work, *args) for shard in self.shards.values()))

    async def on_bucket(
        self, bucket: int, work: Callable[..., Awaitable[T]], *args: Any, write: bool = False
    ) -> T:
        """Run `work(connection, *args)` where the bucket is, following it if it is moving.

        With `write`, the work is one transaction.
        """
        deadline = time.monotonic() + _MOVE_PATIENCE_S
        while time.monotonic() < deadline:
            shard = self.shard_of(bucket)
            try:
                try:
                    return await (shard.transact if write else shard.run)(work, *args)
                except NotFound:
                    await shard.run(require_buckets, [bucket])
                    raise
            except BucketMoved:
                await asyncio.sleep(0.05)
                await self.refresh()
        raise Unavailable("this job is moving to another shard; try again shortly")

    def follow_shards(self, loops: Loops, start: Callable[[Loops, Database], None]) -> None:
        """Have `start` begin the loops of each shard, present or future; they end with it."""
        serving: dict[Database, Loops] = {}

        async def follow() -> None:
            current = set(self.shards.values())
            for shard in current - serving.keys():
                serving[shard] = loops.branch(shard.name)
                start(serving[shard], shard)
            for shard in serving.keys() - current:
                await serving.pop(shard).end()

        loops.start("shards", follow, every_s=MAP_REFRESH_S)

    async def refresh(self) -> None:
        """Pick up any change to the shards or the bucket map."""
        async with self._refreshing:
            found = await self.home.run(_read_map_if_newer, self._map_version)
            if found is None:
                return
            shards = {}
            for name, sealed_url in zip(found["names"], found["urls"], strict=True):
                url = self.cipher.decrypt(sealed_url).decode() if sealed_url else self.home.url
                known = self.shards.get(name)
                shards[name] = (
                    known if known and known.url == url else await Database(url, name).__aenter__()
                )
            gone = set(self.shards.values()) - set(shards.values())
            self.shards = shards
            self._shard_by_bucket = [shards[name] for name in found["owners"]]
            self._map_version = found["map_version"]
            for shard in gone:
                shard.close()


@asynccontextmanager
async def open_cluster(settings: Settings) -> AsyncIterator[Cluster]:
    """Connect, check the schema and the secret key, and keep the bucket map fresh."""
    cipher = Cipher.from_settings(settings)
    async with Database(settings.required("database_url")) as home:
        installation_id = await home.transact(installation.enter, cipher, settings.local_mode)
        cluster = Cluster(home, cipher, installation_id)
        try:
            await cluster.refresh()
            async with Loops() as loops:
                loops.start("bucket map", cluster.refresh, every_s=MAP_REFRESH_S)
                yield cluster
        finally:
            for shard in cluster.shards.values():
                shard.close()


async def _read_map_if_newer(connection: Connection, version: int) -> Any:
    if await connection.fetchval("SELECT map_version FROM tickwell.installation") == version:
        return None
    return await connection.fetchrow(
        """
        SELECT map_version,
               ARRAY(SELECT name FROM tickwell.shards ORDER BY name) AS names,
               ARRAY(SELECT url FROM tickwell.shards ORDER BY name) AS urls,
               ARRAY(SELECT shard FROM tickwell.bucket_map ORDER BY bucket) AS owners
        FROM tickwell.installation
        """
    )
