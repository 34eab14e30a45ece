"""The faults. Each strikes, lasts a while, and mends what it broke before it returns.

A fault is a function of the installation and a seeded generator. It returns False if it found
nothing to strike, and is then not counted. To add one, put it in FAULTS.
"""

import contextlib
import signal
import time
from functools import partial

from tests.chaos.installation import LEASE_S
from tests.support.proxy import Proxy, Trap

_TRAP_PATIENCE_S = 6


def _linger(random, at_most_s=2.5 * LEASE_S):
    """Sometimes less than a lease, and sometimes more."""
    time.sleep(random.uniform(0.2, at_most_s))


def kill(_, random, role):
    role.process.kill()
    _linger(random, 2)
    role.start()


def restart(installation, _, role):
    if status := role.process.stop():
        installation.exits.append(
            f"{role.name} stopped with {status}:\n{role.process.output[-2000:]}"
        )
    role.start()


def freeze(_, random, role):
    with role.frozen():
        _linger(random)


def cut(_, random, role):
    with role.cut_off():
        _linger(random)


def stall(_, random, role):
    with role.cut_off(Proxy.stall):
        _linger(random)


def skew_clock(installation, random, role):
    """It stays wrong until the next step, so that other faults meet it."""
    installation.set_clock(role, random.choice([-1, 1]) * random.choice([2, 45, 600]))


@contextlib.contextmanager
def _about_to_commit(role, lose=None):
    """Catch the role inside a transaction, with all its locks taken. Yields whether that worked."""
    trap = Trap(b"COMMIT\0")
    for proxy in role.proxies:
        proxy.trap = trap
    try:
        yield trap.sprung.wait(_TRAP_PATIENCE_S)
    finally:
        trap.release(lose)


def freeze_in_transaction(installation, random, role):
    with _about_to_commit(role) as caught:
        if caught:
            freeze(installation, random, role)
    return caught


def kill_in_transaction(_, __, role):
    with _about_to_commit(role, lose="message") as caught:
        if caught:
            role.process.kill()
    if caught:
        role.start()
    return caught


def lose_commits(_, random, role):
    """The role cannot tell a commit that never arrived from one whose answer was lost."""
    lost = 0
    for _ in range(3):
        time.sleep(random.uniform(0, 0.5))
        with _about_to_commit(role, lose=random.choice(["message", "answer"])) as caught:
            lost += caught
    return lost > 0


def restart_postgres(_, random, pair):
    pair.primary.stop()
    _bring_back(pair, random)


def crash_postgres(_, random, pair):
    pair.primary.kill()
    _bring_back(pair, random)


def _bring_back(pair, random):
    _linger(random, 3)
    pair.primary.start()
    pair.wait_until_synchronous()


def fail_over(_, random, pair, *, frozen):
    if frozen:
        pair.primary.send(signal.SIGSTOP)
    else:
        pair.primary.kill()
    _linger(random, 3)
    pair.promote()
    _linger(random, 5)
    pair.rebuild_standby()


def delete_queue_rows(_, random, pair):
    state = random.choice(["state = 'running'", "state <> 'running'", "true"])
    return "DELETE 0" not in pair.primary.sql(
        f"""
        DELETE FROM tickwell.queue WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM tickwell.queue WHERE {state}
            ORDER BY random() LIMIT {random.choice([5, 50, 500])} FOR UPDATE SKIP LOCKED
        ))
        """
    )


def kill_etcd(_, random, etcd, *, leader_only):
    (etcd.leader() if leader_only else etcd).kill()
    _linger(random)
    etcd.start()


def stop_log_store(_, random, store):
    store.stop()
    _linger(random)
    store.start()


def _on(parts, strike, **options):
    """The fault of striking one of `parts(installation)`, once no other fault holds it."""

    def fault(installation, random):
        if not (choices := [part for part in parts(installation) if part]):
            return False
        part = random.choice(choices)
        with installation.locks[part]:
            if part in installation.deployment.roles:
                installation.revive(part)
            return strike(installation, random, part, **options)

    return fault


def _roles(kind, installation):
    return installation.deployment.of_kind(kind)


def _databases(installation):
    return installation.databases.values()


_OF_ROLES = (
    *(kill, restart, freeze, cut, stall, skew_clock),
    *(freeze_in_transaction, kill_in_transaction, lose_commits),
)

FAULTS = {
    f"{kind}-{strike.__name__.replace('_', '-')}": _on(partial(_roles, kind), strike)
    for kind in ("api", "scheduler", "worker")
    for strike in _OF_ROLES
} | {
    "postgres-restart": _on(_databases, restart_postgres),
    "postgres-crash": _on(_databases, crash_postgres),
    "failover-dead": _on(_databases, fail_over, frozen=False),
    "failover-frozen": _on(_databases, fail_over, frozen=True),
    "queue-delete-rows": _on(_databases, delete_queue_rows),
    "etcd-kill-leader": _on(lambda it: [it.etcd], kill_etcd, leader_only=True),
    "etcd-kill-all": _on(lambda it: [it.etcd], kill_etcd, leader_only=False),
    "log-store-stop": _on(lambda it: [it.log_store], stop_log_store),
}
