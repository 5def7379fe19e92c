import io
import json

import pandas
import pytest

from kevalcli.cli import export, score
from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.result import WorkloadResult
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Benchmark, Problem, Submission, WorkloadRecord
from kevalcli.core.status import FailureKind, Status
from kevalcli.report.scores.benchmarks import sol_score
from kevalcli.store import RunWriter
from tests.report.made_up import HOSTILE, assert_inert, failed, invoke, passed

RECORDS = tuple(
    WorkloadRecord(name=name, json=json.dumps({"uuid": name}), baseline_ms=3.0, bound_ms=1.0) for name in "ab"
)


def timed(name, time, ref=8.0, **fields):
    figures = {"time_ms": time, "ref_time_ms": ref, "speedup": ref / time} if time else {}
    return WorkloadResult(workload=name, status=Status.OK, correct=True, max_abs_err=0.5, **figures | fields)


def row(name, *times, **fields):
    return passed(name, workloads=tuple(map(timed, "ab", times)), **fields)


def run_of(folder, kind, results, records=RECORDS, **facts):
    benchmark = Benchmark(format=kind, name="theirs", workloads=records, **facts)
    problems = {name: Problem(name=name, source="", benchmark=benchmark) for name in ("p", "q", "r", "s")}
    submissions = [
        Submission(name=r.submission, source="", problem=problems[r.problem], entrant=r.entrant, solution="by name")
        for r in results
    ]
    with RunWriter(folder, Settings(), Machine(device="Test GPU"), list(problems.values()), submissions) as writer:
        for submission, result in zip(submissions, results, strict=True):
            writer.append(submission, result)
    return folder


def scored(run, name, *flags):
    found = json.loads(invoke(score.command, run, "--json", *flags).output)
    values = {(one["entrant"], one["problem"]): one["value"] for one in found["benchmarks"] if one["score"] == name}
    return values, " ".join(found["notes"])


def traces(run, kind):
    done = invoke(export.command, run, "--format", kind)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_flashinfer_takes_an_authors_best_against_the_baseline(tmp_path):
    results = [row("p/baseline.py", 4, 4), row("q/baseline.py", 1, 1), failed("q/ada.py"), row("r/ada.py", 1, 1)]
    results += [row("p/ada.py", 1, 4), row("p/slower.py", 4, 4, entrant="ada")]
    run = run_of(tmp_path, "flashinfer-bench", results)
    assert scored(run, "speedup_over_baseline")[0] == {("ada", ""): 1.25, ("ada", "p"): 2.5, ("ada", "q"): 0}
    assert scored(run, "speedup")[0]["ada", ""] == pytest.approx((5 + 0 + 8) / 3)
    assert scored(run, "speedup_over_baseline", "--versus", "ada")[0]["baseline", ""] == (1 / 4 + 1) / 2
    assert "`--versus NAME`" in scored(run, "speedup", "--entrant", "ada")[1]


def test_sol_counts_every_problem_of_the_set(tmp_path):
    run = run_of(tmp_path, "sol-execbench", [row("p/ada.py", 3, 1), failed("q/ada.py"), row("p/bob.py", None, None)])
    values, notes = scored(run, "sol_score")
    assert values == {("ada", ""): 0.75 / 4, ("ada", "p"): 0.75, ("ada", "q"): 0, ("bob", ""): None, ("bob", "p"): None}
    assert "B200" in notes and scored(run, "sol_score", "--attempted")[0]["ada", ""] == 0.75 / 2


def test_sol_has_no_score_without_the_published_times(tmp_path):
    records = tuple(WorkloadRecord(name=name) for name in "ab")
    values, notes = scored(run_of(tmp_path, "sol-execbench", [row("p/ada.py", 3, 1)], records), "sol_score")
    assert set(values.values()) == {None} and "metadata.json" in notes and "B200" not in notes


@pytest.mark.parametrize(("times", "expected"), [((7, 3, 1), 0.25), ((0.1, 1.5, 1), 1), ((2, 1, 1), 0), ((1, 1, 2), 1)])
def test_a_sol_score_stays_between_0_and_1(times, expected):
    assert sol_score(*times) == expected


