import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kevalcli.cli.eval import command as evaluate
from kevalcli.cli.gate import command
from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status
from kevalcli.device.tuning import GPU
from kevalcli.engine.prebuild import triage
from kevalcli.report.gate import Rules, check, failures
from kevalcli.report.markdown import gate_markdown
from kevalcli.report.slowdown import Change, Conditions, compare_times
from kevalcli.store import load_run
from tests.report.made_up import DEVICE, HOSTILE, assert_inert, failed, invoke, passed, write_run
from tests.report.versions import fragile, over, twelve, write_version
from tests.store.rows import RELU


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)

    def run(results, *flags, baseline=None, old=None, **options):
        if baseline:
            flags += ("--baseline", write_version(tmp_path / "old", baseline, **old or {}))
        return invoke(command, write_version(tmp_path / "new", results, **options), *flags)

    return run


@pytest.mark.parametrize("status", [status for status in Status if status is not Status.OK])
def test_only_ok_and_allowed_skips_pass(tmp_path, status):
    run = load_run(write_run(tmp_path, [passed(), failed(status=status, reason="why")]))
    assert failures(run, allow_skipped=False) == [f"relu/b.py: {status}: why"]
    assert bool(failures(run, allow_skipped=True)) == (status is not Status.SKIPPED)


@pytest.mark.parametrize(
    ("row", "flags", "code", "said"),
    [
        (passed(robust=False), [], 0, "passed: 1 passed"),
        (passed(robust=False, failed_probes=("signed",)), ["--require-robust"], 1, "signed"),
        (passed(), ["--require-robust"], 1, "not probed"),
        (failed(status=Status.SKIPPED), [], 1, "skipped"),
        (failed(status=Status.SKIPPED), ["--allow-skipped"], 1, "nothing was judged"),
        (fragile(), ["--min-speedup", 1], 1, "fragile: fails the probe signed"),
        (twelve(n7=passed(time=4.0)), ["--min-speedup", 1], 1, "n7: speedup 0.50x"),
        (twelve(n7=passed(time=None)), ["--min-speedup", 1], 0, "1 passed"),
        (twelve(n3=failed(), n7=fragile()), [], 1, "n7: fragile"),
        (passed(), ["--min-speedup", 1.9], 0, "1 passed"),
        (passed(), ["--min-speedup", 2.01], 1, "1 inconclusive"),
        (passed(), ["--min-speedup", 2.01, "--allow-inconclusive"], 0, "1 allowed"),
        (passed(), ["--min-speedup", 2.1], 1, "is below 2.1x"),
        (passed(time=None), ["--min-speedup", 1, "--allow-inconclusive"], 1, "needs a timing"),
        (passed(), ["--min-speedup", "nan"], 2, "not a number"),
    ],
)
def test_one_run(gate, row, flags, code, said):
    result = gate([row], *flags)
    assert result.exit_code == code and said in result.output


