"""`tickwell import`: other schedulers' files as a file for `apply`. It needs no server."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tickwell.model.errors import Invalid

if TYPE_CHECKING:
    from tickwell.importers.source import Source

app = typer.Typer(help="Turn a crontab or Kubernetes CronJobs into a file for apply.")

File = Annotated[str, typer.Argument(metavar="FILE", help="The file, or - for standard input.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of YAML.")]


@app.command()
def crontab(
    file: File = "-",
    system: Annotated[
        bool, typer.Option("--system", help="Lines name a user, as in /etc/crontab and cron.d.")
    ] = False,
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone that cron ran in. By default this machine's."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn a crontab into command jobs: crontab -l | tickwell import crontab > jobs.yaml"""
    import getpass

    from tickwell.importers.crontab import import_crontab

    source = _open(file)
    jobs = import_crontab(source, tz=tz or _machine_zone(), system=system, user=getpass.getuser())
    _print(source, jobs, as_json)


@app.command()
def kubernetes(
    file: File = "-",
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Take only this namespace's."),
    ] = None,
    tz: Annotated[
        str, typer.Option(metavar="ZONE", help="The cluster's zone, for CronJobs with no timeZone.")
    ] = "UTC",
    as_json: AsJson = False,
) -> None:
    """Turn CronJob manifests, or the output of kubectl get -o yaml, into container jobs."""
    from tickwell.importers.kubernetes import import_kubernetes

    source = _open(file)
    _print(source, import_kubernetes(source, namespace=namespace, tz=tz), as_json)


def _open(file: str) -> "Source":
    from tickwell.importers.source import Source

    if file == "-" and sys.stdin.isatty():
        raise Invalid("name a file to import, or pipe one in")
    return Source.open(file)


def _machine_zone() -> str:
    import tzlocal

    from tickwell.model.zones import find_zone

    try:
        return find_zone(tzlocal.get_localzone_name() or "UTC").key
    except (LookupError, ValueError):
        raise Invalid("cannot tell this machine's time zone: give it with --tz") from None


def _print(source: "Source", jobs: list[dict[str, Any]], as_json: bool) -> None:
    from tickwell.cli.findings import report_findings
    from tickwell.importers.writer import write_job_file

    if not jobs and not source.findings:
        source.warn(1, "no jobs found")
    # Part of a file would mislead: a wrong line may set the zone of those below it, and
    # `apply --prune` would delete the jobs that were left out.
    report_findings([source], consequence="nothing was imported. Mend or remove those lines")
    # As bytes: a job file is UTF-8, whatever the locale.
    typer.echo(write_job_file(jobs, as_json=as_json).encode(), nl=False)
