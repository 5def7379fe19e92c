"""The baseline that keval's throughput is measured against: KernelBench's way of evaluating a batch.

Stock builds run in parallel. Then each file that built gets a new process, one at a time, which draws inputs on the
CPU, runs 5 trials, and if they pass times the submission and the reference 100 times each.

keval finds, cleans and pairs the files, so that both sides see the same sources. They run unconfined.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import msgspec

from kevalcli.build import toolchain
from kevalcli.core.errors import UsageError
from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission, digest
from kevalcli.core.status import Status
from kevalcli.intake import discover

SUITE = Path(__file__).resolve().parent / "suite"
WORKER = Path(__file__).resolve().with_name("baseline_worker.py")
TIMEOUTS_S = {"build": 600, "evaluate": 180}
BUILD_CORE_SHARE = 0.8
"""Each stock build starts two compilers, so one build a core would oversubscribe the machine."""


class Verdict(msgspec.Struct, frozen=True):
    status: Status
    time_ms: float | None = None
    ref_time_ms: float | None = None
    reason: str = ""


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    sources: str
    hardware: str
    build_s: float
    evaluate_s: float
    verdicts: dict[str, Verdict]

    @property
    def wall_s(self) -> float:
        return self.build_s + self.evaluate_s


def find(submissions: Path, problems: Path) -> list[Submission]:
    try:
        return discover([submissions], Settings(problems=str(problems))).submissions
    except UsageError as error:
        raise click.UsageError(str(error)) from None


def sources_digest(submissions: Sequence[Submission]) -> str:
    return digest([(s.name, s.source, s.files, s.problem and s.problem.source) for s in submissions])


def choose_device(on_cpu: bool) -> tuple[str, str]:
    """The one device that both sides use, and the hardware in words. This process opens no CUDA context."""
    script = "import torch; print(torch.cuda.get_device_name(0) if torch.cuda.is_available() else '')"
    gpu = "" if on_cpu else subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    return "cuda:0" if gpu else "cpu", f"{gpu or 'no GPU'}, {_cores()} cores"


def run(submissions: Sequence[Submission], device: str, hardware: str) -> Baseline:
    with tempfile.TemporaryDirectory(prefix="keval-baseline-") as scratch:
        folders = [Path(scratch, str(index)) for index in range(len(submissions))]
        step = functools.partial(_step, device=device, env=_environment(device))
        started = time.perf_counter()
        with ThreadPoolExecutor(max(1, round(_cores() * BUILD_CORE_SHARE))) as pool:
            builds = list(pool.map(functools.partial(_build, step), submissions, folders))
        built = time.perf_counter()
        verdicts = {}
        for submission, folder, build in zip(submissions, folders, builds, strict=True):
            verdict = step("evaluate", folder) if build.status is Status.OK else build
            verdicts[submission.name] = verdict
            click.echo(
                f"baseline {time.perf_counter() - started:5.0f} s  {submission.name}  {verdict.status}", err=True
            )
        return Baseline(
            sources=sources_digest(submissions),
            hardware=hardware,
            build_s=built - started,
            evaluate_s=time.perf_counter() - built,
            verdicts=verdicts,
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _environment(device: str) -> dict[str, str]:
    """The toolkit and the libraries that keval finds by itself, so that both sides can build the same files."""
    tools = toolchain.load(cache_dir())
    env = dict(os.environ)
    if device != "cpu":
        env.pop("TORCH_CUDA_ARCH_LIST", None)  # then torch builds for this card alone, as keval does
    if tools.cuda:
        runtime = Path(tools.cuda.ldflags[tools.cuda.ldflags.index("-lcudart") - 1].removeprefix("-L"))
        env.setdefault("CUDA_HOME", str(runtime.parent))
    searched = {
        "PATH": [str(Path(sys.executable).parent)],  # ninja lies there in an environment that was not activated
        "CPLUS_INCLUDE_PATH": list(tools.wheel_includes),
        "LIBRARY_PATH": [str(tools.wheel_libraries)],
    }
    return env | {name: os.pathsep.join(filter(None, [*ours, env.get(name)])) for name, ours in searched.items()}


def _build(step: Callable[[str, Path], Verdict], submission: Submission, folder: Path) -> Verdict:
    if submission.problem is None or submission.rejected:
        return Verdict(Status.INVALID, reason=submission.rejected)
    texts = submission.files | {"problem.py": submission.problem.source, "submission.py": submission.source}
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return step("build", folder)


def _step(step: str, folder: Path, device: str, env: dict[str, str]) -> Verdict:
    answer, log = folder / f"{step}.json", folder / f"{step}.log"
    env = env | {
        # A folder for each file, since many files give their extensions the same name.
        "TORCH_EXTENSIONS_DIR": str(folder / "extensions"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
    argv = [sys.executable, WORKER, step, folder / "problem.py", folder / "submission.py", device, answer]
    with log.open("wb") as output:
        try:
            subprocess.run(
                list(map(str, argv)), cwd=folder, env=env, stdout=output, stderr=output, timeout=TIMEOUTS_S[step]
            )
        except subprocess.TimeoutExpired:
            return Verdict(Status.TIMEOUT, reason=f"the {step} step took over {TIMEOUTS_S[step]} s")
    if answer.exists():
        return msgspec.json.decode(answer.read_bytes(), type=Verdict)
    status = Status.COMPILE_ERROR if step == "build" else Status.RUNTIME_ERROR
    return Verdict(status, reason=log.read_text(errors="replace")[-2000:])


@click.command(help=__doc__)
@click.option(
    "--submissions", type=Path, metavar="PATH", default=SUITE / "submissions", help="In place of the suite's."
)
@click.option("--problems", type=Path, metavar="DIR", default=SUITE / "problems", help="In place of the suite's.")
@click.option("--cpu", is_flag=True, help="Run on the CPU even if there is a GPU.")
def main(submissions: Path, problems: Path, cpu: bool) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(run(find(submissions, problems), *choose_device(cpu)))))


if __name__ == "__main__":
    main()
