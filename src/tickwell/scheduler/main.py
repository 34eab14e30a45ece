"""`tickwell scheduler`: its loops, and how they start and end."""

import asyncio
import time
from functools import partial

import structlog

from tickwell.logs.store import LogStore
from tickwell.loops import Loops, new_process_id
from tickwell.scheduler.buckets import BucketShare
from tickwell.scheduler.erasing import ERASE_EVERY_S, erase_due
from tickwell.scheduler.firing import HERDS_EVERY_S, POLL_S, Firer
from tickwell.scheduler.isolation import TURNS_EVERY_S, give_turns
from tickwell.scheduler.monitoring import start_monitoring
from tickwell.scheduler.reaper import REAP_EVERY_S, STALLS_EVERY_S, Reaper
from tickwell.scheduler.retention import RETENTION_EVERY_S, retain_logs, retain_shard
from tickwell.scheduler.sharding import start_sharding
from tickwell.scheduler.troubles import judge_deadlines
from tickwell.scheduler.upkeep import UPKEEP_EVERY_S, keep_up
from tickwell.settings import Settings
from tickwell.store.db import partitions
from tickwell.store.db.database import Database
from tickwell.store.jobs import calendar_jobs
from tickwell.store.sharding import freeze_copies
from tickwell.topology import follow_shards, open_cluster

log = structlog.get_logger()

_NEGLECTED_EVERY_S = 5
_MEND_EVERY_S = 15
_FIRING_STALLED_S = 30


async def run_scheduler(settings: Settings, stop: asyncio.Event) -> None:
    scheduler_id = new_process_id()
    async with open_cluster(settings) as cluster:
        # After a long stop, today may have no partition yet.
        await partitions.keep_ahead(cluster.home)
        share = BucketShare(cluster, scheduler_id, settings)
        firers: dict[Database, Firer] = {}

        def serve_shard(loops: Loops, shard: Database) -> None:
            firer = firers[shard] = Firer(shard, lambda: share.buckets)
            reaper = Reaper(cluster, shard, settings.heartbeat_s)
            retain = partial(retain_shard, shard, settings)
            loops.start("firing", firer.fire_due, every_s=POLL_S)
            loops.start("neglected", firer.fire_neglected, every_s=_NEGLECTED_EVERY_S)
            loops.start("herds", firer.spot_herds, every_s=HERDS_EVERY_S)
            loops.start("reaper", reaper.reap, every_s=REAP_EVERY_S)
            loops.start("loans", reaper.end_loans, every_s=REAP_EVERY_S)
            loops.start("stalls", reaper.end_stalls, every_s=STALLS_EVERY_S)
            loops.start("mending", reaper.mend, every_s=min(_MEND_EVERY_S, settings.lease_s))
            loops.start("upkeep", partial(keep_up, shard), every_s=UPKEEP_EVERY_S)
            loops.start("deadlines", partial(judge_deadlines, shard), every_s=1)
            loops.start("retention", retain, every_s=RETENTION_EVERY_S)
            if shard is not cluster.home:
                copy = partial(freeze_copies.copy_freezes, cluster.home, shard)
                loops.start("freezes", copy, every_s=freeze_copies.COPY_EVERY_S)

        def scheduling_works() -> bool:
            recently = time.monotonic() - _FIRING_STALLED_S
            return all(
                s in firers and firers[s].worked_at > recently for s in cluster.shards.values()
            )

        async with Loops(settings.liveness_file) as loops:
            share.start(loops)
            follow_shards(cluster, loops, serve_shard)
            loops.start("isolation", partial(give_turns, cluster), every_s=TURNS_EVERY_S)
            loops.start("log retention", partial(retain_logs, cluster, settings), every_s=3600)
            loops.start("calendars", partial(calendar_jobs.finish_an_edit, cluster), every_s=5)
            erase = partial(erase_due, cluster, LogStore.open(settings))
            loops.start("erasing", erase, every_s=ERASE_EVERY_S)
            start_sharding(loops, cluster, scheduler_id, settings.lease_s)
            start_monitoring(loops, cluster, settings, scheduling_works)
            log.info("scheduler started", scheduler_id=scheduler_id)
            await stop.wait()
        await share.release()
