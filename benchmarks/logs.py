"""A job prints a gigabyte as one line: what does it cost its worker, and does the lease hold?

python -m benchmarks.logs [--megabytes 1000]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tests.support.docker import BUSYBOX, Engine
from tests.support.job_service import fresh_service
from tests.support.minio import Minio

# Far shorter than the defaults, so that even a brief stall of the worker would lose the lease.
LEASE_S, HEARTBEAT_S = 2, 0.5


def measure(service, engine, target, megabytes):
    worker = service.worker(docker_url=engine.url, lease_s=LEASE_S, heartbeat_s=HEARTBEAT_S)
    service.ended(service.submit(target | {"command": "echo warm"}))
    process = psutil.Process(worker.pid)
    idle = peak = process.memory_info().rss
    least_lease_s = LEASE_S

    run_id = service.submit(target | {"command": f"head -c {megabytes * 10**6} /dev/zero"})
    while (run := service.client.runs.get(run_id)).state in ("queued", "running"):
        if run.lease_until:
            least_lease_s = min(
                least_lease_s, (run.lease_until - datetime.now(UTC)).total_seconds()
            )
        for _ in range(10):
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    worker.stop()

    stored = sum(map(len, service.client.runs.logs(run_id)))
    return (
        f"{run.state} on attempt {run.attempt} in "
        f"{(run.finished_at - run.started_at).total_seconds():.1f} s; "
        f"worker +{(peak - idle) / 1e6:.0f} MB; at least {least_lease_s:.1f} s of a "
        f"{LEASE_S} s lease left; {stored / 1e6:.0f} MB stored"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    targets = [{"type": "command"}, {"type": "container", "image": BUSYBOX}]

    with tempfile.TemporaryDirectory() as folder, Minio(Path(folder)) as minio, Engine() as engine:
        engine.start()
        for store, env in {
            "folder": {},
            "S3": minio.env | {"TICKWELL_LOG_STORE": minio.url},
        }.items():
            with fresh_service(env) as service:
                service.client.secrets.set("PASSWORD", "something to look for in the output")
                for target in targets:
                    print(f"{target['type']} to {store}: ", end="", flush=True)
                    print(measure(service, engine, target, megabytes))


if __name__ == "__main__":
    main()
