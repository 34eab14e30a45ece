-- In the home database: what each form of the console was answered, so that a repeat does nothing.
CREATE TABLE tickwell.form_answers (
    key      bytea PRIMARY KEY,
    sent_at  timestamptz NOT NULL DEFAULT tickwell.now(),
    answer   text  -- encrypted; null while the form is being carried out
);
CREATE INDEX form_answers_by_age ON tickwell.form_answers (sent_at);

-- Somebody has taken this dead run off the list of dead runs. Null or true.
ALTER TABLE tickwell.runs ADD COLUMN dismissed boolean;
-- ON ONLY reads no history: partitions get it as they are attached, and the rest do without.
CREATE INDEX runs_dead ON ONLY tickwell.runs (team_id, finished_at) INCLUDE (job_id, dismissed)
    WHERE state = 'dead';

-- Jobs' names, to search for any part of one. Its rows are narrow and never updated, so a million
-- are read from the index alone; a trigram index would need an extension, and slow every create.
-- Triggers keep it, so its rows follow their job to another shard.
CREATE TABLE tickwell.job_names (
    job_id   bigint NOT NULL,
    team_id  integer NOT NULL,
    folded   text COLLATE "C" NOT NULL,  -- A to Z in lower case
    PRIMARY KEY (team_id, job_id) INCLUDE (folded)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);

CREATE FUNCTION tickwell.index_names() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO tickwell.job_names
        SELECT job_id, team_id, lower(name) FROM made WHERE name IS NOT NULL AND deleted_at IS NULL
        ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM tickwell.job_names WHERE team_id = OLD.team_id AND job_id = OLD.job_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER name_inserts AFTER INSERT ON tickwell.jobs REFERENCING NEW TABLE AS made
    FOR EACH STATEMENT EXECUTE FUNCTION tickwell.index_names();
CREATE TRIGGER name_deletes AFTER DELETE ON tickwell.jobs
    FOR EACH ROW WHEN (OLD.name IS NOT NULL AND OLD.deleted_at IS NULL)
    EXECUTE FUNCTION tickwell.index_names();
CREATE TRIGGER name_changes AFTER UPDATE OF deleted_at ON tickwell.jobs
    FOR EACH ROW
    WHEN (OLD.name IS NOT NULL AND OLD.deleted_at IS NULL AND NEW.deleted_at IS NOT NULL)
    EXECUTE FUNCTION tickwell.index_names();

-- The names of older jobs are added in the background. The ids up to `up_to` are still to be done.
CREATE TABLE tickwell.job_names_lacking (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    up_to     bigint NOT NULL
);
INSERT INTO tickwell.job_names_lacking
SELECT true, max(job_id) FROM tickwell.jobs HAVING max(job_id) IS NOT NULL;