@pytest.mark.parametrize(
    ("old", "new", "flags", "code", "said"),
    [
        (passed(), passed(time=1.2), [], 1, "20% slower"),
        (passed(), passed(time=1.2, noise=0.2), [], 1, "too noisy"),
        (passed(), passed(time=1.2, noise=0.2), ["--allow-inconclusive"], 0, "too noisy"),
        (passed(), passed(time=None), ["--allow-inconclusive"], 1, "needs a timing"),
        (passed(time=None), passed(), ["--allow-inconclusive"], 1, "not timed in both"),
        (passed(time=None), passed(time=None), [], 1, "needs a timing"),
        (passed(time=None), passed(time=None), ["--verdicts-only"], 0, "1 passed"),
        (passed(), passed("relu/renamed.py", time=200.0), [], 1, "19900% slower"),
        (passed(), passed("relu/renamed.py"), [], 0, "relu/a.py -> relu/renamed.py"),
        (passed(), fragile(), ["--allow-known-failures"], 1, "fragile"),
        (twelve(), twelve(n7=passed(time=1.3), n8=passed(time=0.5)), [], 1, "n7: 30% slower"),
        (twelve(), twelve(n7=None), ["--verdicts-only"], 1, "n7: this workload is in the baseline"),
        (twelve(), twelve(n7=None), ["--allow-removed"], 0, "1 allowed"),
        (twelve(), twelve(n7=passed(time=None)), ["--allow-inconclusive"], 1, "n7: not timed"),
        (twelve(n7=passed(time=None)), twelve(n7=passed(time=None), n12=passed()), [], 0, "relu/a.py[n12]"),
        (twelve(n3=failed()), twelve(n7=passed(time=2.0)), [], 1, "n7: 100% slower"),
        (twelve(n3=failed()), twelve(n3=failed()), ["--allow-known-failures"], 0, "n3: incorrect"),
        (twelve(n3=failed()), twelve(n3=failed(), n7=failed()), ["--allow-known-failures"], 1, "n7: incorrect"),
        (twelve(n3=failed()), failed("relu/a.py", Status.COMPILE_ERROR), ["--allow-known-failures"], 1, "compile"),
        (passed(), passed(time=0.5), [], 0, "1 passed"),
        (failed(), failed(), [], 1, "incorrect"),
        (failed(), failed(), ["--allow-known-failures"], 0, "the baseline fails too"),
        (passed("relu/b.py"), failed(), ["--allow-known-failures"], 1, "incorrect"),
        (failed(status=Status.SKIPPED), failed(), ["--allow-known-failures"], 1, "incorrect"),
        (failed(), failed(status=Status.INTERNAL_ERROR), ["--allow-known-failures"], 1, "internal_error"),
    ],
)
def test_against_a_baseline(gate, old, new, flags, code, said):
    result = gate([new], *flags, baseline=[old])
    assert result.exit_code == code and said in result.output


def test_a_file_that_is_gone_is_named(gate):
    assert "Only in the baseline, so not compared: relu/b.py" in gate([passed()], baseline=[passed(), failed()]).output


def test_a_baseline_from_another_device_is_refused(gate):
    with pytest.raises(UsageError, match="unlike devices"):
        gate([passed()], baseline=[passed()], device="Other GPU")


def test_an_unfinished_run_never_passes(gate):
    result = gate([passed()], missing=[passed("relu/late.py")])
    assert result.exit_code == 1 and "relu/late.py" in result.output


def test_an_empty_run_never_passes(gate):
    result = gate([])
    assert result.exit_code == 1 and "nothing was judged" in result.output


def test_a_row_that_is_out_of_date_settles_nothing(gate):
    stale = passed(warnings=("any words",), notices=(Code.OUTDATED,))
    assert "Evaluate it again" in gate([stale]).output
    result = gate([passed()], baseline=[stale])
    assert result.exit_code == 1 and "out of date" in result.output


def test_a_row_that_is_skipped_throughout_is_one_skipped_test(gate):
    skipped = over(dict.fromkeys("xyz", failed(status=Status.SKIPPED, reason="needs a GPU")), "relu/b.py")
    result = gate([passed(), skipped], "--allow-skipped", "--junit", "junit.xml")
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (result.output.count("needs a GPU"), suite.get("tests"), suite.get("skipped")) == (1, "2", "1")


def test_the_gate_of_eval_needs_a_verdict_and_every_row(tmp_path):
    def failure(results, **options):
        return failures(load_run(write_run(tmp_path, results, **options)), allow_skipped=True)[0]

    assert "nothing was judged" in failure([])
    assert "nothing was judged" in failure([failed(status=Status.SKIPPED)])
    assert "did not finish" in failure([passed()], missing=[passed("relu/late.py")])


@pytest.mark.parametrize(("flags", "code"), [([], 1), (["--verdicts-only"], 1), (["--allow-removed"], 0)])
def test_a_problem_may_not_lose_its_last_kernel(gate, flags, code):
    result = gate([passed()], *flags, baseline=[passed(), passed("add/only.py")])
    assert result.exit_code == code and "no other file passes add" in result.output


