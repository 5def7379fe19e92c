"""The support library: the inline functions that slices only declare, and the binder. Linked into each extension."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kevalcli.build.thin.header_index import Preprocessed
from kevalcli.build.thin.lookup import HeaderLookup
from kevalcli.build.thin.node import Node

HERE = Path(__file__).parent
ARCHIVE = "support.a"
EXPORTS = "exports.txt"
STUBS = "stubs"

FLAGS = ("-O1", "-w", "-fPIC", "-ffunction-sections", "-fdata-sections")

TORCH_SYMBOL = re.compile(r"_Z(?:T[VIS])?N[KRO]*(?:2at|3c10|5torch|6caffe2|5keval)\w+")
_LEADING_ATTRIBUTES = re.compile(r"(?:\[\[.*?\]\]\s*)*", re.DOTALL)


def inlines_source(source: Preprocessed, lookup: HeaderLookup) -> str:
    """torch's preprocessed headers, with the compiler told to emit each function that a slice leaves without a body."""
    pieces, position = [], 0
    for node in _precompiled([node for node in lookup.nodes if node.start < source.end_of_core]):
        split = node.start + _LEADING_ATTRIBUTES.match(node.declaration.text).end()  # type: ignore[union-attr]
        pieces += [source.code[position:split], "__attribute__((used)) "]
        position = split
    return "".join([*pieces, source.code[position : source.end_of_core], (HERE / "inlines.cpp").read_text()])


def _precompiled(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if not node.is_template and not node.namespace.endswith(("::_ops", "::native", "::meta")):
            yield from [node] if node.is_precompiled else _precompiled(node.members)
