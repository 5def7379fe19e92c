"""What a source's names stand for, going by its imports."""

import ast
import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kevalcli.core.scopes import imported_names
from kevalcli.core.syntax import analyse, dotted

_BUILDERS = ("load_inline", "cpp_extension.load")


class Imports:
    """`nodes` are all the nodes of a tree. An import counts everywhere, whatever its scope."""

    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        bound = [pair for node in nodes for pair in imported_names(node).items()]
        self._targets = dict(bound)
        self._starred = [target.removesuffix(".*") for name, target in bound if name == "*"]
        self.packages = frozenset(target.partition(".")[0] for _, target in bound) - {""}
        """The top-level packages, without relative imports."""
        self.packages |= {name for node in nodes if (name := self._imported_by_call(node))}
        self.relative = frozenset(target.lstrip(".").partition(".")[0] for _, target in bound if target[0] == ".")
        """The first name of each relative import."""
        self.builds = [node for node in nodes if isinstance(node, ast.Call) and self._is_build(node)]
        """The calls of torch's `load_inline` and `load`."""
        mentioned = (*self._targets.values(), *self._starred, *(n.attr for n in nodes if isinstance(n, ast.Attribute)))
        self.names_builder = bool(self.builds) or any("cpp_extension" in name.split(".") for name in mentioned)

    def resolve(self, node: ast.AST) -> str:
        """The full name of something imported, or the name as written after a dot."""
        head, dot, rest = dotted(node).partition(".")
        return self._targets.get(head, "." + head) + dot + rest

    def _imported_by_call(self, node: ast.AST) -> str:
        match node:
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if self.resolve(function) in ("importlib.import_module", ".__import__"):
                    return name.partition(".")[0]
        return ""

    def _is_build(self, call: ast.Call) -> bool:
        name = self.resolve(call.func)
        starred = (module + name for module in self._starred if name == ".load")
        return any(candidate.endswith(_BUILDERS) for candidate in (name, *starred))


class Summary(NamedTuple):
    """What one of a submission's Python files imports and builds."""

    packages: frozenset[str] = frozenset()
    relative: frozenset[str] = frozenset()
    build_calls: int = 0
    may_build: bool = False


@functools.lru_cache(maxsize=4096)
def summarise(source: str) -> Summary:
    """A file that does not parse imports nothing. Python reports it if it is ever imported."""
    try:
        imports = Imports(list(ast.walk(analyse(source).tree)))
    except SyntaxError:
        return Summary()
    return Summary(imports.packages, imports.relative, len(imports.builds), imports.names_builder)


def imported_among(source: str, names: Collection[str], *, relative: bool = False) -> set[str]:
    """Which of these top-level modules the source imports. One that mentions none of them is not even parsed."""
    if not any(word in names for word in set(re.findall(r"\w+", source))):
        return set()
    summary = summarise(source)
    return {name for name in summary.packages.union(summary.relative if relative else ()) if name in names}
