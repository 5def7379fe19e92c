"""Run keval and the baseline on the same files, one after the other, and say where the seconds go.

keval runs with its default checks and measurements, in a new cache that holds only what `keval cache warm` prepares.
The baseline is described in baseline.py. It runs submissions unconfined, so give it only files that you trust.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import baseline
import click
import msgspec
from command import timed_keval

from kevalcli.core.result import Result
from kevalcli.core.status import Status
from kevalcli.store import read_run


@dataclass(frozen=True)
class Timed:
    warm_s: float
    wall_s: float
    results: list[Result]


def run_keval(submissions: Path, problems: Path, device: str, out: Path) -> Timed:
    with tempfile.TemporaryDirectory(prefix="keval-bench-cache-") as cache:
        warm_s = timed_keval(cache, "cache", "warm")
        wall_s = timed_keval(
            cache, "eval", submissions, "--problems", problems, "--device", device, "--out", out, "--fresh"
        )
    return Timed(warm_s, wall_s, read_run(out).results)


def read_baseline(path: Path, sources: str, hardware: str) -> baseline.Baseline:
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=baseline.Baseline)
    except (OSError, msgspec.DecodeError) as error:
        raise click.UsageError(f"{path} is not a saved baseline: {error}") from None
    if saved.sources != sources:
        raise click.UsageError(f"{path} was measured on other submissions or problems. Run the baseline again.")
    if saved.hardware != hardware:
        raise click.UsageError(f"{path} was measured with {saved.hardware}, and this machine has {hardware}.")
    return saved


def describe_keval(timed: Timed) -> Iterator[str]:
    results = timed.results
    stages: dict[str, float] = defaultdict(float)
    for result in results:
        for name, seconds in result.stages_s.items():
            stages[name] += seconds
    busy_s = sum(result.eval_s or 0 for result in results)
    yield _line("keval", timed.wall_s, len(results)) + _tally(result.status for result in results)
    for name, seconds in sorted(stages.items(), key=lambda stage: -stage[1]):
        yield _line(f"  {name}", seconds, len(results))
    yield _line("  device in use", busy_s, len(results)) + "the sum of eval_s"
    yield _line("  device idle", timed.wall_s - busy_s, len(results)) + f"{1 - busy_s / timed.wall_s:.0%} of the run"
    routes = _tally(result.build_route for result in results if result.build_route)
    yield _line("  builds, in parallel", sum(result.build_s or 0 for result in results), len(results)) + routes
    yield f"  Not counted: {timed.warm_s:.1f} s of `keval cache warm`, paid once on a machine."
    if absent := sum(result.status.machine_fault for result in results):
        yield f"  warning: {absent} of {len(results)} files got no verdict, so this does not measure throughput."


def describe_baseline(stock: baseline.Baseline) -> Iterator[str]:
    files = len(stock.verdicts)
    yield _line("baseline", stock.wall_s, files) + _tally(verdict.status for verdict in stock.verdicts.values())
    yield _line("  build", stock.build_s, files)
    yield _line("  check and time", stock.evaluate_s, files)


def describe_both(timed: Timed, stock: baseline.Baseline) -> Iterator[str]:
    if not any(result.status.machine_fault for result in timed.results):
        yield f"keval has {stock.wall_s / timed.wall_s:.1f} times the baseline's throughput."
    disputed = list(_disputes(timed.results, stock.verdicts))
    yield f"The two agree on pass or fail for {len(timed.results) - len(disputed)} of {len(timed.results)} files."
    yield from disputed


def _disputes(results: Iterable[Result], verdicts: Mapping[str, baseline.Verdict]) -> Iterator[str]:
    for result in results:
        status = verdicts[result.submission].status
        if result.status.machine_fault or result.correct != (status is Status.OK):
            yield f"  {result.submission}: keval says {result.status}, the baseline {status}"


def _line(label: str, seconds: float, files: int) -> str:
    return f"{label:<24}{seconds:8.1f}{seconds / files:8.2f}  "


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())


@click.command(help=__doc__)
@click.option(
    "--submissions", type=Path, metavar="PATH", default=baseline.SUITE / "submissions", help="In place of the suite's."
)
@click.option(
    "--problems", type=Path, metavar="DIR", default=baseline.SUITE / "problems", help="In place of the suite's."
)
@click.option("--only", type=click.Choice(["keval", "baseline"]), help="Run one side.")
@click.option("--against", type=Path, metavar="FILE", help="Compare keval with a baseline.json from an earlier run.")
@click.option("--cpu", is_flag=True, help="Run on the CPU even if there is a GPU.")
@click.option(
    "--out", type=Path, metavar="DIR", default="results/bench", show_default=True, help="Gets keval/ and baseline.json."
)
def main(submissions: Path, problems: Path, only: str | None, against: Path | None, cpu: bool, out: Path) -> None:
    if against and only == "baseline":
        raise click.UsageError("--against takes the place of a baseline run, so --only baseline leaves nothing to run.")
    files = baseline.find(submissions, problems)
    device, hardware = baseline.choose_device(cpu)
    stock = read_baseline(against, baseline.sources_digest(files), hardware) if against else None
    out.mkdir(parents=True, exist_ok=True)
    timed = run_keval(submissions, problems, device, out / "keval") if only != "baseline" else None
    if only != "keval" and stock is None:
        stock = baseline.run(files, device, hardware)
        (out / "baseline.json").write_bytes(msgspec.json.format(msgspec.json.encode(stock)))

    lines = [f"{len(files)} files; {hardware}", f"{'':<24}{'seconds':>8}{'a file':>8}"]
    if timed:
        lines += describe_keval(timed)
    if stock:
        lines += describe_baseline(stock)
    if timed and stock:
        lines += ["", *describe_both(timed, stock)]
    click.echo("\n".join(line.rstrip() for line in lines))


if __name__ == "__main__":
    main()
