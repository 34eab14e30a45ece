"""How fast a real `tickwell serve` accepts jobs: in batches, and one by one.

The load comes from bare sockets, so that the cores go to the server and to PostgreSQL.
"""

import argparse
import asyncio
import itertools
import json
import time

import uvloop

from benchmarks.rig import Rig, say


def new_job(number, keyed):
    job = {
        "name": f"customer-{number}/report",
        "schedule": f"{number % 60} {number % 24} 1 1 *",
        "target": f"http://127.0.0.1:9/reports/{number}",
        "args": {"customer": number},
    }
    return job | {"idempotency_key": f"key-{number}"} if keyed else job


async def post_all(url, token, path, bodies, connections, seconds):
    """Post for so many seconds. Returns each request's time, and the total."""
    head = f"POST {path} HTTP/1.1\r\nHost: {url.host}\r\nAuthorization: Bearer {token}\r\n".encode()
    times = []
    began = time.perf_counter()

    async def keep_posting():
        reader, writer = await asyncio.open_connection(url.host, url.port, limit=2**24)
        for body in bodies:
            sent = time.perf_counter()
            writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
            headers = await reader.readuntil(b"\r\n\r\n")
            length = int(headers.partition(b"content-length: ")[2].partition(b"\r")[0])
            answer = await reader.readexactly(length)
            assert headers.startswith(b"HTTP/1.1 201"), answer[:1000]
            times.append(time.perf_counter() - sent)
            if sent > began + seconds:
                break
        writer.close()

    await asyncio.gather(*(keep_posting() for _ in range(connections)))
    return sorted(times), time.perf_counter() - began


def measure(rig, label, size, connections, seconds, keyed=False):
    team = rig.team(label.replace(",", "").replace(" ", "-"), max_jobs=100_000_000)
    token = rig.api.post(f"/v1/teams/{team}/tokens", json={"role": "editor"}).json()["token"]
    jobs = (new_job(number, keyed) for number in itertools.count())
    batches = ({"jobs": list(itertools.islice(jobs, size))} for _ in itertools.count())
    path, bodies = ("/v1/jobs", jobs) if size == 1 else ("/v1/jobs:batchCreate", batches)
    encoded = (json.dumps(body).encode() for body in bodies)

    cpu_before = rig.cpu_s()
    times, elapsed = uvloop.run(
        post_all(rig.api.base_url, token, path, encoded, connections, seconds)
    )
    cpu = rig.cpu_s() - cpu_before

    made = len(times) * size
    ((stored,),) = rig.sql(
        "SELECT count(*) FROM tickwell.jobs JOIN tickwell.teams USING (team_id) "
        "WHERE teams.name = $1",
        team,
    )
    assert stored == made, f"{made:,} were accepted, but {stored:,} are stored"
    p50, p99 = (times[len(times) * percent // 100] * 1000 for percent in (50, 99))
    say(
        f"{label} ({connections} at once): {made / elapsed:,.0f} jobs/s; a request takes "
        f"p50 {p50:,.1f} ms, p99 {p99:,.1f} ms; CPU for a job: "
        f"API {cpu['api'] / made * 1e6:,.0f} µs, PostgreSQL {cpu['postgres'] / made * 1e6:,.0f} µs"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each of the five loads")
    parser.add_argument("--connections", type=int, default=64, help="for single creates")
    options = parser.parse_args()
    with Rig(workers=1, env={"TICKWELL_RATE_LIMIT": 1_000_000}) as rig:
        measure(rig, "batches", 1000, 3, options.seconds)
        measure(rig, "batches, with keys", 1000, 3, options.seconds, keyed=True)
        measure(rig, "singly", 1, options.connections, options.seconds)
        measure(rig, "singly, with keys", 1, options.connections, options.seconds, keyed=True)
        measure(rig, "one client", 1, 1, options.seconds)


if __name__ == "__main__":
    main()
