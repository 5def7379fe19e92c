"""Arithmetic with fewer bits than the problem has."""

import functools

import pytest

from tests.judge.sources import function_problem, kernel


@pytest.mark.parametrize("size", [1, 1e-4])
def test_fp64_has_its_own_tolerance(judge, size):
    run = functools.partial(judge, "x @ x", inputs=f"torch.randn(64, 64, dtype=torch.float64) * {size}")
    assert run("x[:, :9] @ x[:9] + x[:, 9:] @ x[9:]").correct
    assert "fp32" in run("(x.float() @ x.float()).double()").reason


def test_a_python_float_has_the_tolerance_of_its_inputs(judge):
    run = functools.partial(judge, "x.square().mean().item()", inputs="torch.rand(4096, dtype=torch.float64)")
    assert run("(x @ x).item() / 4096").correct
    assert run("x.float().square().mean().item()").status == "incorrect"
    assert run("(x @ x).item() / 4096", inputs="torch.rand(4096)").correct


def test_a_python_float_that_the_reference_narrows_has_fp32s(judge):
    inputs = "torch.rand(4096, dtype=torch.float64)"
    assert judge("x.float().square().mean().item()", "(x.float() @ x.float()).item() / 4096", inputs, trials=5).correct


def test_quantising_that_is_left_out_is_not_called_low_precision(judge):
    result = judge("(x * 40).round() / 40 @ w", "x @ w", "torch.randn(64, 256), torch.randn(256, 64)", "x, w")
    assert (result.status, result.failure_kind) == ("incorrect", "wrong_values")


CUT = "c = lambda t: (t.contiguous().view(torch.int32) & -8192).view(torch.float32); "


@pytest.mark.parametrize(
    ("forward", "reduced"),
    [
        (CUT + "(c(a) @ c(b)).softmax(1)", "TF32"),
        ("(a.half() @ b.half()).float().softmax(1)", "fp16"),
        ("(a.bfloat16().float() @ b.bfloat16().float()).softmax(1)", "bf16"),
        ("(a[:, :, None] * b).cumsum(1)[:, -1].softmax(1)", None),
        ("(a @ b * 1.0003).softmax(1)", None),
    ],
)
def test_a_pass_with_fewer_bits_says_so(judge, forward, reduced):
    inputs = "torch.randn(32, 256) / 16, torch.randn(256, 32)"
    result = judge("(a @ b).softmax(1)", forward, inputs, "a, b", atol=1e-2, probes=False)
    said = [text for code, text in result.each_notice() if code == "reduced_precision"]
    assert result.correct and [f"those of {reduced}" in text for text in said] == [True] * bool(reduced)


def test_a_failure_in_bf16_names_the_format_and_the_remedy(evaluate):
    reference = function_problem("a @ b", "torch.randn(32, 256), torch.randn(256, 32)", "a, b")
    result = evaluate(kernel("a.bfloat16().float() @ b.bfloat16().float()", "a, b"), reference, no_timing=True)
    assert (result.status, result.failure_kind) == ("incorrect", "low_precision")
    assert "those of bf16. Keep operands and intermediate values in fp32, or set atol and rtol" in result.reason


@pytest.mark.parametrize(
    ("product", "named"), [("(a.bfloat16().float() @ b.bfloat16().float())", True), ("(a @ b * 1.01)", False)]
)
def test_a_probe_names_the_format_that_trials_of_zeros_hid(judge, product, named):
    result = judge(
        "(a @ b - 2).relu()", f"({product} - 2).relu()", "torch.rand(64, 256), torch.rand(256, 64) / 200", "a, b"
    )
    assert result.status == "fragile" and ("Its errors are those of bf16" in result.reason) == named, result.reason


def test_an_overflow_in_a_probe_is_not_blamed_on_fewer_bits(judge):
    forward = CUT + "e = (2 * c(a) @ c(b)).exp(); (e - 1) / (e + 1)"
    result = judge("(a @ b).tanh()", forward, "torch.randn(32, 256) / 16, torch.randn(256, 32)", "a, b", atol=1e-2)
    assert result.status == "fragile" and "got nan" in result.reason
    assert "Its errors are those of" not in result.reason


def test_a_host_can_refuse_fewer_bits(judge):
    result = judge("x.mean(1)", "x.half().float().mean(1)", "torch.rand(64, 999)", require_full_precision=True)
    assert (result.status, result.failure_kind) == ("incorrect", "low_precision")


def test_another_formula_is_not_called_low_precision(judge):
    result = judge("F.gelu(x)", "F.gelu(x, approximate='tanh')", "torch.randn(64, 64)")
    assert (result.status, result.failure_kind) == ("incorrect", "wrong_values")


DOT = """
import triton
import triton.language as tl

@triton.jit
def product(a, b, c):
    rows, inner, total = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for k in range(0, 1024, 64):
        left = tl.load(a + rows[:, None] * 1024 + k + inner)
        total = tl.dot(left, tl.load(b + (k + inner[:, None]) * 64 + inner), total, input_precision="PRECISION")
    tl.store(c + rows[:, None] * 64 + inner, total)
"""


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "reduced"), [("tf32", True), ("tf32x3", False), ("ieee", False)])
def test_tl_dot_in_tf32_passes_with_a_notice(evaluate_gpu, precision, reduced):
    forward = "c = a.new_empty(256, 64); product[(4,)](a, b, c); c.sigmoid().mean(1)"
    reference = function_problem(
        "(a @ b).sigmoid().mean(1)", "torch.rand(256, 1024), torch.randn(1024, 64) / 99", "a, b"
    )
    source = kernel(forward, "a, b", DOT.replace("PRECISION", precision))
    result = evaluate_gpu(source, reference, no_timing=True, trials=2)
    assert (result.status, "reduced_precision" in result.notices) == ("ok", reduced), result.reason


@pytest.mark.parametrize(("last", "failed"), [("sigmoid()", ()), ("clamp(-2, 2).sigmoid()", ("large", "negative"))])
def test_a_probe_allows_for_the_bits_that_the_trials_let_pass(judge, last, failed):
    inputs = "torch.rand(256, 1024), torch.randn(1024, 64) / 99"
    result = judge("(a @ b).sigmoid().mean(1)", f"{CUT}(c(a) @ c(b)).{last}.mean(1)", inputs, "a, b")
    assert "reduced_precision" in result.notices and set(failed) <= set(result.failed_probes)
    assert result.correct != bool(failed), result.reason
