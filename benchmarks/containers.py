"""A container job, from its claim to its result, against `docker run --rm` on the same engine.

python -m benchmarks.containers [--runs 40]
"""

import argparse
import statistics
import subprocess
import time

from tests.support.docker import BUSYBOX, Engine
from tests.support.job_service import fresh_service
from tests.support.programs import require


def by_tickwell(service):
    run = service.ended(
        service.submit({"type": "container", "image": BUSYBOX, "command": ["echo", "hello"]})
    )
    assert run.state == "succeeded", run
    return (run.finished_at - run.started_at).total_seconds()


def by_docker(engine):
    run = ["run", "--rm", "--network=none", BUSYBOX, "echo", "hello"]
    began = time.perf_counter()
    subprocess.run([require("docker"), "--host", engine.url, *run], check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = max(2, parser.parse_args().runs)

    with Engine() as engine, fresh_service() as service:
        engine.start()
        service.worker(docker_url=engine.url)
        pairs = []
        for number in range(runs + 1):  # In turns, so that both meet the same conditions.
            print(f"\r{number}/{runs}", end="", flush=True)
            pairs.append((by_tickwell(service), by_docker(engine)))
    print()
    timed = zip(*pairs[1:], strict=True)  # The first pair warms the caches.
    for name, seconds in zip(("tickwell", "docker run --rm"), timed, strict=True):
        median, p90 = statistics.median(seconds), statistics.quantiles(seconds, n=10)[-1]
        print(f"{name:16} median {median * 1000:.0f} ms, p90 {p90 * 1000:.0f} ms")


if __name__ == "__main__":
    main()
