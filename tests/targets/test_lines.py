from types import SimpleNamespace

import pytest

from tickwell.model.target import HttpTarget
from tickwell.targets.lines import Lines


class Sender:
    """Says of the callbacks that have left which are unanswered, and which are opening."""

    def __init__(self):
        self.active, self.opening = set(), set()
        self._lines = Lines(self.active, self.opening.__contains__)

    def add(self, tokens, scheme="http", auth=None, team_id=1, limited=False):
        target = HttpTarget(url=f"{scheme}://a.test", auth=auth).model_dump_json()
        for token in tokens:
            facts = {"fence_token": token, "team_id": team_id, "limited": limited}
            self._lines.join(SimpleNamespace(target_json=target, **facts), None)

    def step(self, now=0):
        taken = [attempt.fence_token for attempt, _ in self._lines.take(now)]
        self.active.update(taken)
        return taken


@pytest.fixture
def sender():
    return Sender()


def test_a_slow_receiver_is_hardly_waited_for(sender):
    sender.add(range(200))
    assert sender.step() == [*range(64)]
    assert sender.step(now=0.004) == [*range(64, 128)]


def test_a_quick_receivers_callbacks_follow_as_others_are_answered_or_turn_out_slow(sender):
    sender.add(range(200))
    sender.step()
    sender.active -= {0, 1}
    assert sender.step() == [64, 65]
    assert sender.step(now=0.01) == []
    assert sender.step(now=0.02) == [*range(66, 130)]


def test_over_tls_any_receiver_is_waited_for(sender):
    sender.add(range(200), "https")
    sender.step()
    assert sender.step(now=0.01) == []
    assert sender.step(now=0.02) == [*range(64, 128)]


def test_handshakes_that_take_their_time_set_off_no_more_handshakes(sender):
    sender.add(range(200), "https")
    sender.opening.update(sender.step())
    assert sender.step(now=0.1) == []
    sender.opening.clear()
    assert sender.step(now=0.11) == []
    assert sender.step(now=0.12) == [*range(64, 128)]


def test_handshakes_that_never_end_hold_the_line_only_for_a_moment(sender):
    sender.add(range(200), "https")
    sender.opening.update(sender.step())
    assert sender.step(now=0.2) == [*range(64, 128)]


def test_teams_divide_the_fresh_callbacks_and_each_has_one_at_least(sender):
    for team_id in range(100):
        sender.add([team_id, 100 + team_id], team_id=team_id)
    assert sender.step() == [*range(100)]


def test_a_herd_holds_up_no_other_team_no_limit_and_no_identity_token(sender):
    sender.add(range(100), "https")
    sender.opening.update(sender.step())
    sender.add([100], team_id=2)
    sender.add([101], limited=True)
    sender.add(range(200, 300), "https", auth={"type": "oidc", "audience": "a"})
    assert sender.step() == [101, *range(200, 208), 100]
