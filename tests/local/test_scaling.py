import pytest

from tickwell.local.scaling import SHRINK_AFTER_S, Scaler, WorkerRange
from tickwell.model.errors import Invalid


def test_workers_are_a_number_or_a_range():
    assert WorkerRange.parse("3") == WorkerRange(3, 3)
    assert WorkerRange.parse("0:8") == WorkerRange(0, 8)


@pytest.mark.parametrize("text", ["", "two", "-1", "1:", ":4", "1:2:3", "4:2", "1:999", "٣"])
def test_a_wrong_number_of_workers_is_refused(text):
    with pytest.raises(Invalid, match="--workers"):
        WorkerRange.parse(text)


def test_it_grows_at_once_and_stays_within_its_bounds():
    scaler = Scaler(WorkerRange(1, 4))

    assert [scaler.size(wanted, now=0) for wanted in (0, 3, 50)] == [1, 3, 4]


def test_it_shrinks_only_to_the_peak_of_the_last_minute():
    scaler = Scaler(WorkerRange(1, 4))
    scaler.size(4, now=0)

    assert scaler.size(2, now=SHRINK_AFTER_S - 1) == 4
    assert scaler.size(0, now=SHRINK_AFTER_S + 1) == 2
    assert scaler.size(0, now=2 * SHRINK_AFTER_S) == 1
