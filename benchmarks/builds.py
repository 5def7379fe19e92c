"""Build the same submissions by the thin and the stock route, and compare cost, verdicts and device code.

    python benchmarks/builds.py submissions/ benchmarks/suite/submissions
    python benchmarks/builds.py runs/ --no-stock --jobs 8

The one-time preparation is timed apart. CPU-seconds are those of the compilers, the linker and keval's own share.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kevalcli.build.builder import Builder
from kevalcli.build.device_code import disassemble
from kevalcli.build.messages import headline
from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.engine.prebuild import Prebuilder, may_build, triage
from kevalcli.intake import discover
from kevalcli.ipc import handle
from kevalcli.ipc.spawn import ForkServer

Route = Literal["auto", "stock"]


@dataclass
class Row:
    """One submission by one route."""

    submission: str
    compiled: bool = True
    routes: list[str] = field(default_factory=list)
    wall_s: float = 0.0
    cpu_s: float = 0.0
    hit_ms: float | None = None
    note: str = ""
    libraries: list[str] = field(default_factory=list)


class Recorder(Builder):
    """Notes what a submission asks for, and builds nothing."""

    def __init__(self, cache_dir: Path) -> None:
        super().__init__(cache_dir, arch=None)
        self.requests: list[BuildRequest] = []

    def build(self, request: BuildRequest) -> BuildOutcome:
        self.requests += [] if request in self.requests else [request]
        return BuildOutcome("0" * 64, "built")


def find_requests(options: argparse.Namespace) -> dict[str, list[BuildRequest]]:
    settings = Settings(problems=str(options.problems)) if options.problems else Settings()
    files = [one for path in options.paths for one in discover([path], settings, need_problems=False).submissions]
    files = [submission for submission in files if may_build(submission) and not triage(submission)]

    def requests_of(submission: Submission) -> list[BuildRequest]:
        recorder, prebuilder = Recorder(options.cache), Prebuilder(server, options.cache, options.arch, [])
        prebuilder.builder = lambda _: recorder
        prebuilder.build(submission, settings)
        return recorder.requests

    with ForkServer([handle.MAIN_MODULE]) as server, ThreadPoolExecutor(options.jobs) as pool:
        return {file.name: found for file, found in zip(files, pool.map(requests_of, files), strict=True) if found}


def build(name: str, requests: Sequence[BuildRequest], cache: Path, arch: str, route: Route) -> Row:
    row = Row(name)
    for request in requests:
        started, own_cpu = time.perf_counter(), time.thread_time()
        outcome = Builder(cache, arch=arch, route=route).build(request)
        if outcome.status not in ("built", "failed"):
            sys.exit(f"{name}: {outcome.status}: {outcome.reason}")
        row.wall_s += outcome.seconds if outcome.cached else time.perf_counter() - started
        row.cpu_s += outcome.cpu_seconds + time.thread_time() - own_cpu
        row.routes.append(outcome.route)
        row.note = row.note or outcome.reason
        if outcome.library is None:
            row.compiled, row.note = False, headline(outcome.log)
            return row
        row.libraries.append(outcome.library)
    started = time.perf_counter()
    assert Builder(cache, arch=arch, route=route).build(requests[0]).cached
    row.hit_ms = (time.perf_counter() - started) * 1000
    return row


def device_code(row: Row) -> list[str]:
    """Without the kernels' symbols, which in an unnamed namespace hold a hash of the build folder."""
    return sorted(kernel.sass for library in row.libraries for kernel in disassemble(library))


def disagreement(rows: Sequence[Row]) -> str:
    if len({row.compiled for row in rows}) > 1:
        return "DIFFERENT VERDICTS"
    if len(rows) > 1 and rows[0].compiled and device_code(rows[0]) != device_code(rows[1]):
        return "DIFFERENT SASS"
    return ""


def measure(name: str, requests: Sequence[BuildRequest], options: argparse.Namespace) -> tuple[list[Row], str]:
    """One route right after the other, so that both meet the same load."""
    rows = [build(name, requests, options.cache, options.arch, route) for route in options.routes]
    differs = disagreement(rows)
    costs = "  ".join(f"{row.routes[-1]:5} {row.cpu_s:6.1f} CPU-s {row.wall_s:6.1f} s" for row in rows)
    verdict = f"compiled, hit in {rows[0].hit_ms:.1f} ms" if rows[0].compiled else "failed"
    agreement = differs or "routes agree" * (len(rows) > 1)
    print(f"{name[-40:]:40} {costs}  {verdict}  {agreement}  {rows[0].note[:90]}".rstrip(), flush=True)
    return rows, differs


def summarise(results: Sequence[Sequence[Row]], routes: Sequence[Route]) -> None:
    groups = {
        "all": results,
        "compiled": [rows for rows in results if rows[0].compiled],
        "failed": [rows for rows in results if not rows[0].compiled],
    }
    for label, group in groups.items():
        if not group:
            continue
        print(
            f"\n{label}: {len(group)} files, {sum(set(rows[0].routes) == {'thin'} for rows in group)} by the thin route"
        )
        means = [statistics.mean(rows[index].cpu_s for rows in group) for index in range(len(routes))]
        for index, route in enumerate(routes):
            wall = statistics.mean(rows[index].wall_s for rows in group)
            print(f"  --route {route:5}  {means[index]:6.1f} CPU-s and {wall:6.1f} s a file")
        if len(routes) > 1:
            print(f"  {means[1] / means[0]:.1f} times fewer CPU-seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--problems", type=Path, help="needed for files that build in their constructor")
    parser.add_argument("--no-stock", dest="routes", action="store_const", const=["auto"], default=["auto", "stock"])
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="keep the builds here; an entry found there counts as it was timed")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as fresh, ThreadPoolExecutor(options.jobs) as pool:
        options.cache = options.cache or Path(fresh)
        scouting = pool.submit(find_requests, options)
        started = time.perf_counter()
        Builder(options.cache, arch=options.arch).warm()
        print(f"preparation: {time.perf_counter() - started:.1f} s", flush=True)
        results = list(pool.map(lambda item: measure(*item, options), scouting.result().items()))
    summarise([rows for rows, _ in results], options.routes)
    sys.exit(any(differs for _, differs in results))


if __name__ == "__main__":
    main()
