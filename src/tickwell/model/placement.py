"""Which shard should hold each bucket."""

from collections import Counter
from collections.abc import Collection, Sequence


def spread(owners: Sequence[str], takers: Collection[str]) -> list[str]:
    """An owner for each bucket, so that the takers hold equally many and the fewest move."""
    held = Counter(owners)
    each, odd = divmod(len(owners), len(takers))
    fullest_first = sorted(takers, key=lambda name: (-held[name], name))
    room = Counter({name: each + (place < odd) for place, name in enumerate(fullest_first)})

    leaving = []
    for bucket, owner in enumerate(owners):
        if room[owner]:
            room[owner] -= 1
        else:
            leaving.append(bucket)
    goals = list(owners)
    for bucket, taker in zip(leaving, room.elements(), strict=True):
        goals[bucket] = taker
    return goals
