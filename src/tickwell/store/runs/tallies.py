"""Counts that are exact, cheap to write and cheap to read. The migration lists their names."""

from collections.abc import Mapping

from tickwell.store.db.database import Connection, columns

DELAY_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 3600)
"""A tally of delays is labelled with its bound, as `float()` reads it, or with +Inf."""

_EXTREMES = "('delay_least_ms', 'delay_most_ms')"
"""Tallies that are not summed. They are kept only by minute."""

COMBINED = """
    CASE WHEN name IN ('backlog', 'delay_most_ms') THEN max(n)
         WHEN name = 'delay_least_ms' THEN min(n) ELSE sum(n)::bigint END
"""

# The same for a row that conflicts with the row `old`.
WITH_OLD = """
    CASE WHEN old.name IN ('backlog', 'delay_most_ms') THEN greatest(old.n, excluded.n)
         WHEN old.name = 'delay_least_ms' THEN least(old.n, excluded.n) ELSE old.n + excluded.n END
"""

Tally = tuple[int, str, str]
"""Team id, name and label."""


async def add_tallies(connection: Connection, counts: Mapping[Tally, int]) -> None:
    if counts:
        await connection.execute(
            """
            INSERT INTO tickwell.tallies (team_id, name, label, n)
            SELECT * FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[])
            """,
            *columns((*tally, n) for tally, n in counts.items()),
        )


async def fold_tallies(connection: Connection) -> None:
    """In `minutes`, team 0 is the sum of all teams."""
    await connection.execute(
        f"""
        WITH taken AS (
            DELETE FROM tickwell.tallies
            WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM tickwell.tallies LIMIT 200000 FOR UPDATE SKIP LOCKED))
            RETURNING *
        ), by_minute AS (
            INSERT INTO tickwell.minutes AS old (minute, team_id, name, label, n)
            SELECT date_trunc('minute', at), coalesce(team_id, 0), name, label, {COMBINED}
            FROM taken WHERE name NOT IN ('jobs', 'queued')
            GROUP BY date_trunc('minute', at), name, label, ROLLUP (team_id)
            ORDER BY 1, 2, 3, 4
            ON CONFLICT (minute, team_id, name, label) DO UPDATE SET n = {WITH_OLD}
        )
        INSERT INTO tickwell.totals AS old (name, team_id, label, n)
        SELECT name, team_id, label, sum(n) FROM taken WHERE name NOT IN {_EXTREMES}
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (name, team_id, label) DO UPDATE SET n = old.n + excluded.n
        """
    )


async def count_unfinished_jobs(connection: Connection, team_id: int) -> int:
    count: int | None = await connection.fetchval(
        "SELECT n FROM tickwell.counts WHERE name = 'jobs' AND team_id = $1", team_id
    )
    return count or 0
