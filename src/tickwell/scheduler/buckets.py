"""Which buckets this scheduler fires."""

import asyncio

from tickwell.coordination.leases import Leases, buckets_for
from tickwell.coordination.postgres import PostgresLeases
from tickwell.loops import Loops
from tickwell.model.errors import Unavailable
from tickwell.model.ids import BUCKETS
from tickwell.settings import Settings
from tickwell.store import schedulers
from tickwell.store.database import Database

_ALL = range(BUCKETS)
_LOOK_EVERY_S = 1


class BucketShare:
    """Leases only divide the work. When in doubt a scheduler takes all buckets: that is safe."""

    def __init__(self, home: Database, scheduler_id: str, settings: Settings) -> None:
        self.buckets = _ALL
        self._home = home
        self._scheduler_id = scheduler_id
        self._lease_s = settings.bucket_lease_s
        # The lease in PostgreSQL is always kept, since that is where the status is read from.
        self._leases: list[Leases] = [PostgresLeases(home, scheduler_id, self._lease_s)]

    def start(self, loops: Loops) -> None:
        for leases in self._leases:
            loops.start(type(leases).__name__, leases.renew, every_s=self._lease_s / 3)
        loops.start("bucket share", self.divide, every_s=min(_LOOK_EVERY_S, self._lease_s / 3))

    async def divide(self) -> None:
        try:
            self.buckets = buckets_for(self._scheduler_id, await self._leases[-1].holders())
        except Unavailable:
            self.buckets = _ALL
            raise
        finally:
            await self._home.run(schedulers.report_buckets, self._scheduler_id, len(self.buckets))

    async def release(self) -> None:
        """A lease that cannot be released runs out."""
        await asyncio.gather(*(each.release() for each in self._leases), return_exceptions=True)
