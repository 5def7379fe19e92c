"""An index of torch's headers as one compiler pass sees them, made from the preprocessor's output."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from kevalcli.build.thin import syntax
from kevalcli.build.thin.syntax import Declaration

_DIRECTIVE = re.compile(
    r'^#(?: \d+ "(?P<file>.*)"(?P<enters> 1)?.*|(?P<include>include\w* [<"].*[>"])'
    r"|define (?P<define>\w+).*|undef (?P<undef>\w+).*)\n",
    re.MULTILINE,
)
_NEEDS_PYBIND = re.compile(r"(?<!friend class )\b(?:py::|pybind11(?:::|;))")


class Declared(msgspec.Struct, frozen=True, array_like=True, gc=False):
    declaration: Declaration
    file: int
    scopes: tuple[str, ...]
    start: int = 0
    """Its offset in `Preprocessed.code`."""


class HeaderIndex(msgspec.Struct, frozen=True):
    files: list[str]
    """torch's own by the name that includes them, and all others by their absolute path."""
    includes: list[list[int]]
    sizes: list[int]
    given: set[int]
    """The files that the compiler includes unasked."""
    public: dict[int, str]
    """How to include those system headers that may be included directly."""
    declared: list[Declared]
    """torch's declarations in their order, then its macros."""
    system: dict[str, list[int]]
    """The files that declare a system name, such as `printf`, `FLT_MAX` or `std::vector`."""
    global_words: set[str]
    """A superset of the names in the global namespace."""
    words: list[str]
    """For each file, every word in it, with a space on both sides."""


class Preprocessed:
    """The output of `-E -dD -dI`, taken apart."""

    def __init__(self, output: str, torch_dirs: Sequence[str]) -> None:
        self.torch_dirs = sorted(torch_dirs, key=len, reverse=True)
        self.ids: dict[str, int] = {}
        self.paths: dict[int, str] = {}
        self.macros: dict[str, tuple[int, str]] = {}
        self.directives: list[tuple[int, str]] = []
        self.entered: dict[str, int] = {}
        self.given: set[int] = set()
        self.pieces: list[tuple[int, str]] = []
        self.end_of_core = 0
        self._offsets: list[int] = []
        self._read(output)
        self.files = list(self.ids)
        self.code = "".join(piece for _, piece in self.pieces)

    def statements(self) -> Iterator[tuple[int, syntax.Statement]]:
        for statement in syntax.statements(self.code):
            yield self.pieces[bisect.bisect_right(self._offsets, statement.start) - 1][0], statement

    def _read(self, output: str) -> None:
        file, position, length, pending = 0, 0, 0, ""
        known: dict[str, int] = {}
        for match in _DIRECTIVE.finditer(output):
            if (piece := output[position : match.start()]).strip():
                self.pieces.append((file, piece))
                self._offsets.append(length)
                length += len(piece)
            position = match.end()
            if path := match["file"]:
                if path not in known:
                    known[path] = self.ids.setdefault(self._name(path), len(self.ids))
                    self.paths[known[path]] = path
                file = known[path]
                if match["enters"] and pending:
                    self.entered.setdefault(pending, file)
                    pending = ""
            elif match["include"]:
                pending = match["include"]
                self.directives.append((file, pending))
                if not self.given and pending.endswith("<torch/types.h>"):
                    self.given = set(self.ids.values())
            elif match["define"] == "KEVAL_END_OF_CORE":
                self.end_of_core = length
            elif match["define"]:
                self.macros[match["define"]] = (file, match[0])
            else:
                self.macros.pop(match["undef"], None)

    def _name(self, path: str) -> str:
        path = str(Path("/", path).resolve()) if ".." in path or not path.startswith("/") else path
        return next((path[len(root) + 1 :] for root in self.torch_dirs if path.startswith(f"{root}/")), path)


