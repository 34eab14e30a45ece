"""Finding jobs by any part of their name, and counting what a list of jobs has."""

import json
import re
from typing import NamedTuple

from tickwell.model.job import Job
from tickwell.store.cluster.reading import Buckets, within
from tickwell.store.db.database import Connection
from tickwell.store.jobs.definitions import JOB_COLUMNS
from tickwell.store.jobs.labels import labelled, rarest_first
from tickwell.store.jobs.listing import JobQuery, ShownJob, ids_in_state, in_state, show_jobs
from tickwell.store.jobs.sizes import first_page

MOST_COUNTED = 2000

_FILLING_BATCH = 5000

# Every statement names all the parameters, which gives each its type.
_PARAMETERS = """
    $1::integer, $2::bigint, $3::text, $4::text, $5::text[], $6::jsonb, $7::text, $8::text,
    $9::text, $10::bigint[]
"""
_BEFORE = "($2::bigint IS NULL OR job_id < $2)"


class Matches(NamedTuple):
    page: list[ShownJob]
    found: int
    """From the page's start on, and at most one more than `MOST_COUNTED`."""


async def search_jobs(
    connection: Connection, buckets: Buckets, query: JobQuery, part: str
) -> Matches:
    """This shard's part of a page, newest first. The index of one of the filters leads."""
    labels = await rarest_first(connection, query.team_id, query.labels)
    values = (
        *(query.team_id, query.past, *_patterns(part), labels, json.dumps(query.labels)),
        *(query.name, query.prefix, query.set_name, buckets),
    )

    async def first_ids(source: str, condition: str = "true") -> list[int]:
        ids: list[int] = await connection.fetchval(
            f"""
            SELECT ARRAY(SELECT id FROM ({source}) AS found (id) WHERE {condition}
                         LIMIT {MOST_COUNTED + 1}),
                   num_nulls({_PARAMETERS})
            """,
            *values,
        )
        return ids

    # The quicker first, as one that has few jobs makes the others needless.
    leads = [labelled("$1", "$5", len(labels), "$2")] if labels else []
    if part:
        leads.append(await _named(connection))
    by_state = ids_in_state(query, "$1", "$2", "$9", MOST_COUNTED + 1)
    narrowed = query.state or query.name or query.prefix or query.set_name
    if not leads or query.state in ("paused", "finished") or query.set_name:
        leads.insert(0, by_state)
    samples = {}
    for lead in leads:
        samples[lead] = ids = await first_ids(lead)
        if len(ids) <= MOST_COUNTED:
            break
    if len(leads) > 1 or narrowed or buckets is not None:
        if len(ids) <= MOST_COUNTED:
            source = f"SELECT unnest('{{{','.join(map(str, ids))}}}'::bigint[])"
        else:
            # The further back its last sampled job, the rarer a filter's jobs are.
            source = min(samples, key=lambda lead: (lead == by_state, samples[lead][-1]))
            source = source if source != by_state else ids_in_state(query, "$1", "$2", "$9", None)
        ids = await first_ids(source, _passes(query))
    rows = await connection.fetch(
        first_page(
            f"SELECT {JOB_COLUMNS} FROM tickwell.jobs WHERE job_id = ANY($1)",
            JOB_COLUMNS,
            "job_id DESC",
        ),
        ids[: query.limit],
    )
    return Matches(await show_jobs(connection, [Job(*row) for row in rows]), len(ids))


async def add_older_names(connection: Connection) -> bool:
    """A batch of those from before there was an index, and whether more are left.

    Needs a transaction.
    """
    up_to = await connection.fetchval(
        "SELECT up_to FROM tickwell.job_names_lacking FOR UPDATE SKIP LOCKED"
    )
    if up_to is None:
        return False
    # With the lock, a job that is being deleted cannot leave its name behind.
    lowest = await connection.fetchval(
        f"""
        WITH batch AS MATERIALIZED (
            SELECT job_id FROM tickwell.jobs WHERE job_id <= $1
            ORDER BY job_id DESC LIMIT {_FILLING_BATCH}
        ), added AS (
            INSERT INTO tickwell.job_names
            SELECT job_id, team_id, lower(name) FROM tickwell.jobs
            WHERE job_id = ANY(ARRAY(SELECT job_id FROM batch))
              AND name IS NOT NULL AND deleted_at IS NULL
            ORDER BY job_id FOR SHARE
            ON CONFLICT DO NOTHING
        )
        SELECT min(job_id) FROM batch
        """,
        up_to,
    )
    if lowest is None:
        await connection.execute("DELETE FROM tickwell.job_names_lacking")
    else:
        await connection.execute("UPDATE tickwell.job_names_lacking SET up_to = $1", lowest - 1)
    return lowest is not None


async def _named(connection: Connection) -> str:
    """A query for the ids of the jobs whose name has the part, newest first."""
    table = "tickwell.job_names"
    if await connection.fetchval("SELECT true FROM tickwell.job_names_lacking"):
        table = """(
            SELECT job_id, team_id, lower(name) AS folded FROM tickwell.jobs
            WHERE deleted_at IS NULL
        )"""
    return f"""
        SELECT job_id FROM {table} AS names WHERE team_id = $1 AND {_BEFORE} AND {_has("folded")}
        ORDER BY job_id DESC OFFSET 0
    """


def _has(folded: str) -> str:
    return f"""
        ($3::text IS NULL OR {folded} LIKE $3) AND ($4::text IS NULL OR {folded} ~ $4)
    """


def _passes(query: JobQuery) -> str:
    return f"""(
        SELECT ({in_state(query.state)}) AND {_has("lower(name)")}
           AND ($6::jsonb = '{{}}' OR labels::jsonb @> $6) AND ($7::text IS NULL OR name = $7)
           AND ($8::text IS NULL OR starts_with(name, $8)) AND ($9::text IS NULL OR set_name = $9)
           AND {within("$10")}
        FROM tickwell.jobs AS job WHERE job_id = id
    )"""


def _patterns(part: str) -> tuple[str | None, str | None]:
    """For LIKE, and if that is not enough a regular expression.

    The database need not know the case of any letter but A to Z, so the others are given in each.
    """
    if not part:
        return None, None
    like, exact = "", ""
    for letter in part:
        forms = {letter, letter.lower(), letter.upper(), letter.upper().lower(), letter.title()}
        forms = {form.lower() if form.isascii() else form for form in forms if len(form) == 1}
        only = next(iter(forms))
        like += "_" if len(forms) > 1 else re.sub(r"([\\%_])", r"\\\1", only)
        plain = only if only.isalnum() or not only.isascii() else f"\\{only}"
        exact += f"[{''.join(sorted(forms))}]" if len(forms) > 1 else plain
    return f"%{like}%", None if part.isascii() else exact
