"""How long do status, the forecast and a scrape take in a large installation?

python -m benchmarks.monitoring [--jobs 1000000] [--teams 100] [--backlog 100000]
"""

import argparse
import statistics
import time
from datetime import UTC, datetime

from benchmarks.rig import Rig, daily_at, say

TARGET = "http://127.0.0.1:9/"

# Copies of each team's few jobs, since the API would take minutes to create a million.
MULTIPLY = """
    INSERT INTO tickwell.jobs
    SELECT copy.* FROM tickwell.jobs AS job, generate_series(1, $1) AS n,
         jsonb_populate_record(job, jsonb_build_object(
             'job_id', nextval('tickwell.job_serials') * 1024 + n % 1024, 'seed', n::text)) AS copy
"""


def fill(rig, jobs, teams, backlog):
    """Nothing falls due during the measurement but the backlog, which a cap of 0 holds."""
    later = time.time() + 6 * 3600
    start_at = datetime.fromtimestamp(later, UTC).isoformat()
    schedules = ["hourly", "daily", "0 * * * *", "*/5 * * * *", daily_at(later + 60)]
    for number in range(teams):
        templates = [{"schedule": s, "start_at": start_at, "target": TARGET} for s in schedules]
        rig.create(rig.team(f"team-{number}"), templates)
    say(f"making {jobs:,} jobs")
    rig.sql(MULTIPLY, jobs // (teams * len(schedules)) - 1)
    say(f"making a backlog of {backlog:,}")
    now = datetime.now(UTC).isoformat()
    rig.create(rig.team("held", max_concurrent=0), [{"run_at": now, "target": TARGET}] * backlog)
    rig.sql("VACUUM ANALYZE")


def time_route(rig, path, team=None):
    times = []
    for _ in range(10):
        began = time.perf_counter()
        rig.api.get(path, headers={"Tickwell-Team": team} if team else {}).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    scope = "one team" if team else "all teams"
    say(f"{path:13} {scope:10} median {statistics.median(times):4.0f} ms, worst {max(times):4.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--teams", type=int, default=100)
    parser.add_argument("--backlog", type=int, default=100_000)
    options = parser.parse_args()
    with Rig(workers=1) as rig:
        fill(rig, options.jobs, options.teams, options.backlog)
        began = time.monotonic()
        while not (forecast := rig.api.get("/v1/forecast").json())["complete"]:
            time.sleep(2)
        say(f"all {forecast['runs']:,} runs forecast after {time.monotonic() - began:.0f} s")
        for path in ("/v1/status", "/v1/forecast"):
            time_route(rig, path)
            time_route(rig, path, "team-0")
        time_route(rig, "/metrics")


if __name__ == "__main__":
    main()
