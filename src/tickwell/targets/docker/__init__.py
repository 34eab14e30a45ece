"""Container jobs on a Docker engine."""
