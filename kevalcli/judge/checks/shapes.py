"""Other shapes for a problem, by overriding its module-level sizes."""

import ast
from collections.abc import Callable

from msgspec.structs import replace

from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Size
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.program.loading import assigned_names

RESIZES: dict[str, Callable[[int], int]] = {
    "odd_sizes": lambda size: (size - 2) | 1,
    "small_sizes": lambda size: (size // 16 + 4) | 1,
}
_SMALLEST = 8
"""Smaller numbers are mostly kernel sizes, strides, groups and dimensions, which are not sizes to vary."""

_Sizes = dict[str, Size]


def resized(reference: Reference, resize: Callable[[int], int]) -> tuple[Reference, _Sizes] | None:
    """The reference with as many sizes changed as it accepts: a channel count may have to stay a multiple."""
    wanted = _literal_sizes(reference, resize)
    if everything := _working(reference, wanted):
        return everything, wanted
    accepted: _Sizes = {}
    found = None
    for name, size in wanted.items():
        if resized := _working(reference, accepted | {name: size}):
            accepted[name], found = size, resized
    return (found, accepted) if found else None


def _literal_sizes(reference: Reference, resize: Callable[[int], int]) -> _Sizes:
    """Only names set to plain numbers. The others are derived, and follow."""

    def changed(value: int) -> int:
        return resize(value) if value >= _SMALLEST else value

    sizes: _Sizes = {}
    for statement in ast.parse(reference.problem.source).body:
        if any(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) for node in ast.walk(statement)):
            continue
        for name in sorted(assigned_names(statement)):
            value = getattr(reference.module, name, None)
            if type(value) is int and value >= _SMALLEST:
                sizes[name] = changed(value)
            elif type(value) in (tuple, list) and value and all(type(part) is int for part in value):
                sizes[name] = [changed(part) for part in value]
    return sizes


def _working(reference: Reference, sizes: _Sizes) -> Reference | None:
    if not sizes:
        return None
    try:
        resized = reference.constructed_with(replace(reference.weights, sizes=reference.weights.sizes | sizes))
        resized.expected(Call(0))
    except Fault:
        if not reference.device.healthy():
            raise
        return None
    return resized
