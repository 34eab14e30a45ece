"""One round: start a cluster, load it, strike it, let it drain, and judge it."""

import contextlib
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.chaos import verdict
from tests.chaos.faults import FAULTS
from tests.chaos.history import History
from tests.chaos.installation import Installation
from tests.chaos.nemesis import Nemesis
from tests.chaos.sabotage import copy_source
from tests.chaos.users import AGENTS, CAPS, User
from tests.chaos.verdict import Finding, Verdict
from tests.chaos.witnesses import LoggingReceiver, RunningCounts
from tests.support.deployment import stamp

_SHOWN_PER_RULE = 5


@dataclass(frozen=True)
class Plan:
    seed: int
    faults: int = 200
    duration_s: float = 380
    rate: float = 280
    """Ticks a second of the steady jobs."""
    flood: int = 0
    """Further jobs, all due together every ten seconds."""
    kinds: tuple[str, ...] = tuple(FAULTS)
    etcd: bool = True
    shards: int = 1
    sabotage: str | None = None
    patience_s: float = 90
    """How long the backlog may stand still, once the faults have stopped."""


@dataclass
class Report:
    injected: Counter
    changes: int
    verdict: Verdict
    peaks: dict[str, int]
    drained_in_s: float
    findings: list[Finding]
    tracebacks: Counter
    """Errors that a role had not foreseen, but survived. They break no promise."""

    def broken_rules(self):
        return {finding.rule for finding in self.findings}

    def __str__(self):
        lines = [
            f"Faults injected    {self.injected.total():,} of {len(self.injected)} kinds",
            f"Ticks checked      {self.verdict.ticks_checked:,}",
            f"Repeat deliveries  {self.verdict.repeat_deliveries:,}",
            f"Users' calls       {self.changes:,}",
            "Most running       "
            + ", ".join(f"{team} {self.peaks.get(team, 0)} of {cap}" for team, cap in CAPS.items()),
            f"Drain              {self.drained_in_s:.1f} s",
            "",
        ]
        for rule in verdict.RULES:
            details = [finding.detail for finding in self.findings if finding.rule == rule]
            lines.append(f"{len(details):>7,}  {rule}")
            lines += [f"           {detail}" for detail in details[:_SHOWN_PER_RULE]]
        lines += [f"Logged {count} times: {error}" for error, count in self.tracebacks.items()]
        return "\n".join(lines)


def play(plan, folder, say=lambda _: None):
    history = History()
    source = copy_source(folder / "source", plan.sabotage)
    with (
        LoggingReceiver(history.deliveries) as receiver,
        Installation(folder, source, plan.etcd) as installation,
    ):
        say("starting the cluster")
        installation.start()
        receiver.reporting_url = installation.start_receivers(receiver.port)
        installation.spread_over(plan.shards)
        api = installation.api
        load = plan.rate / 2, plan.flood
        users = [User(team, api, receiver, history, plan.seed, *load) for team in CAPS]
        nemesis = Nemesis(installation, plan.seed, plan.kinds, say)
        with RunningCounts([pair.url() for pair in installation.databases.values()]) as counts:
            with _at_work(users):
                for team, count in AGENTS.items():
                    history.agent_tokens[team] = installation.start_agents(team, count)
                for role in installation.deployment.roles:
                    role.wait_until_up()
                nemesis.strike(plan.faults, plan.duration_s)
            cutoff = time.time()
            for role in installation.deployment.roles:
                installation.revive(role)
            say("draining")
            installation.wait_for_moves()
            drained = _wait_for_drain(installation, history, cutoff, plan.patience_s)
        drained_in_s = time.time() - cutoff

        say("reading the records")
        judged = _judge(api, history, cutoff, plan.patience_s if drained else 0)
        for role in installation.deployment.roles:
            installation.revive(role)
        names = installation.team_names()
        peaks = {names[team_id]: peak for team_id, peak in counts.peaks.items()}
        findings = [
            *judged.findings,
            *(Finding(verdict.OVER_CAP, f"{t}: {n}") for t, n in peaks.items() if n > CAPS[t]),
            *(Finding(verdict.EXITED, detail) for detail in installation.exits),
            *(Finding(verdict.SERVER_ERROR, detail) for detail in api.failures),
        ]
        changes = sum(user.changes for user in users)
        tracebacks = _tracebacks(installation.deployment.processes.output())
        if findings:
            _keep_evidence(folder, history)
        return Report(nemesis.injected, changes, judged, peaks, drained_in_s, findings, tracebacks)


@contextlib.contextmanager
def _at_work(users):
    for user in users:
        user.set_up()
    done = threading.Event()
    with ThreadPoolExecutor(len(users)) as threads:
        working = [threads.submit(user.work, done) for user in users]
        try:
            yield
        finally:
            done.set()
    for each in working:
        each.result()


def _wait_for_drain(installation, history, cutoff, patience_s):
    """Whether every run that was due by the cutoff ends before all stands still for too long."""
    api, seen, moved_at = installation.api, None, time.monotonic()
    while time.monotonic() - moved_at < patience_s:
        installation.end_load(stamp(cutoff))
        open_runs = {
            run["run_id"]
            for team in CAPS
            for state in ("queued", "running")
            for run in api.get("/v1/runs", team, state=state, until=stamp(cutoff), limit=10)["runs"]
        }
        if not open_runs:
            return True
        progress = open_runs, sum(each.due_at <= cutoff for each in history.deliveries[:])
        if progress != seen:
            seen, moved_at = progress, time.monotonic()
        time.sleep(1)
    return False


def _judge(api, history, cutoff, patience_s):
    """A tick that seems lost or stuck may only be late, so it gets time while any is settling."""
    fewest, moved_at = None, time.monotonic()
    while True:
        judged = Verdict(history, _read_records(api, history, cutoff), cutoff)
        unsettled = sum(f.rule in (verdict.LOST, verdict.STUCK) for f in judged.findings)
        if fewest is not None and unsettled < fewest:
            moved_at = time.monotonic()
        fewest = unsettled
        if not unsettled or time.monotonic() - moved_at > patience_s:
            return judged
        time.sleep(2)


def _read_records(api, history, cutoff):
    deliveries = Counter(each.run_id for each in history.deliveries[:])
    streamed = {j.job_id for j in history.jobs.values() if j.key.endswith(("command", "reporting"))}

    def read(team):
        records = list(api.runs(team=team, until=stamp(cutoff)))
        for record in records:
            if record["attempt"] > 1 or deliveries[record["run_id"]] > 1:
                record |= api.get(f"/v1/runs/{record['run_id']}", team)
                if record["state"] == "succeeded" and record["job_id"] not in streamed:
                    record["log"] = api.call("GET", record["log_url"], team).text
        return records

    with ThreadPoolExecutor() as threads:
        return [record for records in threads.map(read, CAPS) for record in records]


def _tracebacks(output):
    found = Counter()
    for line in output.splitlines():
        if line.startswith("{") and '"exception"' in line:
            with contextlib.suppress(ValueError):  # a kill can cut a line short
                entry = json.loads(line)
                error = entry["exception"].splitlines()[-1][:160]
                found[f"{entry.get('duty', entry['event'])}: {error}"] += 1
    return found


def _keep_evidence(folder, history):
    entries = [*history.jobs.values(), *history.cancels.items(), *history.deliveries]
    (folder / "history.txt").write_text("\n".join(map(repr, entries)))
