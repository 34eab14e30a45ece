"""The load: steady cron jobs, a stream of one-off jobs, and owners who keep changing them.

Each team has one user, who repeats a call until it is answered. Changes name the version that they
expect, so a try that was given up cannot take effect after a later call.
"""

import itertools
import math
import random
import time
from collections import defaultdict

from tests.chaos.history import Call, Era, Every, Freeze, Job, Once, Pause
from tests.chaos.installation import AGENT_POOL, LEASE_S
from tests.chaos.limits import HERD_CAP, LIMITS
from tests.support.deployment import stamp

CAPS = {"ants": 200, "bees": 200, "capped": 5, "herd": HERD_CAP, "flood": 1000}
"""The herd's receiver takes its time, which shows the cap. The flood's answers at once."""
AGENTS = {"ants": 2, "bees": 1}
"""Their pools have the same name."""

_PERIODS = (1, 1, 2, 3, 5)
# Enough in one second for workers to reserve them, also when three shards divide them.
_HERD, _HERD_PERIOD = 240, 10
_HERD_TEAMS = ("herd", "flood")
_ONE_OFF_SHARE = 0.05
_BETWEEN_ACTIONS_S = 0.2
_BETWEEN_FREEZES_S = 15

# Changes fall on these few jobs, so that they meet each other.
_MANNERS = ("quick", "slow", "flaky")
_POLICIES = (("all", "allow"), ("once", "allow"), ("skip", "skip"), ("all", "queue"))
_POOLS = ("default", AGENT_POOL)
# A receiver that is down or silent costs a retry.
_REPORTING = {"heartbeat_s": LEASE_S, "max_retries": 100, "retry_backoff_s": 0.05}