def index_of(source: Preprocessed) -> HeaderIndex:
    files = source.files
    includes, public = _include_graph(source)
    # binder.h stands in for these.
    bindings = {
        file for file, name in enumerate(files) if name.startswith("pybind11/") or name == "torch/csrc/Exceptions.h"
    }
    declared = []
    system: dict[str, set[int]] = defaultdict(set)
    forward: dict[str, set[int]] = defaultdict(set)
    global_words = set(source.macros)
    for file, (start, declaration, scopes) in source.statements():
        namespace = namespace_of(scopes)
        if not namespace:
            global_words.update(declaration.names, syntax.WORD.findall(syntax.outline(declaration.head)))
        if is_own(files[file]):
            if (
                file not in bindings
                and not namespace.startswith("pybind11")
                and not _NEEDS_PYBIND.search(declaration.text)
            ):
                declared.append(Declared(declaration, file, scopes, start))
        elif not declaration.owner and "specialised" not in declaration.traits:
            table = forward if declaration.kind == "class" and not declaration.body else system
            for name in declaration.names:
                table[f"{namespace}::{name}" if namespace else name].add(file)
    for name, (file, line) in source.macros.items():
        if not is_own(files[file]):
            system[name].add(file)
        elif file not in bindings:
            declared.append(Declared(Declaration("macro", line, (name,)), file, ()))
    texts: list[list[str]] = [[] for _ in files]
    for file, text in (*source.pieces, *source.macros.values()):
        texts[file].append(text)
    sizes = [sum(map(len, pieces)) for pieces in texts]
    for file, name in enumerate(files):
        if is_own(name):  # The words that decide what a header says are not in its output.
            texts[file] += re.findall(
                r"#\s*(?:el)?if(?:.*\\\n)*.*", Path(source.paths[file]).read_text(errors="replace")
            )
    return HeaderIndex(
        files=files,
        includes=includes,
        sizes=sizes,
        given=source.given,
        public=public,
        declared=declared,
        system={name: sorted(found) for name, found in (forward | system).items()},
        global_words=global_words,
        words=[f" {' '.join(set(syntax.WORD.findall(' '.join(pieces))))} " for pieces in texts],
    )


def is_own(file: str) -> bool:
    return not file.startswith("/")


_NAMESPACES: dict[tuple[str, ...], str] = {}


def namespace_of(scopes: tuple[str, ...]) -> str:
    """Without the inline, unnamed and reserved namespaces, which lookup sees through."""
    if scopes not in _NAMESPACES:
        names = (re.match(r"namespace ((?!__)[\w:]+)", syntax.outline(scope)) for scope in scopes)
        _NAMESPACES[scopes] = "::".join(name[1] for name in names if name)
    return _NAMESPACES[scopes]


def _include_graph(source: Preprocessed) -> tuple[list[list[int]], dict[int, str]]:
    """The preprocessor names a file only the first time, so a later `#include` of it is matched by its spelling."""
    files = source.files
    standard = {str(Path(files[source.entered[name]]).parent) for name in ("include <vector>", "include <features.h>")}
    includes: list[set[int]] = [set() for _ in files]
    public: dict[int, str] = {}
    by_last_part = defaultdict(list)
    for file, name in enumerate(files):
        by_last_part[name.rpartition("/")[2]].append(file)
    for file, directive in source.directives:
        keyword, _, quoted = directive.partition(" ")
        spelled = quoted[1:-1]
        beside = source.ids.get(f"{files[file].rpartition('/')[0]}/{spelled}") if quoted[0] == '"' else None
        alike = (
            other for other in by_last_part[spelled.rpartition("/")[2]] if f"/{files[other]}".endswith(f"/{spelled}")
        )
        candidates = (beside, source.ids.get(spelled), source.entered.get(directive), *alike)
        target = next((candidate for candidate in candidates if candidate is not None), None)
        if target is None:
            continue
        includes[file].add(target)
        is_standard = "/" not in spelled and files[target].rpartition("/")[0] in standard
        if keyword == "include" and not is_own(files[target]) and (is_own(files[file]) or is_standard):
            public[target] = spelled
    return [sorted(targets) for targets in includes], public
