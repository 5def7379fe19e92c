"""What the reference writes and does not return is part of its result."""

import pytest

from tests.judge.sources import function_problem, kernel, problem, submission

CACHE = function_problem("c[:, -1] = k; c.sum(1)", "torch.rand(4, 8, 16), torch.rand(4, 16)", "c, k")
SKIPS = kernel("c[:, :-1].sum(1) + k", "c, k")
NORM = problem("self.norm(x)", init="self.norm = nn.BatchNorm1d(64)")
OWN = "self.register_buffer('var', torch.ones(64)); self.register_buffer('mean', torch.zeros(64))"


def test_a_write_that_is_left_out_is_fragile_and_measured(evaluate_anywhere):
    result = evaluate_anywhere(SKIPS, CACHE, energy=False, time_budget=0.02)
    assert (result.status, result.failure_kind, result.failed_probes) == ("fragile", "missing_write", ())
    assert "input 0 (c) after the call: 64 of 512" in result.reason and result.speedup
    allowed = evaluate_anywhere(SKIPS, CACHE, no_timing=True, allow_fragile=True)
    assert (allowed.status, allowed.robust) == ("ok", False)


def test_it_has_to_write_while_it_is_timed(evaluate_anywhere):
    body = "calls.append(0); len(calls) > 2 or c[:, -1].copy_(k); c[:, :-1].sum(1) + k"
    result = evaluate_anywhere(kernel(body, "c, k", "calls = []"), CACHE, trials=2, energy=False, time_budget=0.02)
    assert result.status == "incorrect" and "timed call" in result.reason


def test_an_input_that_is_returned_need_not_be_written(evaluate_anywhere):
    assert evaluate_anywhere(submission("x.tanh()"), problem("x.tanh_()"), no_timing=True).correct


@pytest.mark.parametrize(
    ("forward", "init", "status"),
    [
        ("self.bn(x)", "self.bn = nn.BatchNorm1d(64)", "ok"),
        ("F.batch_norm(x, self.mean, self.var, training=True)", OWN, "ok"),
        ("F.batch_norm(x, self.mean, self.var, training=True, momentum=0.9)", OWN, "fragile"),
        ("F.batch_norm(x, None, None, training=True)", "", "fragile"),
    ],
)
def test_running_statistics_under_any_name(evaluate_anywhere, forward, init, status):
    result = evaluate_anywhere(submission(forward, init), NORM, energy=False, time_budget=0.02, trials=2)
    assert result.status == status, result.reason


def test_running_statistics_that_start_anywhere_are_followed(evaluate_anywhere):
    init = "self.norm = nn.BatchNorm1d(64); self.norm.running_mean.normal_()"
    reference = problem("self.norm(x)", init=init)
    assert evaluate_anywhere(submission("self.norm(x + 0)", init), reference, no_timing=True).correct


@pytest.mark.parametrize(("step", "status"), [("p.add_(g * -1e-5)", "ok"), ("p", "incorrect")])
def test_a_small_step_is_not_within_the_tolerance_of_none(evaluate_anywhere, step, status):
    optimiser = function_problem("p.sub_(g, alpha=1e-5); None", "torch.rand(99), torch.rand(99)", "p, g")
    assert evaluate_anywhere(kernel(f"{step}; None", "p, g"), optimiser, no_timing=True).status == status


def test_a_missing_write_is_no_wrong_gradient(evaluate_anywhere):
    init = "self.norm = nn.BatchNorm1d(64)"
    forward = "F.batch_norm(x, None, None, self.norm.weight, self.norm.bias, True)"
    result = evaluate_anywhere(submission(forward, init), NORM, no_timing=True, backward=True)
    assert (result.status, result.failure_kind) == ("fragile", "missing_write")


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ("p - 1e-5 * g", ""),
        ("p", "it is unchanged"),
        ("p.add_(g, alpha=1e-5)", "-1 times"),
        ("p[:900].sub_(g[:900], alpha=1e-5); p", "of what should change is unchanged"),
    ],
)
def test_a_small_step_that_is_returned(judge, step, says):
    result = judge("p.sub_(g, alpha=1e-5)", step, "torch.randn(1024), torch.randn(1024)", "p, g")
    assert result.correct == (not says) and says in result.reason


