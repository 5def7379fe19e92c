"""Writes a slice out as headers that take the place of torch's own."""

import itertools
import re
from collections.abc import Iterator

from kevalcli.build.thin.node import Node
from kevalcli.build.thin.slicer import Slice


def header_text(sliced: Slice, header: int) -> str:
    """That part of the slice which `header` would have declared. Parts that two headers share are guarded."""
    lookup = sliced.lookup
    files = lookup.included_by(header)
    lines = [f"#include <{name}>" for name in dict.fromkeys(_system_headers(sliced, header))]
    outermost = sorted(name for name, found in lookup.outermost.items() if name and not files.isdisjoint(found))
    used = (lookup.used_by(directive) for directive in lookup.directives if directive.file in files)
    lines += [f"namespace {name} {{}}" for name in (*outermost, *used)]  # In a slice, they may be empty.
    nodes = sorted((node for node in sliced.nodes if not node.parent), key=lambda node: node.order)
    for file, run in itertools.groupby(nodes, key=lambda node: node.file):
        group = list(run)
        if file in files:
            guard = f"KEVAL_PART_{group[0].order}"
            lines += [f"#ifndef {guard}  // {lookup.index.files[file]}", f"#define {guard}"]
            for scopes, siblings in itertools.groupby(group, key=lambda node: node.scopes):
                lines += [f"{scope} {{" for scope in scopes]
                lines += [_text(sliced, node) for node in siblings]
                lines.append("}" * len(scopes))
            lines.append("#endif")
    return re.sub(r"\n\s*\n", "\n", "\n".join(lines) + "\n")


def _text(sliced: Slice, node: Node) -> str:
    if not node.members:
        return node.text
    members = (_text(sliced, member) for member in node.members if member in sliced.nodes)
    return "\n".join([f"{node.text} {{", *members, "};"])


def _system_headers(sliced: Slice, header: int) -> Iterator[str]:
    """Of the system headers that torch includes, those that declare a name in use."""
    lookup, index = sliced.lookup, sliced.lookup.index
    if sliced.wide:
        yield from lookup.system_headers(header)
        return
    for name in sorted(sliced.system_names):
        # std::ostream is declared with little else, and defined as std::basic_ostream elsewhere.
        files = index.system.get(name.replace("std::", "std::basic_")) if name.startswith("std::") else None
        files = files or index.system.get(name, [])
        if index.given.isdisjoint(files):
            providers = sorted(filter(None, (lookup.provider(file, header) for file in files)))
            # The overloads of a global name decide what a call means. Those in std mostly serve their header's types.
            is_one_enough = "::" in name and "std" not in sliced.scope
            yield from (provider for _, provider in providers[: 1 if is_one_enough else None])
