import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwell.targets.secrets import Masker, UnknownSecret, fill, mask, mask_text


def test_references_are_filled_once_and_other_dollars_are_left():
    secrets = {"A": "${secrets.B}", "B": r"\1 b"}
    assert fill("${secrets.A} ${secrets.B} ${HOME}", secrets) == r"${secrets.B} \1 b ${HOME}"


def test_only_the_value_is_quoted():
    assert fill("/a b?k=${secrets.K}", {"K": "x&y"}, quote=quote) == "/a b?k=x%26y"


def test_an_unknown_secret_is_named():
    with pytest.raises(UnknownSecret, match="no secret named 'NOPE'"):
        fill("${secrets.NOPE}", {"A": "a"})


@pytest.mark.parametrize("spell", [str, str.strip, quote, quote_plus, json.dumps])
def test_common_spellings_are_masked(spell):
    value = 'pä ss/"word"\n'
    assert mask_text(f"<{spell(value)}>", {"A": value}).replace('"', "") == "<***>"


def test_overlapping_secrets_leave_no_part_showing():
    assert mask(b"-abcdef-", {"A": "abcd", "B": "cdef"}) == b"-***-"


def test_an_empty_secret_masks_nothing():
    assert mask(b"a b\xff", {"A": "", "B": " "}) == b"a b\xff"


def test_only_the_possible_start_of_a_secret_is_held_back():
    masker = Masker({"A": "hunter2"})
    assert masker.feed(b"a hunter\n") == b"a hunter\n"
    assert masker.feed(b"it is hun") == b"it is "
    assert masker.feed(b"ter2, hun") == b"***, "
    assert masker.feed(b"", last=True) == b"hun"


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    values=st.lists(st.text("ab", min_size=1, max_size=5), min_size=1, max_size=3),
    chunks=st.lists(st.text("abc", max_size=6).map(str.encode), max_size=8),
)
def test_where_a_stream_is_cut_makes_no_difference(values, chunks):
    secrets = {value: value for value in values}
    masker = Masker(secrets)
    streamed = b"".join(map(masker.feed, chunks)) + masker.feed(b"", last=True)
    assert streamed == mask(b"".join(chunks), secrets)
    assert not any(value.encode() in streamed for value in values)
