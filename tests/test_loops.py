import asyncio
import contextlib

from tickwell.loops import Loops


async def test_a_loop_ends_though_its_duty_swallows_the_first_cancellation():
    began, passes = asyncio.Event(), []

    async def duty():
        began.set()
        with contextlib.suppress(*([] if passes else [asyncio.CancelledError])):
            await asyncio.Event().wait()
        passes.append("swallowed")

    async with asyncio.timeout(60), Loops() as loops:
        loops.start("stubborn", duty, every_s=0)
        await began.wait()

    assert passes == ["swallowed"]
