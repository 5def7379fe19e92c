"""What a reason says of the pattern in wrong values."""

import pytest

from tests.judge.sources import problem, submission


def test_only_the_order_differs(judge):
    assert "Only the order" in judge("x.topk(4).indices", "x.topk(4).indices.flip(1)", "torch.rand(8, 99)").reason


@pytest.mark.parametrize(("forward", "is_free"), [("x * x[:1].sign()", True), ("-x", False)])
def test_only_signs_differ_unless_all_do(evaluate, forward, is_free):
    result = evaluate(submission(forward), problem("x * 1", "torch.randn(8, 99)"), no_timing=True)
    assert result.status == "incorrect"
    assert ("Only signs differ" in result.reason) == ("check(got, expected, inputs)" in result.reason) == is_free


def test_the_detail_maps_the_wrong_elements(evaluate):
    result = evaluate(submission("y = x * 2; y[4:8, 60:] = 0; y"), problem("x * 2"), no_timing=True)
    assert f"\n   0 {'.' * 64}\n   4 {'.' * 60}####\n" in result.detail


def test_a_constant_factor_fits_the_values_beside_it(evaluate):
    result = evaluate(submission("y = x * 2.73; y[0, 0] = x[0, 0] * 2.91 + 2; y"), problem("x * 1"), no_timing=True)
    assert "constant" not in result.reason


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
