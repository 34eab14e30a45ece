-- Alerts and rollups. These tables are filled in the home database only.

-- What is wrong for a team, however often it has happened.
--   new      the team has not heard of it yet
--   told     it has, and gets reminders
--   mended   it is over, and the team has not heard that yet
--   closed   it has; kept for a while, to recognise a job that flaps
CREATE TABLE tickwell.troubles (
    team_id    integer NOT NULL,
    kind       text NOT NULL CHECK (kind IN ('dead', 'set_aside', 'no_worker')),
    -- A job's id; for no_worker, a pool and a kind of target.
    subject    text COLLATE "C" NOT NULL,
    state      text NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'told', 'mended', 'closed')),
    -- The latest failure; for no_worker, the run that has waited longest.
    job_id     bigint NOT NULL,
    due_at     timestamptz,
    job_name   text,
    error      text,
    log        bytea,
    runs       bigint NOT NULL,
    first_at   timestamptz NOT NULL,
    last_at    timestamptz NOT NULL,
    ended_at   timestamptz,
    relapsed   boolean NOT NULL DEFAULT false,
    -- The job is paused or finished, so reminders would say nothing new.
    dormant    boolean NOT NULL DEFAULT false,
    reminders  integer NOT NULL DEFAULT 0,
    notice_at  timestamptz,  -- when the team is next to hear of it
    check_at   timestamptz,  -- when to look whether the job has recovered
    PRIMARY KEY (team_id, kind, subject)
);
CREATE INDEX troubles_to_notify ON tickwell.troubles (notice_at) WHERE notice_at IS NOT NULL;
CREATE INDEX troubles_to_check ON tickwell.troubles (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX troubles_open ON tickwell.troubles (kind, team_id, last_at) WHERE ended_at IS NULL;
CREATE INDEX troubles_closed ON tickwell.troubles (ended_at) WHERE state = 'closed';

-- When a team last had a notice of each sort, and how many came in close succession.
CREATE TABLE tickwell.notice_paces (
    team_id  integer NOT NULL,
    kind     text NOT NULL,
    state    text NOT NULL,
    sent_at  timestamptz NOT NULL,
    streak   integer NOT NULL,
    PRIMARY KEY (team_id, kind, state)
);

-- Alerts not yet delivered: a row for each of the team's URLs. A URL is named by its place in the
-- list, so what waits for a broken one goes to its replacement.
CREATE TABLE tickwell.alerts (
    alert_id    bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    team_id     integer NOT NULL,
    endpoint    integer NOT NULL,
    tone        text NOT NULL,
    title       text NOT NULL,
    body        text NOT NULL,
    tries       integer NOT NULL DEFAULT 0,
    created_at  timestamptz NOT NULL DEFAULT tickwell.now(),
    send_at     timestamptz NOT NULL DEFAULT tickwell.now()
);
CREATE INDEX alerts_in_order ON tickwell.alerts (team_id, endpoint, alert_id);

-- Which scheduler makes the rollups.
CREATE TABLE tickwell.rollup_turn (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    holder    text NOT NULL DEFAULT '',
    until     timestamptz NOT NULL DEFAULT 'epoch',
    -- When somebody last wanted a fresher forecast.
    asked_at  timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO tickwell.rollup_turn DEFAULT VALUES;

-- The coming runs of each team, and as team 0 of the whole installation.
CREATE TABLE tickwell.outlooks (
    team_id  integer PRIMARY KEY,
    as_of    timestamptz NOT NULL,
    outlook  text NOT NULL  -- JSON
);

-- The most runs due in any one second of the next minutes.
CREATE TABLE tickwell.coming_peaks (
    team_id  integer NOT NULL,
    pool     text NOT NULL,
    kind     text NOT NULL,
    runs     integer NOT NULL,
    as_of    timestamptz NOT NULL,
    PRIMARY KEY (team_id, pool, kind)
);
