"""libcurl's multi handles: one for all teams, and one for each team whose name look-ups hang.

A multi handle has 20 threads for look-ups, and a look-up keeps its thread even after its callback
has timed out. So a team that is taking them all gets the handle to itself, and the others move on
to a new one.
"""

import select
import time
from collections import Counter, deque

import pycurl

from tickwell.targets.transfer import Transfer

_HANGS_AFTER_S = 0.1
_MOST_HANGING = 10
_ABANDONED_HANGS_S = 60
_CLOSE_AFTER_S = 600
_EVENTS = {
    pycurl.POLL_NONE: 0,
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}


class _Multi:
    """Only sockets that are ready are served: libcurl's own `perform` reads from every one."""

    def __init__(self, connections: int) -> None:
        self.transfers = 0
        self.used_at = 0.0
        self._sockets = select.poll()
        self.handle = pycurl.CurlMulti()
        self.handle.setopt(pycurl.M_MAXCONNECTS, connections)
        self.handle.setopt(pycurl.M_SOCKETFUNCTION, self._watch)

    def perform(self) -> None:
        act = self.handle.socket_action
        act(pycurl.SOCKET_TIMEOUT, 0)
        for socket, _ in self._sockets.poll(0):
            act(socket, 0)

    def _watch(self, what: int, socket: int, *_: object) -> None:
        if what == pycurl.POLL_REMOVE:
            self._sockets.unregister(socket)
        else:
            self._sockets.register(socket, _EVENTS[what])


class Multis:
    def __init__(self, connections: int) -> None:
        self.looking_up: dict[Transfer, float] = {}
        """Each transfer that awaits an address enters itself, with the time."""
        self._connections = connections
        self._shared = _Multi(connections)
        self._own: dict[int, _Multi] = {}
        self._of: dict[Transfer, _Multi] = {}
        self._abandoned: deque[tuple[int, float]] = deque(maxlen=_MOST_HANGING)

    def add(self, transfer: Transfer) -> None:
        multi = self._own.get(transfer.attempt.team_id, self._shared)
        multi.handle.add_handle(transfer.curl)
        multi.transfers += 1
        self._of[transfer] = multi

    def remove(self, transfer: Transfer) -> None:
        multi = self._of.pop(transfer)
        multi.handle.remove_handle(transfer.curl)
        multi.transfers -= 1
        if (began := self.looking_up.pop(transfer, None)) and multi is self._shared:
            self._abandoned.append((transfer.attempt.team_id, began))

    def perform(self) -> tuple[list[pycurl.Curl], list[tuple[pycurl.Curl, int, str]]]:
        """Move all transfers on. Returns those that are done, and those that have failed."""
        now = time.monotonic()
        if len(self.looking_up) + len(self._abandoned) >= _MOST_HANGING:
            self._set_apart(now)
        done, failed = [], []
        for team_id, multi in [(0, self._shared), *self._own.items()]:
            if multi.transfers:
                multi.used_at = now
                multi.perform()
                _, its_done, its_failed = multi.handle.info_read()
                done += its_done
                failed += its_failed
            elif team_id and now > multi.used_at + _CLOSE_AFTER_S:
                self._own.pop(team_id).handle.close()
        return done, failed

    def close(self) -> None:
        for multi in (self._shared, *self._own.values()):
            multi.handle.close()

    def _set_apart(self, now: float) -> None:
        while self._abandoned and self._abandoned[0][1] < now - _ABANDONED_HANGS_S:
            self._abandoned.popleft()
        waiting = [each for each in self.looking_up if self._of[each] is self._shared]
        look_ups = [*self._abandoned, *((e.attempt.team_id, self.looking_up[e]) for e in waiting)]
        hanging = Counter(team_id for team_id, began in look_ups if began < now - _HANGS_AFTER_S)
        if hanging.total() < _MOST_HANGING:
            return
        [(worst, _)] = hanging.most_common(1)
        self._own[worst], self._shared = self._shared, _Multi(self._connections)
        self._own[worst].used_at = now
        self._own[worst].handle.setopt(pycurl.M_MAXCONNECTS, self._connections // 10 + 1)
        self._abandoned.clear()
        for transfer in waiting:
            if transfer.attempt.team_id != worst:  # It has sent nothing yet.
                self.remove(transfer)
                self.add(transfer)
