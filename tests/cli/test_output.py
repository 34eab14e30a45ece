from datetime import UTC, datetime, timedelta

import pytest

from tickwell.cli import output

HOSTILE = "[red]a[/] :smile: \x1b[2J\x9b\r\u202e\udcff"
SHOWN = r"[red]a[/] :smile: \x1b[2J\x9b\r\u202e\udcff"


@pytest.mark.parametrize(
    "show",
    [
        output.say,
        output.note,
        output.complain,
        lambda text: output.print_table(["a", "b"], [[text, output.Styled(text, "red")]]),
        lambda text: output.print_fields({text: text}),
    ],
)
def test_markup_and_escape_codes_show_as_text(capsys, show):
    show(HOSTILE)
    printed = "".join(capsys.readouterr())
    assert SHOWN in printed and printed.replace("\n", "").isprintable()


def test_a_row_in_a_pipe_is_one_whole_line(capsys):
    output.print_table(["Id", "N", "Text"], [["x" * 200, 1200, "one\ntwo " * 50], ["y", None, ""]])
    header, first, second = capsys.readouterr().out.splitlines()
    assert header.split() == ["ID", "N", "TEXT"] and second.split() == ["y", "-"]
    assert first.split()[:4] == ["x" * 200, "1,200", "one", "two"]


@pytest.mark.parametrize("columns, lines", [(60, 4), (30, 2)])
def test_a_terminal_never_cuts_an_id(capsys, monkeypatch, columns, lines):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    output.print_table(["Id", "Text"], [["x" * 35, "word " * 10]])
    printed = capsys.readouterr().out
    assert "x" * 35 in printed and printed.count("word") == 10
    assert len(printed.splitlines()) == lines


@pytest.mark.parametrize(
    "seconds, words",
    [(0, "now"), (59, "in 59s"), (-5400, "1h 30m ago"), (86_400 + 59, "in 1d"), (3600, "in 1h")],
)
def test_a_time_is_said_in_its_two_largest_units(seconds, words):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    assert output.relative(now + timedelta(seconds=seconds), now) == words
