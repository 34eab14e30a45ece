"""`client.jobs`. Wherever a job is asked for, its name or its id will do."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Unpack
from uuid import uuid4

from tickwell_client.calls import Resource, call, listing
from tickwell_client.ids import JOB_ID
from tickwell_client.records import AppliedJob, Audit, CatchUp, Job, JobFields, Run
from tickwell_client.session import W, segment, text

_APPLY_TIMEOUT_S = 300
_BULK_TIMEOUT_S = 3600


class Jobs(Resource[W]):
    @call
    async def create(
        self,
        name: str | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Unpack[JobFields],
    ) -> Job:
        """Give a key of your own to be safe against your own program's restart too."""
        body = _with_key({"name": name, "idempotency_key": idempotency_key, **fields})
        return Job.read(await self._session.call("POST", "/v1/jobs", body=body, repeatable=True))

    @call
    async def create_many(self, jobs: Iterable[Mapping[str, Any]]) -> Sequence[Job]:
        """Up to 1,000 at once. One invalid job refuses all."""
        body = {"jobs": [_with_key(job) for job in jobs]}
        answer = await self._session.call(
            "POST", "/v1/jobs:batchCreate", body=body, repeatable=True
        )
        return [Job.read(job) for job in answer["jobs"]]

    @call
    async def apply(
        self,
        jobs: Iterable[Mapping[str, Any]],
        *,
        set_name: str | None = None,
        dry_run: bool = False,
        strict: bool = False,
    ) -> Sequence[AppliedJob]:
        """Create or replace up to 1,000 jobs by name. If `strict`, any warning refuses all."""
        body = {"jobs": list(jobs), "set": set_name, "dry_run": dry_run}
        body |= {"strict": True} if strict else {}
        answer = await self._session.call(
            "POST", "/v1/jobs:apply", body=body, repeatable=True, timeout=_APPLY_TIMEOUT_S
        )
        return [AppliedJob.read(job) for job in answer["jobs"]]

    @call
    async def put(self, name: str, **fields: Unpack[JobFields]) -> Job:
        """Create the job of this name, or replace its whole definition. A pause stays."""
        return Job.read(await self._session.call("PUT", _path_by_name(name), body=fields))

    @call
    async def get(self, job: str) -> Job:
        path = f"/v1/jobs/{job}" if _is_id(job) else _path_by_name(job)
        return Job.read(await self._session.call("GET", path))

    @listing
    async def list(
        self,
        *,
        prefix: str | None = None,
        search: str | None = None,
        state: str | None = None,
        set_name: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[Job]:
        label = [f"{name}={value}" for name, value in labels.items()] if labels else None
        return self._session.items(
            Job,
            "/v1/jobs",
            "jobs",
            limit,
            q=prefix,
            search=search,
            state=state,
            set=set_name,
            label=label,
        )

    @call
    async def edit(
        self, job: str, *, if_match: str | None = None, **fields: Unpack[JobFields]
    ) -> Job:
        """Change the given fields. With `if_match`, raise `Stale` unless that is the job's ETag."""
        condition = {"If-Match": text(if_match, "if_match, the job's etag,")} if if_match else None
        answer = await self._session.call(
            "PATCH",
            await self._path_by_id(job),
            body=fields,
            headers=condition,
            # A conditional edit that took effect would, sent again, be refused as stale.
            repeatable=not if_match,
        )
        return Job.read(answer)

    @call
    async def pause(self, job: str) -> Job:
        path = f"{await self._path_by_id(job)}:pause"
        return Job.read(await self._session.call("POST", path, repeatable=True))

    @call
    async def resume(self, job: str, *, catch_up: CatchUp | None = None) -> Job:
        path, body = f"{await self._path_by_id(job)}:resume", catch_up and {"catch_up": catch_up}
        return Job.read(await self._session.call("POST", path, body=body, repeatable=True))

    @call
    async def run(
        self,
        job: str,
        *,
        due_at: datetime | None = None,
        args: Any = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Run it now, also if it is paused; perhaps for an earlier time, or with other `args`."""
        path = f"{await self._path_by_id(job)}:run"
        headers = {"Idempotency-Key": idempotency_key or str(uuid4())}
        body = None if due_at is None and args is None else {"due_at": due_at, "args": args}
        answer = await self._session.call("POST", path, body=body, headers=headers, repeatable=True)
        return Run.read(answer)

    @call
    async def backfill(
        self,
        job: str,
        *,
        since: datetime,
        until: datetime,
        only: Literal["unsuccessful"] | None = None,
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> int:
        """Make a run for each tick of the period, and say how many. They go one at a time."""
        path = f"{await self._path_by_id(job)}:backfill"
        headers = {"Idempotency-Key": idempotency_key or str(uuid4())}
        body = {"since": since, "until": until, "only": only, "dry_run": dry_run}
        answer = await self._session.call("POST", path, body=body, headers=headers, repeatable=True)
        return int(answer["runs"])

    @call
    async def delete(self, job: str) -> None:
        """Cancel its unfinished runs and free its name. The history stays."""
        # By its id, so that a repeat cannot meet a new job of the same name.
        await self._session.send("DELETE", await self._path_by_id(job))

    @call
    async def delete_many(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        prefix: str | None = None,
        purge: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Delete the jobs that match, and say how many. `purge` erases every trace of them too."""
        body = {"labels": labels, "prefix": prefix, "purge": purge, "dry_run": dry_run}
        answer = await self._session.call(
            "POST", "/v1/jobs:delete", body=body, repeatable=True, timeout=_BULK_TIMEOUT_S
        )
        return int(answer["deleted"])

    @call
    async def audit(
        self, job: str, *, since: datetime | None = None, until: datetime | None = None
    ) -> Audit:
        """Recompute the ticks of a period, by default the last day, and check the record."""
        path, period = f"{await self._path_by_id(job)}:audit", {"since": since, "until": until}
        return Audit.read(await self._session.call("GET", path, params=period))

    @call
    async def id_of(self, job: str) -> str:
        return await self._id_of(job)

    async def _id_of(self, job: str) -> str:
        if _is_id(job):
            return job
        return Job.read(await self._session.call("GET", _path_by_name(job))).job_id

    async def _path_by_id(self, job: str) -> str:
        return f"/v1/jobs/{await self._id_of(job)}"


def _is_id(job: str) -> bool:
    return bool(JOB_ID.fullmatch(text(job, "A job's name or id")))


def _path_by_name(name: str) -> str:
    return f"/v1/jobs/by-name/{segment(name)}"


def _with_key(job: Mapping[str, Any]) -> dict[str, Any]:
    return {**job, "idempotency_key": job.get("idempotency_key") or str(uuid4())}
