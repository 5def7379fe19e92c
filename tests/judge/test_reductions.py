"""A reduction that gets one element's share wrong, which rounding hides on ordinary inputs."""

import pytest
import torch
import torch.nn.functional as F

from kevalcli.judge.problem.domains import Domain
from kevalcli.judge.problem.inputs import Call, changed
from kevalcli.judge.problem.variations import Variation, VariationMode

PATTERNS = ["spikes", "offset", "shrunk", "vanishing"]
LAYER_NORM = "F.layer_norm(x, x.shape[-1:], w, b)"
NORM = "h = x.float(); n = h.shape[-1]; m = {}; v = {}; ((h - m) * (v + 1e-5).rsqrt() * w + b).to(x.dtype)"
MEAN, TWO_PASS = "h.mean(-1, True)", "(h - m).square().mean(-1, True)"
ONE_PASS = "h.square().mean(-1, True) - m * m"


def norm_inputs(dtype, rows=203, columns=1600):
    return f"torch.randn({rows}, {columns}).{dtype}(), *torch.randn(2, {columns}).{dtype}()"


@pytest.mark.parametrize("dtype", ["bfloat16", "half"])
@pytest.mark.parametrize(
    ("mean", "variance", "columns", "failed"),
    [
        ("h.sum(-1, True) / (n - 1)", TWO_PASS, 776, "offset"),
        ("h.sum(-1, True) / (n + 1)", TWO_PASS, 1600, "offset"),
        ("h.sum(-1, True) / (n - 1)", ONE_PASS, 1600, "offset"),
        (MEAN, "(h - m)[:, :-1].square().sum(-1, True) / n", 1600, "spikes"),
        (MEAN, "(h - m)[:, 1:].square().sum(-1, True) / n", 1600, "spikes"),
        (MEAN, f"{TWO_PASS} + (h - m)[:, 1024:1025].square() / n", 1600, "spikes"),
    ],
    ids=["one_too_few", "one_too_many", "in_one_pass", "skips_last", "skips_first", "repeats_at_the_tail"],
)
def test_a_norm_that_miscounts_fails(judge, dtype, mean, variance, columns, failed):
    result = judge(LAYER_NORM, NORM.format(mean, variance), norm_inputs(dtype, 40, columns), "x, w, b")
    assert (result.status, result.failed_probes) == ("fragile", (failed,)), result.reason
    assert ("wrong count" if failed == "offset" else "skip or repeat an element") in result.reason


@pytest.mark.parametrize("dtype", ["bfloat16", "half"])
@pytest.mark.parametrize(
    ("mean", "variance"),
    [
        (MEAN, ONE_PASS),
        ("x.mean(-1, True).float()", TWO_PASS),
        ("x.sum(-1, True).float() / n", ONE_PASS),
        ("x.view(-1, 11, 71).sum(1).float().sum(-1, True) / n", TWO_PASS),
    ],
    ids=["one_pass", "rounded_mean", "rounded_sum", "rounded_parts"],
)
def test_a_norm_that_only_rounds_passes(judge, dtype, mean, variance):
    result = judge(LAYER_NORM, NORM.format(mean, variance), norm_inputs(dtype, 13, 781), "x, w, b")
    assert not {*PATTERNS} & {*result.failed_probes} and result.status != "incorrect", result.reason


@pytest.mark.parametrize(
    ("reduction", "inputs"),
    [
        ("{}.logsumexp(1)", "torch.randn(67, 3001).bfloat16()"),
        ("{}.mean(1)", "torch.rand(67, 781).bfloat16()"),
        ("{}.T.contiguous().norm(dim=0)", "torch.randn(67, 781).half()"),
        ("{}.square().sum()", "torch.randn(3, 500001)"),
    ],
)
def test_a_sum_that_skips_an_element_fails(judge, reduction, inputs):
    reference, kernel = reduction.format("x"), reduction.format("x.double(){}") + ".to(x.dtype)"
    assert judge(reference, kernel.format(""), inputs).status == "ok"
    assert judge(reference, kernel.format("[:, :-1]"), inputs).status in ("fragile", "incorrect")


