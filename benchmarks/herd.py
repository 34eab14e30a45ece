"""Midnight: N cron jobs, made through the API, all due in the same second.

python -m benchmarks.herd --runs 100000 --rounds 3 --against pgqueuer apscheduler sockets
"""

import argparse
import itertools
import statistics
import tempfile
import time
import zoneinfo
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import psutil
import trustme

from benchmarks import peers
from benchmarks.rig import Rig, daily_at, say, sleep_until
from benchmarks.sink import Sink

_QUIET_S = 6


def tickwell(options, sink, env, fields):
    """The arrivals of the worst herd."""
    runs, made = options.runs, options.runs // options.copies
    with Rig(env=env) as rig:
        cap = {"max_concurrent": 2000} if options.teams == 1 else {}
        teams = [rig.team(f"team-{number}", **cap) for number in range(options.teams)]
        first = int(time.time() + 12 + made / 5000 + runs / 9000)
        timings = itertools.cycle(_timings(first, options.schedules, options.minutes))
        say(f"creating {runs:,} jobs, due in {first - time.time():.0f} s")
        for team in teams:
            jobs = ({"target": sink.url("/herd"), **timing, **fields} for timing in timings)
            rig.create(team, itertools.islice(jobs, made // len(teams)))
        rig.multiply(options.copies)
        quiet_runs = rig.probe(rig.team("quiet"), sink.url("/quiet"), first, _QUIET_S)
        assert time.time() < first - 3, "creating the jobs took too long"

        say("waiting for the herd")
        dues = range(first, first + 60 * options.minutes, 60)
        ends = [_watch(rig, sink, runs, due, runs * (n + 1)) for n, due in enumerate(dues)]
        arrivals = sink.wait_for("/herd", runs * len(dues))
        say(f"{runs * len(dues) - len(arrivals.delays)} lost, {arrivals.repeats} repeated")
        herds = [arrivals.between(due, due + 1) for due in dues]
        for herd, whole_after_s in zip(herds, ends, strict=True):
            say(f"{herd}; history whole {whole_after_s - max(herd.delays):.1f} s after the last")
        quiet = sink.wait_for("/quiet", quiet_runs).between(first, first + max(herds[0].delays))
        say(f"quiet team meanwhile: {quiet}; {sink.connections()} connections in all")

        began = time.perf_counter()
        rig.api.get("/v1/runs", headers={"Tickwell-Team": teams[0]}).raise_for_status()
        say(f"a page of a team's runs: {(time.perf_counter() - began) * 1000:.0f} ms")
        [[recorded, size]] = rig.sql(
            """
            SELECT (SELECT count(*) FROM tickwell.runs WHERE state = 'succeeded'),
                   sum(pg_total_relation_size(relid)) FROM pg_partition_tree('tickwell.runs')
            """
        )
        say(f"history: {recorded:,} runs, {size / recorded:.0f} bytes each before any vacuum")
        return max(herds, key=lambda herd: herd.percentile(99))


def _watch(rig, sink, runs, due, arrivals):
    """Follow one herd until history has all of it. Returns how long after its second that was."""
    its_rows = "FROM tickwell.queue WHERE due_at = to_timestamp($1)"
    sleep_until(due - 1.5)
    [[queued]] = rig.sql(f"SELECT count(*) {its_rows}", due)
    processes = [*rig.roles(), ("receiver", psutil.Process(sink.pid))]
    sleep_until(due - 0.1)
    before = rig.cpu_s(processes)
    while sink.count("/herd") < arrivals and time.time() < due + 60 + runs / 2000:
        time.sleep(0.05)
    used = rig.cpu_s(processes) - before
    while rig.sql(f"SELECT {its_rows} LIMIT 1", due):
        time.sleep(0.2)
    whole_after_s = time.time() - due
    cpu = {role: round(s / runs * 1e6, 1) for role, s in used.most_common(4)}
    say(f"queued beforehand: {queued:,}; CPU µs a run: {cpu}; peak MB: {rig.memory_mb()}")
    return whole_after_s


def _timings(due, count, minutes):
    """So many distinct pairs of schedule and zone, which all tick at `due`."""

    def schedule(zone):
        return daily_at(due, zoneinfo.ZoneInfo(zone)) if minutes == 1 else f"{due % 60} * * * * *"

    start = {"start_at": datetime.fromtimestamp(due, UTC).isoformat()} if minutes > 1 else {}
    zones = ["UTC", *sorted(name for name in zoneinfo.available_timezones() if "/" in name)]
    pairs = itertools.product(["*", "0-6", "1-7", "sun-sat"], zones)
    return [
        {"schedule": schedule(zone)[:-1] + weekdays, "tz": zone, **start}
        for weekdays, zone in itertools.islice(pairs, count)
    ]


def _private_ca(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "s.pem")
    return folder / "s.pem", {"TICKWELL_CA_FILE": folder / "ca.pem"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--teams", type=int, default=10, help="1 also raises its cap to 2,000")
    parser.add_argument("--schedules", type=int, default=1000, help="distinct ones, with zones")
    parser.add_argument("--minutes", type=int, default=1, help="a herd in each; gives the worst")
    parser.add_argument("--copies", type=int, default=1, help="of each job, made quickly in SQL")
    parser.add_argument("--tls", action="store_true", help="also over TLS, in turns")
    parser.add_argument("--against", nargs="*", default=[], choices=peers.PEERS)
    parser.add_argument("--deadline", type=int, help="also with this succeed_within_s, in turns")
    options = parser.parse_args()
    ours = {"tickwell": {}}
    if options.deadline:
        ours["with deadlines"] = {"succeed_within_s": options.deadline}
    if options.tls:
        ours["over TLS"] = {}

    p99s = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        certificate, env = _private_ca(Path(folder)) if options.tls else (None, {})
        for _, name in itertools.product(range(options.rounds), [*ours, *options.against]):
            with Sink(certificate if name == "over TLS" else None) as sink:
                if name in ours:
                    herd = tickwell(options, sink, env, ours[name])
                else:
                    herd = peers.run(name, options.runs, sink)
            say(f"{name}: {herd}; {options.runs - len(herd.delays)} lost")
            p99s[name].append(herd.percentile(99))
    for name, figures in p99s.items():
        each = ", ".join(f"{figure:.2f}" for figure in figures)
        say(f"{name}: median p99 {statistics.median(figures):.2f} s ({each})")


if __name__ == "__main__":
    main()
