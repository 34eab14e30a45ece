"""Finding jobs, with what their runs add to the picture."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from tickwell.model.freeze import Freeze, present_or_next
from tickwell.model.job import Job
from tickwell.store.cluster.reading import Buckets, within
from tickwell.store.db.database import Connection, read_clock
from tickwell.store.jobs.definitions import JOB_COLUMNS, read_live_job
from tickwell.store.jobs.labels import is_rare, labelled, rarest_first
from tickwell.store.jobs.sizes import first_page
from tickwell.store.runs.frozen import freezes_of
from tickwell.store.runs.history import RunRow, read_last_runs
from tickwell.store.runs.successes import read_last_successes

JobState = Literal["active", "paused", "finished"]


class ShownJob(NamedTuple):
    job: Job
    has_open_run: bool = False
    made_ahead: datetime | None = None
    """The first tick that already has its run, but is not due yet."""
    last_run: RunRow | None = None
    freeze: Freeze | None = None
    """The one that is in force, or else the next."""
    at: datetime | None = None
    last_success_at: datetime | None = None


class JobQuery(NamedTuple):
    team_id: int
    name: str | None
    prefix: str | None
    set_name: str | None
    state: JobState | None
    past: int | str | None
    """The last job of the page before: its name when searching by prefix, else its id."""
    limit: int
    labels: Mapping[str, str] = {}


_HAS_OPEN_RUN = "(SELECT true FROM tickwell.queue WHERE job_id = job.job_id LIMIT 1) IS NOT NULL"
_GOES_ON = f"(next_run_at IS NOT NULL OR {_HAS_OPEN_RUN})"
_UNMARKED = "(finished_at IS NULL)"  # the mark comes a moment after the last run has ended


class _Stretch(NamedTuple):
    """A part of one index: the column by which it is read, and what else its jobs have."""

    column: str
    condition: str


# A stretch's column is tested as a range. It then stays in the ORDER BY, which no other index can
# serve; with an equality, the planner may walk the primary key past millions of other jobs.
_LIVE, _ENDED = f"{_UNMARKED} BETWEEN true AND true", f"{_UNMARKED} BETWEEN false AND false"
_STRETCHES: dict[JobState | None, list[_Stretch]] = {
    None: [_Stretch(_UNMARKED, _LIVE), _Stretch(_UNMARKED, _ENDED)],
    "active": [_Stretch(_UNMARKED, f"{_LIVE} AND NOT paused AND {_GOES_ON}")],
    "paused": [_Stretch("team_id", f"paused AND {_UNMARKED} AND {_GOES_ON}")],
    "finished": [
        _Stretch(_UNMARKED, _ENDED),
        _Stretch("job_id", f"{_UNMARKED} AND next_run_at IS NULL AND NOT {_HAS_OPEN_RUN}"),
    ],
}


def in_state(state: JobState | None) -> str:
    """The condition for the row `job`."""
    return " OR ".join(each.condition for each in _STRETCHES[state])


def ids_in_state(
    query: JobQuery, team_id: str, before: str, set_name: str, most: int | None
) -> str:
    """A query for the ids of the jobs in its state and set, newest first.

    The texts are its parameters.
    """
    parts = " UNION ALL ".join(
        f"""
        (SELECT job_id FROM tickwell.jobs AS job
         WHERE {_equal("team_id", team_id, stretch)} AND deleted_at IS NULL
           AND ({set_name}::text IS NULL OR {_equal("set_name", set_name, stretch)})
           AND ({stretch.condition}) AND ({before}::bigint IS NULL OR job_id < {before})
         ORDER BY {stretch.column} DESC, job_id DESC LIMIT {most or "ALL"})
        """
        for stretch in _stretches(query._replace(name=None, prefix=None))
    )
    return f"SELECT job_id FROM ({parts}) AS job ORDER BY job_id DESC"


def _stretches(query: JobQuery) -> list[_Stretch]:
    if query.prefix is not None or query.name is not None:
        return [_Stretch("name", in_state(query.state))]
    if query.set_name is not None:
        return [_Stretch("set_name", in_state(query.state))]
    return _STRETCHES[query.state]


def _equal(column: str, value: str, stretch: _Stretch) -> str:
    is_range = column == stretch.column
    return f"{column} BETWEEN {value} AND {value}" if is_range else f"{column} = {value}"


async def list_jobs(connection: Connection, buckets: Buckets, query: JobQuery) -> list[ShownJob]:
    return await show_jobs(connection, await find_jobs(connection, buckets, query))


async def find_jobs(connection: Connection, buckets: Buckets, query: JobQuery) -> list[Job]:
    """This shard's part of a page: by name when searching by prefix, else newest first."""
    labels = await rarest_first(connection, query.team_id, query.labels)
    # Beside a common label, any other filter that has an index is likely to be the narrower one.
    narrowed = query.name or query.prefix or query.set_name or query.state == "paused"
    if labels and (not narrowed or await is_rare(connection, query.team_id, labels[0])):
        return await _by_label(connection, buckets, query, labels)
    if query.prefix is None:
        order, direction = "job_id DESC", "DESC"
        onward = "$3::text IS NULL AND ($5::bigint IS NULL OR job_id < $5)"
    else:
        order, direction = "name", "ASC"
        onward = "name >= $3 AND name <= $3 || chr(1114111) AND ($5::text IS NULL OR name > $5)"
    parts = " UNION ALL ".join(
        f"""
        (SELECT {JOB_COLUMNS} FROM tickwell.jobs AS job
         WHERE {_equal("team_id", "$1", stretch)} AND deleted_at IS NULL
           AND ($2::text IS NULL OR name = $2)
           AND ($4::text IS NULL OR {_equal("set_name", "$4", stretch)})
           AND ($8::text IS NULL OR labels::jsonb @> $8::jsonb)
           AND ({stretch.condition}) AND {onward} AND {within("$7")}
         ORDER BY {stretch.column} {direction}, {order} LIMIT $6)
        """
        for stretch in _stretches(query)
    )
    rows = await connection.fetch(
        first_page(f"SELECT * FROM ({parts}) AS job ORDER BY {order} LIMIT $6", JOB_COLUMNS, order),
        *(query.team_id, query.name, query.prefix, query.set_name, query.past, query.limit),
        buckets,
        json.dumps(query.labels) if labels else None,
    )
    return [Job(*row) for row in rows]


