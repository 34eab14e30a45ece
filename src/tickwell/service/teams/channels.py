"""A team's channels: alert URLs that the admin sets, and that jobs name in `alert_to`."""

from datetime import datetime

from pydantic import BaseModel, Field

from tickwell.alerts.endpoints import MAX_URL_LENGTH, check_url, masked, send_test
from tickwell.model.errors import OverLimit
from tickwell.model.ids import BUCKETS
from tickwell.model.names import check_name, looked_up, no_such
from tickwell.model.values import Input, example
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.paging import Page, Paging
from tickwell.service.teams.alerts import AlertTrial
from tickwell.service.teams.teams import read_own_team
from tickwell.store.cluster.writing import ClusterTransaction, transact_on
from tickwell.store.db.database import Connection
from tickwell.store.jobs import references
from tickwell.store.teams import channels, events
from tickwell.store.teams.channels import Channel

MAX_CHANNELS = 100


class ChannelSpec(Input):
    model_config = example({"url": "jsons://alerts.example.com/hook"})

    url: str = Field(
        strict=True, max_length=MAX_URL_LENGTH, repr=False, description="An Apprise URL."
    )


class ChannelView(BaseModel):
    name: str
    url: str = Field(description="Masked.")
    updated_at: datetime


class ChannelPage(Page):
    channels: list[ChannelView]


async def put_channel(
    context: Context, caller: Caller, team_name: str, name: str, spec: ChannelSpec
) -> ChannelView:
    caller.require_admin()
    team, cipher = await read_own_team(context, caller, team_name), context.cluster.cipher
    check_name(name)
    await check_url(spec.url, "url")

    async def work(home: Connection) -> Channel:
        await channels.save_channel(home, cipher, team.team_id, name, spec.url)
        stored = await channels.read_channels(home, cipher, team.team_id)
        if len(stored) > MAX_CHANNELS:
            raise OverLimit(f"a team may have {MAX_CHANNELS} channels; delete one first")
        await events.record(home, caller.event("channel.set", name, team=team))
        return stored[name]

    return _view(await context.cluster.home.transact(work))


async def get_channel(context: Context, caller: Caller, team_name: str, name: str) -> ChannelView:
    return _view(await _channel(context, caller, team_name, name))


async def list_channels(
    context: Context, caller: Caller, team_name: str, paging: Paging
) -> ChannelPage:
    after = context.cursors.place("channels", paging) or ""
    stored = await _channels(context, caller, team_name)
    views = [_view(each) for each in stored.values() if each.name > after]
    page, cursor = context.cursors.cut("channels", paging, views, lambda view: view.name)
    return ChannelPage(channels=list(page), next_cursor=cursor)


async def try_channel(context: Context, caller: Caller, team_name: str, name: str) -> AlertTrial:
    caller.require_editor()
    channel = await _channel(context, caller, team_name, name)
    [trial] = await send_test(team_name, [channel.url])
    return AlertTrial(**trial._asdict())


async def delete_channel(context: Context, caller: Caller, team_name: str, name: str) -> None:
    caller.require_admin()
    team = await read_own_team(context, caller, team_name)
    looked_up("channel", name)

    async def work(tx: ClusterTransaction) -> None:
        await references.delete_unnamed(tx, references.CHANNELS, team.team_id, name)
        await events.record(tx.home, caller.event("channel.deleted", name, team=team))

    await transact_on(context.cluster, range(BUCKETS), work)


async def _channels(context: Context, caller: Caller, team_name: str) -> dict[str, Channel]:
    team, cluster = await read_own_team(context, caller, team_name), context.cluster
    return await cluster.home.run(channels.read_channels, cluster.cipher, team.team_id)


async def _channel(context: Context, caller: Caller, team_name: str, name: str) -> Channel:
    stored = await _channels(context, caller, team_name)
    if looked_up("channel", name) not in stored:
        raise no_such("channel", name)
    return stored[name]


def _view(channel: Channel) -> ChannelView:
    return ChannelView(name=channel.name, url=masked(channel.url), updated_at=channel.updated_at)
