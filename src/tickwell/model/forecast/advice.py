"""What a load means for a team: the waits that its cap causes, and what it could spread."""

import re

from tickwell.model.forecast.load import Group, Load, cron_fields
from tickwell.model.schedule import has_hashes

_NUMBER = re.compile(r"[0-9]+")
_STEP = re.compile(r"(?:\*|0|0-59)/([0-9]+)")


def bursts(load: Load) -> dict[int, tuple[int, float]]:
    """By minute: its busiest second, and the runs due in it."""
    busiest: dict[int, tuple[int, float]] = {}
    for second, runs in load.together.items():
        if runs > busiest.get(second // 60, (0, 0))[1]:
            busiest[second // 60] = second, runs
    return busiest


def cap_waits(load: Load, cap: int, run_s: float) -> list[tuple[int, float | None]]:
    """The longest wait of each hour that has one, after the second in which it begins.

    Runs are taken to flow through the cap evenly, each as long as `run_s`.
    """
    waits: dict[int, tuple[int, float | None]] = {}
    longest: dict[int, float] = {}
    rate = cap / max(run_s, 0.001)
    backlog, last_minute = 0.0, -1
    for minute, (second, burst) in sorted(bursts(load).items()):
        if not cap:
            waits.setdefault(minute // 60, (second, None))
            continue
        backlog = max(0.0, backlog - rate * 60 * (minute - last_minute - 1))
        ahead_of_burst = backlog + burst
        backlog = max(0.0, backlog + load.by_minute[minute] - rate * 60)
        last_minute = minute
        wait_s = (max(ahead_of_burst, backlog) - cap) / rate
        if wait_s > longest.get(minute // 60, 0):
            longest[minute // 60] = wait_s
            waits[minute // 60] = second, round(wait_s, 3)
    return list(waits.values())


def spread_schedule(group: Group) -> str | None:
    """A hashed schedule that fires as often as the group's, and within the same hours."""
    if group.schedule is None or group.jitter_s > 1 or not (fields := cron_fields(group.schedule)):
        return None
    second, minute, *rest = fields
    if has_hashes(group.schedule):
        return None
    spread = [_hashed(second), _hashed(minute), *rest]
    return " ".join(spread) if spread != fields else None


def _hashed(field: str) -> str:
    if _NUMBER.fullmatch(field):
        return "H"
    if (step := _STEP.fullmatch(field)) and 60 % int(step[1]) == 0:
        return f"H/{step[1]}"
    return field
