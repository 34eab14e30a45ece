"""`tickwell limits`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tickwell.cli.commands import Answer, Commands
from tickwell.cli.flags import option, seconds
from tickwell.cli.output import print_table, span

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tickwell_client import Client, Limit
    from tickwell_client.monitoring import LimitUse

app = Commands()

Name = Annotated[str, typer.Argument(metavar="NAME", help="Jobs name it with --limit.")]


@app.command("set")
def set_limit(
    client: "Client",
    name: Name,
    concurrency: Annotated[int | None, option("N", "The most attempts at once.")] = None,
    rate: Annotated[float | None, option("N", "The most starts in each period.")] = None,
    per: Annotated[str, option("DURATION", "The period of --rate. Default: 1s.")] = "1s",
) -> Answer:
    """Create or replace a limit. What you leave out is not limited."""
    limit = client.limits.set(name, concurrency=concurrency, rate=rate, per_s=seconds("--per", per))
    return Answer(limit, f"{name} allows {allowance(limit)}. Jobs use it with --limit {name}")


@app.command("list")
def list_limits(client: "Client") -> Answer:
    """List the limits, with what runs and waits under each."""
    limits = list(client.limits.list())
    return Answer(limits, lambda _: _print_uses(client, limits), "limits")


@app.command()
def show(client: "Client", name: Name) -> Answer:
    """Show one limit, with what runs and waits under it."""
    limit = client.limits.get(name)
    return Answer(limit, lambda _: _print_uses(client, [limit]))


@app.command()
def delete(client: "Client", name: Name) -> Answer:
    """Delete a limit that no job names."""
    client.limits.delete(name)
    return Answer({"deleted": name}, f"Deleted {name}")


def allowance(limit: "Limit | LimitUse") -> str:
    parts = [
        limit.rate and f"{limit.rate:,g} in {span(limit.per_s)}",
        limit.concurrency and f"{limit.concurrency:,} at once",
    ]
    return " and ".join(part for part in parts if part)


def _print_uses(client: "Client", limits: "Sequence[Limit]") -> None:
    team, names = client.whoami().team, {limit.name for limit in limits}
    rows = [
        (use.name, allowance(use), use.running, use.waiting, span(use.oldest_wait_s))
        for use in client.status().limits
        if use.team == team and use.name in names
    ]
    hint = "No limits. See `tickwell limits set --help`."
    print_table(["Name", "Allows", "Running", "Waiting", "Longest wait"], sorted(rows), empty=hint)
