"""`keval eval`."""

from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options
from kevalcli.cli.options import flag


@click.command("eval")
@options.paths
@options.problems
@options.problem
@options.packages
@options.config
@options.setting("--out", metavar="DIR", type=click.Path(), help="The run folder.")
@options.setting("--timeout", type=float, metavar="S", help="Seconds to run one file.")
@options.judging
@flag("--gate", "Exit with 1 unless every row is ok.")
@flag("--allow-skipped", "Let skipped rows through the gate.")
@flag("--fresh", "Evaluate again what an earlier run has finished.")
@click.option("--level", "levels", type=int, multiple=True, metavar="N", help="Only this KernelBench level.")
@click.option("--only", multiple=True, metavar="PROBLEM", help="Only this problem: a name, a glob or an id.")
@click.option("--entrant", "entrants", multiple=True, metavar="NAME", help="Only this entrant: a name or a glob.")
@click.option("--shard", metavar="I/N", help="Only the I-th of N parts, for `keval merge` to join.")
@options.ray
@click.option("--watch", is_flag=True, help="Keep running, and evaluate each file when it is saved.")
def command(paths: tuple[Path, ...], config: Path | None, watch: bool, **flags: Any) -> None:
    """Build, check and measure submissions.

    PATH is a folder, a file, or a CSV, JSONL or Parquet table of sources. NAME=PATH names its entrant.
    The same command resumes an interrupted run. Settings that have no flag go in a --config file.

    \b
    Examples:
      keval eval submissions/
      keval eval runs/my_run --problems KernelBench/ --out results/my_run
      keval eval gemma=runs/gemma_l1 gemma=runs/gemma_l2 --problems KernelBench/
    """
    from rich.console import Console

    from kevalcli.engine.batch import run_batch
    from kevalcli.report import gate
    from kevalcli.report.table import print_table
    from kevalcli.report.text import one_line

    settings = options.settings_from(config, flags)
    if watch:
        from kevalcli.engine import watching

        watching.watch(paths, settings, Console())
    run = run_batch(paths, settings, Console(stderr=True))
    print_table(run.results, Console())
    click.echo(f"Results: {one_line(str(Path(settings.out, 'results.csv')))}")
    if settings.gate and (failures := gate.failures(run, settings.allow_skipped)):
        rest = [f"and {len(failures) - 10:,} more, which `keval gate` lists"] if failures[10:] else []
        hint = [] if gate.failures(run, allow_skipped=True) else [gate.ONLY_SKIPS]
        click.echo("\n  ".join(["The gate failed:", *failures[:10], *rest, *hint]), err=True)
        raise SystemExit(1)
