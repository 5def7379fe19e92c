"""Compare all the values of a result. Small ones of one dtype become the rows of a matrix, and take one pass.

A deep model writes hundreds of running statistics, and one at a time each would cost forty launches and several waits.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from kevalcli.ipc.tensors import Value
from kevalcli.judge.compare.tensors import (
    OUTLIER_SUBSET,
    Difference,
    Scale,
    Tolerance,
    difference,
    error_figures,
    outlier_cutoff,
    pairs,
    scale_of,
)

_LEAST_ROWS = 4
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def differences(
    got: Sequence[Value], expected: Sequence[Value], allowed: Mapping[int, Tolerance], chunk: int
) -> dict[int, Difference]:
    """By the index of each pair of tensors, in order."""
    tensors = {i: (left, right) for i, left, right in pairs(got, expected)}
    found: dict[int, Difference] = {}
    for group in _groups(tensors):
        left, right = (_rows((tensors[i][side] for i in group), 0) for side in (0, 1))
        wide = torch.promote_types(left.dtype, torch.float32)
        columns = torch.tensor([allowed[i] for i in group], dtype=wide, device=left.device).split(1, dim=1)
        table = error_figures(left, right.to(left.device), Tolerance._make(columns)).tolist()
        for i, (wrong, *figures) in zip(group, table, strict=True):
            found[i] = Difference(tensors[i][0].numel(), int(wrong), *figures)
    return {i: found.get(i) or difference(*pair, allowed[i], chunk) for i, pair in tensors.items()}


def scales(values: Sequence[Value], chunk: int) -> dict[int, Scale]:
    """By the index of each that holds a tensor, in order."""
    tensors, found = {i: (tensor,) for i, tensor, _ in pairs(values, values)}, {}
    for group in _groups(tensors):
        rows = _rows((tensors[i][0] for i in group), math.nan).double().abs().cpu().numpy()
        for i, row in zip(group, rows, strict=True):
            finite = row[row < math.inf]
            counted = finite[finite <= outlier_cutoff(finite)] if (finite > 1).any() else finite
            squares = float(np.einsum("i,i", counted, counted))  # unlike `@`, it overflows without a warning
            found[i] = Scale(math.sqrt(squares / max(len(counted), 1)), tensors[i][0].numel() - len(finite))
    return {i: found.get(i) or scale_of(tensor, chunk) for i, (tensor,) in tensors.items()}


def _groups(tensors: Mapping[int, tuple[torch.Tensor, ...]]) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for i, sides in tensors.items():
        if all(one.dtype in _DTYPES and 0 < one.numel() <= OUTLIER_SUBSET for one in sides):
            groups[tuple((one.dtype, one.device) for one in sides)].append(i)
    return (group for group in groups.values() if len(group) >= _LEAST_ROWS)


def _rows(tensors: Iterable[torch.Tensor], padding: float) -> torch.Tensor:
    return pad_sequence([tensor.reshape(-1) for tensor in tensors], batch_first=True, padding_value=padding)
