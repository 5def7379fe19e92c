"""The solutions of flashinfer-bench and SOL-ExecBench: a JSON file of sources, or one Python file with `run`."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from kevalcli.core.cpp import included
from kevalcli.core.notices import not_measured
from kevalcli.core.sources import ADAPTER_MARK, SOLUTION_FOLDER, Submission
from kevalcli.core.syntax import first_bound
from kevalcli.formats import base
from kevalcli.formats.schema import CompileOptions, Solution, SourceFile
from kevalcli.formats.text import Unreadable, declaring_utf8, read_text

INTERFACE = base.Interface(
    "a solution's JSON, or a Python file with a function run, which takes the inputs in order and returns the outputs",
    ("run", "kernel"),
    "reference.py",
    "run",
)

_UNITS = (".cu", ".cpp", ".cc", ".cxx", ".c")
_LIBRARIES = ("cuda", "cublas", "cublasLt")
_PYTHON = """\
from kevalcli.formats.runtime.solution import caller, python_function

kernel = caller(python_function(__name__, {folder!r}, {file!r}, {function!r}), outputs={outputs!r})
"""
_TORCH = """\
from torch.utils.cpp_extension import load

from kevalcli.formats.runtime.solution import caller, include_folders

extension = load(
    "benchmark_kernel",
    {units!r},
    extra_cflags={options.cflags!r},
    extra_cuda_cflags={options.cuda_cflags!r},
    extra_ldflags={options.ld_flags!r},
    extra_include_paths=[{folder!r}, *include_folders({cutlass!r})],
    with_cuda={cuda!r},
)
kernel = caller(getattr(extension, {function!r}), outputs={outputs!r})
"""
_TVM_FFI = """\
from torch.utils.cpp_extension import load

from kevalcli.formats.runtime.solution import caller, include_folders, tvm_ffi_options, tvm_ffi_function

options = tvm_ffi_options([{folder!r}, *include_folders({cutlass!r})], {libraries!r})
library = load("benchmark_kernel", {units!r}, with_cuda={cuda!r}, is_python_module=False, **options)
kernel = caller(tvm_ffi_function(library, {function!r}), outputs={outputs!r})
"""
_FOR_B200 = """\
import os

os.environ["TORCH_CUDA_ARCH_LIST"] = "10.0a"
"""
"""SOL-ExecBench builds with Blackwell's own instructions. keval's builder obeys this only for such a card."""
_PLAIN = """

def ModelNew():
    from kevalcli.formats.runtime.solution import caller

    return caller({function}, outputs="returned")