class User:
    def __init__(self, team, api, receiver, history, seed, rate, flood):
        """`rate` is a steady team's ticks a second, and `flood` the jobs of the team so named."""
        self._team = team
        self._api = api
        self._receiver = receiver
        self._history = history
        self._random = random.Random(f"{seed} {team}")
        self._rate = rate if team in AGENTS else 0
        self._flood = flood
        self._numbers = itertools.count()
        self._restless = []
        self._freezes = defaultdict(list)
        self._to_lift = None
        self._one_offs = []
        self._one_offs_made_until = math.inf
        self.changes = 0

    def set_up(self):
        team = {"name": self._team, "max_concurrent": CAPS[self._team], "allow_commands": True}
        self._api.call("POST", "/v1/teams", json=team, expect=[409])
        if self._team == "capped":
            self._restless = self._create([self._cron("brief") for _ in range(12)])
            return
        if self._team in _HERD_TEAMS:
            manner, size = (
                ("crowding", _HERD) if self._team == "herd" else ("flooding", self._flood)
            )
            self._create([self._cron(manner) for _ in range(size)])
            self._restless = self._create([self._cron(manner) for manner in _MANNERS * 4])
            return
        steady, rate = [self._draft("command", Every(3, 0), pool=pool) for pool in _POOLS], 0
        steady += [self._draft("reporting", Every(2, 0), pool=pool) for pool in _POOLS]
        while rate < self._rate * (1 - _ONE_OFF_SHARE):
            steady.append(self._cron("quick"))
            rate += 1 / steady[-1][1].period
        for name, limit in LIMITS.items():
            self._api.call("PUT", f"/v1/limits/{name}", self._team, json=limit)
            steady += [self._draft(name, Every(5, 0), pool=pool) for pool in _POOLS * 3]
        self._create(steady)
        self._restless = self._create(
            [self._cron(manner, *policies) for manner in _MANNERS for policies in _POLICIES]
            + [self._cron("slow", *policies, pool=AGENT_POOL) for policies in _POLICIES]
            + [self._cron("flaky", pool=AGENT_POOL), self._cron("quick", pool=AGENT_POOL)]
            + [self._cron("reporting"), self._cron("reporting", "skip", "skip")]
        )
        self._one_offs_made_until = time.time()

    def work(self, done):
        actions = [self._pause, self._edit, self._cancel, self._replace, self._move_one_off]
        actions.append(self._freeze)
        # A change recalls reserved runs, so a restless flood would hardly ever keep any.
        while not done.wait(_BETWEEN_ACTIONS_S * (25 if self._team == "flood" else 1)):
            self._make_one_offs()
            self._random.choices(actions, weights=[3, 3, 4, 1, 2, 1])[0]()
            self._resume(longer_than_s=self._random.uniform(0.5, 12))
        self._resume(longer_than_s=-math.inf)

    def _make_one_offs(self):
        now = time.time()
        if now - self._one_offs_made_until < 1:
            return
        count = math.ceil((now - self._one_offs_made_until) * self._rate * _ONE_OFF_SHARE)
        self._one_offs_made_until = now
        manners = self._random.choices(_MANNERS, weights=[8, 1, 1], k=count)
        self._one_offs = self._create(
            [self._draft(each, Once(int(now) + self._random.randint(-1, 8))) for each in manners]
        )

    def _pause(self):
        job = self._random.choice(self._restless)
        if not job.paused:
            job.pauses.append(Pause(self._change(job, "POST", ":pause")))

    def _resume(self, longer_than_s):
        for job in self._restless:
            if job.paused and time.time() - job.pauses[-1].began.answered > longer_than_s:
                job.pauses[-1] = job.pauses[-1]._replace(ended=self._change(job, "POST", ":resume"))

    def _freeze(self):
        """The jobs of one manner, now or soon. Half of the freezes are lifted early."""
        if self._to_lift:
            (freezes, freeze_id), self._to_lift = self._to_lift, None
            _, call = self._call("DELETE", f"/v1/freezes/{freeze_id}", expect=[404])
            freezes[-1] = freezes[-1]._replace(lifted=call)
            return
        manner, now = _manner(self._random.choice(self._restless)), int(time.time())
        freezes = self._freezes[manner]
        if freezes and now < freezes[-1].until + _BETWEEN_FREEZES_S:
            return
        since = now + self._random.choice([0, 2])
        until = since + self._random.randint(3, 8)
        body = {"labels": {"manner": manner}, "from": stamp(since), "until": stamp(until)}
        # After an outage its end may have passed.
        answer, call = self._call("POST", "/v1/freezes", json=body, expect=[422])
        freezes.append(Freeze(since, until, call if answer.is_success else Call(call.sent, until)))
        if answer.is_success and self._random.random() < 0.5:
            self._to_lift = freezes, answer.json()["freeze_id"]

    def _edit(self):
        job = self._random.choice(self._restless)
        self._retime(job, self._schedule(job.overlap))

    def _move_one_off(self):
        if self._one_offs:
            job = self._one_offs.pop()
            if self._random.random() < 0.3:
                self._delete(job)
            else:
                self._retime(job, Once(job.eras[-1].timing.at + self._random.randint(1, 5)))

    def _cancel(self):
        job, state = self._random.choice(self._restless), self._random.choice(["queued", "running"])
        runs = self._api.get(f"/v1/jobs/{job.job_id}/runs", self._team, state=state)["runs"]
        if runs and (run_id := self._random.choice(runs)["run_id"]) not in self._history.cancels:
            answer, call = self._call("POST", f"/v1/runs/{run_id}:cancel", expect=[404, 409])
            self._history.cancels[run_id] = call.answered if answer.is_success else math.inf

    def _replace(self):
        job = self._restless.pop(self._random.randrange(len(self._restless)))
        self._delete(job)
        self._restless += self._create(
            [self._cron(_manner(job), job.catch_up, job.overlap, job.pool)]
        )

    def _delete(self, job):
        _, job.deleted = self._call("DELETE", f"/v1/jobs/{job.job_id}", expect=[404])

    def _retime(self, job, timing):
        if timing != job.eras[-1].timing:
            job.eras.append(Era(timing, self._change(job, "PATCH", json=timing.fields())))

    def _change(self, job, method, verb="", **options):
        """A 412 says that an earlier try went through: nobody else changes the job."""
        path, version = f"/v1/jobs/{job.job_id}{verb}", {"If-Match": f'"{job.version}"'}
        _, call = self._call(method, path, headers=version, expect=[412], **options)
        job.version += 1
        return call

    def _create(self, drafts):
        for batch in (drafts[start : start + 1000] for start in range(0, len(drafts), 1000)):
            specs = [self._spec(job) | timing.fields() for job, timing in batch]
            answer, call = self._call("POST", "/v1/jobs:batchCreate", json={"jobs": specs})
            for (job, timing), made in zip(batch, answer.json()["jobs"], strict=True):
                job.job_id, job.eras = made["job_id"], [Era(timing, call)]
                self._history.jobs[job.key] = job
        return [job for job, _ in drafts]

    def _call(self, method, path, **options):
        sent = time.time()
        answer = self._api.call(method, path, self._team, **options)
        self.changes += 1
        return answer, Call(sent, time.time())

    def _cron(self, manner, catch_up="all", overlap="allow", pool="default"):
        return self._draft(manner, self._schedule(overlap), catch_up, overlap, pool=pool)

    def _schedule(self, overlap):
        """Runs that go one at a time must be able to keep up."""
        if self._team in _HERD_TEAMS:
            return Every(
                self._random.choice((1, 2)) * _HERD_PERIOD if self._restless else _HERD_PERIOD, 0
            )
        period = self._random.choice((4, 5, 6) if overlap == "queue" else _PERIODS)
        return Every(period, self._random.randrange(period))

    def _draft(self, manner, timing, *policies, pool="default"):
        key = f"{self._team}-{next(self._numbers)}-{manner}"
        return Job(key, self._team, *policies, pool=pool, freezes=self._freezes[manner]), timing

    def _spec(self, job):
        return {
            "target": self._receiver.target(_manner(job)),
            "limit": _manner(job) if _manner(job) in LIMITS else None,
            "labels": {"manner": _manner(job)},
            "args": job.key,
            "idempotency_key": job.key,
            "catch_up": job.catch_up,
            "overlap": job.overlap,
            # No outage of a round is an excuse to skip a tick, or to give a run up.
            "grace_s": 86400,
            "timeout_s": 3600,
            "retry_backoff_s": 1,
            "pool": job.pool,
        } | (_REPORTING if _manner(job) == "reporting" else {})


def _manner(job):
    return job.key.rpartition("-")[2]
