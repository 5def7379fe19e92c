"""`keval score`."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import click

from kevalcli.cli import choosing
from kevalcli.core.errors import UsageError

_SUFFIXES = {
    "json": ".json",
    "csv": ".csv",
    "markdown": ".md",
    "latex": ".tex",
    "svg": ".svg",
    "pdf": ".pdf",
    "png": ".png",
}


@click.command("score")
@click.option("--full", is_flag=True, help="Every threshold, pass@k and interval, for each entrant.")
@click.option("--p", "thresholds", multiple=True, type=click.FloatRange(min=0), help="Add a threshold for fast_p.")
@click.option("--k", "ks", multiple=True, type=click.IntRange(min=1), help="A k for pass@k.  [default: 1, 5, 10, all]")
@click.option("--versus", metavar="NAME", help="Compare each entrant with this one.  [the next in the ranking]")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(_SUFFIXES)),
    help="Tables, or the fast_p curves as a figure.  [by the name of --output]",
)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="The file to write.")
@choosing.options
@choosing.min_own_share
def command(
    full: bool,
    thresholds: tuple[float, ...],
    ks: tuple[int, ...],
    versus: str | None,
    as_json: bool,
    kind: str | None,
    output: Path | None,
    min_own_share: float,
    **choices: Any,
) -> None:
    """Score each entrant: fast_p, geometric mean speedup, pass@k.

    The definitions are KernelBench's. Each figure and each difference between entrants has a 95% interval.
    Problems of another benchmark also get that benchmark's own score.

    \b
    Examples:
      keval score results/monday results/friday --p 3 --k 1 --k 8
      keval score results --group-by folder --attempted --output table.tex
      keval score results --output fast_p.pdf
    """
    from rich.console import Console

    from kevalcli.report.scores import files, notes, score, terminal, wording
    from kevalcli.report.scores.benchmarks import benchmark_scores
    from kevalcli.report.scores.scored_row import ScoredRow
    from kevalcli.report.selection import one_entrant
    from kevalcli.report.text import one_line

    if not all(map(math.isfinite, thresholds)):
        raise click.BadParameter("a threshold is a speedup, such as 1.5.", param_hint="--p")
    kind = _kind(kind, as_json, output)
    field = choosing.field_of(**choices)
    field.require_rows()
    versus = one_entrant("--versus", field.chosen, versus) if versus else None
    scored_rows = [ScoredRow.of(result, min_own_share) for result in field.results()]
    every_p = sorted({*score.THRESHOLDS, *thresholds})
    found = score.score(scored_rows, field.chosen.problems, every_p, sorted(ks) or None, versus)
    found = dataclasses.replace(found, benchmarks=benchmark_scores(field.results(), field.benchmarks(), versus))
    caveats = [*notes.notes(field, scored_rows, found.scores), *notes.about_benchmarks(field, found.benchmarks)]
    meanings = [wording.meaning(counting, min_own_share) for counting in found.countings()[1:]]
    if kind is None:
        terminal.print_scores(found, meanings + caveats, Console(), full=full or bool(thresholds or ks))
        return
    asked_for = [*(f"fast_{p:g}" for p in (every_p if full else thresholds)), *(f"pass@{k}" for k in ks)]
    caveats += files.write(found, caveats, kind, output or Path("-"), asked_for=asked_for, meanings=meanings)
    if output or kind not in ("json", "markdown"):
        for caveat in caveats:
            click.echo(f"note: {one_line(caveat)}", err=True)


def _kind(given: str | None, as_json: bool, output: Path | None) -> str | None:
    """None is the table on the terminal."""
    if as_json and given not in (None, "json"):
        raise UsageError(f"--json and --format {given} ask for different things. Give one of them.")
    by_name = next((kind for kind, suffix in _SUFFIXES.items() if output and output.suffix.lower() == suffix), None)
    kind = "json" if as_json else given or by_name
    if output and kind is None:
        raise UsageError(
            f"{output} names no format. End it in one of {', '.join(_SUFFIXES.values())}, or give --format."
        )
    if kind in ("pdf", "png") and output is None:
        raise UsageError(f"{kind.upper()} is not text. Name a file with --output.")
    return kind
