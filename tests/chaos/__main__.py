"""Kill, freeze and cut off the parts of a real cluster under load, then account for every tick."""

import argparse
import fnmatch
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.round import Plan, play
from tests.chaos.sabotage import SABOTAGES


def positive(kind):
    def number(text):
        if not 0 < kind(text) < 1e6:
            raise argparse.ArgumentTypeError("must be above 0 and below a million")
        return kind(text)

    return number


def read_plan():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**6), help="by default a new one")
    add("--faults", type=positive(int), default=Plan.faults, help="how many (%(default)s)")
    add("--duration", type=positive(float), help="seconds to spread them over (1.9 for each)")
    add("--rate", type=positive(float), default=Plan.rate, help="ticks a second (%(default)s)")
    add("--flood", type=positive(int), default=0, help="more jobs, due together every 10 s")
    add("--only", nargs="+", metavar="KIND", help=f"names or patterns of: {', '.join(FAULTS)}")
    add("--leases", choices=["etcd", "postgres"], default="etcd", help="of buckets (%(default)s)")
    add("--shards", type=positive(int), default=Plan.shards, help="databases (%(default)s)")
    add("--sabotage", choices=SABOTAGES, help="take a guard out; succeed only if that is noticed")
    flags = parser.parse_args()

    patterns = flags.only or (SABOTAGES[flags.sabotage].faults if flags.sabotage else ["*"])
    for pattern in patterns:
        if not fnmatch.filter(FAULTS, pattern):
            parser.error(f"no fault is named {pattern!r}; --help lists them")
    return Plan(
        seed=flags.seed,
        faults=flags.faults,
        duration_s=flags.duration or flags.faults * Plan.duration_s / Plan.faults,
        rate=flags.rate,
        flood=flags.flood,
        kinds=tuple(kind for kind in FAULTS if any(fnmatch.fnmatch(kind, p) for p in patterns)),
        etcd=flags.leases == "etcd",
        shards=flags.shards,
        sabotage=flags.sabotage,
        patience_s=15 if flags.sabotage else Plan.patience_s,
    )


def main():
    sys.setswitchinterval(0.001)  # every proxy is a thread here, and waits behind the receiver's
    plan, began = read_plan(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="tickwell-chaos-"))

    def say(text):
        print(f"{time.monotonic() - began:6.1f} s  {text}\n", end="", flush=True)

    say(f"seed {plan.seed}; logs and databases are in {folder}, and stay if the round fails")
    try:
        report = play(plan, folder, say)
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        shutil.rmtree(folder)
        sys.exit(f"Cannot run: {missing}. docs/reliability.md lists what the checker needs.")
    print(f"\n{report}\n")
    if plan.sabotage:
        passed = SABOTAGES[plan.sabotage].breaks in report.broken_rules()
        say(f"the sabotage {plan.sabotage!r} was {'noticed' if passed else 'NOT NOTICED'}")
    else:
        passed = not report.findings
        say(f"seed {plan.seed} {'passed' if passed else 'FAILED'}")
    if not passed:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
