"""Time keval on a folder or table of submissions, say where the seconds go, and compare it with another evaluator.

keval runs with its default checks and measurements, in a new cache that holds no build and none of the problems.
The time is that of one `keval eval` from its start to its exit, builds included. The mean for a file is that time over
the files, and the median is that of `eval_s`, for which a file held the device. utilisation.py says how the GPU's share
is sampled.

--training times a batch whose problems are known, with energy off. An earlier command, which is not counted, evaluates
each problem's reference as a submission. The timed command finds only what that left in the cache: it still starts
keval, loads the problems and compiles every reply, CUDA or Triton. A keval that keeps nothing of a problem on disk
studies and measures it again, and that is counted. Every row that is not the machine's fault counts as a verdict, a
failed build too.

The other evaluator is the baseline of baseline.py, unless --beside or --training is given. The baseline runs
submissions unconfined, so give it only files that you trust.
"""

import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import agreement
import baseline
import click
import msgspec
from batches import Batch, Timed, first_use, one_at_a_time, study, together
from command import Keval

from kevalcli.core.result import Result
from kevalcli.core.status import Status


def run_keval(
    checkout: Path | None, batch: Batch, out: Path, training: bool, alone: int, limit_s: float | None
) -> tuple[Timed, list[str]]:
    """The timed command, and its description."""
    with tempfile.TemporaryDirectory(prefix="keval-bench-cache-") as cache:
        keval = Keval(Path(cache), checkout)
        notes = [f"  Not counted: {keval.run('cache', 'warm'):.1f} s of `keval cache warm`, paid once on a machine."]
        notes.append(f"  Not counted: {first_use(keval, batch):.1f} s for a file of another problem, to start the GPU.")
        if training:
            notes.append(f"  Not counted: {study(keval, batch):.1f} s in which it got to know the problems.")
        timed = together(keval, batch, out, limit_s)
        if alone:
            pairs = agreement.paired(timed.results, one_at_a_time(keval, batch, timed.results, alone, limit_s))
            notes += agreement.describe(pairs, "alone")
    return timed, [*describe_keval(out.name, timed), *notes]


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


def describe_keval(name: str, timed: Timed) -> Iterator[str]:
    results, files = timed.results, len(timed.results)
    if timed.partial:
        yield f"PARTIAL: {name} finished {files} of {timed.files} files in {timed.wall_s:.1f} s."
    if not results:
        return
    stages: dict[str, float] = defaultdict(float)
    for result in results:
        for stage, seconds in result.stages_s.items():
            stages[stage] += seconds
    held_s = _held_s(results)
    yield _line(name, timed.wall_s, files) + _tally(result.status for result in results)
    for stage, seconds in sorted(stages.items(), key=lambda stage: -stage[1]):
        yield _line(f"  {stage}", seconds, files)
    yield _line("  device in use", sum(held_s), files) + f"the sum of eval_s, median {statistics.median(held_s):.2f}"
    routes = _tally(result.build_route for result in results if result.build_route)
    yield _line("  builds, in parallel", sum(result.build_s or 0 for result in results), files) + routes
    absent = sum(result.status.machine_fault for result in results)
    yield f"  {(files - absent) / timed.wall_s:.3g} verdicts a second."
    if percents := timed.gpu_percents:
        yield f"  The GPU ran kernels for {statistics.fmean(percents):.1f}% of the run, by {len(percents)} samples."
    if absent:
        yield f"  warning: {absent} of {files} files got no verdict, so this does not measure throughput."


def describe_beside(timed: Timed, other: Timed) -> Iterator[str]:
    """Where either was interrupted, only the files that both finished can be compared, and only by `eval_s`."""
    pairs = agreement.paired(timed.results, other.results)
    if _is_whole(timed) and _is_whole(other) and len(pairs) == timed.files == other.files:
        yield f"keval has {other.wall_s / timed.wall_s:.2f} times the throughput of the one beside it."
    elif pairs:
        sides = (_held_s(side) for side in zip(*pairs, strict=True))
        ours, theirs = (f"{sum(held_s):.1f} s, median {statistics.median(held_s):.2f}" for held_s in sides)
        yield f"PARTIAL: the {len(pairs)} files that both finished held the device for {ours}, and beside for {theirs}."
    yield from agreement.describe(pairs, "beside")


