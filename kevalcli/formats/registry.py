"""The benchmarks that keval reads besides KernelBench, whose files are keval's own."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.sources import Problem
from kevalcli.formats import definitions, gpu_mode, robust_kbench, solutions
from kevalcli.formats.base import Format

_SOLUTIONS = (solutions.INTERFACE, frozenset({".json"}), solutions.header, solutions.adapt)

FORMATS = {
    "flashinfer-bench": Format(definitions.is_flashinfer, definitions.read_flashinfer, *_SOLUTIONS),
    "sol-execbench": Format(definitions.is_sol, definitions.read_sol, *_SOLUTIONS),
    "gpu-mode": Format(gpu_mode.marks, gpu_mode.read, gpu_mode.INTERFACE, frozenset(), gpu_mode.header, gpu_mode.adapt),
    "robust-kbench": Format(
        robust_kbench.marks,
        robust_kbench.read,
        robust_kbench.INTERFACE,
        frozenset({".cu", ".cpp"}),
        robust_kbench.header,
        robust_kbench.adapt,
    ),
}


def format_of(problem: Problem | None) -> Format | None:
    return FORMATS[problem.benchmark.format] if problem and problem.benchmark else None


def problems_among(files: Iterable[Path]) -> list[Problem]:
    """The benchmarks' problems that these files mark. Where they share a name, it gets the folders above them."""
    files = list(files)
    problems = [problem for one in FORMATS.values() for problem in one.read([f for f in files if one.marks(f)])]
    for depth in range(1, max((len(file.parts) for file in files), default=0)):
        counts = Counter(problem.name for problem in problems)
        if len(counts) == len(problems):
            break
        problems = [replace(p, name=_within(p, depth)) if counts[p.name] > 1 else p for p in problems]
    return problems


def _within(problem: Problem, depth: int) -> str:
    assert problem.path and problem.benchmark
    return "/".join((*Path(problem.path).parts[1:-2][-depth:], problem.benchmark.name))
