"""Waiting for a condition, with a deadline that even a loaded machine meets."""

import asyncio
import inspect
import time

DEADLINE_S = 60


def wait_until(condition, timeout=DEADLINE_S):
    """The first true value that `condition()` gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.03)
    return value


async def eventually(condition, timeout=DEADLINE_S):
    """The same inside an event loop. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        await asyncio.sleep(0.03)
