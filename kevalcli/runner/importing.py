"""Import a submission from a real file in the scratch folder, which `triton.jit` and tracebacks need."""

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from kevalcli.ipc.messages import Load, Size
from kevalcli.program.loading import PROBLEM_MODULE, beside, function_factory, import_problem, reference_factory

MODULE = "keval_submission"
_ENTRY_POINTS = ("ModelNew", "kernel")
_borrowed: dict[str, Any] = {}
"""What the submission was given of the problem's names."""
_for_life = contextlib.ExitStack()


class NoModel(Exception):
    pass


class _OwnModules(importlib.abc.MetaPathFinder):
    """Finds a submission's modules and packages before installed ones.

    With their folder on sys.path, a submission that is itself called triton.py would hide the library.
    """

    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        self._folder = str(folder)
        self._names = {PurePath(name).parts[0].removesuffix(".py") for name in files if name.endswith(".py")}

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.PathFinder.find_spec(name, [self._folder]) if name in self._names else None


def import_model(load: Load) -> Callable[..., Any]:
    """What constructs the submission's model or, with no source, the problem's."""
    if load.source is None:
        _for_life.enter_context(beside(load.problem))  # its calls may import too
        factory = reference_factory(import_problem(load.problem, load.sizes))
        assert factory is not None
        return factory
    for name, text in load.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    path = Path(load.filename).resolve()
    path.write_text(load.source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(MODULE, path, submodule_search_locations=[str(path.parent)])
    assert spec is not None
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    sys.meta_path.insert(0, _OwnModules(path.parent, load.files))
    # The problem runs here too, so that what it sets in torch holds for both sides.
    problem = _problem_names(load, load.sizes)
    _borrowed.update({name: problem[name] for name in load.borrowed if name in problem and name not in _ENTRY_POINTS})
    vars(module).update(_borrowed)
    sys.argv = [load.filename]
    exec(compile(load.source, path, "exec", dont_inherit=True), vars(module))
    if callable(model := vars(module).get("ModelNew")):
        return model  # type: ignore[no-any-return]
    if "Model" in problem:  # such files often call their extension `kernel`
        raise NoModel("the file defines no ModelNew")
    if not callable(kernel := vars(module).get("kernel")):
        raise NoModel("the file defines no kernel")
    return function_factory(kernel)


def refresh_borrowed(load: Load, sizes: Mapping[str, Size]) -> None:
    """Names that the submission borrows from the problem, and has not set itself, follow a workload's sizes."""
    names = vars(sys.modules[MODULE]) if _borrowed else {}
    if unchanged := [name for name, value in _borrowed.items() if names.get(name) is value]:
        problem = _problem_names(load, sizes)
        _borrowed.update({name: problem[name] for name in unchanged if name in problem})
        names.update({name: _borrowed[name] for name in unchanged})


def _problem_names(load: Load, sizes: Mapping[str, Size]) -> dict[str, Any]:
    with contextlib.suppress(Exception):  # its data files and the caller's environment are out of reach
        import_problem(load.problem, sizes)
    return vars(sys.modules[PROBLEM_MODULE]) if PROBLEM_MODULE in sys.modules else {}
