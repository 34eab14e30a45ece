"""`tickwell events`."""

from functools import partial

import typer

from tickwell.cli.connection import (
    JobOption,
    JsonOption,
    LimitOption,
    TeamOption,
    connect,
    first_items,
)
from tickwell.cli.output import print_json, print_table

app = typer.Typer()


@app.command()
def events(
    job: JobOption = None,
    limit: LimitOption = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show who changed what, newest first."""
    with connect(team) as client, first_items(partial(client.events, job), limit, as_json) as found:
        if as_json:
            print_json({"events": found})
            return
        rows = (
            (
                each.at,
                each.token_name or each.token_id,
                each.action,
                each.subject,
                _details(each.details),
            )
            for each in found
        )
        print_table(["When", "Who", "Action", "Subject", "Details"], rows, empty="No events.")


def _details(details: dict[str, object]) -> str:
    return "; ".join(
        f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in details.items()
        if value is not None
    )
