"""`keval export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kevalcli.cli import choosing
from kevalcli.core.errors import UsageError

if TYPE_CHECKING:
    from kevalcli.report.field import Field

_TRACES = ("flashinfer-bench", "sol-execbench")
_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command("export")
@click.option(
    "--format",
    "kind",
    required=True,
    type=click.Choice(["csv", "parquet", "json", "junit", "markdown", "kernelbench", *_TRACES]),
    help="What to write.",
)
@click.option("--output", "-o", type=_FILE, default="-", help="The file to write. By default, standard output.")
@click.option("--by-workload", is_flag=True, help="With csv or parquet: a row for each submission and workload.")
@click.option("--baseline-output", type=_FILE, help="With --format kernelbench: also write the reference's times here.")
@choosing.options
def command(
    kind: str, output: Path, by_workload: bool, baseline_output: Path | None, group_by: str | None, **choices: Any
) -> None:
    """Write runs in another format.

    csv and parquet hold the columns; json adds workloads, raw samples, kernels and provenance. kernelbench is the
    eval_results.json of one entrant and level. flashinfer-bench and sol-execbench are those benchmarks' traces.

    \b
    Examples:
      keval export results --format junit --output junit.xml
      keval export results --format kernelbench --level 1 -o eval_results.json
    """
    if by_workload and kind not in ("csv", "parquet"):
        raise UsageError("--by-workload belongs to --format csv and parquet. The others hold the workloads already.")
    if baseline_output and kind != "kernelbench":
        raise UsageError("--baseline-output belongs to --format kernelbench.")
    if baseline_output and baseline_output.resolve() == output.resolve():
        raise UsageError("--output and --baseline-output name one file. Give each its own.")
    if kind == "parquet" and str(output) == "-":
        raise UsageError("Parquet is not text. Name a file with --output.")
    # An export drops no file, so it keeps the recorded entrants unless a flag speaks of those that `score` lists.
    by_default = None if choices["entrants"] or choices["names"] else "entrant"
    field = choosing.field_of(group_by=group_by or by_default, **choices)
    if kind in ("csv", "parquet"):
        _table(field, kind, output, by_workload)
    elif kind == "json":
        _json(field, output)
    elif kind == "kernelbench":
        _kernelbench(field, output, baseline_output)
    elif kind in _TRACES:
        _traces(field, kind, output)
    else:
        _for_ci(field, kind, output)
    if absent := sum(len(entries) for _, entries in field.missing()):
        click.echo(f"warning: the run is unfinished; submissions without a row: {absent:,}", err=True)


def _table(field: "Field", kind: str, path: Path, by_workload: bool) -> None:
    from kevalcli.report import output
    from kevalcli.store import RESULTS, WORKLOADS, write_csv, write_parquet

    table = WORKLOADS if by_workload else RESULTS
    first, *others = provenance = [run.manifest.provenance() for run in field.runs]
    with output.opened(path, output.CSV if kind == "csv" else output.PARQUET) as file:
        if kind == "csv":
            write_csv(field.results(), file, table)
        else:
            write_parquet(field.results(), file, {"runs": provenance} if others else first, table)


def _json(field: "Field", path: Path) -> None:
    from kevalcli.report import output, records

    rows = (records.record(result) | {"log": run.log(result)} for run, result in field.whole_rows())
    with output.opened(path, output.JSON) as file:
        for piece in records.document([run.manifest.provenance() for run in field.runs], rows):
            file.write(piece.encode())


def _for_ci(field: "Field", kind: str, path: Path) -> None:
    from kevalcli.report import gate, junit, markdown, output

    if kind == "junit":
        results, whole = field.light_rows()
        missing = [entry.name for _, entries in field.missing() for entry in entries]
        checks = gate.check(results, gate.Rules(allow_skipped=True), missing=missing)
        output.write_text(path, junit.junit(gate.with_details(checks, whole)), output.JUNIT)
    else:
        devices = " + ".join(sorted({run.machine.device for run in field.runs}))
        output.write_text(path, markdown.results_markdown(list(field.results()), devices), output.MARKDOWN)


def _traces(field: "Field", benchmark: str, path: Path) -> None:
    from kevalcli.compat.traces import Traces
    from kevalcli.report import output

    traces = Traces(field.whole_rows(), benchmark)
    lines = iter(traces)
    if (first := next(lines, None)) is None:
        causes = "".join(f" Left out: {what} ({number:,})." for what, number in traces.left_out.items())
        raise UsageError(f"there is no trace to write.{causes}")
    with output.opened(path, output.TRACES) as file:
        file.write(first)
        file.writelines(lines)
    for what, number in traces.left_out.items():
        click.echo(f"warning: left out {what}: {number:,}", err=True)


def _kernelbench(field: "Field", path: Path, baseline_path: Path | None) -> None:
    from kevalcli.compat import export
    from kevalcli.report import output
    from kevalcli.report.records import to_json

    output.check(path, output.KERNELBENCH)
    results, whole = field.light_rows()
    entries = export.eval_results(results, whole)
    if baseline_path:
        problems = [p for run in field.runs for p in run.problems if (p.level, p.name) in field.chosen.problems]
        output.write_text(baseline_path, to_json(export.baseline(results, problems, whole)) + "\n", output.BASELINE)
    output.write_text(path, to_json(entries) + "\n", output.KERNELBENCH)
    if left_out := len(results) - sum(map(len, entries.values())):
        click.echo(f"warning: rows left out for having no KernelBench problem id: {left_out:,}", err=True)
    if faults := sum(result.status.machine_fault for result in results):
        click.echo(
            f"warning: rows that were the machine's fault, which this format calls failures: {faults:,}", err=True
        )
