import functools

import pytest

from tests.judge.sources import problem, submission

DOUBLE = problem("x * 2")
TINY = problem("torch.softmax(x, 1)", sizes="rows, cols = 2, 40_000")
LINEAR = "self.a = nn.Linear(64, 64); self.b = nn.Linear(64, 64)"


@pytest.fixture
def check(evaluate_anywhere):
    return functools.partial(evaluate_anywhere, no_timing=True, probes=False)


def test_a_pass_records_its_errors_and_tolerance(check):
    result = check(submission("x + x + 1e-5"), DOUBLE, trials=3)
    assert (result.status, result.trials, result.trials_passed, result.compiled) == ("ok", 3, 3, True)
    assert result.max_abs_err == pytest.approx(1e-5, rel=0.05) == result.mean_abs_err
    assert (result.atol, result.rtol, result.precision) == (1e-4, 1e-4, "fp32")


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        ("y = x * 2; y.view(-1)[-3:] = 0; y", "3 of 2,048 elements differ, all in the last 3"),
        ("x * 2.5", "constant factor of 1.25"),
        ("x * 2 + 0.5", "constant offset of 0.5"),
        ("(x * 2).t().reshape(x.shape)", "transposed"),
        ("x * 0", "all zeros"),
        ("torch.empty_like(x)", "never written"),
        ("(x * 2).half().float()", "those of fp16"),
        ("(x * 2).t()", "shape (64, 32), expected (32, 64)"),
        ("(x * 2).double()", "dtype torch.float64, expected torch.float32"),
        ("x * 2, x", "returned a tensor at [0], a tensor at [1], expected a tensor"),
        ("None", "returned None"),
    ],
)
def test_a_failure_names_its_cause(check, forward, cause):
    result = check(submission(forward), DOUBLE)
    assert (result.status, result.trials_passed) == ("incorrect", 0)
    assert cause in result.reason


def test_nests_scalars_and_views(check):
    tree = "{'sum': float(x.sum()), 'parts': [x[:, ::7], x.argmax(1), None], 'count': 3, 'none': x[:0]}"
    assert check(submission(tree.replace("x.sum()", "x.t().sum()")), problem(tree)).correct
    wrong = check(submission(tree.replace("x.argmax(1)", "x.argmax(1) + 1")), problem(tree))
    assert wrong.reason.startswith("output['parts'][1]: 32 of 32")


def test_inputs_keep_their_types_and_strides(check):
    inputs = "torch.rand(4, 6).t(), torch.randint(0, 4, (3,)), 2.5, {'on': True}"
    forward = "x[i] * k * o['on'] * x.stride(1)"
    model = {"arguments": "x, i, k, o"}
    result = check(submission(forward, **model), problem(forward, inputs, **model), precision="bf16")
    assert (result.status, result.precision, result.rtol) == ("ok", "bf16", 1e-2)


def test_weights_follow_the_order_of_construction_not_the_names(check):
    reference = problem("self.b(self.a(x))", init=LINEAR)
    assert check(submission("self.d(self.c(x))", LINEAR.replace(".a", ".c").replace(".b", ".d")), reference).correct
    result = check(submission("self.b(self.a(x))", "torch.rand(1); " + LINEAR), reference)
    assert "weights differ from the reference's a.weight, a.bias, b.weight, b.bias" in result.reason


def test_swapped_layers_of_one_shape_are_named(check):
    reference = problem("self.b(self.a(x))", init=LINEAR)
    swapped = "self.b = nn.Linear(64, 64); self.a = nn.Linear(64, 64)"
    result = check(submission("self.b(self.a(x))", swapped), reference)
    assert result.failure_kind == "weights_differ"
    assert "a.weight, a.bias, b.weight, b.bias: its layers are constructed in another order" in result.reason
    assert check(submission("self.a(self.b(x))", swapped), reference).correct
    assert check(submission("self.b(x)", LINEAR), reference).failure_kind == "wrong_values"


def test_eval_mode_is_named(check):
    norm = "self.norm = nn.BatchNorm1d(64)"
    result = check(submission("self.norm(x)", f"{norm}; self.eval()"), problem("self.norm(x)", init=norm))
    assert "is in eval mode" in result.reason


def test_atol_follows_a_tiny_output_unless_it_is_given(check):
    zeros = submission("x * 0")
    assert check(zeros, TINY).status == "incorrect"
    honest = check(submission("(x - x.logsumexp(1, True)).exp()"), TINY)
    assert honest.correct and honest.atol < 1e-6
    given = check(zeros, TINY, atol=1e-4)
    assert given.correct and given.atol == 1e-4
    assert any("zeros passes" in warning for warning in given.warnings)


def test_atol_does_not_follow_an_output_that_is_only_rounding(check):
    noise = problem("(x - x.mean(1, True)).mean(1)")
    assert check(submission("x[:, 0] * 0 + 1e-6"), noise).correct


def test_nobody_fails_for_being_more_exact(check):
    lossy = problem("(x + 3e4) - 3e4")
    assert check(submission("x.clone()"), lossy).matched == "exact"
    assert check(submission("x.clone()"), lossy, exact_reference=False).status == "incorrect"


