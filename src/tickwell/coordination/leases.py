"""A scheduler's lease on its part of the buckets."""

from typing import Protocol

from tickwell.model.ids import BUCKETS


class Leases(Protocol):
    """Each method raises Unavailable when its store is away."""

    async def renew(self) -> None:
        """Take this scheduler's lease, or extend it."""

    async def holders(self) -> list[str]:
        """The ids of the schedulers whose lease has not run out."""

    async def release(self) -> None:
        """Give the lease up, so that the others take over at once."""


def buckets_for(scheduler_id: str, holders: list[str]) -> range:
    """An even share. All who see the same holders come to the same division."""
    everyone = sorted({scheduler_id, *holders})
    return range(everyone.index(scheduler_id), BUCKETS, len(everyone))
