"""Importing a benchmark's own Python files from text.

Tasks import `task` and `utils` by these bare names, and a judge holds many tasks. So each set of files gets names of
its own, by its contents, under which a runner finds the classes of pickled inputs too.
"""

import importlib
import importlib.abc
import importlib.machinery
import linecache
import sys
from collections.abc import Mapping
from types import ModuleType

from kevalcli.core.sources import digest


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, files: Mapping[str, str]) -> None:
        self.sources = {name.removesuffix(".py"): text for name, text in files.items()}
        self._prefix = f"keval_task_{digest(files)[:16]}_"

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in self.sources else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._own(module.__name__)  # An import returns what it finds there.

    def _own(self, name: str) -> ModuleType:
        if (unique := self._prefix + name) not in sys.modules:
            module = sys.modules[unique] = sys.modules[name] = ModuleType(unique)
            module.__file__ = filename = f"{self._prefix}/{name}.py"
            source = self.sources[name]
            linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
            try:
                exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[unique]
                raise
        return sys.modules[unique]


def modules_of(files: Mapping[str, str], main: str) -> ModuleType:
    """Import the module `main` of these files, which may import one another."""
    importer = _Importer(files)
    others = {name: sys.modules.pop(name) for name in importer.sources if name in sys.modules}
    sys.meta_path.insert(0, importer)
    try:
        return importlib.import_module(main)
    finally:
        sys.meta_path.remove(importer)
        for name in importer.sources:
            sys.modules.pop(name, None)
        sys.modules.update(others)
