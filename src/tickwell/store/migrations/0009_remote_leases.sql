-- How long a receiver that reports back may be silent.
ALTER TABLE tickwell.jobs ADD COLUMN heartbeat_s double precision;

-- A running attempt may be held through the API, by an agent or by a callback's receiver. Its
-- lease_until is then only its last deadline. Silence ends it sooner, but only an API process can
-- tell silence from its own absence.
ALTER TABLE tickwell.queue
    ADD COLUMN holder      text,  -- 'agent' or 'receiver'; null for a worker
    ADD COLUMN heard_at    timestamptz,
    ADD COLUMN silence_s   double precision,
    -- What has come through the API of the attempt's log, and the latest part's Idempotency-Key.
    ADD COLUMN log_chunks  integer,
    ADD COLUMN log_bytes   integer,
    ADD COLUMN log_key     text;

-- Agents stand among the workers. Both are null for a worker.
ALTER TABLE tickwell.workers ADD COLUMN host text, ADD COLUMN agent_version text;
