"""Dividing one team's limits among the shards."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

# A tenth of a cap stays spread out, so that a run on a quiet shard starts at once, and so that a
# busy shard which goes down does not take the whole cap with it.
_SPREAD_PART = 10

# More runs than the shards can queue between two divisions.
_QUEUE_MARGIN = 10_000


class Load(NamedTuple):
    """A team on one shard."""

    cap: int = 0
    running: int = 0
    ready: int = 0
    unserved_s: float = 0
    """Since its last claim there."""
    queued: int = 0
    in_use: bool = True
    """Whether the shard holds any bucket."""


def divide_cap(total: int, loads: Mapping[str, Load]) -> dict[str, int]:
    """The caps to aim for: by demand, and what nobody asks for evenly. Never more than `total`."""
    if _is_settled(total, loads):
        return {name: load.cap for name, load in loads.items()}
    in_use = [name for name, load in loads.items() if load.in_use]
    floor = total // (_SPREAD_PART * len(loads))
    in_turn = sorted(loads, key=lambda name: -loads[name].unserved_s)
    running = {name: loads[name].running for name in in_turn}
    wanted = {
        name: max(running[name] + loads[name].ready, floor * loads[name].in_use) for name in in_turn
    }
    if sum(wanted.values()) <= total:
        # The odd slots stay where they are, or they would wander with every claim.
        steady = {name: wanted[name] for name in sorted(loads, key=lambda name: -loads[name].cap)}
        return _fill(total, steady, wanted | dict.fromkeys(in_use, total))

    fair = _fill(total, dict.fromkeys(in_turn, 0), wanted)
    caps = _fill(total, running, wanted)
    # A shard above its fair part gives slots back as its runs end.
    caps |= {name: fair[name] for name in loads if running[name] > fair[name]}
    if any(load.ready and not load.running and not caps[name] for name, load in loads.items()):
        # One has nothing at all, so the next slot to come free anywhere must be given back.
        caps |= {name: min(caps[name], running[name] - 1) for name in loads if running[name]}
    return caps if sum(caps.values()) <= total else fair


def grant(total: int, aims: Mapping[str, int], held: Mapping[str, int]) -> dict[str, int]:
    """The caps that are safe now, while each shard can still have `held` runs running."""
    free = total - sum(held.values())
    if free < 0:
        return {}
    caps = {}
    for name in sorted(aims, key=lambda name: held[name]):
        caps[name] = min(aims[name], held[name] + free)
        free -= max(0, caps[name] - held[name])
    return caps


def divide_queue(max_queued: int, loads: Mapping[str, Load]) -> dict[str, int]:
    """Near the limit, each shard's is what the others have left of it."""
    queued = sum(load.queued for load in loads.values())
    if queued + _QUEUE_MARGIN < max_queued:
        return dict.fromkeys(loads, max_queued)
    return {name: max(0, max_queued - queued + load.queued) for name, load in loads.items()}


def _is_settled(total: int, loads: Mapping[str, Load]) -> bool:
    """The cap is spread evenly and every shard has enough, as for most teams most of the time."""
    caps = [load.cap for load in loads.values() if load.in_use]
    return (
        sum(caps) == sum(load.cap for load in loads.values()) == total
        and max(caps, default=0) - min(caps, default=0) <= 1
        and all(load.running + load.ready <= load.cap for load in loads.values())
    )


def _fill(total: int, least: Mapping[str, int], most: Mapping[str, int]) -> dict[str, int]:
    """Raise the lowest until the total is used up. Odd slots go in the order of `least`."""

    def at(level: int) -> dict[str, int]:
        return {name: max(low, min(level, most[name])) for name, low in least.items()}

    level = bisect_right(range(total + 1), total, key=lambda level: sum(at(level).values())) - 1
    parts = at(level)
    odd = total - sum(parts.values())
    for name in parts:
        if odd > 0 and parts[name] == level < most[name]:
            parts[name] += 1
            odd -= 1
    return parts
