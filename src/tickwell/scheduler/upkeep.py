"""A shard's small chores. Each is safe to do twice, so every scheduler does them."""

from tickwell.store import jobs, queue, restating, reviews, tallies
from tickwell.store.chores import find_chores
from tickwell.store.database import Database

UPKEEP_EVERY_S = 1


async def keep_up(shard: Database) -> None:
    chores = await shard.run(find_chores)
    if chores.restating:
        await restating.finish_abandoned(shard)
    if chores.reviews:
        await reviews.review_all(shard)
    if chores.blocked_runs:
        await shard.run(queue.unblock_all)
    if chores.finishing_jobs:
        await shard.run(jobs.finish_jobs)
    if chores.tallies:
        await shard.run(tallies.fold_tallies)
