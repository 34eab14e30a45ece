"""`tickwell backup` and `tickwell restore`."""

from pathlib import Path
from typing import Annotated

import typer

from tickwell.cli.commands import Answer, Commands
from tickwell.cli.output import note
from tickwell.cli.roles import server_settings
from tickwell.cli.serve import DataDir
from tickwell.model.errors import Invalid
from tickwell.model.times import format_instant

app = Commands()

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup file.")]


@app.command()
def backup(file: File, data_dir: DataDir = None) -> Answer:
    """Write every database to one file, while the service runs."""
    from rich.filesize import decimal

    from tickwell.local.backup.take import folder_meant, take_backup

    settings = server_settings(data_dir)
    if settings.database_url is None:
        settings.data_dir = folder_meant(settings)
        note(f"Backing up {settings.data_dir}")
    manifest = take_backup(settings, file)
    shards, size = sorted(manifest.pg_dump_majors), file.stat().st_size
    return Answer(
        {"taken_at": format_instant(manifest.taken_at), "shards": shards, "bytes": size},
        f"Backed up {', '.join(shards)} to {file} ({decimal(size)}).\n"
        "It holds neither the secret key, which a restore needs, nor the log store.",
    )


@app.command()
def restore(
    file: File,
    data_dir: DataDir = None,
    shard: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=URL", help="An empty database for a shard; once for each."),
    ] = None,
    paused: Annotated[
        bool, typer.Option("--paused", help="Pause every job, so that nothing catches up.")
    ] = False,
) -> Answer:
    """Load a backup into an empty database, or into a new data folder."""
    from tickwell.local.backup.restore import restore as restore_backup

    if not all("=" in pair.partition("://")[0] for pair in shard or []):
        raise Invalid("--shard takes NAME=URL")
    shard_urls = dict(pair.split("=", 1) for pair in shard or [])
    if len(shard_urls) < len(set(shard or [])):
        raise Invalid("--shard gives two URLs for one name: give each shard one")
    done = restore_backup(server_settings(data_dir), file, shard_urls, paused=paused)

    when = "resumed" if paused else "Tickwell starts"
    lines = [
        f"Restored the backup of {done.taken_at:%Y-%m-%d %H:%M:%S} UTC.",
        f"Unfinished jobs: {done.jobs:,}",
        f"Jobs that will catch up once {when}: {done.overdue_jobs:,}",
    ]
    if done.paused_list:
        lines.append(f"All are paused. Those that were active are listed in {done.paused_list}")
    elif done.overdue_jobs:
        lines.append("To hold them back, restore to another empty database with --paused.")
    listed_in = done.paused_list and str(done.paused_list)
    data = vars(done) | {"taken_at": format_instant(done.taken_at), "paused_list": listed_in}
    return Answer(data, "\n".join(lines))
