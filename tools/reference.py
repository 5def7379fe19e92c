"""Writes the manual's reference tables, and the default config, from the code. Run it as `make docs`.

A page names a table with a pair of lines, `<!-- name -->` and `<!-- end -->`, and the rest of it is written by hand.
The meaning of a setting, column, status or notice is the docstring under its field.
"""

import ast
import dataclasses
import enum
import inspect
import itertools
import json
import re
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import click

from kevalcli.cli.main import main
from kevalcli.core import sections, settings
from kevalcli.core.columns import COLUMNS
from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result
from kevalcli.core.status import FailureKind, Status

ROOT = Path(__file__).parents[1]
_FOR_EACH_PROBLEM = (settings.InputOptions, settings.CheckOptions, settings.MeasureOptions, settings.Limits)
_SECTIONS = (sections.BuildSection, sections.TrialSection, sections.ProbeSection)
_PARTS_OF_A_ROW = (Result, Outcome, *_SECTIONS, sections.TimeSection, sections.CostSection)
_TYPES = {bool: "bool", int: "int", float: "float", tuple: "list"}


def meanings(*classes: type) -> dict[str, str]:
    """The docstring under each field that has one, in the order of the source."""
    found = {}
    for cls in classes:
        definition = ast.parse(inspect.getsource(cls)).body[0]
        assert isinstance(definition, ast.ClassDef)
        for field, after in itertools.pairwise(definition.body):
            if isinstance(field, ast.Assign | ast.AnnAssign) and isinstance(after, ast.Expr):
                target = field.target if isinstance(field, ast.AnnAssign) else field.targets[0]
                found[ast.unparse(target)] = " ".join(ast.literal_eval(after.value).split())
    return found


def _require(names: Iterable[str], documented: Iterable[str]) -> None:
    if missing := sorted(set(names) - set(documented)):
        raise SystemExit(f"Write a docstring under the field of {', '.join(missing)}.")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _default(name: str) -> str:
    value = getattr(settings.Settings(), name)
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _settings(*groups: type) -> str:
    described = meanings(*groups)
    _require(settings.Settings().values_of(*groups), described)
    rows = ((f"`{name}`", f"`{_default(name)}`", meaning) for name, meaning in described.items())
    return _table(("setting", "default", "meaning"), rows)


def _columns() -> str:
    """A column shares its row with the reference's figure and the ends of its interval."""
    described, hints = meanings(*_PARTS_OF_A_ROW), typing.get_type_hints(Result)
    families = {name: [name] for name in described if name in COLUMNS}
    for name in COLUMNS:
        if name not in families and (base := re.sub(r"^ref_|_low|_high", "", name)) in families:
            families[base].append(name)
    _require(COLUMNS, itertools.chain(*families.values()))

    def kind(name: str) -> str:
        hint = hints[name]
        return next((_TYPES[t] for t in (typing.get_origin(hint), hint, *typing.get_args(hint)) if t in _TYPES), "text")

    rows = ((", ".join(f"`{n}`" for n in names), kind(base), described[base]) for base, names in families.items())
    return _table(("column", "type", "meaning"), rows)


def _members(kind: type[enum.Enum], header: Sequence[str]) -> str:
    described, members = meanings(kind), [member for member in kind if member.value]
    _require((member.name for member in members), described)
    return _table(header, ((f"`{member.value}`", described[member.name]) for member in members))


def _commands() -> str:
    context, rows = click.Context(main), []
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        assert command is not None
        arguments = [p.make_metavar(context) for p in command.params if isinstance(p, click.Argument)]
        rows.append((f"`{' '.join(['keval', name, *arguments])}`", command.get_short_help_str(100)))
    return _table(("command", "job"), rows)


def default_config() -> str:
    text = "# Every setting at its default. Copy this file and keep the lines that you change.\n"
    for group in (*_FOR_EACH_PROBLEM, settings.RunOptions):
        described = meanings(group)
        text += f"\n# {inspect.getdoc(group)}\n"
        text += "".join(f"{f.name}: {_default(f.name)}  # {described[f.name]}\n" for f in dataclasses.fields(group))
    return text


TABLES: dict[str, Callable[[], str]] = {
    "problem settings": lambda: _settings(*_FOR_EACH_PROBLEM),
    "run settings": lambda: _settings(settings.RunOptions),
    "columns": _columns,
    "statuses": lambda: _members(Status, ("status", "meaning")),
    "failure kinds": lambda: _members(FailureKind, ("kind", "meaning")),
    "notices": lambda: _members(Code, ("code", "what happened, and what to do")),
    "commands": _commands,
}


def current_texts() -> dict[Path, str]:
    """What each file with a generated part should hold."""
    marked = re.compile(r"^<!-- ([\w ]+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/*.md"))}
    texts = {
        path: marked.sub(lambda match: f"<!-- {match[1]} -->\n{TABLES[match[1]]()}<!-- end -->", text)
        for path, text in pages.items()
        if marked.search(text)
    }
    return texts | {ROOT / "kevalcli/configs/default.yaml": default_config()}


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, encoding="utf-8")
