"""A quiet team beside one that sends the costliest input of each kind, accepted or refused.

Each request goes once alone and then from four connections for a while. After that come herds of
the costliest runs. All the while the quiet team has ten runs a second, and calls the API.

python -m benchmarks.hostile [--seconds 1.5] [--only TEXT]
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx

from benchmarks import worst_inputs
from benchmarks.rig import Rig, say, sleep_until
from benchmarks.sink import Sink

_ROLES = ("api", "scheduler", "worker")
_CAP_BYTES = 1 << 30
_CONNECTIONS = 4
_PIECE = 1 << 20


def client_of(rig, team):
    token = rig.api.post(f"/v1/teams/{team}/tokens", json={"role": "editor"}).json()["token"]
    headers = {"Authorization": f"Bearer {token}"}
    return {
        "base_url": str(rig.api.base_url),
        "headers": headers,
        "timeout": 60,
        "trust_env": False,
    }


def peaks_mb(rig):
    statuses = {role: Path(f"/proc/{p.pid}/status") for role, p in rig.roles() if role in _ROLES}
    return {
        role: int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1024
        for role, status in statuses.items()
    }


def call_quietly(client, url, pipe):
    """In a process of its own, so that building large requests does not show in its times."""
    calls, job = [], {"schedule": "0 0 29 2 *", "target": url}
    with httpx.Client(**client) as api:
        while not pipe.poll(0.05):
            for method, path, body in [
                ("POST", "/v1/jobs", job),
                ("GET", "/v1/jobs?limit=10", None),
            ]:
                began = time.time()
                api.request(method, path, json=body).raise_for_status()
                calls.append((began, time.time() - began))
    pipe.send(calls)


class Neighbour:
    def __init__(self, rig, api, seconds):
        self._rig, self._api, self._seconds = rig, api, seconds
        self.phases = []
        self.refusals_s = []
        self.wrong_answers = set()

    @contextmanager
    def phase(self, name):
        began, remarks = time.time(), []
        yield remarks
        self.phases.append((name, began, time.time(), peaks_mb(self._rig), remarks))
        say(f"{name}: peak MB {self.phases[-1][3]}")

    def send(self, given):
        body = given.encoded() or b""
        # In pieces: httpx copies the rest of a piece after every send, which costs quadratic time.
        pieces = [body[start : start + _PIECE] for start in range(0, len(body), _PIECE)]
        headers = {"Content-Length": str(len(body)), **(given.headers or {})}

        def once():
            began = time.time()
            reply = self._api.request(
                "POST" if body else "GET", given.path, content=pieces, headers=headers
            )
            right = reply.is_success if given.accepted else reply.status_code in (413, 422, 431)
            if not right:
                self.wrong_answers.add(f"{given.name}: {reply.status_code} {reply.text[:300]}")
            return reply.status_code, time.time() - began

        def keep_on(until):
            times = [once()[1]]
            while time.time() < until:
                times.append(once()[1])
            return max(times)

        with self.phase(given.name) as remarks, ThreadPoolExecutor(_CONNECTIONS) as threads:
            status, alone_s = once()
            most_s = max(threads.map(keep_on, [time.time() + self._seconds] * _CONNECTIONS))
            remarks.append(f"{status} in {alone_s * 1000:,.0f} ms, among four {most_s * 1000:,.0f}")
        if not given.accepted:
            self.refusals_s.append(max(alone_s, most_s))

    def store_secrets(self):
        with self.phase("1,000 secrets"):
            for name, value in worst_inputs.secrets().items():
                self._api.put(f"/v1/secrets/{name}", json={"value": value}).raise_for_status()

    def run(self, name, target, count):
        """The team's cap is opened only once all the runs wait."""

        def set_cap(cap):
            self._rig.api.patch("/v1/teams/noisy", json={"max_concurrent": cap}).raise_for_status()

        now = datetime.now(UTC).isoformat()
        job = {"target": target, "run_at": now, "timeout_s": 2, "max_retries": 0}
        unfinished = """
            SELECT count(*) FROM tickwell.queue JOIN tickwell.teams USING (team_id)
            WHERE name = 'noisy'
        """
        with self.phase(f"{count} {name}") as remarks:
            set_cap(0)
            for _ in range(count // 2):
                jobs = [job] * 2
                self._api.post(worst_inputs.BATCH, json={"jobs": jobs}).raise_for_status()
            set_cap(200)
            began = time.time()
            while self._rig.sql(unfinished)[0][0]:
                assert time.time() < began + 60, f"{name} never ended"
                time.sleep(0.3)
            remarks.append(f"over in {time.time() - began:.1f} s")


def report(neighbour, arrivals, calls):
    for name, began, ended, memory, remarks in neighbour.phases:
        delay_s = max(arrivals.between(began, ended).delays, default=0)
        call_s = max((took for at, took in calls if began - took <= at < ended), default=0)
        print(
            f"{name:46} start {delay_s * 1000:4.0f} ms, call {call_s * 1000:4.0f} ms, "
            f"peak MB {memory['api']}/{memory['worker']}; {''.join(remarks)}"
        )
    say(f"quiet team: {arrivals}; {len(calls):,} API calls")
    figures = [
        ("the quiet team's start delay p99", arrivals.percentile(99) * 1000, 250, "ms"),
        ("its slowest API call", max(took for _, took in calls) * 1000, 500, "ms"),
        ("the slowest refusal", max(neighbour.refusals_s, default=0) * 1000, 1000, "ms"),
        *((f"the {role}'s peak", mb, 300, "MB") for role, mb in neighbour.phases[-1][3].items()),
    ]
    for name, figure, bound, unit in figures:
        say(f"{name}: {figure:,.0f} {unit}, {'under' if figure < bound else 'OVER'} {bound:,}")
    for answer in neighbour.wrong_answers:
        say(f"WRONG ANSWER to {answer}")
    return not neighbour.wrong_answers and all(figure < bound for _, figure, bound, _ in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--only", default="", help="the inputs whose name has this text")
    options = parser.parse_args()

    with Sink() as sink, Rig(workers=1) as rig:
        for role, process in rig.roles():
            if role in _ROLES:
                process.rlimit(resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
        noisy = client_of(rig, rig.team("noisy", allow_commands=True, max_log_mb=200))
        quiet = client_of(rig, rig.team("quiet"))
        start = int(time.time()) + 2
        rig.probe("quiet", sink.url("/quiet"), start, 3600)
        pipe, far_end = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(
            target=call_quietly, args=(quiet, sink.url("/"), far_end), daemon=True
        ).start()
        far_end.close()
        sleep_until(start)
        with httpx.Client(**noisy) as api:
            neighbour = Neighbour(rig, api, options.seconds)
            for given in worst_inputs.requests(sink.url("/")):
                if options.only in given.name:
                    neighbour.send(given)
            if herds := [h for h in worst_inputs.herds(sink.url("/slow")) if options.only in h[0]]:
                neighbour.store_secrets()
            for herd in herds:
                neighbour.run(*herd)
        end = int(time.time())
        pipe.send("stop")
        calls = pipe.recv()
        arrivals = sink.wait_for("/quiet", 10 * (end - start), patience_s=5).between(start, end)
        assert len(arrivals.delays) == 10 * (end - start), f"runs are missing: {arrivals}"
        raise SystemExit(not report(neighbour, arrivals, calls))


if __name__ == "__main__":
    main()
