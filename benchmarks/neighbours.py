"""A quiet team beside a noisy one, whose backlog of urgent runs waits at its cap.

The noisy team's receiver answers in 200 ms; with --never it does not answer at all.

python -m benchmarks.neighbours --backlog 100000 [--never]
"""

import argparse
import time
from datetime import UTC, datetime

from benchmarks.rig import Rig, say
from benchmarks.sink import Sink


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--never", action="store_true")
    options = parser.parse_args()

    with Sink() as sink, Rig() as rig:
        path = "/never" if options.never else "/slow"
        job = {"run_at": datetime.now(UTC).isoformat(), "target": sink.url(path), "priority": 9}
        # Enough that the backlog is still there at the end, when 1,000 a second have gone.
        extra = 0 if options.never else 1000 * (options.seconds + 20)
        say("creating the backlog")
        rig.create(rig.team("noisy"), [job | {"timeout_s": 10}] * (options.backlog + extra))
        runs = rig.probe(
            rig.team("quiet"), sink.url("/quiet"), int(time.time()) + 2, options.seconds
        )
        say(f"quiet team: {sink.wait_for('/quiet', runs)}")
        [[waiting]] = rig.sql("SELECT count(*) FROM tickwell.queue WHERE state = 'waiting'")
        say(f"noisy team: {sink.count(path):,} attempts started, {waiting:,} runs still waiting")


if __name__ == "__main__":
    main()
