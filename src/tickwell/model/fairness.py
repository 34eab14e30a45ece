"""Which teams get the free slots."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime


@dataclass(slots=True)
class Share:
    """A team's standing on one shard."""

    team_id: int
    running: int
    cap: int
    weight: int
    served_at: datetime


def divide_slots(free: int, waiting: Iterable[Share]) -> dict[int, int]:
    """Slots by team. Each goes to the team with the fewest running runs per unit of weight.

    Among equals, the team served longest ago comes first, so that even one slot goes round.
    """
    turns = [
        (team.running / team.weight, team.served_at, team.team_id, team)
        for team in waiting
        if team.running < team.cap
    ]
    if sum(team.cap - team.running for *_, team in turns) <= free:
        return {team.team_id: team.cap - team.running for *_, team in turns}
    heapq.heapify(turns)
    granted: dict[int, int] = {}
    for _ in range(free):
        _, served_at, team_id, team = turns[0]
        granted[team_id] = granted.get(team_id, 0) + 1
        running = team.running + granted[team_id]
        if running < team.cap:
            heapq.heapreplace(turns, (running / team.weight, served_at, team_id, team))
        else:
            heapq.heappop(turns)
    return granted
