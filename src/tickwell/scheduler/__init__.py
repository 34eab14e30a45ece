"""The scheduler: it turns ticks into runs, and does the upkeep."""
