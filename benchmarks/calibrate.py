"""Measure keval's figures against known truths. On the CPU only speedups are checked.

python benchmarks/calibrate.py [--device cpu]
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.local import LocalWorkers
from kevalcli.intake import load_problem, load_submission

HERE = Path(__file__).with_name("calibration")
SPINS_NS = (3_000, 10_000, 100_000, 1_000_000, 10_000_000)
MILLISECOND_ELEMENTS = 2**28
EVALUATIONS = 5
CHAINS = (60, 100, 150, 250)
GPU_COPIES = (
    ("relu", {"elements": 2**16}, 0.02),
    ("relu", {"elements": 2**23}, 0.01),
    ("relu", {"elements": 2**27}, 0.01),
    ("matmul", {"side": 2048}, 0.01),
)
CPU_COPIES = (("matmul", {"side": 640}, 0.05), ("relu", {"elements": 2**20}, 0.05))
"""A problem, its sizes, and how far from 1 the speedup of a copy may lie."""

Check = tuple[str, str, bool]


class Bench:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._numbers = itertools.count()

    def __call__(self, submission: str, problem: str, *, anew: bool = True, **settings: object) -> Result:
        """With `anew` the problem's text is new to keval, so that the reference is timed in a new process too."""
        text = (HERE / f"{problem}.py").read_text() + (f"# {next(self._numbers)}\n" if anew else "")
        loaded = load_submission((HERE / f"{submission}.py").read_text(), load_problem(text))
        result = self._engine.submit(loaded, Settings.parse({"fresh": True, **settings})).result()
        if not result.correct:
            sys.exit(f"{submission}: {result.status}: {result.reason}\n{result.detail}")
        return result

    def quick(self, submission: str, problem: str, **sizes: int) -> Result:
        return self(submission, problem, sizes=sizes, energy=False, probes=False, trials=1)


def known_times(bench: Bench, do_bench_ms: list[float]) -> Iterator[Check]:
    """A kernel also has to start and to exit, which a spin of no length shows."""
    launch_us = 1e3 * (bench.quick("spin", "copy_problem", nanoseconds=0).time_ms or 0)
    for nanoseconds, theirs in zip(SPINS_NS, do_bench_ms, strict=True):
        result = bench.quick("spin", "copy_problem", nanoseconds=nanoseconds)
        true_us, ours_us, their_us = nanoseconds / 1e3, 1e3 * (result.time_ms or 0), 1e3 * theirs
        reading = f"{ours_us:.2f} us, of which {launch_us:.2f} with no spin; do_bench {their_us:.2f} us"
        yield f"spin {true_us:g} us", reading, abs(ours_us - launch_us - true_us) <= max(1, true_us / 100)
    yield "launches, Triton", str(result.launches), result.launches == 1


def copies(bench: Bench, gpu: bool) -> Iterator[Check]:
    for name, sizes, tolerance in GPU_COPIES if gpu else CPU_COPIES:
        results = [bench.quick("itself", f"{name}_problem", **sizes) for _ in range(EVALUATIONS)]
        speedups = [result.speedup or 0 for result in results]
        held = _holding_one(results)
        width = statistics.median((r.speedup_high or 0) - (r.speedup_low or 0) for r in results)
        time_us = 1e3 * statistics.median(result.time_ms or 0 for result in results)
        spread = f"{min(speedups):.3f} to {max(speedups):.3f}"
        yield f"a copy, {name} of {time_us:.1f} us", spread, all(abs(s - 1) <= tolerance for s in speedups)
        holds = held >= EVALUATIONS - 1 and (gpu or width < 0.3)
        yield "  its interval holds 1", f"{held} of {EVALUATIONS}, {width:.3f} wide", holds
    side = 2048 if gpu else 640
    twice = [bench.quick("twice", "matmul_problem", side=side).speedup or 0 for _ in range(1 if gpu else EVALUATIONS)]
    spread = f"{min(twice):.3f} to {max(twice):.3f}"
    yield "twice the work", spread, all(abs(speedup - 0.5) <= (0.01 if gpu else 0.05) for speedup in twice)


def slow_python(bench: Bench) -> Iterator[Check]:
    """The chains' Python takes from less than the head start to several times as long, whatever the host."""
    for steps in CHAINS:
        results = [bench.quick("itself", "launches_problem", steps=steps) for _ in range(EVALUATIONS)]
        times_us = sorted(1e3 * (ms or 0) for r in results for ms in (r.time_ms, r.ref_time_ms))
        host_ms = statistics.median(result.host_ms or 0 for result in results)
        held = _holding_one(results)
        reading = f"{times_us[0]:.0f} to {times_us[-1]:.0f} us, host {host_ms:.2f} ms; {held} of {EVALUATIONS} hold 1"
        yield f"a copy, {steps} launches", reading, held >= EVALUATIONS - 1


def _holding_one(results: list[Result]) -> int:
    return sum((result.speedup_low or 0) <= 1 <= (result.speedup_high or 0) for result in results)


def launches(bench: Bench) -> Iterator[Check]:
    for submission, count in (*(("chain", count) for count in (1, 2, 3, 1000)), ("graph", 7)):
        counted = bench.quick(submission, "chain_problem", steps=count).launches
        yield f"launches, {submission} of {count}", str(counted), counted == count


def energy(bench: Bench, long_mj: float) -> Iterator[Check]:
    sizes = {"elements": MILLISECOND_ELEMENTS}
    results = [bench("itself", "relu_problem", anew=False, sizes=sizes) for _ in range(10)]
    readings = [result.energy_mj or 0 for result in results]
    middle = statistics.median(readings)
    spread = f"{min(readings):.1f} to {max(readings):.1f} mJ"
    yield "energy, ten evaluations", spread, max(readings) - min(readings) <= 0.05 * middle
    yield "  10 s of the same kernel", f"{long_mj:.1f} mJ", all(abs(r / long_mj - 1) <= 0.05 for r in readings)
    seconds = [bench("itself", "matmul_problem", anew=False, sizes={"side": 3072}) for _ in range(4)]
    later = max(result.eval_s or 0 for result in seconds[1:])
    complete = all(result.energy_mj and result.launches and result.robust for result in seconds)
    cost = f"{later:.2f} s at most; {seconds[0].eval_s:.2f} s for the first, which also measures the reference"
    yield f"device time, {seconds[0].time_ms:.2f} ms kernel", cost, later <= 1.5 and complete


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    slot = find_slots(parser.parse_args().device)[0]
    print(slot.name)
    if slot.is_gpu:
        command = [sys.executable, str(HERE / "outside.py"), *map(str, (MILLISECOND_ELEMENTS, *SPINS_NS))]
        outside = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    missed = 0
    with Engine(Settings(), workers=LocalWorkers([slot])) as engine:
        bench = Bench(engine)
        parts = [copies(bench, slot.is_gpu)]
        if slot.is_gpu:
            parts += [slow_python(bench), known_times(bench, outside["do_bench_ms"])]
            parts += [launches(bench), energy(bench, outside["energy_mj"])]
        for name, reading, holds in itertools.chain(*parts):
            missed += not holds
            print(f"{'ok  ' if holds else 'MISS'}  {name:<32}{reading}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
