"""Time the commands that a person waits for: `--help`, a first result for a new file, and a rerun with nothing changed.

Each is timed from the command's start to its exit, in a new cache that holds only what `keval cache warm` prepares.
Under --watch, a comment is added to the first file, and the time is from that save to the verdict's line.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
from command import timed_keval

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.intake import discover
from kevalcli.store import load_run

ROOT = Path(__file__).resolve().parents[1]


def one_round(files: Path, problems: Path, device: str, cache: Path, out: Path) -> dict[str, float]:
    evaluate = ("eval", files, "--problems", problems, "--device", device, "--out", out)
    seconds = {"--help": timed_keval(cache, "--help"), "first run": timed_keval(cache, *evaluate)}
    if unmeasured := [result for result in load_run(out).results if result.status is not Status.OK]:
        named = ", ".join(f"{result.submission} is {result.status}" for result in unmeasured)
        raise click.ClickException(f"Only files that pass go through every stage, and {named}.")
    return seconds | {"rerun": timed_keval(cache, *evaluate)}


def saves(files: Path, problems: Path, device: str, cache: Path, rounds: int) -> dict[str, list[float]]:
    """Also gives what is left after the row's own `eval_s`. The build is in the cache."""
    first = discover([files], Settings(problems=str(problems))).submissions[0]
    folder, out = cache.with_name("watched"), cache.with_name("watched-run")
    for name, text in {**first.files, "watched.py": first.source}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    flags = ["--problem", first.problem.path, "--device", device, "--out", out, "--watch"]
    argv = [sys.executable, "-m", "kevalcli", "eval", folder / "watched.py", *flags]
    readings: dict[str, list[float]] = defaultdict(list)
    env = os.environ | {"KEVAL_CACHE_DIR": str(cache)}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as watching:
        verdicts = (line for line in watching.stdout if "watched.py  " in line)
        try:
            next(verdicts)
            for index in range(rounds):
                time.sleep(1)
                started = time.perf_counter()
                (folder / "watched.py").write_text(f"{first.source}\n# {index}\n")
                next(verdicts)
                readings["save"].append(seconds := time.perf_counter() - started)
                readings["less eval_s"].append(seconds - load_run(out).results[0].eval_s)
        finally:
            watching.terminate()
    return readings


@click.command(help=__doc__)
@click.argument("files", type=click.Path(exists=True, path_type=Path))
@click.option("--problems", type=Path, metavar="DIR", default=ROOT / "reference_problems")
@click.option("--device", default="auto", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(files: Path, problems: Path, device: str, rounds: int) -> None:
    readings: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="keval-latency-") as scratch:
        cache = Path(scratch, "cache")
        timed_keval(cache, "cache", "warm")
        for index in range(rounds):
            shutil.rmtree(cache / "builds", ignore_errors=True)
            for name, seconds in one_round(files, problems, device, cache, Path(scratch, str(index))).items():
                readings[name].append(seconds)
        readings |= saves(files, problems, device, cache, rounds)
    click.echo(f"{'seconds':<12}{'median':>8}{'least':>8}{'most':>8}")
    for name, values in readings.items():
        click.echo(f"{name:<12}{statistics.median(values):8.2f}{min(values):8.2f}{max(values):8.2f}")


if __name__ == "__main__":
    main()
