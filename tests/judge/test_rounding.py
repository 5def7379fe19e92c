"""What rounding excuses, and what it does not."""

import functools

import pytest

pytestmark = pytest.mark.slow

BF16 = "torch.randn(64, 256).bfloat16()"
ROTATION = "y = (x.float() * x.float().square().mean(1, True).rsqrt()).bfloat16() * 9; y * c - y.flip(1) * s"
NORMED = "y = x.float() * x.float().square().mean(1, True).rsqrt(); "
SCALED = "s = x.float().abs().amax(1, True) / 127; "
FP4 = "(y > 0.25).byte() + (y >= 0.75).byte() + (y > 1.25).byte() + (y >= 1.75).byte()"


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
        (f"y = x / (s * 127 / 6); {FP4}", f"y = x * (6.000001 / 127 / s); {FP4}"),
    ],
    ids=["dequantised_again", "divided_in_bf16", "by_thresholds"],
)
def test_other_kinds_of_quantiser(judge, reference, forward):
    result = judge(SCALED + reference, SCALED + forward, "torch.randn(128, 512).bfloat16()")
    assert (result.status, result.matched) == ("ok", "exact"), result.reason


def test_an_fp8_code_may_differ_at_a_boundary(judge):
    """e5m2 has few boundaries, so it takes many values for some to lie within a millionth of one."""
    reference, forward = (f"{SCALED}({y}).to(torch.float8_e5m2)" for y in ("x / s", "x * (1.000001 / s)"))
    result = judge(reference, forward, "torch.randn(512, 1024)")
    assert (result.status, result.matched) == ("ok", "exact"), result.reason


@pytest.mark.parametrize(
    ("amax", "values"),
    [("amax(1, True)", "randn(256, 1024)"), ("amax()", "rand(256, 1024).sub(0.5)")],
    ids=["row", "all"],
)
@pytest.mark.parametrize(
    ("forward", "status"),
    [
        ("(x.float() / (m.float() / 127)).round().clamp(-127, 127).char()", "ok"),
        ("(x * (127 / m)).round().clamp(-127, 127).char()", "ok"),
        ("(x * (1 / (m / 127))).round().clamp(-127, 127).char()", "ok"),
        ("(x.float() / (m.float() / 127)).round().clamp(-126, 126).char()", "incorrect"),
        ("(x.float() / (m.float() / 128)).round().clamp(-127, 127).char()", "incorrect"),
    ],
)
def test_a_quantiser_in_bf16_excuses_no_other_range(judge, amax, values, forward, status):
    top, inputs = f"m = x.abs().{amax}; ", f"(torch.{values} * (1 + torch.rand(()))).bfloat16()"
    reference = top + "(x / (m / 127)).round().clamp(-127, 127).char()"
    assert judge(reference, top + forward, inputs, probes=False, trials=5).status == status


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


@pytest.mark.parametrize("huge", ["y[0, 0] = 1e9", "y[:, 9:] = -1e9", "y[:, 40:] = torch.finfo(y.dtype).min"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_huge_elements_do_not_widen_the_others_tolerance(judge, huge, precision):
    result = judge(f"y = x.abs(); {huge}; y", f"y = x.clone(); {huge}; y", "torch.rand(32, 64)", precision=precision)
    assert result.failed_probes == ("signed", "negative")


def test_what_the_reference_leaves_unwritten_is_free(judge):
    run = functools.partial(judge, "y = x.new_empty(99); y[:9] = x * 2; y", inputs="torch.rand(9)")
    assert run("y = x.new_ones(99); y[:9] = x + x; y").correct
    assert run("y = x.new_empty(99); y[:8] = x[:8] * 2; y").reason.startswith("1 of 99")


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


@pytest.mark.parametrize(("fill", "status"), [("-torch.inf", "ok"), ("-1e30", "ok"), ("-1e4", "fragile")])
@pytest.mark.parametrize("wide", [".float()", ""], ids=["fp32", "bf16"])
def test_nor_a_mask_that_low_scores_get_past(judge, wide, fill, status):
    causal = "s = q{0} @ k{0}.T / 8; (s.masked_fill(torch.ones_like(s).triu(1) > 0, {1}).softmax(1) @ v{0}).bfloat16()"
    inputs = ", ".join(["torch.randn(256, 64).bfloat16()"] * 3)
    assert judge(causal.format("", "-torch.inf"), causal.format(wide, fill), inputs, "q, k, v").status == status


def test_signed_inputs_are_made_all_negative_too(judge):
    forward = "m = x.amax(1).clamp(min=0); m + (x - m[:, None]).exp().sum(1).log()"
    assert judge("x.logsumexp(1)", forward, "torch.randn(16, 512)").failed_probes == ("negative", "far_negative")


def test_scores_are_made_smaller_where_the_reference_overflows(judge):
    forward = "s = q.float() @ k.float().T / 8; p = (s - s.amax(1, True).clamp(min=-1e3)).exp()"
    forward += "; (p @ v.float() / p.sum(1, True).clamp(min=1e-30)).half()"
    inputs = ", ".join(["torch.randn(256, 64).half()"] * 3)
    assert "opposed_mildly" in judge("(q @ k.T / 8).softmax(1) @ v", forward, inputs, "q, k, v").failed_probes


@pytest.mark.parametrize(
    "rounded",
    [
        "torch.empty_like(y, dtype=torch.float8_e4m3fn).copy_(y)",
        "(y[..., None] - torch.arange(-127, 128, 8, device=y.device)).abs().argmin(-1).byte()",
        "torch.searchsorted(torch.arange(-127, 128, 8.0, device=y.device), y).byte()",
        "y.div(2, rounding_mode='floor')",
    ],
    ids=["copy", "table", "search", "floor"],
)
@pytest.mark.parametrize("share", ["/ 120", "* (1 / 120)"])
def test_a_reciprocal_may_decide_a_code_however_the_rounding_is_spelt(judge, rounded, share):
    def run(scaled):
        scale, inputs = f"s = x.float().abs().amax(1, True) {share}; ", "torch.randn(2048, 32).bfloat16()"
        return judge(f"{scale}y = x / s; {rounded}", f"{scale}y = {scaled}; {rounded}", inputs, probes=False)

    assert run("x * (1 / s)").matched == "exact"
    assert run("x * (1.003 / s)").status == "incorrect"


@pytest.mark.parametrize(
    ("codes", "status"), [("(y.float() + 0.5).floor()", "ok"), ("(y.float() + 0.25).round()", "incorrect")]
)
def test_an_offset_is_no_rounding_even_in_bf16(judge, codes, status):
    quantised = "y = x / (x.abs().amax(1, True) / 127); {}.clamp(-127, 127).char()"
    assert judge(quantised.format("y.round()"), quantised.format(codes), BF16).status == status
