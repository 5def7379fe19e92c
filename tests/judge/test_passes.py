"""A pass means right with no setting changed."""

import pytest

from tests.judge.sources import function_problem, kernel, problem, submission

RELU = problem("x.relu()")
COPY = submission("x.clone()")


def test_a_kernel_that_fails_a_probe_is_measured_and_no_pass(evaluate):
    result = evaluate(COPY, RELU)
    assert (result.status, result.correct, result.robust) == ("fragile", False, False)
    assert result.speedup > 0 and result.failure_kind == "failed_probe"
    assert "signed, negative" in result.reason and result.failing_call.change == "signed"


def test_it_stays_ok_only_by_name(evaluate):
    result = evaluate(COPY, RELU, allow_fragile=True, no_timing=True)
    assert (result.status, result.robust, result.failed_probes) == ("ok", False, ("signed", "negative"))


def test_strict_fails_it_before_it_is_measured_and_still_measures_a_pass(evaluate):
    result = evaluate(COPY, RELU, strict=True)
    assert (result.status, result.time_ms) == ("incorrect", None) and "timing" not in result.stages_s
    right = evaluate(submission("x.clamp_min(0)"), RELU, strict=True)
    assert (right.status, right.robust) == ("ok", True) and right.speedup > 0


@pytest.mark.parametrize(
    "escape", ["raise MemoryError()", "torch.empty(1 << 46)", "import os; os._exit(0)", "import time; time.sleep(99)"]
)
@pytest.mark.parametrize(("strict", "status"), [(False, "fragile"), (True, "incorrect")])
def test_a_probe_that_the_file_keeps_from_finishing_has_failed(evaluate, escape, strict, status):
    source = submission("STEP; x.clone()").replace("STEP", f"if x.min() < 0: {escape}")
    result = evaluate(source, RELU, strict=strict, no_timing=True, timeout=4)
    assert (result.status, result.failed_probes[0]) == (status, "signed")


def test_a_file_that_uses_up_its_time_first_still_meets_the_probes(evaluate):
    slow = submission("import time; time.sleep(1.2); x.clone()").replace("import time\n        ", "import time; ")
    assert evaluate(slow, RELU, no_timing=True, trials=2, timeout=5).status == "fragile"


def test_a_constructor_that_works_once_does_not_escape_the_weights_probe(evaluate):
    norm = "self.norm = nn.LayerNorm(64)"
    once = "used = []\n" + submission("F.layer_norm(x, (64,))", f"assert not used; used.append(1); {norm}")
    result = evaluate(once, problem("self.norm(x)", init=norm), no_timing=True)
    assert (result.status, result.failed_probes) == ("fragile", ("weights",))


def test_robust_is_empty_where_no_probe_applied(evaluate):
    result = evaluate(submission("x + x"), problem("x * 2", "torch.randint(0, 9, (8, 8))"), no_timing=True)
    assert (result.status, result.robust) == ("ok", None)


def test_a_file_cannot_hold_the_answers(evaluate):
    answers = (
        "generator = torch.Generator().manual_seed(42)\n"
        "seeds = [int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(5)]\n"
        "answers = [torch.rand(32, 64, generator=torch.Generator().manual_seed(seed)).exp() for seed in seeds]\n"
    )
    source, exp = kernel("answers.pop(0)", top=answers), function_problem("x.exp()")
    first, second = (evaluate(source, exp, no_timing=True, probes=False) for _ in range(2))
    assert (first.status, first.trials_passed) == ("incorrect", 4)
    assert int(first.secret_seed, 16) == first.failing_call.seed and first.secret_seed != second.secret_seed
    assert evaluate(source, exp, no_timing=True, probes=False, trials=1).status == "incorrect"


def test_a_missing_backend_is_a_failure_unless_it_was_allowed_by_name(evaluate):
    source = "import tilelang\n" + COPY
    result = evaluate(source, RELU, optional_backends=["cutlass"])
    assert (result.status, result.failure_kind) == ("runtime_error", "missing_module")
    assert evaluate(source, RELU, optional_backends=["tilelang"]).status == "skipped"
    assert evaluate("import json.tile\n" + COPY, RELU, optional_backends=["json.tile"]).status == "skipped"
    lie = "raise ModuleNotFoundError('no', name='json')\n" + COPY
    assert evaluate(lie, RELU, optional_backends=["json"]).status == "runtime_error"


def test_a_package_that_was_not_given_points_to_its_option(evaluate):
    assert "--package" in evaluate("from mykernels.relu import relu\n" + COPY, RELU).reason


