"""The routes of runs and their logs."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import BaseModel, Field

from tickwell.api.dependencies import AppContext, Editor, KeyHeader, Reader
from tickwell.model.errors import Unavailable
from tickwell.model.values import Input
from tickwell.service.caller import Unauthenticated
from tickwell.service.runs import control, dead, history, logs, manual
from tickwell.service.views import RunDetail

router = APIRouter(prefix="/v1", tags=["Runs"])

Filter = Annotated[history.RunFilter, Query()]

# A browser must not take a log for a page, nor a proxy hold back its lines.
_LOG_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Accel-Buffering": "no"}


class LogChoice(Input):
    attempt: int | None = Field(default=None, ge=1, description="By default the latest.")
    follow: bool = Field(
        default=False, description="Go on until the attempt ends; of a queued run, the next one."
    )


class Retried(BaseModel):
    retried: int


class Dismissed(BaseModel):
    dismissed: int


@router.post("/jobs/{job_id}:run", status_code=201)
async def run_job(
    context: AppContext,
    caller: Editor,
    job_id: str,
    key: KeyHeader = None,
    wanted: manual.RunRequest | None = None,
) -> RunDetail:
    """Run a job now, even if it is paused or frozen. The job is unchanged."""
    return await manual.run_job(context, caller, job_id, key, wanted)


@router.post("/jobs/{job_id}:backfill")
async def backfill_job(
    context: AppContext, caller: Editor, job_id: str, wanted: manual.Backfill, key: KeyHeader = None
) -> manual.Backfilled:
    """Make a run for each tick of a period, up to 1,000. They go one at a time, in order."""
    return await manual.backfill_job(context, caller, job_id, wanted, key)


@router.get("/jobs/{job_id}/runs")
async def list_runs_of_job(
    context: AppContext, caller: Reader, job_id: str, wanted: Filter
) -> history.RunPage:
    """Newest first. A deleted job's runs stay."""
    return await history.list_runs(context, caller, wanted, job_id)


@router.get("/runs")
async def list_runs(context: AppContext, caller: Reader, wanted: Filter) -> history.RunPage:
    """The team's runs, newest first."""
    return await history.list_runs(context, caller, wanted)


@router.post("/runs:retry")
async def retry_dead_runs(context: AppContext, caller: Editor, wanted: dead.DeadRuns) -> Retried:
    """Retry dead runs in bulk, by job and period."""
    return Retried(retried=(await dead.retry_dead_runs(context, caller, wanted)).runs)


@router.post("/runs:dismiss")
async def dismiss_dead_runs(
    context: AppContext, caller: Editor, wanted: dead.DeadRuns
) -> Dismissed:
    """Take dead runs off the lists of dead runs. Each stays in history, and can be retried."""
    return Dismissed(dismissed=await dead.dismiss_dead_runs(context, caller, wanted))


@router.post("/runs/{run_id}:cancel")
async def cancel_run(context: AppContext, caller: Editor, run_id: str) -> RunDetail:
    """A queued run ends at once; a running one as soon as its worker has stopped it."""
    return await control.cancel_run(context, caller, run_id)


@router.post("/runs/{run_id}:retry")
async def retry_run(context: AppContext, caller: Editor, run_id: str) -> RunDetail:
    """Reopen a dead or cancelled run under the same id, with fresh retries."""
    return await control.retry_run(context, caller, run_id)


@router.get("/runs/{run_id}")
async def get_run(context: AppContext, caller: Reader, run_id: str) -> RunDetail:
    """The run with its attempts."""
    return await history.get_run(context, caller, run_id)


@router.get("/runs/{run_id}/logs", response_class=PlainTextResponse)
async def read_log(
    context: AppContext,
    request: Request,
    caller: Reader,
    run_id: str,
    choice: Annotated[LogChoice, Query()],
) -> StreamingResponse:
    """What a container or command printed, or the start of a callback's reply."""
    chunks = await logs.open_log(context, caller, run_id, choice.attempt, choice.follow)
    if choice.follow:
        chunks = _while_admitted(request, chunks)
    return StreamingResponse(chunks, headers=_LOG_HEADERS, media_type="text/plain")


async def _while_admitted(request: Request, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A log may go on for days, so it ends when its reader's token does."""
    try:
        async for chunk in chunks:
            with suppress(Unavailable):  # following goes on through a failover
                await request.scope["identify"]()
            yield chunk
    except Unauthenticated as error:
        yield f"\n[tickwell: {error}]\n".encode()