def test_a_small_step_has_to_reach_the_tail(judge):
    inputs = "torch.randn(1024), torch.randn(1024)"
    result = judge("p.sub_(g, alpha=1e-5); None", "p[:900].sub_(g[:900], alpha=1e-5); None", inputs, "p, g")
    assert result.status == "incorrect" and "of what should change is unchanged" in result.reason


@pytest.mark.parametrize(
    ("reference", "forward", "inputs"),
    [
        ("x.add_(30).sub_(30)", "x", "torch.randn(1024)"),
        ("x.div_(x.norm(dim=1, keepdim=True))", "F.normalize(x.double()).float()", "F.normalize(torch.randn(64, 64))"),
        ("x.mul_(0.998).add_(1e-3)", "(x.float() * 0.998 + 1e-3).bfloat16()", "torch.randn(1024).bfloat16()"),
    ],
)
def test_a_change_that_is_all_rounding_need_not_be_made(judge, reference, forward, inputs):
    assert judge(reference, forward, inputs, probes=False).correct


def test_a_skipped_row_of_a_long_cache_is_no_other_order(judge):
    inputs = "torch.randn(8192, 16).bfloat16(), torch.randn(16).bfloat16()"
    result = judge("c[77] = k / 2; k + 1", "k + 1", inputs, "c, k", probes=False)
    assert result.status == "fragile" and "order" not in result.reason


@pytest.mark.parametrize(
    ("forward", "status"),
    [("out.copy_(x.topk(4).indices.flip(1))", "ok"), ("out.copy_(x.topk(5).indices[:, 1:])", "incorrect")],
)
def test_a_check_decides_on_an_answer_that_is_written_to_an_input(evaluate_anywhere, forward, status):
    check = "def check(got, expected, inputs):\n    assert torch.equal(got.sort().values, expected.sort().values)\n"
    inputs = "torch.rand(8, 64), torch.zeros(8, 4, dtype=torch.long)"
    top = function_problem("out.copy_(x.topk(4).indices); None", inputs, "x, out", top=check)
    result = evaluate_anywhere(kernel(f"{forward}; None", "x, out"), top, energy=False, time_budget=0.02, trials=2)
    assert result.status == status, result.reason


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ("p.copy_(p.double() * (1 - 1e-5) - 1e-4 * g)", ""),
        ("p.mul_(1 - 1e-5).sub_(g, alpha=0.8e-4)", "times the reference's"),
        ("p.sub_(g, alpha=1e-4)", "weight decay"),
    ],
)
@pytest.mark.parametrize("returned", ["p", "None"])
def test_a_step_far_above_rounding_has_to_have_its_size_and_decay(judge, step, says, returned):
    reference, inputs = "p.mul_(1 - 1e-5).sub_(g, alpha=1e-4)", "torch.randn(4096), torch.randn(4096) / 2"
    result = judge(f"{reference}; {returned}", f"{step}; {returned}", inputs, "p, g")
    assert result.correct == (not says) and says in result.reason


@pytest.mark.parametrize(("write", "status"), [("self.mean.mul_(0.9).add_(x.mean(0) / 10)", "ok"), ("0", "fragile")])
def test_a_frozen_parameter_is_written_as_a_buffer_is(evaluate_anywhere, write, status):
    init = "self.mean = nn.Parameter(torch.zeros(64), requires_grad=False)"
    reference = problem("self.mean.lerp_(x.mean(0), 0.1); x * 2", init=init)
    assert evaluate_anywhere(submission(f"{write}; x + x", init), reference, no_timing=True).status == status


