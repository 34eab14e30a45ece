import asyncio
import signal

import pytest

from tests.support.waiting import eventually
from tickwell.local.child import Child
from tickwell.local.supervisor import SILENT_FOR_S, Supervised, stop_all


@pytest.fixture
def supervise():
    children = []

    def start(script, liveness_file=None):
        def launch():
            children.append(Child(["sh", "-c", script]))
            return children[-1]

        return Supervised("test", launch, liveness_file)

    yield start
    for child in children:
        child.send(signal.SIGKILL)
        child.wait()


def seconds_until_restart(process, now):
    ended = process.child
    ended.wait()
    for step in range(1000):
        process.tend(now + step / 4)
        if process.child is not ended:
            return step / 4
    return None


def test_a_process_that_keeps_failing_is_restarted_ever_more_slowly(supervise):
    process, now, waits = supervise("exit 1"), 1e9, []
    for _ in range(8):
        waits.append(seconds_until_restart(process, now))
        now += waits[-1]

    assert waits == [0.25, 0.5, 1, 2, 4, 8, 15, 15]
    assert seconds_until_restart(process, now + 3600) == 0.25


def test_a_process_is_killed_once_it_stops_touching_its_file(supervise, tmp_path):
    process = supervise("exec sleep 600", tmp_path / "alive")
    (tmp_path / "alive").touch()
    process.tend(0)
    process.tend(SILENT_FOR_S - 1)
    assert process.running

    process.tend(SILENT_FOR_S + 1)

    assert process.child.wait(60) == -signal.SIGKILL


async def test_hurry_ends_a_process_that_is_taking_its_time(supervise, tmp_path):
    process = supervise(f"trap '' TERM; touch {tmp_path}/ready; exec sleep 600")
    await eventually((tmp_path / "ready").exists)
    hurry = asyncio.Event()
    hurry.set()

    await stop_all([process], 600, hurry)

    assert not process.running
