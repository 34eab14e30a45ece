"""The worker: it claims runs, starts their targets and records the results."""
