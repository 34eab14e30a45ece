"""The two clients, with the calls that belong to no one resource."""

from collections.abc import AsyncIterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Self

from tickwell_client.calendars import Calendars
from tickwell_client.calls import Resource, call, listing
from tickwell_client.channels import Channels
from tickwell_client.config import find_server
from tickwell_client.freezes import Freezes
from tickwell_client.issuer import IssuerKeys
from tickwell_client.jobs import Jobs
from tickwell_client.limits import Limits
from tickwell_client.monitoring import Forecast, Status
from tickwell_client.pod_templates import PodTemplates
from tickwell_client.records import Event, Identity, Preview
from tickwell_client.runs import Runs
from tickwell_client.session import Session, W, seconds
from tickwell_client.shards import Shards
from tickwell_client.teams import Secrets, Teams, Tokens
from tickwell_client.wires import Awaiting, Blocking


class _Calls(Resource[W]):
    _wire: type[W]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        team: str | None = None,
        timeout_s: float | timedelta = 30,
        retries: int = 5,
    ) -> None:
        """`url` and `token` default to TICKWELL_URL and TICKWELL_TOKEN, then to the config file.

        `team` is the team that the admin's token acts in.
        """
        self.url, token = find_server(url, token)
        self.team = team
        super().__init__(Session(self._wire, self.url, token, team, seconds(timeout_s), retries))
        self.jobs: Jobs[W] = Jobs(self._session)
        self.runs: Runs[W] = Runs(self._session, self.jobs)
        self.limits: Limits[W] = Limits(self._session)
        self.freezes: Freezes[W] = Freezes(self._session)
        self.teams: Teams[W] = Teams(self._session)
        self.tokens: Tokens[W] = Tokens(self._session)
        self.secrets: Secrets[W] = Secrets(self._session)
        self.calendars: Calendars[W] = Calendars(self._session)
        self.channels: Channels[W] = Channels(self._session)
        self.issuer: IssuerKeys[W] = IssuerKeys(self._session)
        self.pod_templates: PodTemplates[W] = PodTemplates(self._session)
        self.shards: Shards[W] = Shards(self._session)

    @call
    async def preview(
        self,
        schedule: str,
        tz: str = "UTC",
        *,
        after: datetime | None = None,
        count: int = 5,
        name: str | None = None,
        calendar: str | None = None,
        on_closed_day: str | None = None,
    ) -> Preview:
        """A schedule in words, with its next ticks. A job's `name` decides a hashed one's times."""
        body = {"schedule": schedule, "tz": tz, "after": after, "count": count, "name": name}
        if calendar or on_closed_day:  # an older server knows neither
            body |= {"calendar": calendar, "on_closed_day": on_closed_day}
        answer = await self._session.call(
            "POST", "/v1/schedules:preview", body=body, repeatable=True
        )
        return Preview.read(answer)

    @listing
    async def events(
        self, job: str | None = None, *, limit: int | None = None
    ) -> AsyncIterator[Event]:
        """Who changed what in the team, or about one job, newest first."""
        job_id = None if job is None else await self.jobs._id_of(job)
        return self._session.items(Event, "/v1/events", "events", limit, job_id=job_id)

    @call
    async def whoami(self) -> Identity:
        """The token's role, and the team that it acts in."""
        return Identity.read(await self._session.call("GET", "/v1/whoami"))

    @call
    async def status(self) -> Status:
        """Which roles are alive, and the backlog."""
        return Status.read(await self._session.call("GET", "/v1/status"))

    @call
    async def forecast(self) -> Forecast:
        """The coming peaks."""
        return Forecast.read(await self._session.call("GET", "/v1/forecast"))

    @call
    async def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        repeatable: bool = False,
        timeout_s: float | timedelta | None = None,
    ) -> Any:
        """Any route's JSON. Call a POST or PATCH `repeatable` if sending it twice does no harm."""
        timeout = None if timeout_s is None else seconds(timeout_s)
        return await self._session.call(
            method.upper(), path, body=json, params=params, repeatable=repeatable, timeout=timeout
        )


class Client(_Calls[Blocking]):
    """A connection to a Tickwell server. Threads may share one."""

    _wire = Blocking

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.wire.http.close()


class AsyncClient(_Calls[Awaiting]):
    """The same calls to `await`, and lists for `async for`. The tasks of one loop may share one."""

    _wire = Awaiting

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._session.wire.http.aclose()
