"""The `tickwell` command: a file per noun. Heavy imports stay inside functions."""
