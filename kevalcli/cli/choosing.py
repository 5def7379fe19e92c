"""The argument and the options with which `score`, `report` and `export` choose runs, entrants and problems."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from kevalcli.report.field import Field

_Command = TypeVar("_Command", bound=Callable[..., Any])

_OPTIONS = (
    click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path)),
    click.option(
        "--group-by",
        type=click.Choice(["entrant", "folder", "run"]),
        help="Who competes: the recorded entrants, each folder of submissions, or each run.",
    ),
    click.option("--name", "names", multiple=True, metavar="NAME=GLOB", help="Rename entrants, or join them."),
    click.option("--entrant", "entrants", multiple=True, metavar="NAME", help="Only this entrant: a name or a glob."),
    click.option("--level", "levels", type=int, multiple=True, metavar="N", help="Only this level."),
    click.option("--only", multiple=True, metavar="PROBLEM", help="Only this problem: a name, a glob or L1/20-29."),
    click.option("--attempted", is_flag=True, help="Only the problems that some entrant has a file for."),
)

min_own_share = click.option(
    "--min-own-share",
    type=click.FloatRange(0, 1),
    default=0.05,
    metavar="SHARE",
    help="The share of GPU time from which a file's own kernels count as doing the work.  [0.05]",
)


def options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def field_of(runs: tuple[Path, ...], **choices: Any) -> "Field":
    from kevalcli.report.field import Field
    from kevalcli.report.selection import Selection

    return Field.read(runs, Selection(**choices))
