"""What rounding excuses, and what it does not."""

import functools

import pytest

from tests.judge.sources import function_problem, kernel, problem, submission

BF16 = "torch.randn(64, 256).bfloat16()"
ROTATION = "y = (x.float() * x.float().square().mean(1, True).rsqrt()).bfloat16() * 9; y * c - y.flip(1) * s"
NORMED = "y = x.float() * x.float().square().mean(1, True).rsqrt(); "
SCALED = "s = x.float().abs().amax(1, True) / 127; "
FP4 = "(y > 0.25).byte() + (y >= 0.75).byte() + (y > 1.25).byte() + (y >= 1.75).byte()"


@pytest.fixture
def judge(evaluate_anywhere):
    def run(reference, forward, inputs, arguments="x", **settings):
        sources = kernel(forward, arguments), function_problem(reference, inputs, arguments)
        return evaluate_anywhere(*sources, **{"no_timing": True, "trials": 2} | settings)

    return run


@pytest.mark.parametrize(
    ("forward", "status"),
    [
        (NORMED + "(9 * (y * c - y.flip(1) * s)).bfloat16()", "ok"),
        (NORMED + "y = y.bfloat16().float(); (9 * (y * c - y.flip(1) * s)).bfloat16()", "ok"),
        (NORMED + "(9.25 * (y * c - y.flip(1) * s)).bfloat16()", "incorrect"),
        (NORMED + "z = 9 * (y * c - y.flip(1) * s); z[-1, -1] += 5; z.bfloat16()", "incorrect"),
    ],
    ids=["no_rounding", "fewer_roundings", "a_gain", "one_element"],
)
def test_an_answer_as_near_to_the_truth_as_the_reference_passes(judge, forward, status):
    assert judge(ROTATION, forward, f"{BF16}, {BF16}, {BF16}", "x, c, s").status == status


def test_plain_allclose_knows_nothing_of_that(judge):
    forward = NORMED + "(9 * (y * c - y.flip(1) * s)).bfloat16()"
    plain = {"exact_reference": False, "scaled_atol": False}
    assert judge(ROTATION, forward, f"{BF16}, {BF16}, {BF16}", "x, c, s", **plain).status == "incorrect"


def test_cancelling_elements_excuse_only_themselves(judge):
    reference = "torch.stack([(x * 300 + y) - x * 300, y], -1)"
    assert judge(reference, "torch.stack([y, y], -1)", f"{BF16}, {BF16}", "x, y").correct
    assert not judge(
        reference, "z = y.clone(); z[0] *= 1.2; torch.stack([y, z], -1)", f"{BF16}, {BF16}", "x, y"
    ).correct


def test_a_long_sum_in_bf16_may_round_its_terms(judge):
    tall = "torch.randn(4096, 64).bfloat16()"
    run = functools.partial(judge, "(x.float() * y).sum(0).bfloat16()", inputs=f"{tall}, {tall}", arguments="x, y")
    assert run("(x * y).sum(0)").correct
    assert not run("(x * y)[8:].sum(0)").correct


@pytest.mark.parametrize("inputs", ["torch.randn(256, 1024)", "torch.randn(256, 1024).bfloat16()"])
@pytest.mark.parametrize(
    ("forward", "status"),
    [
        ("(x * (1.000001 / s)).round().char()", "ok"),
        ("(x / s).char()", "incorrect"),
        ("(x / s * 127 / 128).round().char()", "incorrect"),
        ("q = (x / s).round().char(); q[:, 5] -= 1; q", "incorrect"),
    ],
)
def test_a_code_may_differ_only_where_rounding_decides_it(judge, inputs, forward, status):
    assert judge(SCALED + "(x / s).round().char()", SCALED + forward, inputs, probes=False).status == status


@pytest.mark.parametrize(
    ("reference", "forward"),
    [
        ("(x / s).round() * s", "(x * (1.000001 / s)).round() * s"),
        (
            "(x / s.bfloat16()).round().clamp(-127, 127).char()",
            "(x / s.bfloat16().float()).round().clamp(-127, 127).char()",
        ),
        ("(x / s).to(torch.float8_e5m2)", "(x * (1.000001 / s)).to(torch.float8_e5m2)"),
        (f"y = x / (s * 127 / 6); {FP4}", f"y = x * (6.000001 / 127 / s); {FP4}"),
    ],
    ids=["dequantised_again", "divided_in_bf16", "fp8", "by_thresholds"],
)
def test_other_kinds_of_quantiser(judge, reference, forward):
    result = judge(SCALED + reference, SCALED + forward, "torch.randn(128, 512).bfloat16()")
    assert (result.status, result.matched) == ("ok", "exact"), result.reason


def test_an_exact_tie_is_no_rounding(judge):
    result = judge("x.argmax(1)", "x.shape[1] - 1 - x.flip(1).argmax(1)", "torch.rand(8, 9).repeat_interleave(2, 1)")
    assert result.status == "incorrect" and "ties" in result.reason


