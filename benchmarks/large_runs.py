"""Time every command that reads a run, on a run as large as training makes, and a server's row at that size.

The rows are invented, since judging them would take days of a GPU. They are written as `keval eval` writes them, in two
shards. Each has a source and a log of its own; 40% pass, with samples and kernels, and the others have an error text.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from kevalcli.core.machine import Machine
from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.sections import KernelStat
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.store import Appender, RunWriter

MACHINE = Machine(device="Invented GPU")
PROBLEMS = [Problem(name=f"{n}_Op", source=f"# {n}\n", level=1, number=n) for n in range(1, 251)]
FIGURES = ("max_abs_err", "mean_abs_err", "max_rel_err", "kernel_ms", "floor_ms", "host_ms", "energy_mj", "power_w")
COMMANDS = {
    "merge": "merge 1 2 --out run",
    "show": "show run",
    "show one row": "show run level_1_problem_7_sample_0_kernel.py",
    "score": "score run",
    "gate": "gate run --junit junit.xml",
    "gate with a baseline": "gate run --baseline 1",
    "compare": "compare 1 run",
    **{f"export {kind}": f"export run --format {kind} -o export.{kind}" for kind in ("csv", "parquet", "json")},
    **{
        f"export {kind}": f"export run --format {kind} -o export.{kind}"
        for kind in ("junit", "markdown", "kernelbench")
    },
    "report": "report run -o report.html",
}


def submission(index: int) -> Submission:
    sample, position = divmod(index, len(PROBLEMS))
    name = f"level_1_problem_{position + 1}_sample_{sample}_kernel.py"
    source = f"# {index}\n" + "out[i] = in[i] > 0 ? in[i] : 0;\n" * 80
    return Submission(name=name, source=source, problem=PROBLEMS[position], entrant="model", sample=sample)


def row(item: Submission, samples: int) -> Result:
    draw = random.Random(item.name)
    common = {"device": MACHINE.device, "compiled": True, "trials": 5, "log": f"{item.name}\n" * 20, "eval_s": 1.5}
    if draw.random() > 0.4:
        reason = f"{draw.randrange(10**6):,} of 1,048,576 elements differ (worst at [3, 7]: got {draw.random()})"
        return Result.of(item, Status.INCORRECT, reason, detail=f"{reason}\n" * 10, **common)
    time_ms = draw.uniform(0.5, 2)
    return Result.of(
        item,
        Status.OK,
        notices=[Notice(Code.NOISY, "its time is noisy")],
        robust=True,
        time_ms=time_ms,
        time_low_ms=time_ms * 0.99,
        time_high_ms=time_ms * 1.01,
        ref_time_ms=1.0,
        speedup=1 / time_ms,
        speedup_low=0.99 / time_ms,
        speedup_high=1.01 / time_ms,
        samples_ms=(round(time_ms, 6),) * samples,
        ref_samples_ms=(1.000123,) * samples,
        kernels=(KernelStat("void fused_kernel<float>(float const*, float*, int)", 1, time_ms, own=True),) * 2,
        ref_kernels=(KernelStat("void at::native::vectorized_elementwise_kernel<4>(int)", 1, 0.25),) * 4,
        **{name: draw.random() for name in FIGURES},
        **common,
    )


def write_shards(folder: Path, rows: int, samples: int) -> None:
    os.fsync = lambda descriptor: None  # This is not what is measured, and the disk would take many minutes.
    for shard in (1, 2):
        items = [submission(index) for index in range(shard - 1, rows, 2)]
        with RunWriter(folder / str(shard), Settings(shard=f"{shard}/2"), MACHINE, PROBLEMS, items) as run:
            for item in run.pending:
                run.append(item, row(item, samples))


def append_ms(folder: Path, first: int, samples: int) -> float:
    """The median over the last 200 of 600 rows that a server adds."""
    appender, times = Appender(folder, Settings(), MACHINE), []
    for item in map(submission, range(first, first + 600)):
        result, started = row(item, samples), time.perf_counter()
        appender.append(item, result)
        times.append(time.perf_counter() - started)
    appender.close()
    return 1000 * statistics.median(times[-200:])


def measure(name: str, arguments: list[str], folder: Path) -> None:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != name.startswith("gate"):  # The gate fails on the wrong rows.
        raise click.ClickException(f"{name} exited with status {code}")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    click.echo(f"{name:<22}{seconds:6.1f} s{cpu:6.1f} s of CPU{usage.ru_maxrss * 1024 / 1e6:6.0f} MB")


@click.command(help=__doc__)
@click.option("--rows", default=50_000, show_default=True)
@click.option("--samples", default=300, show_default=True, help="Timed calls of each side of a pass.")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the shards here, and use them again.")
@click.option("--only", multiple=True, help="Only the measurements whose name starts so. The others need `merge`.")
def main(rows: int, samples: int, folder: Path | None, only: tuple[str, ...]) -> None:
    # A child's peak memory starts at its parent's, so whatever takes much runs in another process.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as other:
        folder = folder or Path(scratch)
        if not (folder / "2").exists():
            other.submit(write_shards, folder, rows, samples).result()
        commands = {name: ["-m", "kevalcli", *command.split()] for name, command in COMMANDS.items()}
        commands["read_run"] = ["-c", "import kevalcli; kevalcli.read_run('run')"]
        for name, arguments in commands.items():
            if name.startswith(only or ""):
                measure(name, arguments, folder)
        if "append".startswith(only or ""):
            for size, run in ((0, Path(scratch, "new")), (rows, folder / "run")):
                click.echo(
                    f"append after {size + 400:,} rows: {other.submit(append_ms, run, rows, samples).result():.1f} ms"
                )


if __name__ == "__main__":
    main()
