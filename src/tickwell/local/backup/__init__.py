"""`tickwell backup` and `tickwell restore`, on pg_dump and pg_restore."""