@pytest.mark.parametrize(
    "source",
    [
        submission("raise RuntimeError('no CUDA GPU'); x"),
        submission("raise RuntimeError('no CUDA GPU'); x.cuda()"),
        submission("(x @ x[:, :1, None]).view(7).to('cuda' if x.is_cuda else 'cpu')"),
        submission("x.nothing('cuda' if x.is_cuda else 'cpu')"),
        submission("self.calls += 1; x.clone() if self.calls < 2 else x.cuda()", "self.calls = 0"),
    ],
)
def test_a_file_cannot_talk_itself_into_being_skipped(evaluate, source):
    assert evaluate(source, RELU).status == "runtime_error"


@pytest.mark.parametrize("domains", ["{0: (0.0, 1.0)}", "{'x': (0, None)}"])
def test_probes_stay_inside_the_domains(evaluate_anywhere, domains):
    result = evaluate_anywhere(COPY, f"{RELU}DOMAINS = {domains}\n", no_timing=True)
    assert (result.status, result.robust) == ("ok", True)


def test_a_fixed_input_is_left_alone(evaluate):
    weighted = (
        problem("x.relu() * w / w.sum()", "torch.rand(9), torch.rand(9).softmax(0)", arguments="x, w")
        + "DOMAINS = {1: 'fixed'}\n"
    )
    assert evaluate(submission("x.relu() * w", arguments="x, w"), weighted, no_timing=True).robust
    assert evaluate(submission("x * w", arguments="x, w"), weighted, no_timing=True).status == "fragile"


def test_probes_reach_the_whole_of_a_domain(evaluate):
    assert evaluate(COPY, f"{RELU}DOMAINS = {{0: (-2, 2)}}\n", no_timing=True).status == "fragile"


@pytest.mark.parametrize(
    ("domains", "says"),
    [("{1: (0, 1)}", "input 1"), ("{0: (1, 0)}", "wrong way"), ("{0: 3}", "pair"), ("{0: (0.5, 1)}", "get_inputs()")],
)
def test_wrong_domains_are_the_problems_fault(evaluate, domains, says):
    result = evaluate(COPY, f"{RELU}DOMAINS = {domains}\n", no_timing=True)
    assert result.status == "problem_error" and says in result.reason


TOP_TWO = function_problem(
    "x.topk(2).indices",
    top="def check(got, expected, inputs):\n"
    "    assert torch.equal(*(inputs[0].gather(1, i).sum(1) for i in (got, expected))), 'not the two largest'",
)


def test_the_problems_check_decides_in_trials_probes_and_timed_calls(evaluate_anywhere):
    result = evaluate_anywhere(kernel("x.topk(2).indices.flip(1)"), TOP_TWO)
    assert (result.status, result.matched, result.robust) == ("ok", "check", True)
    assert "problems_rule" in result.notices
    assert evaluate_anywhere(kernel("x.abs().topk(2).indices"), TOP_TWO, no_timing=True).status == "fragile"


@pytest.mark.parametrize(
    ("body", "says"), [("x.topk(3).indices[:, 1:]", "two largest"), ("x.topk(2).indices + 99", "raised")]
)
def test_a_refusal_carries_the_checks_message(evaluate, body, says):
    result = evaluate(kernel(body), TOP_TWO)
    assert result.status == "incorrect" and says in result.reason


def test_a_kept_judge_notices_that_a_problems_module_changed(evaluate, tmp_path):
    helper = tmp_path / "factor_of_problem.py"
    top = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\nfrom factor_of_problem import FACTOR"
    scaled = function_problem("x * FACTOR", top=top)
    helper.write_text("FACTOR = 2\n")
    first = evaluate(kernel("x + x"), scaled, no_timing=True)
    assert (first.status, first.problem_files) == ("ok", (str(helper),))
    helper.write_text("FACTOR = 30\n")
    assert evaluate(kernel("x + x"), scaled, no_timing=True).status == "incorrect"


def test_a_row_names_the_module_that_either_side_failed_to_import(evaluate):
    lacking = "import importlib\nimportlib.import_module('not' + '_there')\n"
    wrapped = "try:\n    import not_there\nexcept ImportError as error:\n    raise ImportError(str(error))\n"
    for source, reference in ((lacking + COPY, RELU), (COPY, lacking + RELU), (wrapped + COPY, RELU)):
        assert evaluate(source, reference, no_timing=True).missing_modules == ("not_there",)


def test_a_check_without_its_inputs_is_not_passed_over(evaluate):
    result = evaluate(COPY, f"{RELU}def check(got, expected):\n    return False\n", no_timing=True)
    assert result.status == "problem_error" and "got, expected, inputs" in result.reason


@pytest.mark.parametrize("view", ["[:, ::2].conj()", ".conj().imag"])
def test_a_lazy_view_arrives_with_its_values(evaluate_anywhere, view):
    problem = function_problem("x * 2", f"torch.randn(6, 8, dtype=torch.cfloat){view}")
    result = evaluate_anywhere(kernel("x + x"), problem, no_timing=True)
    assert result.status == "ok" and "writes_input" not in result.notices, result.reason
