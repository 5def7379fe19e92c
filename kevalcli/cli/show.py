"""`keval show`."""

from pathlib import Path

import click


@click.command("show")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("submission", required=False)
@click.option("--workload", metavar="NAME", help="Print this workload's figures in place of the whole row's.")
@click.option("--log", "whole_log", is_flag=True, help="Print all of a long log, not just its two ends.")
@click.option("--source", is_flag=True, help="Also print the submission's own files, with line numbers.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole record as JSON, with each call's time.")
def command(
    run: Path, submission: str | None, workload: str | None, whole_log: bool, source: bool, as_json: bool
) -> None:
    """Print one result in full: errors, worst elements, kernels, log.

    SUBMISSION is a name from the table, or any part of it that only one row has. Without it, print the run's table.

    \b
    Example:
      keval show results smooth_l1/fused.py
    """
    from rich.console import Console

    from kevalcli.report import detail, records, table
    from kevalcli.store import load_run

    if submission is None and (workload or whole_log or source or as_json):
        raise click.UsageError("these options need a SUBMISSION. `keval export` writes a whole run.")
    stored = load_run(run, details=False)
    if submission is None:
        table.print_table(stored.results, Console())
        return
    result = stored.whole(detail.find(stored.results, submission))
    log, files = stored.log(result), stored.own_files(result) if source else {}
    if workload:
        result = detail.at_workload(result, workload)
    if as_json:
        texts = {"source": stored.source(result), "files": files} if source else {}
        click.echo(records.to_json(records.record(result) | {"log": log} | texts))
    else:
        foreign = stored.is_of_a_benchmark(result)
        detail.print_detail(result, Console(), log=log, whole_log=whole_log, sources=files, of_a_benchmark=foreign)
