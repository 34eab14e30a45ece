-- Sign-ins to the console, in the home database. The token itself stays in the browser's cookie.
-- A row outlives its sign-out, because it is also what keeps a sign-in link from working twice.
CREATE TABLE tickwell.sessions (
    session_id  uuid PRIMARY KEY,
    expires_at  timestamptz NOT NULL,
    signed_out  boolean NOT NULL DEFAULT false
);
CREATE INDEX sessions_by_age ON tickwell.sessions (expires_at);
