import asyncio

import pytest

from tickwell.service.cache import Cache


async def test_a_load_that_began_before_a_clear_is_not_kept():
    cache, began, go_on = Cache(3600), asyncio.Event(), asyncio.Event()

    async def old():
        began.set()
        await go_on.wait()
        return "old"

    early = asyncio.create_task(cache.get("key", old))
    await began.wait()
    cache.clear()
    go_on.set()
    await early

    assert await cache.get("key", lambda: asyncio.sleep(0, "new")) == "new"
    assert await cache.get("key", old) == "new"


async def test_a_failure_is_not_kept():
    cache = Cache(3600)

    async def fail():
        raise OSError

    with pytest.raises(OSError):
        await cache.get("key", fail)

    assert await cache.get("key", lambda: asyncio.sleep(0, "found")) == "found"
