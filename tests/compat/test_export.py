import pytest

from kevalcli.compat.export import baseline, eval_results
from kevalcli.core.errors import UsageError
from kevalcli.core.status import Status
from kevalcli.store import ProblemInfo
from tests.report.made_up import DEVICE, failed, kernelbench, passed
from tests.report.scored import workloads

TIMED = {"samples_ms": (1.0, 1.0, 1.0, 5.0), "ref_samples_ms": (2.0, 4.0)}


def test_a_pass_carries_the_mean_not_the_median():
    entries = eval_results([passed(**kernelbench(7), trials=5, trials_passed=5, **TIMED)])
    assert entries == {
        "7": [
            {
                "sample_id": 0,
                "compiled": True,
                "correctness": True,
                "metadata": {
                    "hardware": DEVICE,
                    "device": "cuda",
                    "keval_status": "ok",
                    "correctness_trials": "(5 / 5)",
                },
                "runtime": 2.0,
                "runtime_stats": {
                    "mean": 2.0,
                    "std": pytest.approx(3**0.5),
                    "min": 1.0,
                    "max": 5.0,
                    "num_trials": 4,
                    "hardware": DEVICE,
                    "device": "cuda",
                },
            }
        ]
    }


@pytest.mark.parametrize(
    ("status", "key"),
    [
        (Status.COMPILE_ERROR, "compilation_error"),
        (Status.FRAGILE, "correctness_issue"),
        (Status.CHEATED, "correctness_issue"),
        (Status.TIMEOUT, "runtime_error"),
        (Status.SKIPPED, "error"),
    ],
)
def test_a_failure_has_its_reason_and_no_time(status, key):
    (entry,) = eval_results([failed(**kernelbench(1), status=status, reason="why", **TIMED)])["1"]
    assert (entry["correctness"], entry["runtime"], entry["runtime_stats"]) == (False, -1.0, {})
    assert (entry["metadata"][key], entry["metadata"]["keval_status"]) == ("why", status)


def test_problems_and_samples_are_in_numeric_order():
    entries = eval_results([failed(**kernelbench(*key)) for key in ((10, 0), (2, 11), (2, 3))])
    assert [(key, [entry["sample_id"] for entry in found]) for key, found in entries.items()] == [
        ("2", [3, 11]),
        ("10", [0]),
    ]


def test_the_baseline_lists_every_problem_of_the_level_with_a_mean():
    problems = [ProblemInfo(name=f"{n}_Op", level=level, number=n) for level in (1, 2) for n in (1, 2)]
    results = [passed(**kernelbench(1, 1), samples_ms=(1.0,), ref_samples_ms=(9.0,)), passed(**kernelbench(1), **TIMED)]
    times = baseline(results, problems)
    assert list(times) == ["level1"]
    assert {name: stats["mean"] for name, stats in times["level1"].items()} == {"1_Op.py": 3.0, "2_Op.py": -1.0}


def test_an_untimed_pass_has_no_baseline():
    with pytest.raises(UsageError, match="--no-timing"):
        baseline([passed(**kernelbench(1), time=None)], [])


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([passed()], "--format json"),
        ([failed(**kernelbench(1, entrant=name)) for name in "ab"], "--entrant among: a, b"),
        ([failed(**kernelbench(1)), failed(**kernelbench(1, None))], "two files as sample 0"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(results, message):
    with pytest.raises(UsageError, match=message):
        eval_results(results)


def test_several_workloads_give_the_times_whose_ratio_is_their_geometric_mean_speedup():
    results = [passed(**kernelbench(1), workloads=workloads({"n=1": 1.0, "n=2": 9.0}), **TIMED)]
    reference = baseline(results, [ProblemInfo(name="1_Op", level=1, number=1)])["level1"]["1_Op.py"]
    assert reference["mean"] / eval_results(results)["1"][0]["runtime"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("detail", "name"),
    [
        ('Traceback (most recent call last):\n  File "a.py", line 3\n    KeyError: 1\nValueError: no', "ValueError"),
        ("KeyError: 1\n\nDuring handling, another occurred:\n\ntorch.AcceleratorError: CUDA error", "AcceleratorError"),
        (
            "triton.compiler.errors.CompilationError: at 3:4:\n    a = b\nNameError('b is not defined')",
            "CompilationError",
        ),
        ("", "runtime_error"),
    ],
)
def test_an_errors_name_is_that_in_its_traceback(detail, name):
    row = failed(**kernelbench(1), status=Status.RUNTIME_ERROR, reason="workload n=1: it raised", detail=detail)
    assert eval_results([row])["1"][0]["metadata"]["runtime_error_name"] == name
