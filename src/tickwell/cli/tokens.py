"""`tickwell tokens`. All of it needs the admin's token."""

from typing import Annotated, Literal

import typer

from tickwell.cli.connection import JsonOption, TeamOption, connect
from tickwell.cli.flags import option
from tickwell.cli.output import note, print_json, print_table, say
from tickwell.cli.teams import TeamArgument, team_meant
from tickwell.model.errors import Invalid, NotFound

app = typer.Typer()


@app.command()
def create(
    owner: TeamArgument = None,
    *,
    role: Annotated[
        Literal["viewer", "editor", "metrics"],
        typer.Option(help="A viewer reads, an editor also changes, metrics reads /metrics alone."),
    ],
    name: Annotated[str | None, option("NAME", "Who holds it, for the events.", "--name")] = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Issue a token. It alone goes to standard output, and is shown only this once."""
    with connect(team) as client:
        owner = team_meant(client, owner)
        issued = client.tokens.create(owner, role, name=name)
    if as_json:
        print_json(issued)
        return
    note(f"A new {role} token of {owner} ({issued.token_id}). Copy it now: it is not kept.")
    say(issued.token)


@app.command("list")
def list_tokens(
    owner: TeamArgument = None, team: TeamOption = None, as_json: JsonOption = False
) -> None:
    """List a team's tokens."""
    with connect(team) as client:
        tokens = list(client.tokens.list(team_meant(client, owner)))
    if as_json:
        print_json({"tokens": tokens})
        return
    rows = ((each.token_id, each.role, each.created_at, each.name) for each in tokens)
    print_table(["Id", "Role", "Created", "Name"], rows, empty="The team has no tokens.")


@app.command()
def revoke(
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="The token's id or name.")],
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Revoke a token."""
    with connect(team) as client:
        owner = team_meant(client, None)
        tokens = list(client.tokens.list(owner))
        ids = [each.token_id for each in tokens if each.token_id == token]
        ids = ids or [each.token_id for each in tokens if each.name == token]
        if not ids:
            # What was typed is not repeated, as it may be the token itself.
            raise NotFound(f"{owner} has no token of that id or name: see tickwell tokens list")
        if len(ids) > 1:
            raise Invalid(f"{len(ids)} tokens are named {token}. Give an id: {', '.join(ids)}")
        client.tokens.revoke(owner, ids[0])
    if as_json:
        print_json({"revoked": ids[0]})
    else:
        say(f"Revoked {ids[0]}")