async def _by_label(
    connection: Connection, buckets: Buckets, query: JobQuery, labels: list[str]
) -> list[Job]:
    by_name = query.prefix is not None
    found = f"""
        SELECT job.* FROM ({labelled("$1", "$8", len(labels), "$9")}) AS found (id)
        CROSS JOIN LATERAL (
            SELECT {JOB_COLUMNS} FROM tickwell.jobs WHERE job_id = id OFFSET 0
        ) AS job
        WHERE ($2::text IS NULL OR name = $2) AND ($4::text IS NULL OR set_name = $4)
          AND ($3::text IS NULL OR starts_with(name, $3)) AND ($5::text IS NULL OR name > $5)
          AND ({in_state(query.state)}) AND {within("$7")}
        ORDER BY {"name" if by_name else "id DESC"} LIMIT $6
    """
    rows = await connection.fetch(
        first_page(found, JOB_COLUMNS, "name" if by_name else "job_id DESC"),
        *(query.team_id, query.name, query.prefix, query.set_name, query.past if by_name else None),
        *(query.limit, buckets, labels, None if by_name else query.past),
    )
    return [Job(*row) for row in rows]


async def show_job(connection: Connection, team_id: int, job_id: int) -> ShownJob:
    job = await read_live_job(connection, team_id, job_id)
    return (await show_jobs(connection, [job]))[0]


async def show_jobs(connection: Connection, jobs: Sequence[Job]) -> list[ShownJob]:
    last_runs = await read_last_runs(connection, jobs)
    successes = await read_last_successes(connection, last_runs)
    now = await read_clock(connection)
    freezes = await freezes_of(connection, jobs, now)
    return [
        shown._replace(
            last_run=last_runs.get(shown.job.job_id),
            freeze=present_or_next(freezes[shown.job.job_id], now),
            at=now,
            last_success_at=successes.get(shown.job.job_id),
        )
        for shown in await with_open_runs(connection, jobs)
    ]


async def with_open_runs(connection: Connection, jobs: Sequence[Job]) -> list[ShownJob]:
    rows = await connection.fetch(
        f"""
        SELECT {_HAS_OPEN_RUN},
               (SELECT due_at FROM tickwell.queue
                WHERE job_id = job.job_id AND due_at > tickwell.now() AND trigger = 'schedule'
                ORDER BY due_at LIMIT 1)
        FROM unnest($1::bigint[]) WITH ORDINALITY AS job (job_id, place)
        ORDER BY place
        """,
        [job.job_id for job in jobs],
    )
    return [ShownJob(job, *row) for job, row in zip(jobs, rows, strict=True)]


async def read_named(connection: Connection, team_id: int, names: Collection[str]) -> list[Job]:
    rows = await connection.fetch(
        f"""
        SELECT job.* FROM unnest($2::text[]) AS wanted CROSS JOIN LATERAL (
            SELECT {JOB_COLUMNS} FROM tickwell.jobs
            -- With an equality, a team that the statistics take for empty would be scanned whole.
            WHERE (team_id, name) >= ($1, wanted) AND name IS NOT NULL AND deleted_at IS NULL
            ORDER BY team_id, name LIMIT 1
        ) AS job
        WHERE (job.team_id, job.name) = ($1, wanted)
        """,
        team_id,
        list(names),
    )
    return [Job(*row) for row in rows]


async def read_creation_times(
    connection: Connection, job_ids: Collection[int]
) -> dict[int, datetime]:
    """Of those that exist, deleted or not."""
    rows = await connection.fetch(
        "SELECT job_id, created_at FROM tickwell.jobs WHERE job_id = ANY($1)", list(job_ids)
    )
    return {row["job_id"]: row["created_at"] for row in rows}
