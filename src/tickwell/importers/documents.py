"""YAML or JSON text as nodes, forgiving two slips that have only one meaning."""

import json
import re
from collections.abc import Iterator

import yaml

from tickwell.importers.node import Node
from tickwell.importers.source import Source
from tickwell.importers.tree import MAX_DEPTH, Event, TreeBuilder, Unreadable

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_BARE_SCHEDULE = re.compile(
    r"""
    ( [ \t-]*+ schedule: [ \t]++ )
    ( (?: \*(?=[ \t/,]) | @ ) [^\s']*+ (?: [ \t]++ [^\s#'] [^\s']*+ )*+ )  # Never a real alias.
    ( \s*+ (?: \#.* )? )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def read_documents(source: Source) -> list[Node]:
    """The file's documents. What is wrong is noted in `source`."""
    try:
        documents, errors = _parse_json(source) if _is_json(source) else _parse_yaml(source)
    except Unreadable as error:
        documents, errors = [], [(error.line, str(error))]
    for line, message in errors:
        source.error(line, message)
    return documents


def _is_json(source: Source) -> bool:
    """JSON is nearly YAML, but libyaml refuses the way it escapes an emoji."""
    try:
        json.loads(source.text, parse_int=str)
    except RecursionError:
        raise Unreadable(
            1, f"nested too deep: the limit for a file is {MAX_DEPTH} levels"
        ) from None
    except json.JSONDecodeError as error:
        if source.name.lower().endswith(".json"):
            where = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise Unreadable(error.lineno, f"not valid JSON: {where}") from None
        return False
    return True


def _parse_json(source: Source) -> tuple[list[Node], list[tuple[int, str]]]:
    builder = TreeBuilder(source)
    return builder.build(_json_events(source.text)), builder.errors


def _json_events(valid_json: str) -> Iterator[Event]:
    """The json module tells no lines, so walk the tokens of the text that it has accepted."""
    line = 1
    for match in _JSON_TOKEN.finditer(valid_json):
        token = match[0]
        if token == "\n":
            line += 1
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, implicit=True), line
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, implicit=True), line
        elif token in ("}", "]"):
            yield yaml.CollectionEndEvent(), line
        elif token in ("NaN", "Infinity", "-Infinity"):
            raise Unreadable(line, f"not valid JSON: it has no {token}")
        elif token[0] == '"':
            text = json.loads(token) if "\\" in token else token[1:-1]
            yield yaml.ScalarEvent(None, None, (False, True), text, style='"'), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


def _parse_yaml(source: Source) -> tuple[list[Node], list[tuple[int, str]]]:
    lines = source.text.split("\n")
    mends = _mends(lines)
    while True:
        mended = [mends.get(index, line) for index, line in enumerate(lines)]
        builder, in_text = TreeBuilder(source), set[int]()
        documents = builder.build(_yaml_events(mended, in_text))
        if not in_text & mends.keys():
            return documents, builder.errors
        # Those lines were inside a long string, such as a script, which is not ours to mend.
        mends = {index: line for index, line in mends.items() if index not in in_text}


def _mends(lines: list[str]) -> dict[int, str]:
    """New text by line index, for an unquoted `*/5 * * * *` and for indentation with tabs."""
    # Beside lines that start with spaces, a tab's width would be a guess.
    tabs_only = not any(line.startswith(" ") and line.strip() for line in lines)
    mends = {}
    for index, line in enumerate(lines):
        if match := _BARE_SCHEDULE.fullmatch(line):
            line = mends[index] = f"{match[1]}'{match[2]}'{match[3]}"
        if line.startswith("\t") and (tabs_only or line.lstrip()[:1] in ("", "#")):
            rest = line.lstrip("\t")
            mends[index] = "  " * (len(line) - len(rest)) + rest
    return mends


def _yaml_events(lines: list[str], in_text: set[int]) -> Iterator[Event]:
    """Also fills `in_text` with the indexes of lines that continue a string."""
    text = "\n".join(lines)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise Unreadable(line, f"contains the control character {control[0]!r}: remove it")
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            start, end = event.start_mark, event.end_mark
            assert start and end, "a parser marks every event"
            if end.line > start.line and isinstance(event, yaml.ScalarEvent):
                in_text.update(range(start.line + 1, end.line + bool(end.column)))
            yield event, start.line + 1
    except yaml.MarkedYAMLError as error:
        raise _explain(error, lines) from None


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> Unreadable:
    unclosed = "end of stream" in str(error.problem) or "simple key" in str(error.context)
    mark = error.context_mark if unclosed else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    line = lines[index]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        mend = ": indent with spaces, not tabs"
    elif line.startswith("```"):
        mend = ": remove the Markdown fence"
    elif any("\N{NO-BREAK SPACE}" in near for near in lines[max(index - 1, 0) : index + 1]):
        mend = ": there is a no-break space here or just above; retype it as a plain space"
    elif re.search(r"[:,\[-]\s+[*@%`]", line) or "mapping values" in str(error.problem):
        mend = ": check the indentation, and quote a value that starts with * or @ or holds a colon"
    else:
        mend = ""
    cause = " ".join(filter(None, (error.problem, error.context)))
    return Unreadable(index + 1, f"not valid YAML ({cause}){mend}")
