-- What a shard holds for its buckets. No foreign keys: they would lock parents on the hot path.
-- Policies and kinds of target are unchecked text, so that a new one needs no migration.

-- A new job locks its bucket's row here. Every other write locks rows that a move takes away.
CREATE TABLE tickwell.owned_buckets (
    bucket  smallint PRIMARY KEY CHECK (bucket BETWEEN 0 AND 1023)
);
INSERT INTO tickwell.owned_buckets SELECT generate_series(0, 1023);

CREATE TABLE tickwell.jobs (
    job_id           bigint PRIMARY KEY,
    team_id          integer NOT NULL,
    version          integer NOT NULL,
    -- The first tick that has neither a run nor a skipped record; null when none is left.
    next_run_at      timestamptz,
    created_at       timestamptz NOT NULL,
    updated_at       timestamptz NOT NULL,
    finished_at      timestamptz,
    deleted_at       timestamptz,
    set_aside_until  timestamptz,
    -- The timing counts from timed_since. Earlier timings are in job_revisions.
    timed_since      timestamptz NOT NULL,
    anchor           timestamptz NOT NULL,
    run_at           timestamptz,
    start_at         timestamptz,
    end_at           timestamptz,
    timeout_s        double precision NOT NULL,
    retry_backoff_s  double precision NOT NULL,
    grace_s          double precision NOT NULL,
    expires_after_s  double precision,
    jitter_s         double precision NOT NULL,
    max_retries      smallint NOT NULL,
    priority         smallint NOT NULL CHECK (priority BETWEEN 0 AND 9),
    paused           boolean NOT NULL,
    name             text COLLATE "C",
    schedule         text,
    tz               text NOT NULL,
    seed             text NOT NULL,  -- what H and jitter are hashed from
    overlap          text NOT NULL,
    catch_up         text NOT NULL,
    pool             text NOT NULL,
    kind             text NOT NULL,  -- the target's type
    -- JSON, kept as text: workers pass it on without parsing it.
    target           text NOT NULL,
    args             text NOT NULL,
    description      text,
    set_name         text,
    -- While a change has not reached all the job's queue rows: its fields, and how far it is.
    restating        text[],
    restated_to      timestamptz,
    CHECK ((schedule IS NULL) <> (run_at IS NULL)),
    CHECK (finished_at IS NULL OR next_run_at IS NULL),
    CHECK (deleted_at IS NULL OR finished_at IS NOT NULL)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX jobs_due ON tickwell.jobs (team_id, next_run_at)
    WHERE next_run_at IS NOT NULL AND NOT paused;
CREATE UNIQUE INDEX jobs_by_name ON tickwell.jobs (team_id, name)
    WHERE name IS NOT NULL AND deleted_at IS NULL;
CREATE INDEX jobs_by_team ON tickwell.jobs (team_id, (finished_at IS NULL), job_id)
    WHERE deleted_at IS NULL;
CREATE INDEX jobs_by_bucket ON tickwell.jobs ((job_id % 1024));
CREATE INDEX jobs_paused ON tickwell.jobs (team_id, job_id) WHERE paused AND deleted_at IS NULL;
CREATE INDEX jobs_by_set ON tickwell.jobs (team_id, set_name, job_id)
    WHERE set_name IS NOT NULL AND deleted_at IS NULL;
CREATE INDEX jobs_restating ON tickwell.jobs (job_id) WHERE restating IS NOT NULL;
CREATE INDEX jobs_finishing ON tickwell.jobs (job_id)
    WHERE next_run_at IS NULL AND finished_at IS NULL;
CREATE INDEX jobs_finished ON tickwell.jobs (finished_at) WHERE finished_at IS NOT NULL;

-- A job's earlier timings, so that an audit can recompute ticks across edits.
CREATE TABLE tickwell.job_revisions (
    job_id    bigint NOT NULL,
    version   integer NOT NULL,
    since     timestamptz NOT NULL,
    until     timestamptz NOT NULL,
    anchor    timestamptz NOT NULL,
    run_at    timestamptz,
    start_at  timestamptz,
    end_at    timestamptz,
    schedule  text,
    tz        text NOT NULL,
    PRIMARY KEY (job_id, version)
);
CREATE INDEX job_revisions_by_age ON tickwell.job_revisions (until);

-- The history. An open run is queued or running; its row in the queue says which.
-- The columns from fence_token on describe the latest attempt that has ended, except started_at,
-- which is the first one's. A first attempt that succeeds is recorded here alone.
CREATE TABLE tickwell.runs (
    job_id         bigint NOT NULL,
    due_at         timestamptz NOT NULL,
    team_id        integer NOT NULL,
    attempt        integer NOT NULL DEFAULT 0,
    fence_token    bigint,
    started_at     timestamptz,
    finished_at    timestamptz,
    skipped_until  timestamptz,
    skipped_count  smallint,
    http_status    smallint,
    exit_code      integer,
    state          text COLLATE "C" NOT NULL,
    trigger        text NOT NULL,
    worker_id      text,
    reason         text,
    log            bytea,
    -- The attempt that the row describes has its log in the log store; `log` is only its tail.
    streamed       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (job_id, due_at),
    CHECK (state IN ('open', 'succeeded', 'dead', 'cancelled', 'skipped')),
    CHECK ((state = 'open') = (finished_at IS NULL)),
    CHECK ((state = 'skipped') = (skipped_until IS NOT NULL))
) PARTITION BY RANGE (due_at);

-- One index serves every list: one without a state merges the five. Since it leaves out job_id,
-- a team's runs of one second share an entry, which saves 150 bytes a run.
CREATE INDEX runs_by_state ON tickwell.runs (state, team_id, due_at);

CREATE TABLE tickwell.attempts (
    job_id       bigint NOT NULL,
    due_at       timestamptz NOT NULL,
    fence_token  bigint NOT NULL,
    started_at   timestamptz NOT NULL,
    finished_at  timestamptz NOT NULL,
    attempt      integer NOT NULL,
    exit_code    integer,
    http_status  smallint,
    oom_killed   boolean NOT NULL,
    streamed     boolean NOT NULL,
    outcome      text NOT NULL
                 CHECK (outcome IN ('succeeded', 'failed', 'timed_out', 'lost', 'cancelled')),
    worker_id    text NOT NULL,
    error        text,
    log          bytea,
    PRIMARY KEY (job_id, due_at, attempt)
) PARTITION BY RANGE (due_at);

-- The days from first_day up to end_day have a partition each. Whatever is due earlier goes to
-- the partitions named "old".
CREATE TABLE tickwell.partition_range (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    first_day  date NOT NULL,
    end_day    date NOT NULL
);
DO $$
DECLARE
    first_day date := (now() AT TIME ZONE 'UTC')::date - 1;
    bound text := first_day || ' 00:00+00';
BEGIN
    INSERT INTO tickwell.partition_range VALUES (true, first_day, first_day);
    EXECUTE format('CREATE TABLE tickwell.runs_old PARTITION OF tickwell.runs
                    FOR VALUES FROM (MINVALUE) TO (%L)', bound);
    EXECUTE format('CREATE TABLE tickwell.attempts_old PARTITION OF tickwell.attempts
                    FOR VALUES FROM (MINVALUE) TO (%L)', bound);
END $$;

-- A token is a number from here with the job's bucket in its low ten bits, which makes it unique
-- across shards.
CREATE SEQUENCE tickwell.fence_serials;

-- A row for each open run: the delay queue and the priority queue in one.
CREATE TABLE tickwell.queue (
    job_id       bigint NOT NULL,
    due_at       timestamptz NOT NULL,
    ready_at     timestamptz NOT NULL,
    -- Until the first attempt starts: when the run expires, and when its tick may count as missed.
    expires_at   timestamptz,
    grace_until  timestamptz,
    -- When to apply the job's policies to this run, if it is still waiting by then.
    review_at    timestamptz,
    fence_token  bigint,
    claimed_at   timestamptz,
    lease_until  timestamptz,  -- not indexed, so that a heartbeat touches no index
    team_id      integer NOT NULL,
    attempt      integer NOT NULL DEFAULT 0,  -- attempts started so far
    failures     smallint NOT NULL DEFAULT 0,
    lost_leases  smallint NOT NULL DEFAULT 0,
    priority     smallint NOT NULL,
    paused       boolean NOT NULL DEFAULT false,
    exclusive    boolean NOT NULL DEFAULT false,  -- the job forbade overlap at the claim
    -- A blocked run is out of the claims' way until a review, or an earlier run's end, frees it.
    state        text COLLATE "C" NOT NULL DEFAULT 'waiting',
    pool         text COLLATE "C" NOT NULL,
    kind         text COLLATE "C" NOT NULL,
    overlap      text NOT NULL,
    trigger      text NOT NULL,
    worker_id    text,
    -- Why the running attempt must end and not be requeued.
    stop_reason  text,
    PRIMARY KEY (job_id, due_at),
    CHECK (state IN ('waiting', 'blocked', 'running')),
    CHECK ((state = 'running') = (lease_until IS NOT NULL))
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    -- Truncating takes a lock that stops all claims.
    vacuum_truncate = false
);

CREATE INDEX queue_lanes ON tickwell.queue (pool, kind, team_id, priority, ready_at)
    WHERE state = 'waiting' AND NOT paused;
CREATE INDEX queue_running ON tickwell.queue (fence_token) WHERE state = 'running';
CREATE UNIQUE INDEX queue_one_running ON tickwell.queue (job_id) WHERE exclusive;
CREATE INDEX queue_in_the_way ON tickwell.queue (job_id)
    WHERE state = 'running' AND (overlap <> 'allow' OR exclusive);
CREATE INDEX queue_blocked ON tickwell.queue (job_id) WHERE state = 'blocked';
CREATE INDEX queue_review ON tickwell.queue (review_at) WHERE review_at IS NOT NULL AND NOT paused;
CREATE INDEX queue_stopping ON tickwell.queue (worker_id) WHERE stop_reason IS NOT NULL;

-- This shard's part of each team's limits. Claims lock the row, which makes the cap exact.
CREATE TABLE tickwell.team_slots (
    team_id     integer PRIMARY KEY,
    cap         integer NOT NULL CHECK (cap >= 0),
    weight      integer NOT NULL,
    max_queued  integer NOT NULL,
    running     integer NOT NULL DEFAULT 0,
    served_at   timestamptz NOT NULL DEFAULT 'epoch'  -- among equals, the earliest goes first
) WITH (fillfactor = 20, autovacuum_vacuum_cost_delay = 0);

-- Each worker reports to every shard. It was able to work from alive_since to seen_at.
CREATE TABLE tickwell.workers (
    worker_id    text PRIMARY KEY,
    pool         text NOT NULL,
    kinds        text[] NOT NULL,
    slots        integer NOT NULL,
    running      integer NOT NULL,
    started_at   timestamptz NOT NULL,
    alive_since  timestamptz NOT NULL,
    seen_at      timestamptz NOT NULL,
    stopped      boolean NOT NULL DEFAULT false
);

CREATE VIEW tickwell.live_workers AS
    SELECT * FROM tickwell.workers WHERE NOT stopped AND seen_at > tickwell.now() - interval '8 s';

-- The outbox for alerts, written in the same transaction as what happened.
CREATE TABLE tickwell.incidents (
    incident_id  bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at           timestamptz NOT NULL DEFAULT tickwell.now(),
    kind         text NOT NULL CHECK (kind IN ('dead', 'set_aside')),
    team_id      integer NOT NULL,
    job_id       bigint NOT NULL,
    due_at       timestamptz,
    error        text
);

-- Counts. Writers only append to tallies, so they never wait for each other; upkeep folds those
-- rows into totals and minutes.
--   jobs, queued       unfinished jobs and open runs, kept by the triggers below
--   attempts           by outcome
--   skipped            ticks, by reason
--   retries, dead
--   delays, delay_ms   first attempts by the upper bound of their start delay; the delays' sum
-- In minutes, team 0 is the sum of all teams, and `backlog` the most runs seen waiting.
CREATE TABLE tickwell.tallies (
    at       timestamptz NOT NULL DEFAULT tickwell.now(),
    n        bigint NOT NULL,
    team_id  integer NOT NULL,
    name     text NOT NULL,
    label    text NOT NULL DEFAULT ''
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);

CREATE TABLE tickwell.totals (
    n        bigint NOT NULL,
    team_id  integer NOT NULL,
    name     text NOT NULL,
    label    text NOT NULL,
    PRIMARY KEY (name, team_id, label)
) WITH (fillfactor = 50);

CREATE TABLE tickwell.minutes (
    minute   timestamptz NOT NULL,
    n        bigint NOT NULL,
    team_id  integer NOT NULL,
    name     text NOT NULL,
    label    text NOT NULL,
    PRIMARY KEY (minute, team_id, name, label)
);

CREATE VIEW tickwell.counts AS
    SELECT team_id, name, label, sum(n)::bigint AS n
    FROM (SELECT team_id, name, label, n FROM tickwell.totals
          UNION ALL
          SELECT team_id, name, label, n FROM tickwell.tallies) AS parts
    GROUP BY team_id, name, label;

CREATE FUNCTION tickwell.tally_queued() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tickwell.tallies (team_id, name, n)
    SELECT team_id, 'queued', count(*) * TG_ARGV[0]::integer FROM changed GROUP BY team_id;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_inserts AFTER INSERT ON tickwell.queue REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.tally_queued('1');
CREATE TRIGGER tally_deletes AFTER DELETE ON tickwell.queue REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.tally_queued('-1');

CREATE FUNCTION tickwell.tally_jobs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO tickwell.tallies (team_id, name, n)
        VALUES (NEW.team_id, 'jobs', CASE WHEN NEW.finished_at IS NULL THEN 1 ELSE -1 END);
    ELSE
        INSERT INTO tickwell.tallies (team_id, name, n)
        SELECT team_id, 'jobs', count(*) * TG_ARGV[0]::integer
        FROM changed WHERE finished_at IS NULL GROUP BY team_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_inserts AFTER INSERT ON tickwell.jobs REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.tally_jobs('1');
CREATE TRIGGER tally_deletes AFTER DELETE ON tickwell.jobs REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.tally_jobs('-1');
CREATE TRIGGER tally_finishes AFTER UPDATE OF finished_at ON tickwell.jobs
    FOR EACH ROW WHEN ((OLD.finished_at IS NULL) <> (NEW.finished_at IS NULL))
    EXECUTE FUNCTION tickwell.tally_jobs();
