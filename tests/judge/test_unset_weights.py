"""Whose fault it is when the weights differ."""

import pytest

from tests.ipc.sources import problem, submission

FORWARD = "return (x + x * self.gain).log()"  # which has NaN of its own
INIT = "self.gain = torch.nn.Parameter({}); self.unused = torch.nn.Parameter(torch.empty(5))".format


@pytest.mark.parametrize(
    ("weight", "status", "said"),
    [
        ("torch.empty(32)", "problem_error", "leaves gain, unused unset"),
        ("torch.Tensor(32)", "problem_error", "leaves gain, unused unset"),
        ("torch.nn.init.normal_(torch.empty(32))", "incorrect", "Its weights differ"),
    ],
)
def test_only_an_unset_weight_that_reaches_the_output_excuses_a_kernel(evaluate_anywhere, weight, status, said):
    sources = submission(FORWARD, init=INIT("torch.full([32], 7.0)")), problem(FORWARD, init=INIT(weight))
    result = evaluate_anywhere(*sources, no_timing=True)
    assert result.status == status and said in result.reason, result.reason


@pytest.mark.parametrize(
    ("init", "status"),
    [
        ("self.register_buffer('gain', torch.empty(32))", "problem_error"),
        ("self.gain = torch.nn.Parameter(torch.empty(32))", "problem_error"),
        ("self.register_buffer('gain', torch.tensor([torch.nan] + [1.0] * 31))", "incorrect"),
    ],
)
def test_a_file_need_not_hold_what_the_reference_leaves_unset(evaluate, init, status):
    result = evaluate(submission("return (x + x * 7).log()"), problem(FORWARD, init=init), no_timing=True)
    assert result.status == status, result.reason


@pytest.mark.parametrize(("factor", "status"), [(2, "problem_error"), (3, "incorrect")])
def test_an_unset_part_of_a_cache_blames_no_right_kernel_and_excuses_no_wrong_one(evaluate, factor, status):
    forward, init = "self.kv[:32] = x\nreturn self.kv[:32] * {}".format, "self.register_buffer('kv', {})".format
    own = submission(forward(factor), init=init("torch.full([64, 32], 7.0)"))
    result = evaluate(own, problem(forward(2), init=init("torch.empty(64, 32)")), no_timing=True)
    assert result.status == status and ("leaves kv unset" in result.reason) == (factor == 2), result.reason
