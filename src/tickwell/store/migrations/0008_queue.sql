-- The last migration that the process knows. Null for one of release 0.1.0.
ALTER TABLE tickwell.workers ADD COLUMN migration integer;
ALTER TABLE tickwell.schedulers ADD COLUMN migration integer;

-- At home. Whoever starts runs under a limit holds its row's lock.
CREATE TABLE tickwell.limits (
    team_id      integer NOT NULL REFERENCES tickwell.teams,
    name         text COLLATE "C" NOT NULL,
    concurrency  integer CHECK (concurrency > 0),
    rate         double precision CHECK (rate > 0),
    per_s        double precision NOT NULL CHECK (per_s > 0),
    updated_at   timestamptz NOT NULL DEFAULT tickwell.now(),
    PRIMARY KEY (team_id, name),
    CHECK (concurrency IS NOT NULL OR rate IS NOT NULL)
);

-- At home, and only for limits with a rate. A key that has been idle for a while has no row.
CREATE TABLE tickwell.limit_keys (
    last_start_at  timestamptz NOT NULL,
    team_id        integer NOT NULL,
    name           text COLLATE "C" NOT NULL,
    limit_key      text COLLATE "C" NOT NULL,
    PRIMARY KEY (team_id, name, limit_key)
) WITH (fillfactor = 70);

ALTER TABLE tickwell.jobs
    ADD COLUMN "limit"      text,
    ADD COLUMN limit_key    text,
    ADD COLUMN succeed_on   text,  -- JSON
    ADD COLUMN no_retry_on  text;  -- JSON

-- A run that names a limit is `limited` wherever another would be `waiting`.
-- The check only widens, so NOT VALID spares reading the rows.
ALTER TABLE tickwell.queue
    -- When somebody retried the run by hand, or asked for it as a rerun. No policy drops it.
    ADD COLUMN retried_at      timestamptz,
    ADD COLUMN limit_name      text COLLATE "C",
    ADD COLUMN limit_key       text COLLATE "C",  -- empty if the job names none
    ADD COLUMN throttled       smallint,          -- answers of 429 that used up no retry
    ADD COLUMN reservation_id  bigint,            -- while its state is `reserved`
    DROP CONSTRAINT queue_state_check,
    ADD CONSTRAINT queue_state_check CHECK (
        state IN ('running', 'blocked', 'reserved')
        OR state = CASE WHEN limit_name IS NULL THEN 'waiting' ELSE 'limited' END
    ) NOT VALID;

CREATE INDEX queue_limited
    ON tickwell.queue (team_id, limit_name, limit_key, pool, kind, priority, ready_at)
    WHERE state = 'limited' AND NOT paused;
CREATE INDEX queue_under_limit ON tickwell.queue (team_id, limit_name, limit_key)
    WHERE state = 'running' AND limit_name IS NOT NULL;

