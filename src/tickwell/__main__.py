"""`python -m tickwell`, which is how `serve` starts its roles."""

from tickwell.cli.main import main

main()
