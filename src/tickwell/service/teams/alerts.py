"""Trying a team's alert URLs."""

from pydantic import BaseModel, Field

from tickwell.alerts.endpoints import send_test
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.teams.teams import read_own_team
from tickwell.store.alerts import deliveries
from tickwell.store.teams import teams


class AlertTrial(BaseModel):
    url: str = Field(description="Masked.")
    error: str | None = Field(description="Null if the endpoint took the alert.")


class AlertTrials(BaseModel):
    results: list[AlertTrial] = Field(description="In the order of `alert_urls`.")


async def try_alert_urls(context: Context, caller: Caller, name: str) -> AlertTrials:
    caller.require_admin()
    cluster = context.cluster
    stored = await cluster.home.run(teams.read_stored_team, cluster.cipher, name)
    trials = await send_test(stored.team.name, stored.alert_urls)
    return AlertTrials(results=[AlertTrial(url=url, error=error) for url, error in trials])


async def count_undelivered(context: Context, caller: Caller, name: str) -> int:
    team = await read_own_team(context, caller, name)
    return (await context.cluster.home.run(deliveries.count_undelivered)).get(team.team_id, 0)