-- When a worker of some pool and kind should next look at one key of a limit.
CREATE TABLE tickwell.knocks (
    knock_id    bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    look_at     timestamptz NOT NULL,
    held_until  timestamptz,  -- a receiver's Retry-After
    team_id     integer NOT NULL,
    limit_name  text COLLATE "C" NOT NULL,
    limit_key   text COLLATE "C" NOT NULL,
    pool        text COLLATE "C" NOT NULL,
    kind        text COLLATE "C" NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
CREATE INDEX knocks_due ON tickwell.knocks (pool, kind, team_id, limit_name, look_at);
CREATE INDEX knocks_by_key ON tickwell.knocks (team_id, limit_name, limit_key);

-- Triggers, because a run that joined a line without a knock would wait for ever, and many ways
-- lead there: firing, retries, resumes, reviews, edits and moves.
CREATE FUNCTION tickwell.knock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO tickwell.knocks (look_at, team_id, limit_name, limit_key, pool, kind)
        SELECT min(ready_at), team_id, limit_name, limit_key, pool, kind FROM added
        WHERE state = 'limited' AND NOT paused GROUP BY team_id, limit_name, limit_key, pool, kind;
    ELSIF TG_ARGV[0] = 'joins' THEN
        INSERT INTO tickwell.knocks (look_at, team_id, limit_name, limit_key, pool, kind)
        VALUES (NEW.ready_at, NEW.team_id, NEW.limit_name, NEW.limit_key, NEW.pool, NEW.kind);
    ELSE
        INSERT INTO tickwell.knocks (look_at, team_id, limit_name, limit_key, pool, kind)
        VALUES (tickwell.now(), OLD.team_id, OLD.limit_name, OLD.limit_key, OLD.pool, OLD.kind);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER knock_inserts AFTER INSERT ON tickwell.queue REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.knock();
CREATE TRIGGER knock_joins AFTER UPDATE ON tickwell.queue
    FOR EACH ROW WHEN (NEW.state = 'limited' AND NOT NEW.paused)
    EXECUTE FUNCTION tickwell.knock('joins');
CREATE TRIGGER knock_requeues AFTER UPDATE OF state ON tickwell.queue
    FOR EACH ROW
    WHEN (OLD.limit_name IS NOT NULL AND OLD.state = 'running' AND NEW.state <> 'running')
    EXECUTE FUNCTION tickwell.knock('ends');
CREATE TRIGGER knock_ends AFTER DELETE ON tickwell.queue
    FOR EACH ROW WHEN (OLD.limit_name IS NOT NULL AND OLD.state = 'running')
    EXECUTE FUNCTION tickwell.knock('ends');

-- Runs of one team and second that a worker has taken ahead of time. They have no attempt yet.
CREATE TABLE tickwell.reservations (
    reservation_id  bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    due_at          timestamptz NOT NULL,
    team_id         integer NOT NULL,
    runs            integer NOT NULL,
    recalled        boolean NOT NULL DEFAULT false,
    pool            text COLLATE "C" NOT NULL,
    worker_id       text NOT NULL,
    known_freezes   bigint[] NOT NULL,  -- the team's when it was made; any other recalls it
    job_ids         bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
ALTER TABLE tickwell.reservations ALTER job_ids SET STORAGE EXTERNAL;

-- Reserved runs that have succeeded. The times count from their due time.
CREATE TABLE tickwell.journal (
    reservation_id  bigint NOT NULL REFERENCES tickwell.reservations ON DELETE CASCADE,
    job_ids         bigint[] NOT NULL,
    started_s       float8[] NOT NULL,
    ended_s         float8[] NOT NULL,
    statuses        smallint[] NOT NULL,
    logs            bytea[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CREATE INDEX journal_by_reservation ON tickwell.journal (reservation_id);
ALTER TABLE tickwell.journal
    ALTER job_ids SET STORAGE EXTERNAL, ALTER started_s SET STORAGE EXTERNAL,
    ALTER ended_s SET STORAGE EXTERNAL, ALTER statuses SET STORAGE EXTERNAL,
    ALTER logs SET STORAGE EXTERNAL;

-- Slots that team_slots counts as running, and that a worker uses for its reserved runs.
CREATE TABLE tickwell.loans (
    lease_until  timestamptz NOT NULL,
    team_id      integer NOT NULL,
    slots        integer NOT NULL,
    worker_id    text NOT NULL,
    PRIMARY KEY (team_id, worker_id)
) WITH (fillfactor = 20);

-- When a change last recalled a reservation of the team. For a second, no new one is made.
ALTER TABLE tickwell.team_slots ADD COLUMN recalled_at timestamptz;

-- Only its reservation may write a reserved row.
-- The error is a deadlock's, which an API process of 0.1.0 also answers with "try again".
CREATE FUNCTION tickwell.refuse_reserved() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE deadlock_detected USING MESSAGE = 'a worker has reserved the run',
        CONSTRAINT = 'reserved', DETAIL = OLD.team_id || ' ' || OLD.job_id;
END $$;
CREATE TRIGGER refuse_updates AFTER UPDATE ON tickwell.queue
    FOR EACH ROW WHEN (OLD.reservation_id = NEW.reservation_id)
    EXECUTE FUNCTION tickwell.refuse_reserved();
CREATE TRIGGER refuse_deletes AFTER DELETE ON tickwell.queue
    FOR EACH ROW WHEN (
        OLD.reservation_id IS NOT NULL
        AND current_setting('tickwell.settling', true) IS DISTINCT FROM 'on'
    )
    EXECUTE FUNCTION tickwell.refuse_reserved();
