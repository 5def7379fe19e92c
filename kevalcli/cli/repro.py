"""`keval repro`."""

import ast
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kevalcli.cli import options
from kevalcli.core.errors import UsageError

if TYPE_CHECKING:
    from kevalcli.core.sources import Problem
    from kevalcli.store import Run


@click.command("repro")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("submission")
@click.option("--workload", metavar="NAME", help="Repeat this workload's failure, in place of the row's first.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="repro.py",
    help="The script.  [repro.py]",
)
@options.problems
def command(run: Path, submission: str, workload: str | None, output: Path, problems: str | None) -> None:
    """Write a script that repeats a failure without keval.

    It draws the failing trial's or probe's inputs and weights, calls the submission, and compares the result. Run it
    under a debugger or compute-sanitizer, and again after each edit.

    \b
    Example:
      keval repro results wrong_tail.py
    """
    from kevalcli.authoring import repro
    from kevalcli.intake.packages import Packages
    from kevalcli.report import detail
    from kevalcli.report.output import write_text
    from kevalcli.report.text import one_line
    from kevalcli.store import load_run

    stored = load_run(run, details=False)
    row = stored.whole(detail.find(stored.results, submission))
    result = detail.at_workload(row, workload) if workload else row
    if not row.problem or not stored.source(row):
        raise UsageError(f"{one_line(row.submission)} was never run: {one_line(row.reason)}")
    if result.status.machine_fault:
        why = f"{result.status}: {one_line(result.reason)}"
        raise UsageError(f"{one_line(row.submission)} was not judged, so there is no failing call to repeat ({why}).")
    file = detail.files(stored).get((row.origin, row.submission))
    text = repro.script(
        result,
        _problem(stored, row.problem, problems, file),
        stored.settings.for_problem(row.problem),
        source=stored.source(row),
        path=_if_importable(file),
        packages=list(
            Packages(filter(lambda folder: Path(folder).is_dir(), stored.settings.packages)).folders.values()
        ),
    )
    write_text(output, text, repro.SCRIPT)
    if str(output) != "-":
        name = shlex.quote(click.format_filename(output))
        click.echo(f"wrote {name}\n\nNext, with no sandbox around the submission:\n  python {name}")


def _problem(run: "Run", name: str, given: str | None, file: Path | None) -> "Problem":
    """`file` is where the submission came from. If that is a table, it may carry the problem."""
    from kevalcli.intake import load_problems
    from kevalcli.intake.tables import Table, is_table
    from kevalcli.store.manifest import ProblemInfo

    info = next(info for info in run.problems if info.name == name)
    if file and not (given or info.file) and file.exists() and is_table(file):
        for problem in Table(file).problems():
            if ProblemInfo.of(problem).digest == info.digest:
                return problem
    recorded = (run.path / info.file.path).resolve() if info.file else None
    place = Path(given or run.settings.problem or run.settings.problems)
    place = recorded if recorded and recorded.exists() and not given else place
    candidates = load_problems([place]) if place.exists() else []
    if judged := [problem for problem in candidates if ProblemInfo.of(problem).digest == info.digest]:
        if judged[0].benchmark:
            raise UsageError(f"{name} is a problem of {judged[0].benchmark.format}, which cannot run without keval.")
        return min(judged, key=lambda problem: problem.name != name)
    raise UsageError(
        f"{place} does not hold the problem {name!r} as it was in this run. "
        "Say where it is with --problems, or evaluate the submission again."
    )


def _if_importable(path: Path | None) -> Path | None:
    """A table of sources is not, nor is a file with prose around its code."""
    try:
        return path.resolve() if path and path.suffix == ".py" and ast.parse(path.read_bytes()) else None
    except (OSError, SyntaxError, ValueError):
        return None
