"""Fill a new installation with lively jobs, and answer their callbacks until Ctrl-C.

    tickwell serve
    python examples/demo.py

Then open the console, or try `tickwell runs list --team billing`. It needs the admin's token, and
workers that may call this machine's loopback, as those of `tickwell serve` may. All its jobs are
named demo-..., and are deleted when it ends; their history and the teams stay.
"""

import argparse
import json
import random
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tickwell.client import Client, Conflict, JobFields, NotFound, TickwellError


def jobs_by_team(url: str) -> dict[str, dict[str, JobFields]]:
    def job(schedule: str, path: str, description: str) -> JobFields:
        return {"schedule": schedule, "target": f"{url}/{path}", "description": description}

    tomorrow = datetime.now(UTC) + timedelta(days=1)
    return {
        "default": {
            "heartbeat": job("*/2 * * * * *", "ok", "Succeeds, every two seconds."),
            "sync-inventory": job("@every 10s", "flaky", "Often needs a retry.")
            | {"retry_backoff_s": 2},
            "export-orders": job("@every 30s", "broken", "Fails until its runs are dead.")
            | {"max_retries": 1, "retry_backoff_s": 1},
            "rebuild-index": job(
                "@every 3s", "slow", "Outlasts its interval, so ticks are skipped."
            )
            | {"overlap": "skip"},
            "poll-partner": job("@every 45s", "slow", "Runs into its timeout.")
            | {"timeout_s": 2, "max_retries": 0},
            "newsletter": job("0 9 * * MON", "ok", "Paused.")
            | {"tz": "America/New_York", "paused": True},
            "nightly-backup": job("30 2 * * *", "ok", "Meets the clock changes.")
            | {"tz": "Europe/Berlin"},
            "trial-ends": {"run_at": tomorrow, "target": f"{url}/ok", "args": {"customer": 1042}},
        },
        "billing": {
            "charge-cards": job("@every 15s", "flaky", "Goes ahead of the team's other work.")
            | {"priority": "high", "retry_backoff_s": 2},
            "send-invoices": job("0 6 L * *", "ok", "On the last day of each month."),
            "tax-rates": job("@every 1m", "broken", "Never succeeds.") | {"max_retries": 0},
        },
        "analytics": {
            f"rollup-{number:02}": job("0 * * * * *", "slow", "Twelve are due at once; three run.")
            | {"overlap": "queue"}
            for number in range(1, 13)
        },
    }


class Receiver(BaseHTTPRequestHandler):
    """Behaves as its path says. It does no work, so it has no signature to check."""

    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(random.uniform(6, 9) if self.path == "/slow" else random.uniform(0.01, 0.3))
        if self.path == "/broken":
            status, text = 500, 'relation "orders_2019" does not exist'
        elif self.path == "/flaky" and call["attempt"] < 3 and random.random() < 0.5:
            status, text = 503, "the upstream service is busy"
        else:
            status, text = 200, f"processed {random.randint(1, 500)} records"
        with suppress(OSError):  # After a timeout, nobody is listening.
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())


def fill(teams: dict[str, dict[str, JobFields]]) -> None:
    with Client() as admin:
        for team, max_concurrent in (("billing", 20), ("analytics", 3)):
            with suppress(Conflict):
                admin.teams.create(team, max_concurrent=max_concurrent)
    for team, jobs in teams.items():
        with Client(team=team) as client:
            for name, fields in jobs.items():
                job = client.jobs.put(f"demo-{name}", **fields)
                if job.schedule and not job.paused:
                    client.jobs.run(job.job_id)  # so that there is something to see at once


def clear(teams: dict[str, dict[str, JobFields]]) -> None:
    for team, jobs in teams.items():
        with Client(team=team) as client:
            for name in jobs:
                with suppress(NotFound):
                    client.jobs.delete(f"demo-{name}")


def main() -> None:
    argparse.ArgumentParser(description="Fill a new installation with lively jobs.").parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        teams = jobs_by_team(f"http://127.0.0.1:{server.server_port}")
        with suppress(KeyboardInterrupt):
            fill(teams)
            count = sum(len(jobs) for jobs in teams.values())
            print(f"{count} jobs of {', '.join(teams)} are in place. Ctrl-C ends them.", flush=True)
            server.serve_forever()
    clear(teams)
    print("The demo's jobs are deleted.")


if __name__ == "__main__":
    try:
        main()
    except TickwellError as error:
        raise SystemExit(f"Error: {error}") from None
