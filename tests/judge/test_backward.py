"""Gradients are part of the result."""

import pytest

from tests.judge.sources import HEAD, function_problem, kernel, problem, submission

SCALED_RELU = function_problem("x.relu() * gain", "torch.rand(32, 64), torch.rand(64)", "x, gain")


def by_hand(dx="dy * gain * (x > 0)", dgain="(dy * x.relu()).sum(0)"):
    return f"""{HEAD}
class ScaledRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        ctx.save_for_backward(x, gain)
        return x.clamp_min(0) * gain

    @staticmethod
    def backward(ctx, dy):
        x, gain = ctx.saved_tensors
        return {dx}, {dgain}

kernel = ScaledRelu.apply
"""


def test_right_gradients_pass_and_are_timed(evaluate_anywhere):
    result = evaluate_anywhere(by_hand(), SCALED_RELU, backward=True)
    assert (result.status, result.robust, result.backward) == ("ok", True, True) and result.speedup > 0


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        ({"dgain": "(dy * x.relu()).mean(0)"}, "the gradient of input 1 (gain): "),
        ({"dx": "gain * (x > 0)"}, "the gradient of input 0 (x): "),  # right only for an upstream gradient of ones
        ({"dgain": "None"}, "the gradient of input 1 (gain) is missing"),
    ],
)
def test_a_wrong_gradient_is_named(evaluate, wrong, says):
    assert evaluate(by_hand(**wrong), SCALED_RELU, no_timing=True).status == "ok"
    result = evaluate(by_hand(**wrong), SCALED_RELU, backward=True)
    assert (result.status, result.failure_kind) == ("incorrect", "wrong_gradient") and says in result.reason


def test_gradients_meet_the_probes(evaluate):
    result = evaluate(by_hand(dx="dy * gain"), SCALED_RELU, backward=True, no_timing=True)
    assert result.status == "fragile" and "gradient of input 0" in result.reason


def test_an_output_with_no_gradient_is_told_so(evaluate):
    result = evaluate(kernel("(x.relu() * gain).detach()", "x, gain"), SCALED_RELU, backward=True)
    assert result.status == "incorrect" and "has no gradient" in result.reason


def test_parameters_are_matched_by_their_values_and_not_their_names(evaluate_anywhere):
    layers = "self.{0} = nn.Linear(64, 8); self.{1} = nn.LayerNorm(8); self.{2} = nn.LayerNorm(8)"
    reference = problem("self.c(self.b(self.a(x)).tanh())", init=layers.format(*"abc"))
    renamed = submission("self.r(self.q(self.p(x)).tanh())", layers.format(*"pqr"))
    assert evaluate_anywhere(renamed, reference, backward=True, no_timing=True).status == "ok"
    frozen = renamed.replace("self.p(x)", "F.linear(x, self.p.weight, self.p.bias.detach())")
    assert (
        "the gradient of the parameter a.bias is missing" in evaluate_anywhere(frozen, reference, backward=True).reason
    )


def test_where_a_problem_marks_inputs_only_those_get_gradients(evaluate):
    marked = SCALED_RELU.replace("torch.rand(32, 64)", "torch.rand(32, 64, requires_grad=True)") + "BACKWARD = True\n"
    result = evaluate(by_hand(dgain="None"), marked, no_timing=True)
    assert (result.status, result.backward) == ("ok", True)


def test_a_reference_with_no_gradient_is_the_problems_fault(evaluate):
    result = evaluate(kernel("x.argmax(1)"), function_problem("x.argmax(1)"), backward=True)
    assert result.status == "problem_error" and "no gradient" in result.reason


def test_an_input_keeps_requires_grad_without_backward(evaluate):
    body = (
        "torch.set_grad_enabled(True); y = torch.autograd.grad(x.sin().sum(), x)[0]; torch.set_grad_enabled(False); y"
    )
    assert evaluate(kernel(body), function_problem(body, "torch.rand(8, requires_grad=True)")).status == "ok"


def test_none_stands_for_a_gradient_of_zeros(evaluate):
    reference = function_problem("x * y.sign()", "torch.randn(6, 8), torch.randn(6, 8)", "x, y")
    assert evaluate(kernel("x * y.detach().sign()", "x, y"), reference, backward=True).correct


@pytest.mark.parametrize(("forward", "correct"), [("x.add_(x)", True), ("x + x", True), ("x + x.detach()", False)])
def test_a_reference_that_works_in_place(evaluate, forward, correct):
    assert evaluate(kernel(forward), function_problem("x.mul_(2)"), backward=True).correct is correct


def test_a_workload_of_integers_is_checked_forward(evaluate):
    top = "WORKLOADS = [{'dtype': torch.float32}, {'dtype': torch.int32}]"
    reference = function_problem("x * 2", "(torch.randn(6, 8) * 9).to(dtype)", axes="dtype", top=top)
    result = evaluate(kernel("x + x"), reference, backward=True, no_timing=True)
    assert result.correct and any("no gradient" in text for text in result.warnings)
    assert not evaluate(kernel("x + x.detach()"), reference, backward=True, no_timing=True).correct


def test_the_strided_probe_reaches_the_upstream_gradient(evaluate):
    dense = by_hand(dx="dy.as_strided(dy.shape, (dy.shape[1], 1)) * gain * (x > 0)")
    result = evaluate(dense, SCALED_RELU, backward=True, no_timing=True, shape_probes=True)
    assert (result.status, result.failed_shape_probes) == ("ok", ("strided",))


@pytest.mark.parametrize(
    ("write", "output", "unwritten"),
    [("c[:8] = x.detach()", "x * w", "x * w"), ("c[:8] = x.exp()", "c @ w", "torch.cat([x.exp(), c[8:]]) @ w")],
    ids=["without_a_gradient", "with_a_gradient"],
)
@pytest.mark.parametrize("marked", [False, True])
def test_a_cache_has_to_be_written_beside_a_backward_pass(evaluate_anywhere, write, output, unwritten, marked):
    inputs = f"torch.randn(8, 16, requires_grad={marked}), torch.randn(16), torch.randn(32, 16)"
    reference = function_problem(f"{write}; {output}", inputs, "x, w, c")
    right = evaluate_anywhere(kernel(f"{write}; 1 * ({output})", "x, w, c"), reference, backward=True, time_budget=0.02)
    assert right.correct and right.speedup, right.reason
    skipped = evaluate_anywhere(kernel(unwritten, "x, w, c"), reference, backward=True, no_timing=True)
    assert (skipped.status, skipped.failure_kind) == ("fragile", "missing_write")


@pytest.mark.parametrize(("store", "status"), [("c['last'] = x.detach()[0] * 2", "ok"), ("0", "fragile")])
def test_a_tensor_has_to_be_stored_beside_a_cache_that_is_written(evaluate, store, status):
    inputs, write = "torch.randn(8, 16), {'k': torch.randn(32, 16), 'last': torch.randn(16)}", "c['k'][:8] = x.detach()"
    reference = function_problem(f"{write}; c['last'] = 2 * x.detach()[0]; x.tanh()", inputs, "x, c")
    result = evaluate(kernel(f"{write}; {store}; x.tanh()", "x, c"), reference, backward=True, no_timing=True)
    assert result.status == status, result.reason
