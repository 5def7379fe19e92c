import json
from pathlib import Path

import pytest
import yaml

from kevalcli import UsageError
from kevalcli.compat import kernelbench
from kevalcli.compat.kernelbench import eval_kernel_against_ref
from tests.engine.kernels import DOUBLE, PROBLEM, RIGHT, WRONG, model


@pytest.fixture(scope="module", autouse=True)
def closed_afterwards():
    yield
    kernelbench.close()


def test_a_timed_pass_carries_means():
    result = eval_kernel_against_ref(
        PROBLEM, RIGHT, 7, 3, 10, True, device="cpu", excessive_speedup_threshold=1e-9, time_budget=0.05
    )
    assert result.compiled and result.correctness
    assert result.metadata["correctness_trials"] == "(3 / 3)" and result.metadata["excessive_speedup"]
    for mean, stats in ((result.runtime, result.runtime_stats), (result.ref_runtime, result.ref_runtime_stats)):
        assert 0 < stats["min"] <= mean == stats["mean"] <= stats["max"]


def test_a_problem_with_workloads_has_times_too():
    problem = f"{DOUBLE}\nWORKLOADS = [{{'n': 64}}, {{'n': 4096}}]"
    result = eval_kernel_against_ref(
        problem, "def kernel(x):\n    return x + x", measure_performance=True, device="cpu", time_budget=0.05
    )
    times = [each["time_ms"] for each in result.metadata["keval_workloads"]]
    assert result.runtime == pytest.approx((times[0] * times[1]) ** 0.5)
    assert result.ref_runtime > 0


@pytest.mark.parametrize(
    ("source", "compiled", "correct", "key"),
    [
        (RIGHT, True, True, "correctness_trials"),
        (WRONG, True, False, "correctness_issue"),
        (model("raise ValueError('no')"), True, False, "runtime_error"),
        ("class ModelNew(", False, False, "compilation_error"),
        ("", False, False, "compilation_error"),
        ("import absent_package\n" + RIGHT, False, False, "compilation_error"),
    ],
    ids=["right", "wrong", "raises", "syntax", "empty", "import"],
)
def test_verdicts_have_kernelbenchs_fields(source, compiled, correct, key):
    result = eval_kernel_against_ref(PROBLEM, source, device="cpu")
    assert (result.compiled, result.correctness, result.runtime, result.runtime_stats) == (compiled, correct, -1, {})
    assert result.metadata[key] and "excessive_speedup" not in result.metadata
    assert result.metadata["device"] == result.metadata["hardware"][:3] and (correct or result.metadata[f"{key}_name"])
    assert json.loads(result.model_dump_json()) == result.model_dump() == vars(result)
    assert result.metadata.get("runtime_error_name", "ValueError") == "ValueError"


def test_it_judges_by_kernelbenchs_rules_unless_told_otherwise():
    config = Path(__file__).parents[2] / "configs/kernelbench.yaml"
    assert yaml.safe_load(config.read_text()) == kernelbench.KERNELBENCH_RULES
    tiny, zeros = PROBLEM.replace("(x - 0.5).relu()", "x * 1e-6"), model("return x * 0")
    assert eval_kernel_against_ref(tiny, zeros, device="cpu").correctness
    assert not eval_kernel_against_ref(tiny, zeros, device="cpu", scaled_atol=True).correctness


def test_a_fragile_kernel_passes_as_it_does_in_kernelbench():
    assert eval_kernel_against_ref(PROBLEM, model("return (x - 0.5).clamp(0, 0.5)"), device="cpu").correctness


def test_it_takes_torchs_own_devices_and_dtypes():
    import torch

    half_only = model("assert x.dtype == torch.bfloat16; return (x - 0.5).relu()")
    assert eval_kernel_against_ref(PROBLEM, half_only, device=torch.device("cpu"), precision=torch.bfloat16).correctness
    with pytest.raises(UsageError, match=r"precision cannot be torch\.int8"):
        eval_kernel_against_ref(PROBLEM, RIGHT, precision=torch.int8)
