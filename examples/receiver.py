"""A receiver that does each run's work once, however often and in whatever order it is called.

    export TICKWELL_SIGNING_SECRET="$(tickwell teams signing-secret)"
    python examples/receiver.py --port 8000 &
    tickwell jobs create report --schedule '@every 10s' --url http://127.0.0.1:8000/

Tickwell calls at least once. It calls again when an answer is lost, and a call that was thought
lost can still arrive, after its successors. The work here shows a guard against each:

- Adding a row must not happen twice, so it is keyed by the run id.
- Overwriting "the latest" must not go backwards, so it is fenced by the token.
"""

import argparse
import contextlib
import os
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer

from tickwell.client import BadCallback, Callback, verify_callback

MAX_BODY_BYTES = 1024 * 1024
SCHEMA = """
    CREATE TABLE IF NOT EXISTS reports (run_id TEXT PRIMARY KEY, due_at TEXT);
    CREATE TABLE IF NOT EXISTS latest (job_id TEXT PRIMARY KEY, run_id TEXT, fence_token INTEGER);
"""


def do_the_work(database: sqlite3.Connection, call: Callback) -> str:
    # One transaction: a crash cannot leave the work done but unrecorded, or the other way round.
    with database:
        added = database.execute(
            "INSERT INTO reports VALUES (?, ?) ON CONFLICT (run_id) DO NOTHING",
            (call.run_id, call.due_at.isoformat()),
        ).rowcount
        advanced = database.execute(
            """
            INSERT INTO latest VALUES (?, ?, ?)
            ON CONFLICT (job_id) DO UPDATE
            SET run_id = excluded.run_id, fence_token = excluded.fence_token
            WHERE excluded.fence_token > latest.fence_token
            """,
            (call.job_id, call.run_id, call.fence_token),
        ).rowcount
    if not added:
        return "already done"
    return "done" if advanced else "done, but a later attempt stays the latest"


def serve(port: int, database: sqlite3.Connection, secret: str) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            status, text = self.outcome()
            print(text, flush=True)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())  # `tickwell runs logs` shows this

        def outcome(self) -> tuple[int, str]:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
                return 400, "The Content-Length is missing or too large"
            try:
                call = verify_callback(self.rfile.read(int(length)), self.headers, secret)
            except BadCallback as error:
                return 401, str(error)
            # A repeat is a success too: any other status would only bring another repeat.
            return 200, f"{call.run_id}: {do_the_work(database, call)}"

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}/", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description="An idempotent receiver of callbacks.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--database", default=":memory:", help="a SQLite file")
    options = parser.parse_args()
    if not (secret := os.environ.get("TICKWELL_SIGNING_SECRET")):
        parser.error("set TICKWELL_SIGNING_SECRET to what `tickwell teams signing-secret` prints")
    database = sqlite3.connect(options.database)
    database.executescript(SCHEMA)
    serve(options.port, database, secret)


if __name__ == "__main__":
    main()