def test_sizes_override_the_problems_own_and_those_derived_from_them(check):
    reference = problem("x.new_full((), x.numel())", sizes="rows, other = 32, 1\ncols = rows * 2")
    assert check(submission("x.new_full((), 50)"), reference, sizes={"rows": 5}).correct
    unknown = check(submission("x"), reference, sizes={"row": 5})
    assert unknown.status == "problem_error" and "Did you mean 'rows'" in unknown.reason


def test_borrowed_names_resolve_with_a_warning(check):
    result = check(submission("x.view(rows, cols) * 2"), DOUBLE)
    assert result.correct and "it borrows from the problem's file: cols, rows" in result.warnings


@pytest.mark.parametrize(
    ("forward", "init", "inputs", "warning"),
    [
        ("x * 0 + 1", "", "torch.rand(9)", "does not depend on the input"),
        ("x.mean()", "", "0.5 + 1e-4 * torch.rand(999)", "a constant passes"),
        ("x * 2", "", "torch.arange(99)", "same values for every"),
        ("F.dropout(x)", "", "torch.rand(99)", "random"),
        (
            "self.top = x.maximum(self.top); self.top",
            "self.register_buffer('top', torch.zeros(99))",
            "torch.rand(99)",
            "state",
        ),
        ("(x - 0.5).log()", "", "torch.rand(99)", "NaN or infinite"),
        ("(x + 3e4) - 3e4", "", "torch.rand(99)", "from the exact answer"),
    ],
)
def test_a_weak_problem_warns_on_its_rows(evaluate_anywhere, forward, init, inputs, warning):
    result = evaluate_anywhere(submission(forward, init), problem(forward, inputs, init), no_timing=True)
    assert result.status == "ok"
    assert [text for text in result.warnings if text.startswith("weak problem") and warning in text]


def test_a_sound_problem_does_not(check):
    assert not [text for text in check(submission("x * 2"), DOUBLE).warnings if text.startswith("weak problem")]


def test_the_references_rounding_is_allowed_for_without_an_exact_run(check):
    noise = problem("(x - x.mean(1, True)).mean(1)")
    assert check(submission("x[:, 0] * 0 + 1e-6"), noise, exact_reference=False).correct


def test_a_problems_defaults_hold_for_its_submissions(check):
    halves = problem(
        "x + torch.ones(4, device=x.device)", sizes="rows, cols = 4, 4\ntorch.set_default_dtype(torch.bfloat16)"
    )
    assert check(submission("torch.ones(4, device=x.device) + x"), halves).correct


def test_one_problems_defaults_do_not_reach_the_next(check):
    halves = problem("x * 2", sizes="rows, cols = 4, 4; torch.set_default_dtype(torch.bfloat16)")
    assert check(submission("x * 2"), halves).precision == "bf16"
    assert check(submission("x * 3"), problem("x * 3")).precision == "fp32"


def test_inputs_that_do_not_follow_the_seed_are_the_problems_fault(check):
    own = problem("x * 2", "torch.tensor(rng.random(99))", sizes="import numpy; rng = numpy.random.default_rng()")
    result = check(submission("x * 2"), own)
    assert result.status == "problem_error" and "other values for the same seed" in result.reason


def test_zeros_at_the_start_are_not_called_all_zeros(check):
    result = check(submission("y = x * 2; y[:1500] = 0; y"), problem("x * 2", sizes="rows, cols = 2048, 256"))
    assert "The wrong values are zeros" in result.reason


def test_a_failure_is_explained_against_the_reference_that_it_is_nearest_to(check):
    result = check(submission("y = x.clone(); y[-1, -3:] = 0; y"), problem("(x + 3e4) - 3e4"))
    assert result.reason.startswith("against the exact reference, 3 of 2,048 elements differ")


def test_an_input_that_is_only_written_to_need_not_follow_the_seed(check):
    model = {"forward": "self.n += 1; out.copy_(x * self.n)", "init": "self.n = 0", "arguments": "x, out"}
    leftovers = "torch.rand(99), torch.tensor(rng.random(99))"
    stateful = problem(inputs=leftovers, sizes="import numpy; rng = numpy.random.default_rng()", **model)
    assert check(submission(**model), stateful).status == "ok"


def test_no_constant_factor_is_named_where_zeros_were_expected(check):
    result = check(submission("x - 0.9"), problem("(x - 0.9).relu()"))
    assert result.status == "incorrect" and "constant" not in result.reason


@pytest.mark.parametrize(
    "text",
    ["from constants import GAIN\n" + problem("x * GAIN"), problem("from constants import GAIN; x * GAIN")],
    ids=["on_loading", "in_a_call"],
)
def test_a_problem_imports_the_modules_beside_it(evaluate, tmp_path, text):
    for gain in (2, 3):
        (folder := tmp_path / str(gain)).mkdir()
        (folder / "constants.py").write_text(f"GAIN = {gain}\n")
        (folder / "scale.py").write_text(text)
        result = evaluate(submission(f"x * {gain}"), folder / "scale.py", trials=1, probes=False)
        assert result.correct and result.speedup, result.reason
        assert sorted(path.name for path in folder.iterdir()) == ["constants.py", "scale.py"]
