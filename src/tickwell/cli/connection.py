"""What every command that talks to a server shares: its options and its client."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tickwell.cli.output import note
from tickwell.model.errors import TickwellError

if TYPE_CHECKING:
    from tickwell.client import Client

TeamOption = Annotated[
    str | None, typer.Option("--team", metavar="NAME", help="The team that the admin acts in.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobOption = Annotated[
    str | None, typer.Option("--job", metavar="JOB", help="Only this job's: its name or id.")
]
LimitOption = Annotated[
    int | None,
    typer.Option("--limit", "-n", min=1, metavar="N", help="Default: 50, or all with --json."),
]

_TABLE_ROWS = 50

Item = TypeVar("Item")


def connect(team: str | None = None) -> "Client":
    """A client for the server of TICKWELL_URL and TICKWELL_TOKEN, or of the config file."""
    from tickwell.client import Client

    # Someone is waiting at a terminal, so a server that is down is reported within a second.
    return Client(team=team, retries=2)


def complete_job(ctx: typer.Context, incomplete: str) -> list[str]:
    """Names for the shell to offer. A key press must neither hang nor print an error."""
    from tickwell.client import Client

    try:
        with Client(team=ctx.params.get("team"), timeout_s=2, retries=0) as client:
            jobs = client.jobs.list(prefix=incomplete or None, limit=_TABLE_ROWS)
            names = [job.name or job.job_id for job in jobs]
    except TickwellError:
        return []
    # The shell evaluates what it is offered, and anyone in the team can name a job.
    return [name for name in names if re.fullmatch(r"[\w./-]+", name)]


@contextmanager
def first_items(
    fetch: Callable[..., Iterable[Item]], limit: int | None, as_json: bool
) -> Iterator[list[Item]]:
    """As much of a list as is to be shown. Once it has been, say if a table was cut short."""
    if limit or as_json:
        yield list(fetch(limit=limit))
        return
    items = list(fetch(limit=_TABLE_ROWS + 1))
    yield items[:_TABLE_ROWS]
    if len(items) > _TABLE_ROWS:
        note(f"These are the first {_TABLE_ROWS}. For more, use --limit or --json.")
