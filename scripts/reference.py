"""Write docs/cli.md and docs/settings.md from the code: python -m scripts.reference"""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from tickwell.cli.main import SECTIONS, load_command
from tickwell.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `python -m scripts.reference` from {}. Edit that, not this. -->"

CLI_INTRODUCTION = """\
# The command line

Look up a command or an option here, or add `--help` to any command:

    tickwell jobs create --help
    tickwell --install-completion    # completes commands, options and job names in your shell
    tickwell --version

Commands find the server [as the Python client does](client.md#connecting). They share these rules:

| Convention | Meaning |
| --- | --- |
| `JOB` | A job's name or id. A deleted job's history is found by its id |
| `DURATION` | `90s`, `10m`, `1h30m`, `7d`; a bare number is seconds |
| `TIME` | `now`, `in 10m`, `2h ago`, `2030-01-05 09:00` or RFC 3339. With no offset it is read in \
the job's zone, and for `--since` and `--until` in UTC |
| `[--team]` | The command takes `--team NAME`: the team that the admin's token acts in, or else \
`default` |
| `[--json]` | The command can print JSON, with the API's field names. Use it in scripts, because \
tables may change |
| Output | Results go to standard output; remarks, warnings and errors to standard error. Control \
characters in names, errors and logs are spelled out, as in `\\x1b` |
| Exit status | 0 for success, 1 for a failure or a refusal, 2 for a wrong command or option |
"""

# The introduction explains these, so a command's usage line only names them.
CONVENTIONS = {
    ("JOB", "The job's name or id."),
    ("--team NAME", "The team that the admin acts in."),
    ("--json", "Print JSON."),
}

SETTINGS_INTRODUCTION = """\
# Settings

To change a setting, set its environment variable and restart the process:

    TICKWELL_RETENTION_DAYS=30 tickwell serve

An empty variable counts as unset. A wrong value stops the process, with a message that names it,
and a misspelt name gets a warning.
Names that end in `_S` are seconds. The data folder is `$XDG_DATA_HOME/tickwell` by default, or else
`~/.local/share/tickwell`.

## Servers
"""

CLIENT_SETTINGS = """
## The command line and the Python client

| Variable | Default | Meaning |
| --- | --- | --- |
| `TICKWELL_URL` | `url` in the config file | The server to talk to. |
| `TICKWELL_TOKEN` | `token` in the config file | The admin's token, or a team's. |

[The Python client](client.md#connecting) says where the config file is.
"""


def cli_page() -> str:
    lines = [NOTICE.format("src/tickwell/cli/"), "", CLI_INTRODUCTION]
    for title, entries in SECTIONS.items():
        lines += [f"## {title}", ""]
        for name in entries:
            lines += [f"### {name}", "", *_describe(name, load_command(name), {})]
    return "\n".join(lines)


def settings_page() -> str:
    docstrings = _docstrings_of_fields(Settings)
    rows = [
        _row(f"`TICKWELL_{name.upper()}`", *_default_and_meaning(field, docstrings[name]))
        for name, field in Settings.model_fields.items()
    ]
    head = [NOTICE.format("src/tickwell/settings.py"), "", SETTINGS_INTRODUCTION]
    table = [_row("Variable", "Default", "Meaning"), _row("---", "---", "---"), *rows]
    return "\n".join([*head, *table, CLIENT_SETTINGS])


PAGES = {"cli.md": cli_page, "settings.md": settings_page}


def _describe(path: str, command: Any, explained: dict[tuple[str, str], str]) -> Iterator[str]:
    """`explained` has the parameters met so far in this group, each with its first command."""
    if subcommands := getattr(command, "commands", None):
        for name, subcommand in subcommands.items():
            yield from _describe(f"{path} {name}", subcommand, explained)
        return
    context = typer.Context(command)
    _options, *arguments = command.collect_usage_pieces(context)
    usage = [re.sub(r"\{(.*)\}\.*", r"\1", argument) for argument in arguments]
    rows: list[str] = []
    repeated: dict[str, list[str]] = {}
    for record in filter(None, (each.get_help_record(context) for each in command.params)):
        form, meaning = parameter = _plain(*record)
        option = re.search(r"--[\w-]+", form)
        if parameter not in CONVENTIONS and parameter not in explained:
            explained[parameter] = path
            rows.append(f"- `{form}`: {_escaped(meaning)}")
        elif option and parameter in CONVENTIONS:
            usage.append(f"[{option[0]}]")
        elif option:
            repeated.setdefault(explained[parameter], []).append(f"`{option[0]}`")

    prose, _, examples = inspect.cleandoc(command.help).partition("\b\n")
    yield from [f"**`{' '.join(['tickwell', path, *usage])}`**", "", prose.strip(), ""]
    if examples:
        yield from [*(f"    {line.strip()}" for line in examples.splitlines()), ""]
    rows += [f"- As in `{first}`: {', '.join(options)}." for first, options in repeated.items()]
    if rows:
        yield from [*rows, ""]


def _plain(form: str, meaning: str) -> tuple[str, str]:
    """Drops an argument's type, which says nothing, and `[required]`, which the usage shows."""
    meaning = " ".join(meaning.split())
    if form.startswith("-"):
        return form, meaning
    return form.partition(" <")[0], meaning.removesuffix(" [required]")


def _docstrings_of_fields(model: type) -> dict[str, str]:
    """pydantic can read them too, but would do so at every start of every role."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        field.target.id: inspect.cleandoc(after.value.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _default_and_meaning(field: FieldInfo, meaning: str) -> tuple[str, str]:
    if get_origin(field.annotation) is Literal:
        choices = ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
        meaning += f" One of {choices}."
    # Where the description gives the default, the value may depend on the machine.
    if field.default_factory or field.default in (None, []) or "by default" in meaning:
        return "", meaning
    return f"`{str(field.default).lower()}`", meaning


def _escaped(help_text: str) -> str:
    """Help is plain text, in which Markdown would take a schedule's stars for emphasis."""
    return re.sub(r"([*<$])", r"\\\1", help_text)


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page(), encoding="utf-8")
