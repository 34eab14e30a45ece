"""`tickwell apply` and `tickwell export`: jobs kept in files."""

from typing import Annotated

import typer

from tickwell.cli.connection import JsonOption, TeamOption, connect
from tickwell.cli.output import note, print_json
from tickwell.model.errors import Invalid

app = typer.Typer()


@app.command()
def apply(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="YAML or JSON; - for standard input.")
    ],
    set_name: Annotated[
        str | None,
        typer.Option("--set", metavar="NAME", help="Mark the jobs as this set, for --prune."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the set's jobs that the files no longer have.")
    ] = False,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the jobs match files.

    Jobs are matched by name. A field that a file leaves out goes back to its default, except
    paused. Everything is checked before anything is changed.
    """
    from tickwell.cli.diff import print_plan
    from tickwell.cli.findings import report_findings
    from tickwell.cli.plan import carry_out, make_plan
    from tickwell.importers.job_file import read_job_files
    from tickwell.importers.source import Source

    if set_name == "":
        raise Invalid("--set needs a name")
    if prune and set_name is None:
        raise Invalid("--prune needs --set NAME, to know which jobs these files stand for")
    sources = [Source.open(file) for file in dict.fromkeys(files)]
    jobs = read_job_files(sources)
    report_findings(sources, consequence="nothing was changed")
    with connect(team) as client:
        plan = make_plan(client, jobs, set_name, prune=prune)
        report_findings(sources, consequence="nothing was changed")
        if not dry_run:
            plan = carry_out(client, plan, set_name)
    if as_json:
        print_json({"dry_run": dry_run, "jobs": [step.outcome for step in plan]})
    else:
        print_plan(plan, dry_run=dry_run)


@app.command()
def export(
    set_name: Annotated[
        str | None, typer.Option("--set", metavar="NAME", help="Only the jobs of this set.")
    ] = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the team's named jobs as a file for apply."""
    from tickwell.importers.writer import shortest_definition, write_job_file

    with connect(team) as client:
        jobs = list(client.jobs.list(set_name=set_name))
    named = [shortest_definition(job.model_dump(mode="json")) for job in jobs if job.name]
    named.sort(key=lambda job: job["name"])
    if unnamed := len(jobs) - len(named):
        note(f"Left out {unnamed:,} without a name: apply matches jobs by name.")
    # As bytes: a job file is UTF-8, whatever the locale.
    typer.echo(write_job_file(named, as_json=as_json).encode(), nl=False)
