"""Finding a team's jobs by their labels."""

from collections.abc import Mapping

from tickwell.model.labels import write_labels
from tickwell.store.db.database import Connection

_SAMPLE = 1000
_RARE = 5000


async def rarest_first(
    connection: Connection, team_id: int, labels: Mapping[str, str], deleted: bool = False
) -> list[str]:
    """Labels as the index has them. The further back its thousandth job, the rarer a label is."""
    if len(labels) < 2:
        return write_labels(labels)
    rows = await connection.fetch(
        f"""
        SELECT wanted FROM unnest($2::text[]) AS wanted CROSS JOIN LATERAL (
            SELECT count(*), min(job_id) FROM (
                SELECT job_id FROM tickwell.job_labels
                WHERE team_id = $1 AND label = wanted AND deleted = $3
                ORDER BY job_id DESC LIMIT {_SAMPLE}
            ) AS newest
        ) AS seen
        ORDER BY count, min
        """,
        *(team_id, write_labels(labels), deleted),
    )
    return [row[0] for row in rows]


async def is_rare(connection: Connection, team_id: int, label: str) -> bool:
    """Whether it is cheap to read all the jobs that have it."""
    return not await connection.fetchval(
        f"""
        SELECT true FROM tickwell.job_labels WHERE team_id = $1 AND label = $2 AND NOT deleted
        OFFSET {_RARE} LIMIT 1
        """,
        *(team_id, label),
    )


def labelled(team_id: str, labels: str, count: int, before: str, deleted: bool = False) -> str:
    """A query for the ids of the jobs that have all the labels, newest first.

    The texts are its parameters; `labels` is an array of `count`, from `rarest_first`. It walks
    along the rarest label, so its first rows come at once and the rest only if they are read.
    """

    def has(number: int, alias: str) -> str:
        return f"""
            {alias}.team_id = {team_id} AND {alias}.label = ({labels}::text[])[{number}]
            AND {alias}.deleted = {deleted}
        """

    others = "".join(
        f"""
        AND (SELECT true FROM tickwell.job_labels AS other
             WHERE {has(number, "other")} AND other.job_id = rarest.job_id)
        """
        for number in range(2, count + 1)
    )
    return f"""
        SELECT job_id FROM tickwell.job_labels AS rarest
        WHERE {has(1, "rarest")} AND ({before}::bigint IS NULL OR job_id < {before}) {others}
        ORDER BY job_id DESC OFFSET 0
    """
