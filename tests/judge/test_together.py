"""Small tensors that are compared in one pass give the figures that each gives alone."""

import math

import pytest
import torch

from kevalcli.ipc.tensors import Value
from kevalcli.judge.compare import together
from kevalcli.judge.compare.tensors import Tolerance, difference, scale_of

CHUNK = 1 << 20
SPECIAL = (math.nan, math.inf, -math.inf, 0.0, 3e4, -1e9)


def results(seed, dtype, exact):
    """With other dtypes, an empty tensor, a large one and no tensor among them."""
    torch.manual_seed(seed)
    wanted = [
        torch.randn(shape) * 10.0 ** torch.randint(-3, 3, ()) for shape in ([], [1], [7], [3, 5], [300], [5000])
    ] * 2
    got = [one * (1 + torch.randn_like(one) * 10.0 ** torch.randint(-6, -1, ())) for one in wanted]
    wanted = [one.clone() for one in wanted]
    for one in (*got[2::3], *wanted[2::2]):
        one.view(-1)[torch.randint(one.numel(), ())] = SPECIAL[torch.randint(len(SPECIAL), ())]
    others = [None, torch.arange(5), torch.empty(0), torch.ones(3, dtype=torch.complex64)]
    sides = [one.to(dtype) for one in got], [one.to(torch.float64 if exact else dtype) for one in wanted]
    return ([Value(f"[{i}]", "tensor", one) for i, one in enumerate([*others, *side])] for side in sides)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_each_has_its_own_figures_and_tolerance(dtype, exact):
    for seed in range(10):
        got, want = results(seed, dtype, exact)
        allowed = {i: Tolerance(1e-4 * (i % 3), 1e-3 * (i % 4)) for i in range(1, len(got))}
        differences, scales = together.differences(got, want, allowed, CHUNK), together.scales(want, CHUNK)
        assert [*differences] == [*scales] == [*allowed]
        for i, tolerance in allowed.items():
            assert differences[i] == pytest.approx(difference(got[i].tensor, want[i].tensor, tolerance, CHUNK))
            assert scales[i] == pytest.approx(scale_of(want[i].tensor, CHUNK))
