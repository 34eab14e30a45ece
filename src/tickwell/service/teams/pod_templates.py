"""A team's Pod templates. The admin writes them, and the team may read them."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from tickwell.model.errors import Invalid, NotFound, OverLimit
from tickwell.model.ids import BUCKETS
from tickwell.model.pod_grants import grants_of
from tickwell.model.pod_template import (
    MAX_TEMPLATE_BYTES,
    TEMPLATE_NAME,
    PodTemplate,
    check_template,
    check_template_name,
    template_warnings,
)
from tickwell.model.values import Input, JsonOf, example
from tickwell.service.caller import Caller
from tickwell.service.context import Context
from tickwell.service.paging import Page, Paging
from tickwell.service.teams.teams import read_own_team
from tickwell.store.cluster.upgrade import require_upgraded
from tickwell.store.cluster.writing import ClusterTransaction, transact_on
from tickwell.store.db.database import Connection
from tickwell.store.jobs import references
from tickwell.store.teams import events, pod_templates, teams
from tickwell.store.teams.pod_templates import StoredTemplate
from tickwell.store.teams.secrets import tell_workers

MAX_TEMPLATES = 500
"""Workers hold all of a team's."""

_EXAMPLE: Any = {"spec": {"serviceAccountName": "reports", "containers": [{"name": "job"}]}}
_Part = Annotated[dict[str, Any], JsonOf(MAX_TEMPLATE_BYTES)]


class PodTemplateSpec(Input):
    """As in Kubernetes. A job sets its image, command and env over the first container."""

    model_config = example(_EXAMPLE)

    metadata: _Part = Field(default_factory=dict, description="The Pod's labels and annotations.")
    spec: _Part = Field(description="A PodSpec.")

    @model_validator(mode="before")
    @classmethod
    def _usable(cls, given: Any) -> PodTemplate:
        return check_template(given)


class PodTemplateView(BaseModel):
    name: str
    metadata: dict[str, Any]
    spec: dict[str, Any]
    grants: list[str] = Field(description="What it lets every editor of the team use.")
    warnings: list[str] = Field(description="What of it no Pod will get.")
    updated_at: datetime


class PodTemplatePage(Page):
    pod_templates: list[PodTemplateView]


async def put_template(
    context: Context, caller: Caller, team_name: str, name: str, given: PodTemplateSpec
) -> PodTemplateView:
    """Create or replace. It holds from each job's next attempt."""
    caller.require_admin()
    try:
        check_template_name(name)
    except Invalid as error:
        raise Invalid(str(error), field="name") from None

    async def work(home: Connection) -> StoredTemplate:
        await require_upgraded(home)
        team = await teams.read_team(home, team_name)
        if await pod_templates.put_template(home, team.team_id, name, given.model_dump()):
            await events.record(home, caller.event("pod_template.set", name, team=team))
        if len(await pod_templates.list_names(home, team.team_id)) > MAX_TEMPLATES:
            raise OverLimit(f"a team may have {MAX_TEMPLATES} Pod templates; delete one first")
        return (await pod_templates.read_templates(home, team.team_id, [name]))[0]

    return _view(await context.cluster.home.transact(work))


async def get_template(
    context: Context, caller: Caller, team_name: str, name: str
) -> PodTemplateView:
    team_id = (await read_own_team(context, caller, team_name)).team_id
    for stored in await context.cluster.home.run(
        pod_templates.read_templates, team_id, [_possible(name)]
    ):
        return _view(stored)
    raise _absent(name)


async def list_templates(
    context: Context, caller: Caller, team_name: str, paging: Paging
) -> PodTemplatePage:
    team_id, home = (await read_own_team(context, caller, team_name)).team_id, context.cluster.home
    after = context.cursors.place("pod_templates", paging) or ""
    names = [name for name in await home.run(pod_templates.list_names, team_id) if name > after]
    page, cursor = context.cursors.cut("pod_templates", paging, names, str)
    found = await home.run(pod_templates.read_templates, team_id, page)
    return PodTemplatePage(pod_templates=list(map(_view, found)), next_cursor=cursor)


async def delete_template(context: Context, caller: Caller, team_name: str, name: str) -> None:
    caller.require_admin()

    async def work(tx: ClusterTransaction) -> None:
        team = await teams.read_team(tx.home, team_name)
        await tell_workers(tx.home, team.team_id)
        await references.delete_unnamed(tx, references.POD_TEMPLATES, team.team_id, _possible(name))
        await events.record(tx.home, caller.event("pod_template.deleted", name, team=team))

    await transact_on(context.cluster, range(BUCKETS), work)


def _possible(name: str) -> str:
    if not TEMPLATE_NAME.fullmatch(name):
        raise _absent(name)
    return name


def _absent(name: str) -> NotFound:
    return NotFound(f"there is no Pod template named {name[:200]!r}")


def _view(stored: StoredTemplate) -> PodTemplateView:
    return PodTemplateView(
        **stored.template,
        name=stored.name,
        grants=grants_of(stored.template),
        warnings=template_warnings(stored.template),
        updated_at=stored.updated_at,
    )
