"""`keval compare`."""

import math
from pathlib import Path

import click


def finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    """click's ranges let NaN through, and no comparison with NaN would ever fail a gate."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number to compare with.")
    return value


margin_option = click.option(
    "--margin",
    type=click.FloatRange(min=0),
    callback=finite,
    default=5.0,
    show_default=True,
    metavar="PERCENT",
    help="A change in time up to this size counts as none.",
)
verdicts_only_option = click.option(
    "--verdicts-only", is_flag=True, help="Compare statuses and not times, as runs on unlike devices must."
)


@click.command("compare")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@margin_option
@verdicts_only_option
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
def command(old: Path, new: Path, margin: float, verdicts_only: bool, as_json: bool) -> None:
    """Compare two runs file by file.

    Each file and workload is faster, slower, the same or inconclusive. This only reports:
    `keval gate NEW --baseline OLD` fails on the same evidence.

    \b
    Example:
      keval compare results/main results/branch --margin 3
    """
    from rich.console import Console

    from kevalcli.report import compare, compare_table, records
    from kevalcli.store import load_run

    before, after = load_run(old, details=False), load_run(new, details=False)
    comparisons = compare.compare(before, after, margin / 100, verdicts_only=verdicts_only)
    notes = [*compare.renames(comparisons), *compare.caveats(before, after)]
    if as_json:
        rows = [compare_table.comparison_record(comparison) for comparison in comparisons]
        click.echo(records.to_json({"comparisons": rows, "notes": notes}))
    else:
        compare_table.print_comparison(comparisons, notes, Console())