@pytest.mark.parametrize(
    ("forward", "longest", "centred"),
    [
        (lambda x: x.relu() - 1, 0, 0),
        (lambda x: x.sum(1), 6, 0),
        (lambda x: F.softmax(x, dim=1), 6, 0),
        (lambda x: F.normalize(x, dim=2), 50, 0),
        (lambda x: F.mse_loss(x, x), 1200, 0),
        (lambda x: F.layer_norm(x, (6, 50)), 300, 300),
        (lambda x: F.group_norm(x, 3), 100, 100),
        (lambda x: x - x.mean(-1, True), 50, 50),
    ],
)
def test_a_references_reductions_are_seen(forward, longest, centred):
    with VariationMode(Variation()) as steps:
        forward(torch.rand(4, 6, 50))
    assert (steps.reductions.longest, steps.reductions.centred) == (longest, centred)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_keeps_strides_zeros_and_domains(pattern):
    sliced = (torch.rand(40, 128) + 0.01).triu().bfloat16()[:, ::2]
    before = sliced.clone()
    (after,) = changed([sliced], Call(0, pattern), {0: Domain(0, 1.5)})
    assert after.stride() == sliced.stride() and torch.equal(after == 0, before == 0)
    assert after.min() >= 0 and after.max() <= 1.5 and not torch.equal(after, before)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_spares_what_has_a_structure_or_is_no_data(pattern):
    square = torch.randn(32, 32)
    inputs = [square + square.T, torch.randn(32).expand(32, 32), torch.randn(32), square.round(), square]
    assert all(map(torch.equal, changed([*inputs], Call(0, pattern), {4: None}), inputs))


def test_a_variance_around_the_first_element_passes(judge):
    sums = "d = x - x[:, :1]; m, s = (t.view(16, -1, 256).sum(1).sum(1, True) / 65536 for t in (d, d * d))"
    forward = f"{sums}; (d - m) * (s - m * m + 1e-5).rsqrt()"
    assert judge("F.layer_norm(x, (65536,))", forward, "torch.rand(16, 65536)").status == "ok"


@pytest.mark.parametrize(
    ("mean", "failed"), [(MEAN, ()), ("x.mean(-1, True).float()", ()), ("h.sum(-1, True) / (n - 1)", ("offset",))]
)
def test_a_backward_pass_is_probed_too(judge, mean, failed):
    reference = NORM.format(MEAN, TWO_PASS)
    result = judge(reference, NORM.format(mean, TWO_PASS), norm_inputs("bfloat16", 16, 776), "x, w, b", backward=True)
    assert result.failed_probes == failed and result.status != "incorrect", result.reason


@pytest.mark.parametrize(
    ("norm", "failed"),
    [
        ("{x} * ({x}.square().sum(1, True) + {eps}).rsqrt()", "vanishing"),
        (
            "{x} * ({x}.square().mean(1, True) + 1e-6).rsqrt() + {x}**3 * (({x}**6).mean(1, True) + {eps}).rsqrt()",
            "shrunk",
        ),
    ],
    ids=["squares", "cubes"],
)
def test_another_epsilon_fails_in_bf16(judge, norm, failed):
    def result(eps):
        kernel = f"({norm.format(x='x.float()', eps=eps)}).bfloat16()"
        return judge(norm.format(x="x", eps=1e-6), kernel, "torch.randn(40, 1003).bfloat16()")

    assert (result(1e-6).status, (wrong := result(1e-5)).failed_probes) == ("ok", (failed,))
    assert "epsilon" in wrong.reason


def test_a_guard_against_zero_that_the_reference_lacks_passes(judge):
    kernel = "(x.float() * (x.float().square().sum(1, True) + 1e-12).rsqrt()).bfloat16()"
    assert judge("x / x.norm(dim=1, keepdim=True)", kernel, "torch.randn(40, 64).bfloat16()").status == "ok"


@pytest.mark.parametrize("cosine", ["dot / (aa.sqrt() * bb.sqrt() + 1e-8)", "dot * (aa * bb + 1e-12).rsqrt()"])
def test_a_guard_on_a_product_of_norms_passes(judge, cosine):
    sums = "a, b = a.float(), b.float(); dot, aa, bb = (a * b).sum(1), (a * a).sum(1), (b * b).sum(1)"
    inputs = "*torch.rand(2, 40, 1024).bfloat16()"
    assert judge("F.cosine_similarity(a, b)", f"{sums}; ({cosine}).bfloat16()", inputs, "a, b").status == "ok"


@pytest.mark.parametrize(
    ("reference", "kernel", "shape"),
    [
        ("x.var(-1)", "(x - x.mean(-1, keepdim=True)).pow(2).sum(-1) / 511", "32, 16, 512"),
        ("x.mean(1)", "x.sum(1) / 1025", "16, 1025, 256"),
    ],
)
def test_a_gain_below_one_rounding_is_no_miscount(judge, reference, kernel, shape):
    """A sum in bf16 has the same bits after division by 511 as by 512, so no check could tell the two apart."""
    assert judge(reference, kernel, f"torch.randn({shape}).bfloat16()").status == "ok"


@pytest.mark.parametrize(("end", "status"), [(9001, "ok"), (9000, "fragile"), (9002, "fragile")])
def test_a_padded_row_has_spikes_where_its_data_end(judge, end, status):
    kernel = f"x[:, :{end}].float().logsumexp(1).bfloat16()"
    assert judge("x[:, :9001].logsumexp(1)", kernel, "torch.randn(37, 9088).bfloat16()").status == status
