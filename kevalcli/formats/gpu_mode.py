"""GPU MODE's problems, each a folder with a task.yml, and their submissions, which define `custom_kernel`."""

import functools
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from kevalcli.core.scopes import imported_names
from kevalcli.core.sources import ADAPTER_MARK, Benchmark, Problem, Submission, WorkloadRecord
from kevalcli.core.syntax import first_bound, nodes_of
from kevalcli.core.text import told_apart
from kevalcli.formats import base
from kevalcli.formats.text import Unreadable, printable, read_python, read_text

INTERFACE = base.Interface(
    "a Python file with a function custom_kernel, which takes what generate_input returns",
    ("custom_kernel",),
    "reference.py",
    "ref_kernel",
)

_SUBMISSION_MARK = "@SUBMISSION@"
_NEEDED = ("generate_input", "ref_kernel", "check_implementation")
_HEADER = re.compile(r"^(?:#|//)!POPCORN[ \t]+leaderboard[ \t]+(\S+)", re.MULTILINE | re.IGNORECASE)
_SOURCE = """\
# A submission defines custom_kernel(data), which returns what ref_kernel(data) does.
from kevalcli.formats.runtime.gpu_mode import LoadedTask

DESCRIPTION = {description}
FILES = {{
{files}}}
WORKLOADS = {workloads}
DOMAINS = {{0: "fixed"}}
ANY_FLOAT = True

task = LoadedTask(FILES)


def get_inputs(case):
    return [task.inputs(case)]


def reference(data):
    return task.run(data)


def check(got, expected, inputs):
    task.check(inputs[0], got)
"""
# A submission may use the name `kernel` for something else.
_ADAPTER = """

def ModelNew():
    return custom_kernel
"""


class _ListedFile(msgspec.Struct):
    name: str
    source: str


class _Config(msgspec.Struct):
    main: str = "eval.py"


class _TaskFile(msgspec.Struct):
    files: list[_ListedFile]
    tests: list[dict[str, Any]] = []
    benchmarks: list[dict[str, Any]] = []
    description: str = ""
    config: _Config = msgspec.field(default_factory=_Config)
    lang: str = "py"
    ranking_by: Literal["last", "mean", "geom"] = "last"
    multi_gpu: bool = False


def marks(path: Path) -> bool:
    with suppress(Unreadable):
        return path.name in ("task.yml", "task.yaml") and _SUBMISSION_MARK in read_text(path)
    return False


def read(paths: list[Path]) -> list[Problem]:
    leaderboards = functools.cache(_leaderboards)
    return [_read(path, leaderboards(path.parent.parent.parent).get(path.parent, ())) for path in paths]


def _leaderboards(root: Path) -> dict[Path, tuple[str, ...]]:
    """The names that the competitions listed in `root` give to the folders of their problems."""
    from kevalcli.formats.yaml_file import read_yaml

    names: dict[Path, tuple[str, ...]] = {}
    for path in sorted(root.glob("*.yaml")):
        with suppress(Unreadable, LookupError, TypeError):  # It is some other YAML file.
            for problem in read_yaml(path)["problems"]:
                folder = root / problem["directory"]
                names[folder] = (*names.get(folder, ()), str(problem["name"]))
    return names


def _read(path: Path, aliases: tuple[str, ...]) -> Problem:
    from kevalcli.formats.yaml_file import read_yaml

    benchmark = Benchmark(format="gpu-mode", name=printable(path.parent.name), aliases=aliases)
    try:
        task = base.converted(read_yaml(path), _TaskFile)
        _refuse_unsupported(task)
        files = _files(task, path.parent)
    except Unreadable as error:
        return base.refused(path, benchmark, f"{path.name} {error}")
    cases = [(case, False) for case in task.tests if case not in task.benchmarks]
    cases += [(case, True) for case in task.benchmarks]
    names = told_apart([base.spelled(case) for case, _ in cases])
    workloads = [
        {"name": name, "case": {key: _as_sent(value) for key, value in case.items()}, "timed": timed}
        for name, (case, timed) in zip(names, cases, strict=True)
    ]
    source = _SOURCE.format(
        description=base.block(task.description),
        files="".join(f"{name!r}: {base.block(text)},\n" for name, text in files.items()),
        workloads=base.literal(workloads),
    )
    records = tuple(WorkloadRecord(name=name, timed=timed) for name, (_, timed) in zip(names, cases, strict=True))
    return base.problem_at(path, source, replace(benchmark, workloads=records, ranking=task.ranking_by))


def _refuse_unsupported(task: _TaskFile) -> None:
    if task.multi_gpu:
        raise Unreadable("needs several GPUs at once, and keval gives a submission one")
    if task.lang != "py":
        raise Unreadable(f"has the language {task.lang!r}, and keval reads only tasks in Python")
    if not task.tests and not task.benchmarks:
        raise Unreadable("lists no tests and no benchmarks")


def _files(task: _TaskFile, folder: Path) -> dict[str, str]:
    """The task's modules, without its evaluator."""
    files = {}
    for file in task.files:
        if file.source != _SUBMISSION_MARK and file.name != task.config.main and file.name.endswith(".py"):
            try:
                files[file.name] = read_python(folder / file.source)
            except Unreadable as error:
                raise Unreadable(f"lists {file.source}, which {error}") from None
    if missing := [name for name in _NEEDED if not first_bound(files.get("reference.py", ""), [name])]:
        raise Unreadable(f"can be run only by its own evaluator: its reference.py has no {', '.join(missing)}")
    return files


def _as_sent(value: Any) -> Any:
    """GPU MODE's evaluators get a case as text, and turn only numbers and lists back. So `False` is true there."""
    return str(value) if isinstance(value, bool) else tuple(value) if isinstance(value, list) else value


def header(_: Path, text: str) -> base.Header:
    return base.Header(hint=found[1] if (found := _HEADER.search(text)) else "")


def adapt(submission: Submission) -> Submission:
    assert submission.problem
    if not first_bound(submission.source, ["custom_kernel"]):
        raise Unreadable("defines no custom_kernel")
    files = _imported(base.files_in(submission.problem.source), [submission.source, *submission.files.values()])
    source, provided = submission.source + ADAPTER_MARK + _ADAPTER, tuple(sorted(files.keys() - submission.files))
    return replace(submission, source=source, files=files | submission.files, provided=provided)


def _imported(modules: dict[str, str], sources: list[str]) -> dict[str, str]:
    """Those of the task's modules that the sources import, directly or through another."""
    found: dict[str, str] = {}
    while sources:
        paths = (path.lstrip(".") for node in nodes_of(sources.pop()) for path in imported_names(node).values())
        for name in sorted({f"{path.partition('.')[0]}.py" for path in paths} & (modules.keys() - found)):
            found[name] = modules[name]
            sources.append(modules[name])
    return found