def describe_baseline(stock: baseline.Baseline) -> Iterator[str]:
    files = len(stock.verdicts)
    yield _line("baseline", stock.wall_s, files) + _tally(verdict.status for verdict in stock.verdicts.values())
    yield _line("  build", stock.build_s, files)
    yield _line("  check and time", stock.evaluate_s, files)


def describe_both(timed: Timed, stock: baseline.Baseline) -> Iterator[str]:
    if _is_whole(timed):
        yield f"keval has {stock.wall_s / timed.wall_s:.1f} times the baseline's throughput."
    disputed = list(_disputes(timed.results, stock.verdicts))
    yield f"The two agree on pass or fail for {len(timed.results) - len(disputed)} of {len(timed.results)} files."
    yield from disputed


def _disputes(results: Iterable[Result], verdicts: Mapping[str, baseline.Verdict]) -> Iterator[str]:
    for result in results:
        status = verdicts[result.submission].status
        if result.status.machine_fault or result.correct != (status is Status.OK):
            yield f"  {result.submission}: keval says {result.status}, the baseline {status}"


def _is_whole(timed: Timed) -> bool:
    return not timed.partial and not any(result.status.machine_fault for result in timed.results)


def _held_s(results: Iterable[Result]) -> list[float]:
    return [result.eval_s or 0 for result in results]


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
@click.option("--beside", type=Path, metavar="DIR", help="Compare keval with the keval of another checkout.")
@click.option("--training", is_flag=True, help="The problems are known, and energy is off.")
@click.option(
    "--alone",
    type=click.IntRange(1),
    metavar="N",
    help="Evaluate up to N files again, a command for each with its build cached, and compare the rows.",
)
@click.option(
    "--limit",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Interrupt each timed command, and --alone, after S seconds, and report the finished rows.",
)
@click.option("--cpu", is_flag=True, help="Run on the CPU even if there is a GPU.")
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    default="results/bench",
    show_default=True,
    help="Gets keval/, beside/ and baseline.json, in place of earlier ones.",
)
def main(
    submissions: Path,
    problems: Path,
    only: str | None,
    against: Path | None,
    beside: Path | None,
    training: bool,
    alone: int | None,
    limit: float | None,
    cpu: bool,
    out: Path,
) -> None:
    if only == "baseline" and (against or beside or training or alone or limit):
        raise click.UsageError("--against, --beside, --training, --alone and --limit need keval's side to run.")
    if only and beside:
        raise click.UsageError("--only runs one side, and --beside adds a second.")
    if beside and not (beside / "kevalcli/__main__.py").is_file():
        raise click.UsageError(f"{beside} is not a checkout of keval: it has no kevalcli/__main__.py.")
    files = baseline.find(submissions, problems)
    device, hardware = baseline.choose_device(cpu)
    batch = Batch(submissions, problems, files, device, energy=not training)
    stock = read_baseline(against, baseline.sources_digest(files), hardware) if against else None
    out.mkdir(parents=True, exist_ok=True)

    lines, timed = [f"{len(files)} files; {hardware}", f"{'':<24}{'seconds':>8}{'a file':>8}"], None
    if only != "baseline":
        timed, described = run_keval(None, batch, out / "keval", training, alone or 0, limit)
        lines += described
    if timed and beside:
        other, described = run_keval(beside.resolve(), batch, out / "beside", training, 0, limit)
        lines += [*described, "", *describe_beside(timed, other)]
    if not (only == "keval" or stock or beside or training):
        stock = baseline.run(files, device, hardware)
        (out / "baseline.json").write_bytes(msgspec.json.format(msgspec.json.encode(stock)))
    if stock:
        lines += describe_baseline(stock)
    if timed and stock:
        lines += ["", *describe_both(timed, stock)]
    click.echo("\n".join(line.rstrip() for line in lines))


if __name__ == "__main__":
    main()
