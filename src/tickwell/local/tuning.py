"""The private PostgreSQL's configuration: durable, and sized for 100,000 runs in one second."""

import os
from pathlib import Path

_MB = 2**20
_HEADER = "# Written anew at every start. Put settings of your own in postgresql.auto.conf.\n"


def configuration(memory: int) -> str:
    """The text of postgresql.conf, for a machine with this many bytes of memory."""
    settings = {
        "fsync": "on",
        "timezone": "UTC",
        "log_timezone": "UTC",
        "max_connections": 400,
        "shared_buffers": f"{min(max(memory // 8 // _MB, 128), 2048)}MB",
        "effective_cache_size": f"{memory // 2 // _MB}MB",
        "work_mem": "16MB",
        "random_page_cost": 1.1,
        # A burst should neither wait for room in the log nor set off a checkpoint.
        "wal_buffers": "64MB",
        "min_wal_size": "256MB",
        "max_wal_size": "4GB",
        "checkpoint_timeout": "10min",
        "log_checkpoints": "off",
        # Every statement is short: compiling it or starting helpers costs more than running it.
        "jit": "off",
        "max_parallel_workers_per_gather": 0,
        # The queue fills and empties within seconds, and dead rows slow every claim.
        "autovacuum_naptime": "10s",
        "autovacuum_vacuum_cost_limit": 2000,
        # A burst sets off ANALYZE, and the hot plans do not rest on statistics.
        "default_statistics_target": 10,
    }
    return _HEADER + "".join(f"{name} = '{value}'\n" for name, value in settings.items())


def usable_memory() -> int:
    """The machine's memory in bytes, or the container's limit if that is less."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return physical
