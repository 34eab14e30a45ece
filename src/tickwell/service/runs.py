"""Reading runs."""

from itertools import chain

from pydantic import Field

from tickwell.model.ids import RunKey, bucket_of, format_run_id, parse_job_id, parse_run_id
from tickwell.model.run import RunState
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.paging import Page, Paging, Period
from tickwell.service.views import RunDetail, RunView, run_detail, run_view
from tickwell.store import run_lists
from tickwell.store.gather import gather
from tickwell.store.run_lists import RunQuery, RunRow


class RunFilter(Paging, Period):
    state: RunState | None = Field(default=None, description="`dead` is the dead-letter queue.")


class RunPage(Page):
    runs: list[RunView]


async def get_run(context: Context, caller: Caller, run_id: str) -> RunDetail:
    caller.require_reader()
    return run_detail(*await read_run(context, caller, parse_run_id(run_id)))


async def read_run(context: Context, caller: Caller, key: RunKey) -> tuple[RunRow, list[RunRow]]:
    return await context.cluster.on_bucket(
        bucket_of(key.job_id), run_lists.read_run_and_attempts, caller.team.team_id, key
    )


async def list_runs(
    context: Context, caller: Caller, wanted: RunFilter, job_id: str | None = None
) -> RunPage:
    """The team's runs, or one job's, newest first. A deleted job's stay."""
    caller.require_reader()
    last_id = context.cursors.place("runs", wanted)
    before = parse_run_id(last_id) if last_id else None
    query = RunQuery(
        caller.team.team_id, wanted.state, wanted.since, wanted.until, before, wanted.limit + 1
    )
    if job_id is None:
        parts = await gather(context.cluster, run_lists.list_runs, query)
        rows = sorted(chain(*parts), key=lambda row: (row["due_at"], row["job_id"]), reverse=True)
    else:
        number = parse_job_id(job_id)
        rows = await context.cluster.on_bucket(
            bucket_of(number), run_lists.list_runs_of_job, number, query
        )
    page, cursor = context.cursors.cut(
        "runs", wanted, rows, lambda row: format_run_id(row["job_id"], row["due_at"])
    )
    return RunPage(runs=list(map(run_view, page)), next_cursor=cursor)
