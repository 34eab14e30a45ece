"""Teams, which the admin makes and sets up, and their signing secrets."""

import base64
import dataclasses
import re
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from tickwell.alerts.endpoints import check_urls, masked
from tickwell.model.access import TeamRole
from tickwell.model.errors import Invalid
from tickwell.model.person import LONGEST_NAME, is_name
from tickwell.model.pools import POOL_NAME
from tickwell.model.team import Team
from tickwell.model.values import WHOLE, AtMost, Input, Text, example
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.paging import Page, Paging
from tickwell.store.db.database import Connection
from tickwell.store.sharding.shares import spread_limits
from tickwell.store.teams import events, groups, teams
from tickwell.store.teams.teams import SigningKey, StoredTeam

_DEFAULTS = Team(0, "")
_STORED_APART = {"alert_urls", "groups"}


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise Invalid(f"must be {rule}")
        return text

    return AfterValidator(check)


def _check_groups(roles: dict[str, TeamRole]) -> dict[str, TeamRole]:
    for group in roles:
        if not is_name(group) or group != group.strip():
            raise Invalid(
                f"{group[:60]!r} is not a group's name: write it as the provider does, "
                f"in 1 to {LONGEST_NAME} characters with no space around them"
            )
    return roles


_Name = Annotated[
    Text, _matching(POOL_NAME.pattern, "1 to 63 letters, digits, dots, hyphens or underscores")
]
_KubernetesName = Annotated[
    Text, _matching(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", "a Kubernetes name, such as team-jobs")
]
_Limit = Annotated[int, Field(strict=True, ge=0, le=2_000_000_000), WHOLE]


class TeamSettings(Input):
    """In an edit, only the fields that are given change."""

    model_config = example({"max_concurrent": 50})

    max_concurrent: _Limit = Field(default=_DEFAULTS.max_concurrent, description="Runs at once.")
    weight: Annotated[int, Field(strict=True, ge=1, le=1_000_000), WHOLE] = Field(
        default=_DEFAULTS.weight, description="Its share of the workers when teams compete."
    )
    max_jobs: _Limit = Field(default=_DEFAULTS.max_jobs, description="Unfinished jobs.")
    max_queued: _Limit = Field(
        default=_DEFAULTS.max_queued, description="Unfinished runs. Ticks past it are skipped."
    )
    max_log_mb: _Limit = Field(
        default=_DEFAULTS.max_log_mb, description="MB of logs a day (UTC). Past it, logs are cut."
    )
    allowed_pools: tuple[_Name, ...] = Field(default=_DEFAULTS.allowed_pools, max_length=100)
    allow_commands: bool = Field(
        default=False, strict=True, description="As much trust as the admin token."
    )
    alert_urls: Annotated[list[Text], AtMost(100)] = Field(
        default=[], description="Apprise URLs, masked when read."
    )
    groups: Annotated[dict[Text, TeamRole], AtMost(1000), AfterValidator(_check_groups)] = Field(
        default={},
        max_length=100,
        description="The role that each of the provider's groups gives. An edit replaces them all.",
    )
    kubernetes_namespace: _KubernetesName | None = Field(
        default=None, description="Where its container jobs run, on Kubernetes."
    )
    kubernetes_service_account: _KubernetesName | None = Field(
        default=None, description="As whom its container jobs run, on Kubernetes."
    )


class NewTeam(TeamSettings):
    """A name, and any settings that are to differ from the defaults."""

    model_config = example({"name": "billing"})

    name: _Name


class TeamView(BaseModel):
    name: str
    max_concurrent: int
    weight: int
    max_jobs: int
    max_queued: int
    max_log_mb: int
    allowed_pools: list[str]
    allow_commands: bool
    alert_urls: list[str] = Field(description="Masked.")
    groups: dict[str, TeamRole]
    kubernetes_namespace: str | None
    kubernetes_service_account: str | None
    created_at: datetime


class TeamPage(Page):
    teams: list[TeamView]


class SigningSecret(BaseModel):
    secret: str = Field(examples=["whsec_…"], description="Verifies the team's callbacks.")
    previous_valid_until: datetime | None = Field(
        description="Until then, callbacks are signed with the secret before it too."
    )


async def create_team(context: Context, caller: Caller, wanted: NewTeam) -> TeamView:
    caller.require_admin()
    await check_urls(wanted.alert_urls)
    cipher = context.cluster.cipher

    async def work(home: Connection) -> StoredTeam:
        team = await teams.create_team(home, cipher, **wanted.model_dump(exclude=_STORED_APART))
        await groups.save_groups(home, team.team_id, wanted.groups)
        await teams.save_alert_urls(home, cipher, team.team_id, wanted.alert_urls)
        details: dict[str, Any] = {"groups": _listed(wanted.groups)} if wanted.groups else {}
        await events.record(home, caller.event("team.created", team.name, team=team, **details))
        return await teams.read_stored_team(home, cipher, team.name)

    stored = await context.cluster.home.transact(work)
    await spread_limits(context.cluster)
    return _view(stored)


async def update_team(
    context: Context, caller: Caller, name: str, wanted: TeamSettings
) -> TeamView:
    caller.require_admin()
    await check_urls(wanted.alert_urls)
    cipher = context.cluster.cipher
    given = wanted.model_dump(exclude_unset=True, exclude=_STORED_APART)

    async def work(home: Connection) -> StoredTeam:
        old = await teams.read_team(home, name, lock=True)
        fields = [field for field, value in given.items() if getattr(old, field) != value]
        if fields:
            await teams.save_team(home, dataclasses.replace(old, **given))
        if "alert_urls" in wanted.model_fields_set:
            await teams.save_alert_urls(home, cipher, old.team_id, wanted.alert_urls)
            fields.append("alert_urls")
        details: dict[str, Any] = {"fields": fields}
        before = await teams.read_stored_team(home, cipher, name)
        if "groups" in wanted.model_fields_set and wanted.groups != before.groups:
            await groups.save_groups(home, old.team_id, wanted.groups)
            fields.append("groups")
            details["groups"] = _listed(wanted.groups)
        if fields:
            await events.record(home, caller.event("team.updated", name, team=old, **details))
        return await teams.read_stored_team(home, cipher, name)

    try:
        stored = await context.cluster.home.transact(work)
    finally:
        context.callers.clear()
    await spread_limits(context.cluster)
    return _view(stored)


async def get_team(context: Context, caller: Caller, name: str) -> TeamView:
    caller.require_reader()
    require_own(caller, name)
    cluster = context.cluster
    return _view(await cluster.home.run(teams.read_stored_team, cluster.cipher, name))


async def list_teams(context: Context, caller: Caller, paging: Paging) -> TeamPage:
    """By name. Only the admin sees other teams than their own."""
    caller.require_reader()
    only = None if caller.is_admin else caller.team.name
    after = context.cursors.place("teams", paging) or ""
    found = await context.cluster.home.run(
        teams.list_teams, context.cluster.cipher, only, after, paging.limit + 1
    )
    page, cursor = context.cursors.cut("teams", paging, found, lambda each: each.team.name)
    return TeamPage(teams=list(map(_view, page)), next_cursor=cursor)


async def get_signing_secret(context: Context, caller: Caller, name: str) -> SigningSecret:
    caller.require_editor()
    require_own(caller, name)

    async def work(home: Connection) -> SigningKey:
        team = await teams.read_team(home, name)
        return await teams.read_signing_key(home, context.cluster.cipher, team.team_id)

    return _signing_secret(await context.cluster.home.run(work))


async def rotate_signing_secret(
    context: Context, caller: Caller, name: str, overlap_s: float
) -> SigningSecret:
    caller.require_editor()
    require_own(caller, name)
    cipher = context.cluster.cipher

    async def work(home: Connection) -> SigningKey:
        team = await teams.read_team(home, name)
        await teams.rotate_signing_key(home, cipher, team.team_id, timedelta(seconds=overlap_s))
        await events.record(home, caller.event("signing_secret.rotated", name, team=team))
        return await teams.read_signing_key(home, cipher, team.team_id)

    return _signing_secret(await context.cluster.home.transact(work))


async def read_own_team(context: Context, caller: Caller, name: str) -> Team:
    caller.require_reader()
    require_own(caller, name)
    return await context.cluster.home.run(teams.read_team, name)


def require_own(caller: Caller, name: str) -> None:
    if not caller.is_admin and name != caller.team.name:
        raise teams.no_such_team(name)


def _listed(roles: dict[str, TeamRole]) -> list[str]:
    """Who was given access is worth more to an audit than that something changed."""
    return [f"{group}={role}" for group, role in roles.items()]


def _view(stored: StoredTeam) -> TeamView:
    return TeamView.model_validate(
        dataclasses.asdict(stored.team)
        | {"alert_urls": list(map(masked, stored.alert_urls)), "created_at": stored.created_at}
        | {"groups": stored.groups}
    )


def _signing_secret(found: SigningKey) -> SigningSecret:
    return SigningSecret(
        secret="whsec_" + base64.b64encode(found.key).decode(),
        previous_valid_until=found.previous_valid_until,
    )
