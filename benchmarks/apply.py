"""How long does `tickwell apply` take on one large YAML file, from process start to exit?

python -m benchmarks.apply [--jobs 10000]
"""

import argparse
import os
import time

from benchmarks.rig import Rig
from tests.support.processes import Processes
from tickwell.importers.writer import write_job_file


def job_file(count, day):
    """Jobs that fire on a day of the year far from today, so that none runs meanwhile."""
    month = (time.gmtime().tm_mon + 5) % 12 + 1
    return write_job_file(
        [
            {
                "name": f"report-{n}",
                "schedule": f"{n % 60} {n // 60 % 24} {day} {month} *",
                "tz": "Europe/Berlin",
                "target": f"http://127.0.0.1:9/reports/{n}",
                "args": {"customer": n},
            }
            for n in range(count)
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    count = parser.parse_args().jobs
    first, moved = job_file(count, day=1), job_file(count, day=2)
    apply = ("apply", "-", "--set", "benchmark", "--prune")
    steps = [
        ("create", apply, first, f"{count:,} created"),
        ("apply again", apply, first, f"{count:,} unchanged"),
        ("dry run of new schedules", (*apply, "--dry-run"), moved, f"{count:,} to update"),
        ("change every schedule", apply, moved, f"{count:,} updated"),
        ("export", ("export",), "", f"report-{count - 1}\n"),
        ("prune a tenth", apply, job_file(count - count // 10, day=2), f"{count // 10:,} deleted"),
    ]

    with Rig() as rig, Processes(rig.folder / "user") as user:
        token = rig.api.headers["Authorization"].removeprefix("Bearer ")
        env = {"TICKWELL_URL": rig.api.base_url, "TICKWELL_TOKEN": token}
        for title, command, text, expected in steps:
            print(f"{count:,} jobs, {title}: ", end="", flush=True)
            began, server_cpu, own_cpu = time.monotonic(), rig.cpu_s(), os.times().children_user
            ended = user.run(*command, env=env, input=text)
            took = time.monotonic() - began
            assert expected in ended.stdout, ended.stderr
            cpu = {"cli": os.times().children_user - own_cpu, **(rig.cpu_s() - server_cpu)}
            shares = ", ".join(f"{role} {s:.1f}" for role, s in cpu.items() if s >= 0.1)
            print(f"{took:.1f} s (CPU seconds: {shares})")


if __name__ == "__main__":
    main()
