import asyncio

from tickwell.model.errors import Invalid, Unavailable
from tickwell.service.coalescing import Coalescer


async def submit_all(items, fault=None):
    coalescer, batches = Coalescer(), []

    async def double(batch):
        batches.append(batch)
        if fault and 0 in batch:
            raise fault
        return [2 * item for item in batch]

    waiting = (coalescer.submit("key", item, double) for item in items)
    return await asyncio.gather(*waiting, return_exceptions=True), batches


async def test_items_that_arrive_together_go_in_one_batch():
    assert await submit_all([1, 2, 3]) == ([2, 4, 6], [[1, 2, 3]])


async def test_only_the_item_at_fault_is_refused():
    fault = Invalid("zero")

    assert (await submit_all([1, 0, 3, 4], fault))[0] == [2, fault, 6, 8]


async def test_a_batch_that_may_have_committed_is_not_tried_again():
    fault = Unavailable("away")

    assert await submit_all([1, 0], fault) == ([fault, fault], [[1, 0]])