"""


def is_solution(path: Path) -> bool:
    """Whether a JSON file is one solution, and not a table."""
    with suppress(Unreadable):
        text = read_text(path, base.MAX_JSON_BYTES) if path.suffix == ".json" else ""
        return '"entry_point"' in text and '"kernel_code"' not in text
    return False


def header(path: Path, text: str) -> base.Header | None:
    if path.suffix != ".json":
        return base.Header()
    try:
        solution = base.parse_json(text, Solution)
    except Unreadable as error:
        return base.Header(error=str(error)) if '"entry_point"' in text or "solution" in path.stem.lower() else None
    author, sources = " ".join(solution.author.split())[:255], tuple(source.path for source in solution.sources)
    return base.Header(problem=solution.definition, name=solution.name, author=author, sources=sources)


def adapt(submission: Submission) -> Submission:
    assert submission.problem and submission.problem.benchmark
    benchmark = submission.problem.benchmark
    if untimed := sum(not workload.timed for workload in benchmark.workloads):
        why = "no input changes between calls, so a stored answer would pass"
        notice = not_measured(f"the time of {untimed} of {len(benchmark.workloads)} workloads", why)
        submission = replace(submission, notices=(*submission.notices, notice))
    is_file = submission.name.endswith(".json") and submission.path is not None
    if not is_file and not submission.source.lstrip().startswith("{"):
        return _plain(submission)
    solution = base.parse_json(submission.source, Solution)
    if solution.definition != benchmark.name:
        raise Unreadable(f"is a solution to {solution.definition!r}, not to {benchmark.name!r}")
    beside = Path(submission.path).parent if is_file and submission.path else None
    files = _files(solution.sources, beside)
    adapter = _adapter(solution, files, is_sol=benchmark.format == "sol-execbench")
    own = {f"{SOLUTION_FOLDER}/{name}": text for name, text in files.items()}
    return replace(submission, source=ADAPTER_MARK + adapter, files=own, solution=solution.name)


def _plain(submission: Submission) -> Submission:
    if (function := first_bound(submission.source, INTERFACE.entry_points)) is None:
        raise Unreadable("defines no function named run")
    return replace(submission, source=submission.source + ADAPTER_MARK + _PLAIN.format(function=function))


def _files(sources: list[SourceFile], beside: Path | None) -> dict[str, str]:
    files: dict[str, str] = {}
    for source in sources:
        path = PurePosixPath(source.path)
        if path.is_absolute() or not path.parts or ".." in path.parts or not source.path.isprintable():
            raise Unreadable(f"names the source {source.path!r}, which is not a path inside its own folder")
        if str(path) in files:
            raise Unreadable(f"has two sources named {source.path!r}")
        text = _from_disk(path, beside) if not source.content else source.content
        if text is None and source.content is None:
            raise Unreadable(f"gives no content for {source.path!r}, and no such file lies beside it")
        files[str(path)] = declaring_utf8(text or "") if path.suffix == ".py" else text or ""
    if clash := next((name for name in files if any(str(p) in files for p in PurePosixPath(name).parents)), None):
        raise Unreadable(f"has the source {clash!r} inside another source")
    return files


def _from_disk(name: PurePosixPath, beside: Path | None) -> str | None:
    """Sources end up in reports, so only code that really lies in the solution's folder is read."""
    if beside is None or not (path := beside / name).exists():
        return None
    is_code = name.suffix in (*_UNITS, ".py", ".h", ".hpp", ".cuh", ".inl")
    if not is_code or path.resolve() != beside.resolve() / name or any(part.startswith(".") for part in name.parts):
        raise Unreadable(f"takes {str(name)!r} from its folder, but that is a link, is hidden or is not code")
    try:
        return read_text(path)
    except Unreadable as error:
        raise Unreadable(f"has the source {str(name)!r}, which {error}") from None


def _adapter(solution: Solution, files: dict[str, str], *, is_sol: bool) -> str:
    spec = solution.spec
    file, _, function = spec.entry_point.partition("::")
    file, function = str(PurePosixPath(file)), function or "run"
    if file not in files:
        raise Unreadable(f"has its entry point in {file!r}, which is not among its sources")
    outputs = ("zeros" if is_sol else "empty") if spec.destination_passing_style else "returned"
    if file.endswith(".py"):
        return _PYTHON.format(folder=SOLUTION_FOLDER, file=file, function=function, outputs=outputs)
    units = [f"{SOLUTION_FOLDER}/{name}" for name in files if name.endswith(_UNITS) and not (is_sol and "/" in name)]
    if not units:
        raise Unreadable(f"has the entry point {file!r}, but no Python, C++ or CUDA file to build")
    headers = {header for text in files.values() for header in included(text)}
    is_torch = is_sol or spec.binding == "torch"
    prelude = _FOR_B200 if is_sol and "B200" in map(str.upper, spec.target_hardware) else ""
    return prelude + (_TORCH if is_torch else _TVM_FFI).format(
        folder=SOLUTION_FOLDER,
        units=units,
        function=function,
        outputs=outputs,
        options=spec.compile_options or CompileOptions(cuda_cflags=[], ld_flags=[]),
        cuda=any(unit.endswith(".cu") for unit in units) or any(h.startswith(("cuda", "cublas")) for h in headers),
        cutlass=base.uses_cutlass(headers),
        libraries=[name for name in _LIBRARIES if headers & {f"{name}.h", f"{name}_v2.h"}],
    )
