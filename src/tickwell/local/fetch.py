"""Fetch conda-forge's build of PostgreSQL, for a machine that has none."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tickwell.local.binaries import Binaries
from tickwell.model.errors import Misconfigured


def fetch(major: int, folder: Path) -> Binaries:
    prefix = folder / str(major)
    print(f"Fetching PostgreSQL {major} from conda-forge, once, to {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir(parents=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            asyncio.run(_install(major, prefix, Path(cache)))
    except Exception as error:  # rattler's errors share no narrower class
        raise Misconfigured(
            f"Could not fetch PostgreSQL {major}: {error}. Install it with the system's package "
            "manager, or set TICKWELL_DATABASE_URL to a database that runs elsewhere"
        ) from error
    (prefix / "complete").touch()
    return Binaries(prefix / "bin", major)


async def _install(major: int, prefix: Path, cache: Path) -> None:
    import rattler  # loaded only here, as most starts have nothing to fetch

    packages = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*"],
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=cache / "packages", show_progress=True)
