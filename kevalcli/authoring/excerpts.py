"""keval's own functions as source text, for a script that has to run without keval.

They are read and never imported, since they need torch. A copy kept in a template would drift from the judge's.
"""

import ast
import graphlib
from collections.abc import Collection, Mapping
from importlib.resources import files

from kevalcli.authoring.definitions import is_import, needed, written


def excerpt(wanted: Mapping[str, Collection[str]], replaced: Collection[str]) -> tuple[set[str], str]:
    """The imports and the code that define these names of these modules, less the `replaced` names."""
    names = {module: set(some) for module, some in wanted.items()}
    uses: dict[str, set[str]] = {}
    waiting = list(names)
    while waiting:
        module = waiting.pop()
        uses[module] = set()
        for statement in _statements(module, names[module], replaced):
            if isinstance(statement, ast.ImportFrom) and _is_own(statement):
                other, imported = statement.module or "", {alias.name for alias in statement.names} - set(replaced)
                uses[module] |= {other} if imported else set()
                if imported - names.get(other, set()):
                    names.setdefault(other, set()).update(imported)
                    waiting.append(other)

    imports, parts = set[str](), []
    for module in graphlib.TopologicalSorter({module: sorted(used) for module, used in uses.items()}).static_order():
        statements = _statements(module, names[module], replaced)
        imports |= {ast.unparse(s) for s in statements if is_import(s) and not _is_own(s)}
        parts.append(written([s for s in statements if not is_import(s)], _source(module)))
    return imports, "\n\n\n".join(filter(None, parts))


def _statements(module: str, names: Collection[str], replaced: Collection[str]) -> list[ast.stmt]:
    tree = ast.parse(_source(module))
    tree.body = [statement for statement in tree.body if getattr(statement, "name", "") not in replaced]
    return needed(tree, names, annotations=False)


def _is_own(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("kevalcli")


def _source(module: str) -> str:
    return files("kevalcli").joinpath(module.removeprefix("kevalcli.").replace(".", "/") + ".py").read_text("utf-8")
