"""The Python modules and packages beside a submission that are part of it."""

import functools
import re
import sys
from collections.abc import Callable, Collection
from enum import Enum, auto
from pathlib import Path

from kevalcli.core.backends import KERNEL_BACKENDS
from kevalcli.formats.text import Unreadable, read_python
from kevalcli.intake.companions import left_out
from kevalcli.intake.imports import imported_among
from kevalcli.intake.packages import Contents, read_package
from kevalcli.intake.walk import is_python, visible_entries

# A submission is often named after what it is written in, as in `relu/triton.py`.
_INSTALLED = sys.stdlib_module_names | KERNEL_BACKENDS | {"torch", "numpy", "kevalcli"}


class Role(Enum):
    """What a Python file is to the submissions beside it."""

    HELPER = auto()
    SAME_ENTRANT = auto()
    """A submission to another problem, in a folder that is one entrant's."""
    RIVAL = auto()
    """A submission that may be someone else's."""


class Siblings:
    """Finds what a submission imports from its own folder. No rival's work and no `hidden` path is among it."""

    def __init__(self, role_of: Callable[[Path], Role], hidden: Collection[Path], packages: Collection[str]) -> None:
        self.helpers: set[Path] = set()
        """The files that went to some submission, and are none themselves."""
        self._role_of, self._hidden = functools.cache(role_of), hidden
        self._elsewhere = _INSTALLED.union(packages)
        self._modules_in = functools.cache(self._list)

    def imported_by(self, path: Path, source: str) -> Contents:
        modules = self._modules_in(path.parent)
        files: dict[str, str] = {}
        notices = []
        waiting, done = imported_among(source, modules, relative=True), set[str]()
        while waiting := {name for name in waiting - done if modules[name] != path}:
            done.add(name := min(waiting))
            try:
                contents = self._read(modules[name], path)
            except Unreadable as error:
                notices.append(left_out(modules[name].name, str(error)))
                continue
            files |= contents.files
            notices += contents.notices
            for file, text in contents.files.items():
                if file.endswith(".py"):
                    waiting |= imported_among(text, modules, relative="/" not in file)
        return Contents(files, tuple(notices[:5]))

    def _list(self, folder: Path) -> dict[str, Path]:
        """Each importable name, in Python's order: a package, then a module, then a folder with no __init__.py."""
        entries = [folder / entry.name for entry in visible_entries(folder)]
        folders = [path for path in entries if path.name.isidentifier() and path.is_dir()]
        modules = {path.name: path for path in folders} | {path.stem: path for path in entries if is_python(path)}
        modules |= {path.name: path for path in folders if (path / "__init__.py").is_file()}
        return {name: path for name, path in modules.items() if name not in self._elsewhere}

    def _read(self, module: Path, importer: Path) -> Contents:
        if module in self._hidden:
            raise Unreadable("holds a problem, or results")
        if module.is_symlink():
            raise Unreadable("is a link, which could lead to anyone's file")
        if owner := self._namesake(module, importer):
            raise Unreadable(f"is named after the submission {owner.name!r}. Give a shared module another name")
        if module.is_dir():
            contents = read_package(module, self._hidden)
        else:
            contents = Contents({module.name: read_python(module)})
        paths = [path for name in contents.files if is_python(path := module.parent / name)]
        if any(self._role_of(path) is not Role.HELPER for path in paths) and not self._may_share(module, paths):
            raise Unreadable(
                "holds a submission of its own. Start its name with `_`, or move it into a folder with an __init__.py"
            )
        is_library = (module / "__init__.py").is_file()
        self.helpers.update(path for path in paths if is_library or self._role_of(path) is Role.HELPER)
        return contents

    def _may_share(self, module: Path, paths: list[Path]) -> bool:
        if module.is_dir():
            return (module / "__init__.py").is_file()
        return self._role_of(paths[0]) is Role.SAME_ENTRANT

    def _namesake(self, module: Path, importer: Path) -> Path | None:
        """The rival that the module is named after: `alice_ops.py` and `alice/` belong to `alice.py`."""
        for end in reversed([match.start() for match in re.finditer(r"_|$", module.stem)]):
            owner = module.with_name(module.stem[:end] + ".py")
            if owner == importer:
                return None
            if owner != module and owner.is_file() and self._role_of(owner) is Role.RIVAL:
                return owner
        return None
