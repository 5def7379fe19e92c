"""Which C++ and CUDA files near a submission are its own."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from kevalcli.core.notices import Code, Notice
from kevalcli.formats.text import Unreadable, read_text
from kevalcli.intake.walk import is_python

SUFFIXES = frozenset({".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx", ".inc", ".inl", ".ptx"})
MAX_FILES = 256
MAX_TOTAL_BYTES = 8 << 20

_WORD = re.compile(r"[\w.+-]+")
_COMPUTED_NAME = re.compile(r"""[*}"']\.(?:cu|cpp|cc|cxx|c)["']""")


class _Home:
    """A folder with submissions in it, and the C++ and CUDA files in and under it."""

    def __init__(self) -> None:
        self.stems: set[str] = set()
        self.owners: dict[str, str] = {}
        """The stem that each file is named after, or ""."""
        self.owned: dict[str, list[str]] = defaultdict(list)
        self._by_word: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(self, relative: Path) -> None:
        name = relative.as_posix()
        self.owners[name] = self._namesake(relative)
        self.owned[self.owners[name]].append(name)
        for part in {relative.name, relative.parts[0]}:
            if words := _WORD.findall(part):
                self._by_word[words[-1]][part].append(name)

    def _namesake(self, relative: Path) -> str:
        """`fast.cu`, `fast_kernel.cu` and `fast/main.cu` are all named after `fast.py`."""
        for part in relative.parts:
            for end in reversed([match.start() for match in re.finditer(r"[._-]|$", part)]):
                if part[:end] in self.stems:
                    return part[:end]
        return ""

    def named_in(self, text: str) -> Iterator[str]:
        """The files whose name is in the text, or whose top folder is in it as a path."""
        for word in self._by_word.keys() & _WORD.findall(text):
            for part, names in self._by_word[word].items():
                is_file = Path(part).suffix.lower() in SUFFIXES
                if part in text if is_file else re.search(rf"""["'/]{re.escape(part)}(?:/?["']|/[*{{])""", text):
                    yield from names


class Companions:
    """The files of one tree, indexed once so that a folder of thousands of submissions costs no more a file."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._homes: dict[Path, _Home] = defaultdict(_Home)
        native = []
        for path in files:
            if is_python(path):
                self._homes[path.parent].stems.add(path.stem)
            elif path.suffix.lower() in SUFFIXES:
                native.append(path)
        for path in native:
            # A subfolder with submissions of its own keeps its files to itself.
            if folder := next((parent for parent in path.parents if parent in self._homes), None):
                self._homes[folder].add(path.relative_to(folder))

    def files_of(self, folder: Path, modules: dict[str, str]) -> tuple[dict[str, str], tuple[Notice, ...]]:
        """The files of a submission's `modules`, which are sources by stem, and a notice for each that it cannot have.

        Raises Unreadable past the limits.
        """
        home = self._homes.get(folder)
        if home is None or not home.owners:
            return {}, ()
        source = "\n".join(modules.values())
        queue = {*(name for stem in modules for name in home.owned.get(stem, ())), *home.named_in(source)}
        if home.stems <= modules.keys() and _COMPUTED_NAME.search(source):
            queue |= home.owners.keys()  # They can be no one else's.
        files: dict[str, str] = {}
        refused: dict[str, Notice] = {}
        size = 0
        while queue:
            name = queue.pop()
            try:
                files[name] = _read(folder, name, home.owners[name], modules)
            except Unreadable as error:
                refused[name] = left_out(name, str(error))
                continue
            size += len(files[name].encode())
            if len(files) > MAX_FILES or size > MAX_TOTAL_BYTES:
                raise Unreadable(f"has more than {MAX_FILES} files or {MAX_TOTAL_BYTES >> 20} MiB of C++ and CUDA")
            queue |= {other for other in home.named_in(files[name]) if other not in files and other not in refused}
        # Each entrant may have a `kernel.cu` in a folder of its own, and the others' are no loss.
        have = {name.rpartition("/")[2] for name in files}
        notices = sorted(notice for name, notice in refused.items() if name.rpartition("/")[2] not in have)
        return dict(sorted(files.items())), tuple(notices[:5])


def left_out(name: str, why: str) -> Notice:
    return Notice(Code.FILE_LEFT_OUT, f"{name!r} was left out: it {why}")


def _read(folder: Path, name: str, owner: str, own: Collection[str]) -> str:
    if owner and owner not in own:
        raise Unreadable(f"is named after the submission {owner + '.py'!r}. Give a shared file another name")
    if (folder / name).is_symlink():
        raise Unreadable("is a link, which could lead to anyone's file")
    if not name.isprintable():
        raise Unreadable("has a name that is not printable text")
    return read_text(folder / name)
