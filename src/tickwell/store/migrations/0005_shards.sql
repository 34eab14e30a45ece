-- Moving buckets between shards, and dividing caps among them. With one database all of this
-- stands still. The tables up to cap_shares are filled in the home database only.

-- The move under way. Its steps:
--   copying    history goes to the target, while the source notes what changes
--   switching  the live rows follow, a few buckets at a time
--   clearing   the source deletes its copy of the history
CREATE TABLE tickwell.moves (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    source        text NOT NULL REFERENCES tickwell.shards,
    target        text NOT NULL REFERENCES tickwell.shards,
    buckets       smallint[] NOT NULL,
    step          text NOT NULL DEFAULT 'copying'
                  CHECK (step IN ('copying', 'switching', 'clearing')),
    -- How far the step has come through the source's history, and the runs it has dealt with.
    after_job_id  bigint,
    after_due_at  timestamptz,
    runs          bigint NOT NULL DEFAULT 0,
    begun_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    error         text,
    CHECK (source <> target)
);

-- Who does a duty that spans databases. The number rises with each new turn.
CREATE TABLE tickwell.turns (
    duty    text PRIMARY KEY,
    number  bigint NOT NULL DEFAULT 0,
    holder  text NOT NULL DEFAULT '',
    until   timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO tickwell.turns (duty) VALUES ('moves'), ('caps');

-- The most runs that a team can have running on a shard. It counts while the shard is away.
CREATE TABLE tickwell.cap_shares (
    shard    text NOT NULL REFERENCES tickwell.shards ON DELETE CASCADE,
    team_id  integer NOT NULL,
    slots    integer NOT NULL CHECK (slots >= 0),
    PRIMARY KEY (shard, team_id)
) WITH (fillfactor = 50);

-- The latest turn that has written to this database. Earlier ones are refused.
CREATE TABLE tickwell.turn_fences (
    duty    text PRIMARY KEY,
    number  bigint NOT NULL DEFAULT 0
);
INSERT INTO tickwell.turn_fences (duty) VALUES ('moves'), ('caps');

-- The live rows of buckets that have left this shard, kept until their new one is on the map.
CREATE TABLE tickwell.parcels (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    buckets        smallint[] NOT NULL,
    fence_serial   bigint NOT NULL,
    -- The team of each running run. These still count against this shard's caps.
    running        integer[] NOT NULL,
    jobs           json NOT NULL,
    job_revisions  json NOT NULL,
    queue          json NOT NULL,
    team_slots     json NOT NULL
);

-- Runs that were written since their history began to be copied.
CREATE TABLE tickwell.changed_runs (
    change_id  bigint GENERATED ALWAYS AS IDENTITY,
    job_id     bigint NOT NULL,
    due_at     timestamptz NOT NULL,
    bucket     smallint NOT NULL,
    PRIMARY KEY (bucket, change_id)
);

-- Its triggers exist only during a move, and name the buckets that are leaving.
CREATE FUNCTION tickwell.note_changed_runs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tickwell.changed_runs (job_id, due_at, bucket)
    SELECT job_id, due_at, job_id % 1024 FROM changed
    WHERE job_id % 1024 = ANY((SELECT TG_ARGV[0]::bigint[])::bigint[]);
    RETURN NULL;
END $$;