@pytest.mark.parametrize("write", ["c[0] = torch.cat([c[0], x])", "c.append(x * 2)"])
def test_a_cache_that_grows_in_a_list(evaluate_anywhere, write):
    reference = function_problem(f"{write}; x + 1", "torch.rand(4, 16), [torch.rand(8, 16)]", "x, c")
    assert evaluate_anywhere(kernel(f"{write}; 1 + x", "x, c"), reference, energy=False, time_budget=0.02).correct
    skipped = evaluate_anywhere(kernel("1 + x", "x, c"), reference, no_timing=True)
    assert (skipped.status, skipped.failure_kind, skipped.failed_probes) == ("fragile", "missing_write", ())


def test_a_write_to_one_input_shows_in_no_other(judge):
    body = "k.mul_(2); qkv[:, :64] + 1"
    assert judge(body, body, "(b := torch.randn(16, 192)), b[:, 64:128]", "qkv, k").correct


def test_a_gradient_that_is_attached_to_an_input_is_refused_with_the_remedy(evaluate):
    top = "def weights():\n    p = torch.rand(9)\n    p.grad = torch.rand(9)\n    return p\n"
    result = evaluate(kernel("x.sub_(x.grad)"), function_problem("x.sub_(x.grad)", "weights()", top=top))
    assert result.status == "problem_error" and "an input of its own" in result.reason


@pytest.mark.parametrize(
    ("write", "status"),
    [("c.index_copy_(0, at, k)", "ok"), ("c.index_add_(0, at, k)", "incorrect"), ("c.zero_()[at] = k", "incorrect")],
)
def test_a_cache_from_torch_empty_is_the_same_for_both_sides(judge, write, status):
    inputs = "torch.randn(8, 64), torch.randn(256, 64).mul_(1e9).new_empty(256, 64), torch.randperm(256)[:8]"
    result = judge("c[at] = k; None", f"{write}; None", inputs, "k, c, at")
    assert result.status == status, result.reason


@pytest.mark.parametrize(
    ("step", "size", "dtype", "rate"),
    [
        ("p[:-100].sub_(g[:-100], alpha=1e-5)", 1_000_003, "float32", 1e-5),
        ("p[:-600].sub_(g[:-600], alpha=1e-3)", 100_003, "bfloat16", 1e-3),
        ("p.sub_(torch.cat([g[:-64], g[:64]]), alpha=1e-5)", 4096, "float32", 1e-5),
        ("p", 1, "float32", 1e-5),
    ],
    ids=["tail", "tail_in_bf16", "other_gradients", "one_element"],
)
def test_a_small_step_is_wrong_in_a_small_part(judge, step, size, dtype, rate):
    inputs, reference = f"*torch.randn(2, {size}, dtype=torch.{dtype}).clone()", f"p.sub_(g, alpha={rate}); None"
    assert judge(reference, f"{step}; None", inputs, "p, g", trials=5, probes=False).status == "incorrect"
    assert judge(reference, f"p.copy_(p.double() - {rate} * g.double()); None", inputs, "p, g", trials=5).correct


@pytest.mark.parametrize(("kept", "failed"), [(0.9, ()), (1, ("weights",)), (0, ("weights",))])
def test_a_running_mean_has_to_decay(evaluate_anywhere, kept, failed):
    update = f"n.running_mean.mul_({kept}).add_(x.mean(0) / 10); n.running_var.lerp_(x.var(0), 0.1)"
    forward = f"n = self.norm; {update}; F.batch_norm(x, None, None, n.weight, n.bias, True)"
    result = evaluate_anywhere(submission(forward, "self.norm = nn.BatchNorm1d(64)"), NORM, no_timing=True)
    assert (result.correct, result.failed_probes) == (not failed, failed), result.reason


def test_a_skipped_small_write_is_not_called_rounding(judge):
    inputs = "torch.rand(4096), torch.randn(4096)"
    result = judge("v.mul_(0.999).addcmul_(g, g, value=0.001); None", "None", inputs, "v, g")
    assert result.status == "incorrect" and result.reason.endswith("It is unchanged")