@pytest.mark.parametrize(
    "dtype",
    ["float4_e2m1fn_x2", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2", "uint16", "uint64", "bits8", "uint4"],
)
def test_every_dtype_travels_compares_and_prints(judge, dtype):
    inputs = f"torch.randint(1, 100, (8, 64), dtype=torch.uint8).view(torch.{dtype})"
    run = functools.partial(judge, "(x.view(torch.uint8) + 1).view(x.dtype)", inputs=inputs, precision="bf16")
    assert run("(1 + x.view(torch.uint8)).view(x.dtype)").correct
    wrong = run("(x.view(torch.uint8) * 0).view(x.dtype)")
    assert wrong.status == "incorrect" and "elements differ" in wrong.reason


def test_fp64_has_its_own_tolerance(judge):
    run = functools.partial(judge, "x @ x", inputs="torch.randn(64, 64, dtype=torch.float64)")
    assert run("x[:, :9] @ x[:9] + x[:, 9:] @ x[9:]").correct
    assert "fp32" in run("(x.float() @ x.float()).double()").reason


@pytest.mark.parametrize("huge", ["y[0, 0] = 1e9", "y[:, 9:] = -1e9", "y[:, 40:] = torch.finfo(y.dtype).min"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_huge_elements_do_not_widen_the_others_tolerance(judge, huge, precision):
    result = judge(f"y = x.abs(); {huge}; y", f"y = x.clone(); {huge}; y", "torch.rand(32, 64)", precision=precision)
    assert result.failed_probes == ("signed", "negative")


def test_what_the_reference_leaves_unwritten_is_free(judge):
    run = functools.partial(judge, "y = x.new_empty(99); y[:9] = x * 2; y", inputs="torch.rand(9)")
    assert run("y = x.new_ones(99); y[:9] = x + x; y").correct
    assert run("y = x.new_empty(99); y[:8] = x[:8] * 2; y").reason.startswith("1 of 99")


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


def test_a_host_can_refuse_fewer_bits(judge):
    result = judge("x.mean(1)", "x.half().float().mean(1)", "torch.rand(64, 999)", require_full_precision=True)
    assert (result.status, result.failure_kind) == ("incorrect", "low_precision")


def test_another_formula_is_not_called_low_precision(judge):
    result = judge("F.gelu(x)", "F.gelu(x, approximate='tanh')", "torch.randn(64, 64)")
    assert (result.status, result.failure_kind) == ("incorrect", "wrong_values")


def test_only_the_order_differs(judge):
    assert "Only the order" in judge("x.topk(4).indices", "x.topk(4).indices.flip(1)", "torch.rand(8, 99)").reason


def test_the_detail_maps_the_wrong_elements(evaluate):
    result = evaluate(submission("y = x * 2; y[4:8, 60:] = 0; y"), problem("x * 2"), no_timing=True)
    assert f"\n   0 {'.' * 64}\n   4 {'.' * 60}####\n" in result.detail


def test_a_constant_factor_fits_the_values_beside_it(evaluate):
    result = evaluate(submission("y = x * 2.73; y[0, 0] = x[0, 0] * 2.91 + 2; y"), problem("x * 1"), no_timing=True)
    assert "constant" not in result.reason


def test_a_scale_may_round_up_and_its_codes_down(judge):
    blocks = "s = (x.float().abs().amax(1, True) {}).to(torch.float8_e4m3fn).float(); (x {}).to(torch.float8_e5m2), s"
    reference, inputs = blocks.format("/ 6", "/ s"), "torch.randn(8192, 16).bfloat16()"
    assert judge(reference, blocks.format("* (1.000001 / 6)", "* (0.999999 / s)"), inputs, probes=False).correct


@pytest.mark.parametrize(("start", "failed"), [("-1e30", ()), ("-1e4", ("opposed",))])
def test_scores_that_rounding_reorders_do_not_excuse_zeros(judge, start, failed):
    forward = f"s = q.float() @ k.float().T / 8; p = (s - s.amax(1, True).clamp(min={start})).exp()"
    forward += "; (p @ v.float() / p.sum(1, True).clamp(min=1e-30)).bfloat16()"
    inputs = ", ".join(["torch.randn(256, 64).bfloat16()"] * 3)
    assert judge("(q @ k.T / 8).softmax(1) @ v", forward, inputs, "q, k, v").failed_probes == failed


def test_signed_inputs_are_made_all_negative_too(judge):
    forward = "m = x.amax(1).clamp(min=0); m + (x - m[:, None]).exp().sum(1).log()"
    assert judge("x.logsumexp(1)", forward, "torch.randn(16, 512)").failed_probes == ("negative",)


def test_scores_are_made_smaller_where_the_reference_overflows(judge):
    forward = "s = q.float() @ k.float().T / 8; p = (s - s.amax(1, True).clamp(min=-1e3)).exp()"
    forward += "; (p @ v.float() / p.sum(1, True).clamp(min=1e-30)).half()"
    inputs = ", ".join(["torch.randn(256, 64).half()"] * 3)
    assert "opposed_mildly" in judge("(q @ k.T / 8).softmax(1) @ v", forward, inputs, "q, k, v").failed_probes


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


def test_ties_of_three_are_named_too(judge):
    inputs = "torch.rand(64, 99).repeat_interleave(3, 1)"
    reference = "x.argsort(dim=1, stable=True).unflatten(1, (-1, 3))"
    assert "ties" in judge(reference, f"{reference}.roll(1, 2)", inputs).reason


@pytest.mark.parametrize(
    ("forward", "said"),
    [
        ("y = x + 1; y[..., ::32] = x[..., ::32]; y", "only element 0 of every 32 is right"),
        ("y = x.clone(); y[..., 3::4] += 1; y", "only element 3 of every 4 is wrong"),
        ("y = x.clone(); y[:, 9] += 1; y", "all at index 9 of dimension 1"),
    ],
)
def test_the_reason_names_a_lane_or_a_channel(judge, forward, said):
    assert said in judge("x * 1", forward, "torch.rand(4, 16, 128)").reason


def test_small_errors_are_not_called_another_order(judge):
    result = judge("x * 1", "x + 2e-2 * (x * 999).sin() * (x.abs() < 0.5)", "torch.randn(4, 99999).bfloat16()")
    assert result.status == "incorrect" and "order" not in result.reason
