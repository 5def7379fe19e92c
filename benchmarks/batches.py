"""The ways in which a benchmark has keval evaluate a set of files: all in one timed command, or each in its own."""

import json
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
from command import Keval
from utilisation import sampled

from kevalcli.core.paths import JOURNAL, MANIFEST
from kevalcli.core.result import Result
from kevalcli.core.sources import Problem, Submission
from kevalcli.store import load_run

CALIBRATION = Path(__file__).resolve().with_name("calibration")
_OWN_REFERENCE = """
if "Model" in globals():
    class ModelNew(Model):
        pass
else:
    def kernel(*inputs):
        return reference(*inputs)
"""


@dataclass(frozen=True)
class Batch:
    submissions: Path
    problems: Path
    files: Sequence[Submission]
    device: str
    energy: bool = True

    def flags(self, out: Path) -> list[str | Path]:
        places = ["--problems", self.problems.resolve(), "--out", out.resolve()]
        return [*places, "--device", self.device, *([] if self.energy else ["--no-energy"])]


@dataclass(frozen=True)
class Timed:
    files: int
    wall_s: float
    results: list[Result]
    gpu_percents: list[int]

    @property
    def partial(self) -> bool:
        return len(self.results) < self.files


def study(keval: Keval, batch: Batch, limit_s: float | None = None) -> float:
    """Evaluate each problem's reference as a submission to it, so that the cache has what keval keeps of a problem."""
    problems = {(s.problem.level, s.problem.name): s.problem for s in batch.files if s.problem}.values()
    with tempfile.TemporaryDirectory(prefix="keval-bench-") as scratch:
        table, out = Path(scratch, "references.jsonl"), Path(scratch, "run")
        _write_table(table, [(problem, problem.source + _OWN_REFERENCE) for problem in problems])
        seconds = keval.run("eval", table, *batch.flags(out), limit_s=limit_s)
        known = sum(row.speedup is not None for row in _rows(out))
    if known < len(problems):
        click.echo(f"warning: the references of only {known} of {len(problems)} problems were measured.", err=True)
    return seconds


def first_use(keval: Keval, batch: Batch) -> float:
    """A machine's first evaluation can take 10 s longer to start, which would count against the side that is first."""
    with tempfile.TemporaryDirectory(prefix="keval-bench-") as scratch:
        files = CALIBRATION / "itself.py", "--problem", CALIBRATION / "matmul_problem.py"
        return keval.run("eval", *files, "--device", batch.device, "--out", Path(scratch, "run"))


def together(keval: Keval, batch: Batch, out: Path, limit_s: float | None = None) -> Timed:
    """One command. It gets a new run folder in place of `--fresh`, which would also ignore what `study` left."""
    if (out / MANIFEST).exists():
        shutil.rmtree(out)
    with sampled(batch.device) as percents:
        wall_s = keval.run("eval", batch.submissions.resolve(), *batch.flags(out), limit_s=limit_s)
    return Timed(len(batch.files), wall_s, _rows(out), percents)


def one_at_a_time(
    keval: Keval, batch: Batch, among: Iterable[Result], count: int, limit_s: float | None = None
) -> Iterator[Result]:
    """A command for each of `count` of these rows' files, drawn with a fixed seed. Each measures its reference anew."""
    rows_in, names = Counter(s.path for s in batch.files), {row.submission for row in among}
    usable = sorted((s for s in batch.files if s.name in names and s.problem and not s.rejected), key=lambda s: s.name)
    random.Random(0).shuffle(usable)
    for submission in usable[:count]:
        with tempfile.TemporaryDirectory(prefix="keval-bench-") as scratch:
            path, out = submission.path, Path(scratch, "run")
            if rows_in[path] > 1:
                path = Path(scratch, "row.jsonl")
                _write_table(path, [(submission.problem, submission.source)])
            seconds = keval.run("eval", path, *batch.flags(out), "--fresh", limit_s=limit_s)
            yield from (replace(row, submission=submission.name) for row in _rows(out))
        if limit_s is not None and (limit_s := limit_s - seconds) <= 0:
            return


def _write_table(path: Path, sources: Iterable[tuple[Problem, str]]) -> None:
    rows = ({"problem": problem.name, "level": problem.level, "kernel_code": source} for problem, source in sources)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _rows(out: Path) -> list[Result]:
    """A command that was interrupted early leaves no run folder."""
    return load_run(out).results if (out / MANIFEST).exists() and (out / JOURNAL).exists() else []
