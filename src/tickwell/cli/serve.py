"""`tickwell serve`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tickwell.cli.roles import DEFAULT_HOST, DEFAULT_PORT, Host, Port, server_settings

if TYPE_CHECKING:
    from tickwell.local.serve import Ready
    from tickwell.settings import Settings

app = typer.Typer()

DataDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where the database, keys and logs are kept.",
        show_default="~/.local/share/tickwell",
    ),
]


@app.command()
def serve(
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    data_dir: DataDir = None,
    workers: Annotated[
        str,
        typer.Option(metavar="N|MIN:MAX", help="Worker processes; a range follows the backlog."),
    ] = "1",
) -> None:
    """Run every role, on a private PostgreSQL unless TICKWELL_DATABASE_URL is set."""
    from tickwell.local import serve as installation
    from tickwell.local.address import Address
    from tickwell.local.scaling import WorkerRange

    installation.serve(
        server_settings(data_dir), Address(host, port), WorkerRange.parse(workers), _print_banner
    )


def _print_banner(ready: "Ready") -> None:
    from tickwell.console.links import sign_in_link

    settings = ready.settings
    link = sign_in_link(settings.public_url or ready.url, settings.required("secret_key"))
    program = _program_in_shell()
    target = "--command 'echo hello'" if settings.local_mode else "--url https://example.com/"
    lines = [
        "",
        typer.style(f"Tickwell is ready at {ready.url}", bold=True),
        "",
        f"  Console  {link}",
        "           (signs you in once, within 15 minutes)",
        f"  Data     {settings.data_dir}",
        "",
    ]
    if ready.client_problem:
        lines += [
            f"The CLI does not point here, as {ready.client_problem}. To point it here:",
            "",
            f"  export TICKWELL_URL={ready.url} TICKWELL_TOKEN={_token_in_shell(settings)}",
            "",
        ]
    lines += [
        "Try this in another terminal:",
        "",
        f"  {program} jobs create --at now {target}",
        f"  {program} runs list",
        "",
        *([ready.advice, ""] if ready.advice else []),
        "Ctrl-C stops it.",
    ]
    typer.echo("\n".join(lines))


def _program_in_shell() -> str:
    """After `make run` the command is not on PATH."""
    program = Path(sys.executable).with_name("tickwell")
    if shutil.which("tickwell") or not program.exists():
        return "tickwell"
    here = Path.cwd()
    return shlex.quote(str(program.relative_to(here) if here in program.parents[1:] else program))


def _token_in_shell(settings: "Settings") -> str:
    """Shell text for the admin token, which itself must stay out of logs."""
    from tickwell.local.folder import DataFolder

    folder = DataFolder(settings.data_dir)
    if folder.read_key("admin_token") != settings.admin_token:
        return '"$TICKWELL_ADMIN_TOKEN"'
    return f'"$(cat {shlex.quote(str(folder.key_file("admin_token")))})"'