@pytest.mark.parametrize(("time", "flags", "code"), [(0.5, [], 1), (0.5, ["--allow-removed"], 0), (0.98, [], 0)])
def test_a_problem_may_not_lose_its_fastest_kernel(gate, time, flags, code):
    result = gate([passed()], *flags, baseline=[passed(), passed("relu/gone.py", time)])
    assert (result.exit_code, "fastest file that is left" in result.output) == (code, time == 0.5)


@pytest.mark.parametrize(("device", "code"), [(DEVICE, 1), ("cpu", 0)])
def test_a_pass_may_not_become_a_skip_on_the_same_device(gate, device, code):
    rows, baseline = [passed(), failed(status=Status.SKIPPED)], [passed(), passed("relu/b.py")]
    assert gate(rows, "--allow-skipped", "--verdicts-only", baseline=baseline, device=device).exit_code == code


@pytest.mark.parametrize(
    ("time", "ref", "noise", "kernel_ms", "clock", "change"),
    [
        (0.291, 0.409, 0.3, 0.02, "device+host", Change.SAME),
        (0.249, 0.25, 0.2, 0.02, "device+host", Change.SAME),
        (0.4, 0.5, 0.02, 0.02, "device+host", Change.SAME),
        (0.2, 0.15, 0.02, 0.02, "device+host", Change.SAME),
        (0.4, 0.25, 0.02, 0.02, "device+host", Change.SLOWER),
        (0.249, 0.25, 0.02, 0.06, "device+host", Change.SLOWER),
        (0.249, 0.25, 0.02, 0.02, "device", Change.SLOWER),
    ],
)
def test_a_call_that_the_host_bounds_is_judged_by_its_kernels(time, ref, noise, kernel_ms, clock, change):
    old = passed(time=0.2, ref=0.25, kernel_ms=0.02, host_ms=0.15, clock=clock)
    new = passed(time=time, ref=ref, noise=noise, kernel_ms=kernel_ms, host_ms=0.15, clock=clock)
    conditions = Conditions(margin=0.05, workloads=12, tuning=GPU, same_libraries=True, same_code=False)
    assert compare_times(old, new, conditions).change is change


def test_renamed_files_are_followed_by_their_lines(gate):
    old = {"relu/a.py": "quick\nshared", "relu/b.py": "plain\nshared"}
    new = {"relu/x.py": "plain\nshared", "relu/y.py": "quick\nshared\nsleep"}
    baseline = [passed(), passed("relu/b.py", time=9.0)]
    result = gate([passed(name, time=9.0) for name in new], code=new, baseline=baseline, old={"code": old})
    assert "failed  relu/y.py" in result.output and "1 failed, 1 passed" in result.output


@pytest.mark.parametrize("time", [0.1, 1.0, 9.0])
def test_times_are_not_compared_across_an_edited_problem(gate, time):
    result = gate([passed(time=time)], problem="size = 8", baseline=[passed()], old={"problem": "size = 800"})
    assert result.exit_code == 1 and "its problem changed" in result.output and "slower" not in result.output


@pytest.mark.parametrize(
    ("new", "flags", "options", "code"),
    [
        (passed(time=1.4, noise=0.3), [], {}, 0),
        (passed(noise=0.3), ["--min-speedup", 1.9], {}, 0),
        pytest.param(passed(time=1.4, noise=0.3), [], {"torch": "2.12"}, 1, id="under another torch"),
        pytest.param(passed(time=9.0), [], {}, 1, id="slowed by a library that it calls"),
    ],
)
def test_unchanged_code_has_the_benefit_of_the_doubt(gate, new, flags, options, code):
    assert gate([new], *flags, code="same", baseline=[passed()], old={"code": "same"}, **options).exit_code == code


