"""`client.runs`."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from time import monotonic
from typing import Any

from tickwell_client.calls import Resource, call, listing
from tickwell_client.jobs import Jobs
from tickwell_client.records import Run
from tickwell_client.session import Session, W, seconds, segment

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.05, 1.0
_BULK_TIMEOUT_S = 600


class Runs(Resource[W]):
    def __init__(self, session: Session[W], jobs: Jobs[W]) -> None:
        super().__init__(session)
        self._jobs: Jobs[W] = jobs

    @listing
    async def list(
        self,
        job: str | None = None,
        *,
        state: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[Run]:
        """The runs of a job, or of the whole team, newest first."""
        path = "/v1/runs" if job is None else f"/v1/jobs/{await self._jobs._id_of(job)}/runs"
        return self._session.items(Run, path, "runs", limit, state=state, since=since, until=until)

    @call
    async def get(self, run_id: str) -> Run:
        return await self._get(run_id)

    @call
    async def wait(self, run_id: str, *, timeout_s: float | timedelta | None = None) -> Run:
        """The run once it has ended, well or not. Raises `TimeoutError` if that takes too long."""
        started, pause_s = monotonic(), _FIRST_POLL_S
        while (run := await self._get(run_id)).state in ("queued", "running"):
            if timeout_s is not None and monotonic() - started >= seconds(timeout_s):
                raise TimeoutError(f"{run_id} is still {run.state} after {seconds(timeout_s):g} s")
            await self._session.wire.sleep(pause_s)
            pause_s = min(2 * pause_s, _SLOWEST_POLL_S)
        return run

    @listing
    async def logs(
        self, run_id: str, *, attempt: int | None = None, follow: bool = False
    ) -> AsyncIterator[bytes]:
        """An attempt's output in pieces; by default the latest's. `follow` waits for more."""
        params = {"attempt": attempt, "follow": follow or None}
        return self._session.stream(f"{_path(run_id)}/logs", params)

    @call
    async def cancel(self, run_id: str) -> Run:
        return Run.read(await self._session.call("POST", f"{_path(run_id)}:cancel"))

    @call
    async def retry(self, run_id: str) -> Run:
        """Reopen a dead or cancelled run under the same id, with fresh retries."""
        return Run.read(await self._session.call("POST", f"{_path(run_id)}:retry"))

    @call
    async def retry_dead(
        self,
        job: str | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> int:
        """Reopen the dead runs of a job, or of the whole team. Returns how many."""
        return int((await self._on_dead("retry", job, since, until))["retried"])

    @call
    async def dismiss_dead(
        self,
        job: str | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> int:
        """Take dead runs off the lists of dead runs. Returns how many."""
        return int((await self._on_dead("dismiss", job, since, until))["dismissed"])

    async def _get(self, run_id: str) -> Run:
        return Run.read(await self._session.call("GET", _path(run_id)))

    async def _on_dead(
        self, verb: str, job: str | None, since: datetime | None, until: datetime | None
    ) -> Any:
        job_id = None if job is None else await self._jobs._id_of(job)
        body = {"job_id": job_id, "since": since, "until": until}
        return await self._session.call(
            "POST", f"/v1/runs:{verb}", body=body, timeout=_BULK_TIMEOUT_S
        )


def _path(run_id: str) -> str:
    return f"/v1/runs/{segment(run_id)}"
