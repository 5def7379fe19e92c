"""Many shapes from one runner and one import."""

import math

import pytest

from kevalcli.core.secrecy import without_secrets
from tests.judge.sources import HEAD, function_problem, kernel, problem, submission

SHAPES = """WORKLOADS = [
    {"rows": 64, "cols": 64, "dtype": torch.float32},
    {"rows": 7, "cols": 1001, "dtype": torch.bfloat16, "timed": False},
    {"rows": 3, "cols": 128, "dtype": torch.float32},
]"""
NAMES = ["rows=64,cols=64,dtype=float32", "rows=7,cols=1001,dtype=bfloat16", "rows=3,cols=128,dtype=float32"]


def doubling(top=SHAPES):
    return function_problem("x * 2", "torch.randn(rows, cols, dtype=dtype)", axes="rows, cols, dtype=None", top=top)


def test_a_pass_has_the_geometric_mean_of_its_timed_workloads(evaluate_anywhere):
    result = evaluate_anywhere(kernel("x + x", top="print('imported')"), doubling())
    assert result.status == "ok" and [w.workload for w in result.workloads] == NAMES
    first, untimed, last = result.workloads
    assert (untimed.status, untimed.speedup, untimed.precision) == ("ok", None, "bf16")
    assert result.speedup == pytest.approx(math.sqrt(first.speedup * last.speedup))
    assert result.speedup_low < result.speedup < result.speedup_high
    assert result.log.count("imported") == 1 and result.trials == 15


def test_a_wrong_tail_fails_the_row_and_names_its_workload(evaluate):
    result = evaluate(kernel("y = x * 2; y[:, x.shape[1] // 64 * 64 :] = 0; y"), doubling())
    assert (result.status, result.speedup) == ("incorrect", None) and result.reason.startswith(f"workload {NAMES[1]}")
    assert [(w.status, w.speedup is not None) for w in result.workloads] == [
        ("ok", True),
        ("incorrect", False),
        ("ok", True),
    ]


def test_a_crash_costs_only_its_own_workload(evaluate):
    result = evaluate(kernel("import os; len(x) == 7 and os._exit(1); x * 2"), doubling(), no_timing=True)
    assert [w.status for w in result.workloads] == ["ok", "crashed", "ok"]


@pytest.mark.slow
def test_a_hang_is_waited_for_once(evaluate):
    result = evaluate(kernel("import time; time.sleep(99); x"), doubling(), timeout=3)
    assert [w.failure_kind for w in result.workloads] == ["timeout", "not_judged", "not_judged"]
    assert result.status == "timeout"


@pytest.mark.slow
def test_a_hang_is_blamed_on_its_own_workload_and_spares_those_that_passed(evaluate):
    source = "import time\ndef kernel(x):\n    time.sleep(99 * (len(x) == 9))\n    return x + x\n"
    sizes = "WORKLOADS = [{'n': 8}, {'n': 9}, {'n': 10}]\ndef get_inputs(n):\n    return [torch.rand(n)]\n"
    result = evaluate(source, f"import torch\n{sizes}def reference(x):\n    return x * 2\n", timeout=4)
    assert [w.status for w in result.workloads] == ["ok", "timeout", "timeout"]
    assert result.reason.startswith("workload n=9") and result.failure_kind == "timeout"


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ("{'rows': 2, 'colls': 2}", "'colls'"),
        ("{'rows': 2}", "cols"),
        ("{'rows': 2**22, 'cols': 2**22}", "does not fit"),
        ("{'rows': 2, 'cols': 2, 'atol': 'wide'}", "atol"),
        ("(2, 2)", "dict"),
    ],
)
def test_a_bad_workload_is_named_and_costs_no_other_its_result(evaluate, bad, says):
    result = evaluate(kernel("x + x"), doubling(f"WORKLOADS = [{bad}, {{'rows': 4, 'cols': 4}}]"), no_timing=True)
    assert [w.status for w in result.workloads] == ["problem_error", "ok"]
    assert result.status == "problem_error" and says in result.reason


def test_a_wrong_kernel_cannot_hide_behind_a_bad_workload(evaluate):
    result = evaluate(kernel("x"), doubling("WORKLOADS = [{'rows': 2}, {'rows': 4, 'cols': 4}]"), no_timing=True)
    assert result.status == "incorrect"


def test_an_empty_list_is_refused(evaluate):
    result = evaluate(kernel("x + x"), doubling("WORKLOADS = []"))
    assert result.status == "problem_error" and "empty" in result.reason


def test_an_axis_that_no_function_takes_sets_a_module_level_size(evaluate):
    layer = "self.layer = nn.Linear(cols, 4)"
    workloads = [{"rows": 5, "cols": 9}, {"rows": 2, "cols": 3, "precision": "bf16"}]
    result = evaluate(submission("self.layer(x)", layer), problem("self.layer(x)", init=layer), workloads=workloads)
    assert [(w.status, w.precision) for w in result.workloads] == [("ok", "fp32"), ("ok", "bf16")]


def test_a_config_names_dtypes_as_text(evaluate):
    workloads = [{"rows": 2, "cols": 2, "dtype": name} for name in ("bf16", "float16", "torch.float64")]
    result = evaluate(kernel("x + x"), doubling(), workloads=workloads, no_timing=True)
    assert [w.precision for w in result.workloads] == ["bf16", "fp16", "float64"]


def test_secret_workloads_reach_neither_the_submission_nor_its_author(evaluate):
    spy = (
        f"{HEAD}import gc, sys\n"
        "def kernel(x):\n"
        "    seen = [o for o in gc.get_objects() if type(o) is dict and o.get('cols') == 7900 + 19]\n"
        "    assert not seen\n"
        "    print(x.shape)\n"
        "    if len(x) == 3: raise ValueError(x.shape)\n"
        "    return x * 2\n"
    )
    result = evaluate(spy, doubling(), workloads=[{"rows": 2, "cols": 6007}, {"rows": 3, "cols": 7919}], no_timing=True)
    assert [w.status for w in result.workloads] == ["ok", "runtime_error"] and "ValueError" in result.reason
    assert "6007" not in result.log and "7919" not in result.log
    shown = without_secrets(result)
    assert shown.reason == "workload 2: exception" and "6007" not in repr(shown.workloads[0].workload)
    assert "7919" not in repr(
        (shown.reason, shown.detail, shown.warnings, shown.failing_call, shown.workloads[1].detail)
    )


def test_a_problem_that_defines_an_operator_serves_every_workload(evaluate):
    top = (
        "torch.library.define('problem::double', '(Tensor x) -> Tensor')\n"
        "torch.library.impl('problem::double', 'default', lambda x: x * 2)\n"
        "WORKLOADS = [{'n': 8}, {'n': 33}]"
    )
    result = evaluate(
        kernel("x + x"), function_problem("torch.ops.problem.double(x)", "torch.rand(n)", axes="n", top=top)
    )
    assert [(one.status, one.speedup > 0) for one in result.workloads] == [("ok", True)] * 2


def test_names_are_distinct_and_do_not_follow_the_order_of_keys(evaluate):
    named = [{"name": name, "m": 1, "n": 1} for name in ("a", "a", "a #2")]
    top = f"WORKLOADS = {named} + [{{'n': 8, 'precision': torch.float16, 'm': 2}}]"
    result = evaluate(
        kernel("x + x"), function_problem("x * 2", "torch.rand(m, n)", axes="m, n", top=top), no_timing=True
    )
    assert [one.workload for one in result.workloads] == ["a", "a #3", "a #2", "m=2,n=8,precision=float16"]
    assert result.correct and result.workloads[-1].precision == "fp16"
