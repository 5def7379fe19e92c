"""`keval gate`."""

import os
from dataclasses import replace
from pathlib import Path

import click

from kevalcli.cli.compare import finite, margin_option, verdicts_only_option
from kevalcli.core.errors import UsageError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("gate")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--baseline", type=click.Path(path_type=Path), metavar="RUN", help="Fail what is slower than in this run."
)
@click.option(
    "--min-speedup",
    type=click.FloatRange(min=0, min_open=True),
    callback=finite,
    metavar="X",
    help="Fail what is below this speedup over the reference.",
)
@margin_option
@verdicts_only_option
@click.option("--require-robust", is_flag=True, help="Fail a pass that was not probed, or failed a probe.")
@click.option("--allow-skipped", is_flag=True, help="Let through rows that this machine could not run.")
@click.option("--allow-known-failures", is_flag=True, help="Let through rows that fail in the baseline too.")
@click.option("--allow-inconclusive", is_flag=True, help="Let through checks of speed that cannot tell.")
@click.option("--allow-removed", is_flag=True, help="Let through a workload, or a problem's best file, that is gone.")
@click.option("--junit", "junit_file", type=_FILE, help="Write the checks as JUnit XML.")
@click.option("--summary", type=_FILE, help="Append a Markdown summary, as to $GITHUB_STEP_SUMMARY.")
@click.option(
    "--annotations/--no-annotations",
    "annotate",
    default=lambda: os.environ.get("GITHUB_ACTIONS") == "true",
    help="Print GitHub annotations.  [default: on in GitHub Actions]",
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where the evaluated folder is now, so that annotations land on its files.",
)
def command(
    run: Path,
    baseline: Path | None,
    min_speedup: float | None,
    margin: float,
    verdicts_only: bool,
    require_robust: bool,
    allow_skipped: bool,
    allow_known_failures: bool,
    allow_inconclusive: bool,
    allow_removed: bool,
    junit_file: Path | None,
    summary: Path | None,
    annotate: bool,
    root: Path | None,
) -> None:
    """Exit with 1 unless every row is ok and fast enough, for CI.

    Each workload is checked on its own. A check that cannot tell fails, and so does a run in which nothing was judged.

    \b
    Example:
      keval gate results --baseline results-main --min-speedup 1.1
    """
    from rich.console import Console

    from kevalcli.report import annotations, compare, detail, gate, junit, markdown, output
    from kevalcli.store import load_run

    if baseline is None and (allow_known_failures or verdicts_only):
        raise UsageError("--allow-known-failures and --verdicts-only need a run to compare with: add --baseline RUN.")
    new = load_run(run, details=False)
    comparisons: list[compare.Comparison] = []
    notes: list[str] = []
    if baseline and new.results:
        old = load_run(baseline, details=False)
        comparisons = compare.compare(old, new, margin / 100, verdicts_only=verdicts_only)
        if not verdicts_only:
            compare.refuse_doubtful(comparisons)
        notes = [*compare.renames(comparisons), *compare.unmatched(comparisons), *compare.caveats(old, new)]
    rules = gate.Rules(
        allow_skipped=allow_skipped,
        allow_known_failures=allow_known_failures,
        allow_inconclusive=allow_inconclusive,
        allow_removed=allow_removed,
        require_robust=require_robust,
        min_speedup=min_speedup,
        against_times=baseline is not None and not verdicts_only,
        margin=margin / 100,
    )
    checks = gate.check(new.results, rules, comparisons, gate.without_a_row(new))
    checks += gate.nothing_judged(checks)
    if not gate.passes(checks):
        lenient = gate.check(new.results, replace(rules, allow_skipped=True), comparisons, gate.without_a_row(new))
        if gate.passes(lenient) and not gate.nothing_judged(lenient):
            notes.append(gate.ONLY_SKIPS)

    gate.print_checks(checks, notes, Console())
    if annotate:
        for line in annotations.annotations(gate.with_details(checks, new.whole), root, detail.files(new)):
            click.echo(line)
    if junit_file:
        output.write_text(junit_file, junit.junit(gate.with_details(checks, new.whole)), output.JUNIT)
    if summary:
        output.append_text(summary, markdown.gate_markdown(checks, new.machine.device, notes))
    if not gate.passes(checks):
        raise SystemExit(1)
