-- People, tokens' roles and expiry, and the keys of identity tokens. In the home database only.

ALTER TABLE tickwell.tokens
    DROP CONSTRAINT tokens_role_check,
    ADD CONSTRAINT tokens_role_check
        CHECK (role IN ('viewer', 'editor', 'owner', 'metrics', 'agent')),
    ADD created_by    text,
    ADD expires_at    timestamptz,
    ADD last_used_at  timestamptz,  -- to the minute
    -- The team has been alerted that the token is about to expire.
    ADD warned        boolean NOT NULL DEFAULT false,
    -- An agent's token names its pool. Elsewhere that pool is stored as agent:NAME/TEAM_ID.
    ADD pool          text,
    ADD CHECK ((role = 'agent') = (pool IS NOT NULL));

-- The role that a group of the company's provider gives in a team.
CREATE TABLE tickwell.team_groups (
    team_id     integer NOT NULL REFERENCES tickwell.teams,
    group_name  text COLLATE "C" NOT NULL,
    role        text NOT NULL CHECK (role IN ('viewer', 'editor', 'owner')),
    PRIMARY KEY (team_id, group_name)
);
CREATE INDEX team_groups_by_group ON tickwell.team_groups (group_name);

-- Who signed in through the provider, as it described them then. Null for a sign-in by token.
ALTER TABLE tickwell.sessions
    ADD subject  text,
    ADD person   text,
    ADD groups   text[],
    ADD CHECK (num_nulls(subject, person, groups) IN (0, 3));

-- The keys of callbacks' identity tokens. All are published, and only the current one signs.
--   next      waits, so that receivers know it before it is used
--   current   signs
--   retired   stays until the tokens that it signed have expired
CREATE TABLE tickwell.issuer_keys (
    key_id       text COLLATE "C" PRIMARY KEY,
    serial       integer GENERATED ALWAYS AS IDENTITY,
    state        text NOT NULL CHECK (state IN ('next', 'current', 'retired')),
    public_key   text NOT NULL,  -- a JWK
    private_key  bytea,          -- encrypted PEM
    since        timestamptz NOT NULL DEFAULT tickwell.now(),
    CHECK ((state = 'retired') = (private_key IS NULL))
);
CREATE UNIQUE INDEX issuer_keys_in_use ON tickwell.issuer_keys (state) WHERE state <> 'retired';
