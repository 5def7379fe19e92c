"""`keval merge`."""

from collections.abc import Callable
from pathlib import Path

import click

from kevalcli.core.errors import UsageError

_ROWS_A_LINE = 5000


@click.command("merge")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, metavar="DIR", type=click.Path(path_type=Path), help="The joined run's folder.")
@click.option("--partial", is_flag=True, help="Merge even though a shard is absent.")
def command(runs: tuple[Path, ...], out: Path, partial: bool) -> None:
    """Join shards into one run folder.

    The runs must agree in device, settings, problems and keval's version. A run that is already in DIR keeps the
    submissions that none of them holds.

    \b
    Example:
      keval eval submissions/ --shard 1/2 --out shards/1
      keval eval submissions/ --shard 2/2 --out shards/2
      keval merge shards/* --out results/
    """
    from kevalcli.store import absent_shards, load_run, merge

    parts = [load_run(path, details=False) for path in runs]
    absent = ", ".join(absent_shards(parts))
    # An earlier merge, or a whole run, may hold the shard.
    if absent and not partial and all(part.settings.shard for part in parts):
        raise UsageError(f"no run holds shard {absent}. Add it, or pass --partial to merge without its files.")
    merged = merge(parts, out, _progress())
    if absent:
        click.echo(f"warning: shard {absent} is not among the runs. Absent problems score as failures.", err=True)
    if merged.missing:
        click.echo(
            f"warning: submissions without a row: {merged.missing:,}. Finish their runs and merge again.", err=True
        )
    stayed = f" Submissions that were there already, and stay: {merged.stayed:,}." if merged.stayed else ""
    click.echo(f"Merged into {click.format_filename(out)}. Runs: {len(parts):,}. Rows: {merged.rows:,}.{stayed}")


def _progress() -> Callable[[int, int], None]:
    """A line for every few thousand rows, which reads as well in a job's log as in a terminal."""
    shown = 0

    def show(done: int, total: int) -> None:
        nonlocal shown
        if done - shown >= _ROWS_A_LINE or (shown and done == total):
            shown = done
            click.echo(f"Copied {done:,} of {total:,} rows." + " Writing the tables." * (done == total), err=True)

    return show