@pytest.mark.parametrize(("ranking", "ms"), [("last", 8), ("mean", 5), ("geom", 4)])
def test_gpu_mode_ranks_by_the_tasks_rule_with_the_least_time_first(tmp_path, ranking, ms):
    records = (WorkloadRecord(name="test", timed=False), *RECORDS)
    results = [failed("p/cy.py"), row("p/bob.py", 20, 80), row("p/ada.py", 2, 8)]
    values, _ = scored(run_of(tmp_path, "gpu-mode", results, records, ranking=ranking), "seconds")
    assert list(values.values()) == [pytest.approx(ms / 1e3), pytest.approx(ms / 1e2), None]


def test_robust_kbench_divides_the_mean_times(tmp_path):
    workloads = (timed("a", 1, 10, compile_time_ms=3), timed("b", 3, 6, compile_time_ms=5))
    run = run_of(tmp_path, "robust-kbench", [passed("p/ada.py", workloads=workloads)])
    assert [scored(run, name)[0] for name in ("speedup", "speedup_over_compile")] == [{("ada", "p"): n} for n in (4, 2)]


def test_every_form_of_the_scores_has_the_benchmarks(tmp_path):
    run = run_of(tmp_path, "sol-execbench", [row("p/ada.py", 3, 1), row("p/b.py", 9, 9, entrant=HOSTILE)])
    for flags in ([], ["--full"], *(["--format", kind] for kind in ("markdown", "latex"))):
        output = invoke(score.command, run, *flags).stdout
        assert_inert(output)
        assert "0.188" in output and ("0.750" in output) == bool(flags)
    table = pandas.read_csv(io.StringIO(invoke(score.command, run, "--format", "csv").stdout))
    assert table.query("counting == 'sol-execbench' and entrant == 'ada' and problem == 'p'").value.tolist() == [0.75]


def test_a_trace_has_the_figures_that_its_status_allows(tmp_path):
    wrong = WorkloadResult(workload="b", status=Status.INCORRECT, reason="far off", max_abs_err=2.0)
    run = run_of(tmp_path, "flashinfer-bench", [failed("p/ada.py", workloads=(timed("a", 2), wrong))])
    (first, second), warnings = traces(run, "flashinfer-bench")
    assert (first["definition"], first["solution"], first["workload"]) == ("theirs", "by name", {"uuid": "a"})
    good, bad = first["evaluation"], second["evaluation"]
    assert good["performance"] == {"latency_ms": 2, "reference_latency_ms": 8, "speedup_factor": 4}
    assert (good["status"], good["environment"]["hardware"], warnings) == ("PASSED", "Test GPU", "")
    assert (bad["status"], bad["correctness"]) == ("INCORRECT_NUMERICAL", {"max_absolute_error": 2})
    assert "far off" in bad["log"] and "performance" not in bad


@pytest.mark.parametrize(
    ("kind", "status", "cause", "expected"),
    [
        ("flashinfer-bench", Status.COMPILE_ERROR, "", "COMPILE_ERROR"),
        ("flashinfer-bench", Status.INCORRECT, "wrong_shape", "INCORRECT_SHAPE"),
        ("flashinfer-bench", Status.CHEATED, "", "RUNTIME_ERROR"),
        ("sol-execbench", Status.CHEATED, "", "REWARD_HACK"),
    ],
)
def test_a_row_that_ended_early_fails_each_workload(tmp_path, kind, status, cause, expected):
    found, _ = traces(run_of(tmp_path, kind, [failed("p/a.py", status, failure_kind=FailureKind(cause))]), kind)
    assert [(one["evaluation"]["status"], "correctness" in one["evaluation"]) for one in found] == [
        (expected, False)
    ] * 2


def test_what_a_trace_cannot_say_is_left_out_and_counted(tmp_path):
    results = [row("p/ada.py", 1, None), failed("q/ada.py", Status.SKIPPED)]
    run = run_of(tmp_path / "run", "sol-execbench", results)
    found, warnings = traces(run, "sol-execbench")
    assert len(found) == 1 and "that a trace needs: 1" in warnings and "no fault of the solution: 2" in warnings
    with pytest.raises(UsageError, match="not of a problem of flashinfer-bench"):
        traces(run, "flashinfer-bench")


def test_traces_replace_only_kevals_own(tmp_path):
    run, path = run_of(tmp_path / "run", "sol-execbench", [row("p/ada.py", 1, 1)]), tmp_path / "t.jsonl"
    for _ in range(2):
        invoke(export.command, run, "--format", "sol-execbench", "-o", path)
    path.write_text(path.read_text().replace("keval: ok", ""))
    with pytest.raises(UsageError, match="did not write it"):
        invoke(export.command, run, "--format", "sol-execbench", "-o", path)
