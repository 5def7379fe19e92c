"""Unset memory among a problem's inputs."""

import pytest
import torch

from kevalcli.judge.problem.allocations import OnesForEmpty
from tests.ipc.sources import problem, submission


@pytest.mark.parametrize(
    "unset",
    [
        "torch.empty(64, 33)",
        "torch.Tensor(64, 33)",
        "torch.FloatTensor(64, 33)",
        "torch.LongTensor(64, 33)",
        "torch.rand(1).new(64, 33)",
        "torch.Tensor().resize_(64, 33)",
        "torch.ones(3).bfloat16().resize_as_(torch.rand(64, 33).bfloat16())",
    ],
)
def test_each_way_to_take_unset_memory_gives_ones(judge, unset):
    assert judge("x + y", "x + 1", f"torch.rand(64, 33), {unset}", "x, y").status == "ok"


def test_values_that_were_set_stay():
    with OnesForEmpty():
        given, grown = torch.Tensor([2, 3]), torch.arange(5.0, 9)[1:].resize_(1).resize_(5)
    assert (given.tolist(), grown.tolist()) == ([2, 3], [6, 7, 8, 1, 1])


def test_inputs_may_come_from_compiled_code():
    def doubled(x):
        return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: -x, (x,))

    with OnesForEmpty():
        assert torch.compile(doubled, backend="eager", fullgraph=True)(torch.empty(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("weight", "status", "said"),
    [
        ("torch.empty(32)", "problem_error", "leaves gain unset"),
        ("torch.Tensor(32)", "problem_error", "leaves gain unset"),
        ("torch.nn.init.normal_(torch.empty(32))", "incorrect", "Its weights differ"),
    ],
)
def test_a_weight_that_the_reference_never_sets_is_not_the_kernels_fault(evaluate_anywhere, weight, status, said):
    init = "self.gain = torch.nn.Parameter({}); self.register_buffer('scratch', torch.empty(4))".format
    forward = "return x + x * self.gain"
    sources = submission(forward, init=init("torch.full([32], 7.0)")), problem(forward, init=init(weight))
    result = evaluate_anywhere(*sources, no_timing=True)
    assert result.status == status and said in result.reason, result.reason
