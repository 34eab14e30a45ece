"""Each team's cap on a shard, and its count of running runs."""

from collections.abc import Mapping

from tickwell.model.team import Team
from tickwell.store.database import Connection


async def publish_limits(connection: Connection, team: Team) -> None:
    """Make a team's limits count. Called in the home transaction that sets them."""
    await connection.execute(
        """
        INSERT INTO tickwell.team_slots (team_id, cap, weight, max_queued)
        VALUES ($1, $2, $3, $4)
        ON CONFLICT (team_id) DO UPDATE SET cap = $2, weight = $3, max_queued = $4
        """,
        team.team_id,
        team.max_concurrent,
        team.weight,
        team.max_queued,
    )


async def release_slots(connection: Connection, ended: Mapping[int, int]) -> None:
    """Give back so many slots of each team. Comes last in a transaction: claims wait for it."""
    await connection.execute(
        """
        WITH locked AS (
            SELECT team_id FROM tickwell.team_slots
            WHERE team_id = ANY($1) ORDER BY team_id FOR NO KEY UPDATE
        )
        UPDATE tickwell.team_slots
        SET running = running - ($2::integer[])[array_position($1, team_id)]
        WHERE team_id = ANY(ARRAY(SELECT team_id FROM locked))
        """,
        list(ended),
        list(ended.values()),
    )


async def recount_running(connection: Connection) -> None:
    """Mend the counts after queue rows were deleted by hand. Needs a transaction."""
    drifted = [
        row["team_id"]
        for row in await connection.fetch(
            """
            SELECT team_id FROM tickwell.team_slots
            FULL JOIN (
                SELECT team_id, count(*) FROM tickwell.queue
                WHERE state = 'running' GROUP BY team_id
            ) AS counted USING (team_id)
            WHERE running IS DISTINCT FROM coalesce(count, 0)
            """
        )
    ]
    if not drifted:
        return
    # Counting must follow locking in a statement of its own, to see what the lock waited for.
    await release_slots(connection, dict.fromkeys(drifted, 0))
    await connection.execute(
        """
        UPDATE tickwell.team_slots AS slots
        SET running = (SELECT count(*) FROM tickwell.queue
                       WHERE state = 'running' AND team_id = slots.team_id)
        WHERE team_id = ANY($1)
        """,
        drifted,
    )
