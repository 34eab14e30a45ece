"""`tickwell events`."""

import json

import typer

from tickwell.cli.connection import JsonOption, LimitOption, TeamOption, connect, first_items
from tickwell.cli.job_views import shortened
from tickwell.cli.output import print_json, print_table

app = typer.Typer()

_DETAILS_WIDTH = 100


@app.command()
def events(limit: LimitOption = None, team: TeamOption = None, as_json: JsonOption = False) -> None:
    """Show who changed what, newest first."""
    with connect(team) as client, first_items(client.events, limit, as_json) as found:
        if as_json:
            print_json({"events": found})
            return
        rows = (
            (each.at, each.actor, each.action, each.subject, _in_short(each.details))
            for each in found
        )
        print_table(["When", "Who", "Action", "Subject", "Details"], rows, empty="No events.")


def _in_short(details: object) -> str:
    return shortened(json.dumps(details, ensure_ascii=False), _DETAILS_WIDTH) if details else ""
