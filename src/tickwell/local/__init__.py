"""What `tickwell serve` adds to the roles: a private PostgreSQL, keys and supervision."""
