"""What every command that talks to a server shares: its options and its client."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tickwell.client import Client

TeamOption = Annotated[
    str | None, typer.Option("--team", metavar="NAME", help="The team that the admin acts in.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[
    int, typer.Option("--limit", "-n", min=0, metavar="N", help="How many to show; 0 for all.")
]


def connect(team: str | None = None) -> "Client":
    """A client for the server of TICKWELL_URL and TICKWELL_TOKEN, or of the config file."""
    from tickwell.client import Client

    # Someone is waiting at a terminal, so a server that is down is reported within a second.
    return Client(team=team, retries=2)
