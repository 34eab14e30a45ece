from datetime import UTC, datetime, timedelta

from tests.support.processes import Processes, environment_of
from tests.support.waiting import eventually
from tickwell.logs.store import LogStore
from tickwell.model.ids import RunKey


async def test_a_scheduler_removes_the_logs_that_are_past_retention(settings, tmp_path):
    store = LogStore.open(settings)
    old, recent = (RunKey(7, datetime.now(UTC) - timedelta(days=days)) for days in (12, 8))
    for run in (old, recent):
        writer = store.writer(run, 1)
        await writer.write(b"text")
        await writer.close()

    async def is_gone(run):
        return not [chunk async for chunk in store.read(run, 1)]

    env = {"TICKWELL_DATA_DIR": settings.data_dir, "TICKWELL_RETENTION_DAYS": 10}
    with Processes(tmp_path, environment_of(settings) | env) as processes:
        processes.start("scheduler")
        await eventually(lambda: is_gone(old))
    assert not await is_gone(recent)