def test_an_edit_that_changes_no_time_seldom_fails_any_of_twelve_workloads():
    """Each time scatters as far as its interval claims, by the drift that the judge assumes on a GPU."""
    chance = random.Random(0)

    def measured(ms):
        error = 0.003 + 0.0002 / ms
        return passed(time=ms * chance.lognormvariate(0, error), ref=3 * ms, noise=1.96 * error)

    conditions = Conditions(margin=0.05, workloads=12, tuning=GPU, same_libraries=True, same_code=False)
    times = [0.003 * 2**power for power in range(12)]
    gates = [{compare_times(measured(ms), measured(ms), conditions).change for ms in times} for _ in range(200)]
    assert sum(bool(changes & {Change.SLOWER, Change.INCONCLUSIVE}) for changes in gates) <= 4


def test_junit_and_the_summary_name_each_workload(gate):
    row = twelve(n3=failed(detail="the last column"), n7=passed(time=2.0), n9=None)
    gate([row], "--junit", "junit.xml", "--summary", "summary.md", baseline=[twelve()])
    cases = {case.get("name"): case.find("failure") for case in ElementTree.parse("junit.xml").iter("testcase")}
    failing = {name for name, failure in cases.items() if failure is not None}
    assert len(cases) == 12 and failing == {"relu/a.py[n3]", "relu/a.py[n7]", "relu/a.py[n9]"}
    assert cases["relu/a.py[n3]"].text == "the last column"
    assert "| **failed** | `relu/a.py[n7]` | ok | 2.00 ms | 1.00x |" in Path("summary.md").read_text()


def test_a_flag_that_needs_a_baseline_says_so(gate):
    with pytest.raises(UsageError, match="--baseline"):
        gate([failed()], "--allow-known-failures")


def test_junit_and_the_summary_are_written_when_the_gate_fails(gate):
    Path("summary.md").write_text("earlier\n")
    results = [passed(), passed("relu/c.py", ref=1.0), failed(reason=HOSTILE), failed("add/d.py", Status.PROBLEM_ERROR)]
    result = gate(results, "--min-speedup", 1, "--junit", "out/junit.xml", "--summary", "summary.md")
    assert result.exit_code == 1
    assert_inert(result.output)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["4", "2", "1", "0"]
    assert Path("summary.md").read_text().startswith("earlier\n### The gate failed: 2 failed, 1 inconclusive, 1 passed")


def test_a_summary_fits_githubs_limit_and_keeps_the_failures():
    results = [passed(f"relu/{number}.py", warnings=("w" * 300,)) for number in range(3000)]
    summary = gate_markdown(check([*results, failed("z/last.py")], Rules()), "GPU", [])
    assert len(summary.encode()) < 2**20 and "z/last.py" in summary and "did not fit" in summary


@pytest.mark.parametrize(
    "detail",
    [
        "b.py:12: error: first\nb.py:40: error: second",
        "b.py(12): error: first",
        'File "/tmp/b.py", line 3, in forward\nFile "/tmp/b.py", line 12, in helper\nFile "lib.py", line 9',
    ],
)
def test_annotations_mark_the_line_in_github_actions(gate, monkeypatch, detail):
    Path("kernels/relu").mkdir(parents=True)
    Path("kernels/relu/b.py").touch()
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    result = gate(
        [failed(detail=detail), passed(ref=1.0)], "--root", "kernels", "--min-speedup", 1, "--allow-inconclusive"
    )
    warning, error = (line for line in result.output.splitlines() if line.startswith("::"))
    assert warning.startswith("::warning title=keval%3A relu/a.py::inconclusive: speedup")
    assert error.startswith("::error file=kernels/relu/b.py,line=12,title=keval%3A relu/b.py::incorrect: 3 of 8")


