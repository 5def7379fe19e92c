"""robust-kbench's tasks, each forward and some also backward, and their kernels, each one CUDA file."""

from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kevalcli.core.cpp import included
from kevalcli.core.sources import ADAPTER_MARK, Benchmark, Problem, Submission, WorkloadRecord
from kevalcli.core.syntax import analyse, first_bound, parses
from kevalcli.core.text import told_apart
from kevalcli.formats import base
from kevalcli.formats.text import Unreadable, printable, read_python

BACKWARD = "_backward"
"""What follows a task's name in the name of its backward problem."""

INTERFACE = base.Interface(
    "a CUDA file with a pybind module, or a Python file, that exports the function which the source's first line names",
    ("forward", "backward"),
    "robust_task.py",
    "forward_fn",
)

_TOLERANCE = 1e-3
_SOURCE = """\
# A submission is a CUDA file whose pybind module exports `{direction}`, or a Python file with that function.
import torch

from kevalcli.formats.runtime.modules import modules_of
from kevalcli.formats.runtime.robust_kbench import single_as_scalar

FILES = {{"robust_task.py": {task}}}
WORKLOADS = {workloads}
BACKWARD = {backward}

task = modules_of(FILES, "robust_task")
torch.backends.cudnn.allow_tf32 = False


class Model(task.Model):
    def __init__(self, init):
        super().__init__(**init)
        self.register_forward_hook(single_as_scalar)


def get_init_inputs(init):
    return [init]


def get_inputs(sizes):
    return task.get_inputs(**sizes)


def check(got, expected, inputs):
    torch.testing.assert_close(got, expected, atol={tolerance}, rtol={tolerance})
"""
_BUILD = """\
from torch.utils.cpp_extension import load

from kevalcli.formats.runtime.robust_kbench import exported
from kevalcli.formats.runtime.solution import include_folders

extension = load(
    "benchmark_kernel",
    [{file!r}],
    extra_cuda_cflags=["-O3", "--use_fast_math"],
    extra_include_paths=include_folders({cutlass!r}),
)
{direction} = exported(extension, {direction!r})
"""
_ADAPTER = """

def ModelNew(init):
    import robust_task
    from kevalcli.formats.runtime.robust_kbench import with_{direction}

    return with_{direction}(robust_task, {direction}, init)
"""


def marks(path: Path) -> bool:
    return path.name in ("func_forward.py", "func_backward.py")


def read(paths: list[Path]) -> list[Problem]:
    return [_read(path) for path in paths]


def _read(path: Path) -> Problem:
    direction = path.stem.removeprefix("func_")
    backward = direction == "backward"
    benchmark = Benchmark(format="robust-kbench", name=printable(path.parent.name) + BACKWARD * backward)
    file = path
    try:
        task = read_python(file)
        cases = _cases(base.read_json(file := path.with_name(f"config_{direction}.json"), dict[str, Any]))
    except Unreadable as error:
        return base.refused(path, benchmark, f"{file.name} {error}")
    names = told_apart([base.spelled(sizes | init) for init, sizes in cases])
    # A problem's check sees only the output, so the gradients get their tolerance from the workload.
    own = {"atol": _TOLERANCE, "rtol": _TOLERANCE} if backward else {}
    workloads = [
        {"name": n, "init": init, "sizes": sizes, **own} for n, (init, sizes) in zip(names, cases, strict=True)
    ]
    source = _SOURCE.format(
        direction=direction,
        task=base.block(task),
        workloads=base.literal(workloads),
        backward=backward,
        tolerance=_TOLERANCE,
    )
    return base.problem_at(path, source, replace(benchmark, workloads=tuple(WorkloadRecord(name=n) for n in names)))


def _cases(config: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The arguments of the constructor and of get_inputs: the single settings, then the multiple ones."""
    cases: list[tuple[dict[str, Any], dict[str, Any]]] = []
    for kind in ("single", "multi"):
        lists = [config.get(f"{kind}_{part}_configs") or [{}] for part in ("init", "input", "shared")]
        if not all(isinstance(one, list) and all(isinstance(item, dict) for item in one) for one in lists):
            raise Unreadable(f"should hold a list of objects under each of its {kind}_*_configs")
        for init, sizes, shared in product(*lists):
            case = (init | shared, sizes | shared)
            if case not in cases and (any(case) or not cases):
                cases.append(case)
    return cases


def header(path: Path, text: str) -> base.Header | None:
    if path.suffix != ".py" and "PYBIND11_MODULE" not in text and path.suffix != ".cu":
        return None
    stated = next((name for name in (path.stem, path.parent.name) if name in ("forward", "backward")), None)
    only_backward = _offers(text, "backward") and not _offers(text, "forward")
    return base.Header(variant=BACKWARD if stated == "backward" or (not stated and only_backward) else "")


def _offers(text: str, function: str) -> bool:
    """A guess from its text, which only chooses between a task's two problems."""
    return function in analyse(text).binds if parses(text) else f'"{function}"' in text


def adapt(submission: Submission) -> Submission:
    assert submission.problem and submission.problem.path
    direction, source = Path(submission.problem.path).stem.removeprefix("func_"), submission.source
    is_python = parses(source) or (submission.name.endswith(".py") and "PYBIND11_MODULE" not in source)
    if is_python and not first_bound(source, [direction]):
        raise Unreadable(f"exports no function named {direction}")
    adapter, provided = _ADAPTER.format(direction=direction), base.files_in(submission.problem.source)
    submission = replace(submission, files=submission.files | provided, provided=tuple(provided))
    if is_python:
        return replace(submission, source=source + ADAPTER_MARK + adapter)
    file = "kernel.cpp" if submission.name.endswith(".cpp") else "kernel.cu"
    build = _BUILD.format(direction=direction, file=file, cutlass=base.uses_cutlass(included(source)))
    return replace(submission, source=ADAPTER_MARK + build + adapter, files=submission.files | {file: source})
