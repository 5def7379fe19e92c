"""Python's own parser, made safe for hostile text."""

import ast
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kevalcli.core.scopes import global_names

_FILENAME = "<keval source>"
_MAX_F_STRING_WORK = 10**9  # Fields times characters: about a second.
_LONG_ENOUGH_TO_CRASH = 20_000
# It never backtracks, where `tokenize` is itself quadratic on strings that do not end.
_COMMENT_OR_STRING = re.compile(r"""#[^\n]*|("{3}|'{3}|"|')(?:\\.|(?!\1)[^\\])*\1?""", re.DOTALL)
# With any of these a module can bind a name that its text never shows.
_DYNAMIC = frozenset({"exec", "eval", "globals", "locals", "vars"})
_PARSER = threading.Lock()  # Python 3.11 keeps the depth of the tree being built in state that threads share.

# A bad escape in a C++ string is for the submission's log, not for keval's terminal.
warnings.filterwarnings("ignore", module=_FILENAME)


class Module(NamedTuple):
    """A source without the part under `if __name__ == "__main__"`, which never runs."""

    tree: ast.Module
    binds: frozenset[str]
    reads: frozenset[str]
    """The global names that any of its scopes reads."""

    def may_bind(self, name: str) -> bool:
        """Whether it does, or could in a way that only running it would show."""
        if name in self.binds or self.reads & _DYNAMIC or "__getattr__" in self.binds:
            return True
        for node in ast.walk(self.tree):
            match node:
                case ast.alias(name="*"):
                    return True
                case ast.Constant(value=str(text)) | ast.keyword(arg=str(text)) if text == name:
                    return True
                case ast.Attribute(attr=attr, value=value) if attr in (name, "modules", "f_globals", "__globals__"):
                    if dotted(value) != "self":
                        return True
        return False


def parse(source: str) -> ast.Module:
    """Raises SyntaxError, whatever is wrong with the text."""
    _refuse_slow_f_strings(source)
    try:
        with _PARSER:
            if sys.version_info < (3, 11) and len(source) > _LONG_ENOUGH_TO_CRASH:
                compile(source, _FILENAME, "exec", dont_inherit=True)  # checks the depth, on which ast.parse crashes
            return ast.parse(source, _FILENAME)
    except (RecursionError, MemoryError):
        raise SyntaxError("the code is nested too deeply for Python to parse") from None
    except (ValueError, OverflowError) as error:
        raise SyntaxError(str(error)) from None


def _refuse_slow_f_strings(source: str) -> None:
    """Before 3.12, Python scans a whole f-string for each field in it, so a large one would stall keval for minutes."""
    if sys.version_info >= (3, 12) or source.count("{") * len(source) < _MAX_F_STRING_WORK:
        return
    work = 0
    for token in _COMMENT_OR_STRING.finditer(source):
        start = token.start()
        if token[1] and source[max(start - 2, 0) : start].lower().endswith(("f", "fr")):
            work += token[0].replace("{{", "").count("{") * len(token[0])
        if work >= _MAX_F_STRING_WORK:
            place = (_FILENAME, source.count("\n", 0, start) + 1, 0, "")
            raise SyntaxError("this f-string has too many fields for its size; split it into several", place)


def parses(source: str) -> bool:
    try:
        parse(source)
    except SyntaxError:
        return False
    return True


def nodes_of(source: str) -> Iterator[ast.AST]:
    """Text that does not parse has none."""
    try:
        return ast.walk(parse(source))
    except SyntaxError:
        return iter(())


def analyse(source: str) -> Module:
    """Raises SyntaxError."""
    tree = parse(source)
    tree.body = [kept for node in tree.body for kept in _on_import(node)]
    return Module(tree, *global_names(tree))


def first_bound(source: str, names: Sequence[str]) -> str | None:
    """The first of these names that a source binds, or else may. Text that does not parse has a worse fault."""
    try:
        module = analyse(source)
    except SyntaxError:
        return names[0]
    return next((name for name in names if name in module.binds), None) or next(filter(module.may_bind, names), None)


def _on_import(node: ast.stmt) -> list[ast.stmt]:
    if isinstance(node, ast.If):
        match node.test:
            case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
                return node.orelse
            case ast.Compare(ast.Constant("__main__"), [ast.Eq()], [ast.Name("__name__")]):
                return node.orelse
    return [node]


def dotted(node: ast.AST) -> str:
    """`a.b.c` for a chain of attributes on a name; the part that is known for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    parts.append(node.id if isinstance(node, ast.Name) else "")
    return ".".join(reversed(parts))