def test_an_annotation_marks_the_line_of_a_syntax_error(gate):
    Path("relu").mkdir()
    Path("relu/b.py").touch()
    broken = triage(Submission(name="relu/b.py", source="import torch\n\n\nx = = 1\n", problem=RELU))
    row = failed(status=broken.status, reason=broken.reason, detail=broken.detail)
    assert "::error file=relu/b.py,line=4," in gate([row], "--annotations").output


def test_annotations_are_relative_to_the_repository_wherever_the_step_runs(gate, monkeypatch):
    for folder in ("checkout/.git", "checkout/gpu/kernels/relu"):
        Path(folder).mkdir(parents=True)
    Path("checkout/gpu/kernels/relu/b.py").touch()
    monkeypatch.chdir("checkout/gpu")
    assert "::error file=gpu/kernels/relu/b.py," in gate([failed(origin="kernels")], "--annotations").output


def joined_by_bob(alice):
    """Alice has become slower, and her origin longer, since Bob's folder has the same name."""
    return [
        passed("add/a.py"),
        passed(time=9.0, origin="alice/out", entrant=alice),
        passed(origin="bob/out", entrant="bob/out"),
    ]


def test_a_file_is_followed_by_its_entrant_when_its_origin_changes(gate):
    result = gate(joined_by_bob("alice"), baseline=[passed("add/a.py"), passed(origin="out", entrant="alice")])
    assert result.exit_code == 1 and "800% slower" in result.output


def test_a_file_that_may_be_the_baselines_is_not_passed_as_new(gate):
    baseline = [passed("add/a.py"), passed(origin="out", entrant="out")]
    with pytest.raises(UsageError, match=r"whether alice/out/relu/a\.py is the baseline's out/relu/a\.py"):
        gate(joined_by_bob("alice/out"), baseline=baseline)
    assert gate(joined_by_bob("alice/out"), "--verdicts-only", baseline=baseline).exit_code == 0


@pytest.mark.parametrize(("old_host_ms", "change"), [(0.85, Change.SAME), (0.05, Change.SLOWER)])
def test_a_slightly_slower_host_may_change_the_clock_but_a_new_wait_is_slower(old_host_ms, change):
    old = passed(time=0.02, ref=0.5, kernel_ms=0.018, host_ms=old_host_ms, clock="device")
    new = passed(time=0.3, ref=0.5, kernel_ms=0.018, host_ms=1.0, clock="device+host")
    conditions = Conditions(margin=0.05, workloads=12, tuning=GPU, same_libraries=True, same_code=False)
    assert compare_times(old, new, conditions).change is change


@pytest.mark.parametrize(
    ("time", "kernel_ms", "change"),
    [(0.0143, 0.01, Change.SAME), (0.02, 0.01, Change.INCONCLUSIVE), (0.02, 0.017, Change.SLOWER)],
    ids=["below_the_clocks_resolution", "beyond_it", "in_its_kernels"],
)
def test_a_busy_host_casts_no_doubt_on_a_change_that_the_clock_cannot_resolve(time, kernel_ms, change):
    old = passed(time=0.0132, ref=0.1, noise=0.1, kernel_ms=0.01, host_ms=0.3, clock="device")
    new = passed(time=time, ref=0.1, noise=0.15, kernel_ms=kernel_ms, host_ms=0.57, clock="device")
    conditions = Conditions(margin=0.05, workloads=13, tuning=GPU, same_libraries=True, same_code=False)
    assert compare_times(old, new, conditions).change is change


@pytest.mark.parametrize(("others", "helps"), [([passed()], True), ([failed("relu/c.py")], False), ([], False)])
def test_allow_skipped_is_named_where_it_would_pass_the_gate(gate, monkeypatch, others, helps):
    gated = gate([failed(status=Status.SKIPPED), *others])
    monkeypatch.setattr("kevalcli.engine.batch.run_batch", lambda *_: load_run(Path("new")))
    for result in (gated, invoke(evaluate, ".", "--gate")):
        assert (result.exit_code, "--allow-skipped" in result.output) == (1, helps)
