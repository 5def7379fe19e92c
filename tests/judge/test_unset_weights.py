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


BUFFER = "self.register_buffer('g', {})".format
NAN_BY_DESIGN = "self.g = torch.nn.Parameter(torch.tensor([torch.nan] + [1.0] * 31))"
CACHED = "self.g[:8] = x[0, :8]\nreturn x * 2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("init", "forward", "own", "status"),
    [
        (BUFFER("torch.empty(32)"), "x.mul_(self.g)", "x.mul_(7)", "problem_error"),
        (BUFFER("torch.empty(32)"), "return x * (self.g > 0)", "return x * 7", "problem_error"),
        (BUFFER("torch.empty(32), persistent=False"), "return x * self.g", "return x * 7", "problem_error"),
        (BUFFER("torch.empty(1).expand(32)"), "return x * self.g", "return x * 7", "problem_error"),
        (BUFFER("torch.empty(32)"), "return (x + self.g).softmax(1)", "return x * 7", "problem_error"),
        (NAN_BY_DESIGN, "return x * self.g", "return x * 7", "incorrect"),
        (
            BUFFER("torch.full([32], torch.nan)"),
            "y = x - self.g\nself.g.copy_(x[0])\nreturn y",
            "return x",
            "incorrect",
        ),
        (BUFFER("torch.empty(32)"), CACHED, "return x * 2", "fragile"),
    ],
    ids=["in_place", "compared", "not_persistent", "expanded", "softmax", "nan_weight", "nan_buffer", "no_cache"],
)
def test_other_ways_to_hold_and_use_one(evaluate, init, forward, own, status):
    result = evaluate(submission(own), problem(forward, init=init), no_timing=True)
    assert result.status == status, result.reason
