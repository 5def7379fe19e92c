import json
from dataclasses import replace

import pytest

from kevalcli.cli.compare import command
from kevalcli.core.errors import UsageError
from kevalcli.core.status import Status
from kevalcli.device.tuning import GPU
from kevalcli.report.slowdown import Conditions, compare_times
from tests.report.made_up import HOSTILE, assert_inert, failed, invoke, passed
from tests.report.versions import fragile, twelve, write_version

NAME = "relu/a.py"


def beside(ref, waits, time=0.033, clock="device"):
    """A reference that waits for the host takes the speedup's interval far down."""
    row = passed(time=time, ref=ref, ref_host_bound=waits, clock=clock)
    return replace(row, speedup_low=row.speedup / 20) if waits else row


def noisy(time, factor):
    """Within this factor either way, as keval's own intervals are."""
    row = passed(time=time)
    ends = {"time_low_ms": time / factor, "time_high_ms": time * factor}
    return replace(row, speedup_low=row.speedup / factor, speedup_high=row.speedup * factor, **ends)


def waiting(time, host, kernels=0.05, **more):
    return passed(time=time, host_ms=host, kernel_ms=kernels, launches=3, **more)


@pytest.fixture
def changes(tmp_path):
    def compare(old, new, *flags, **options):
        runs = write_version(tmp_path / "old", old), write_version(tmp_path / "new", new, **options)
        found = json.loads(invoke(command, *runs, "--json", *flags).output)
        return {row["submission"]: row["change"] for row in found["comparisons"]}

    return compare


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (passed(), passed(time=1.02), "same"),
        (passed(), passed(time=1.10), "slower"),
        (passed(), passed(time=0.90), "faster"),
        (passed(), passed(time=1.05), "inconclusive"),
        (passed(), passed(time=1.20, noise=0.2), "inconclusive"),
        (passed(noise=0.2), passed(), "inconclusive"),
        (passed(noise=0.2), noisy(3.0, 10), "inconclusive"),
        pytest.param(passed(), passed(time=0.95), "same", id="perhaps faster"),
        pytest.param(passed(time=0.005, noise=0.08), passed(time=0.0052, noise=0.08), "same", id="a short kernel"),
        (passed(time=0.005, noise=0.08), passed(time=0.007, noise=0.06), "slower"),
        pytest.param(passed(), passed(ref=1.5), "inconclusive", id="a faster machine may hide it"),
        pytest.param(beside(0.74, True), beside(0.07, False), "same", id="the reference waited for the host"),
        pytest.param(beside(0.07, False), beside(0.74, True, 0.066), "slower", id="its waiting hides no slowdown"),
        pytest.param(beside(0.52, False), beside(0.24, False), "inconclusive", id="the reference did not wait"),
        pytest.param(beside(4, False, 1), beside(5.2, False, 1.3), "same", id="the GPU slowed both"),
        pytest.param(passed(), replace(passed(time=2.0), time_low_ms=0.1), "slower", id="by its own word it was quick"),
        pytest.param(passed(), passed(time=1.3, ref=6.0), "inconclusive", id="the reference moved much further"),
        pytest.param(waiting(0.05, 0.35), waiting(0.12, 0.42), "same", id="the host's usual noise"),
        (passed(), fragile(), "broken"),
        (twelve(), twelve(n7=passed(time=1.3), n8=passed(time=0.5)), "slower"),
        (twelve(), twelve(n8=passed(time=0.5)), "faster"),
        (passed(noise=0.2), passed(time=3.0, noise=0.2), "slower"),
        pytest.param(passed(), passed(time=1.3, ref=2.6), "same", id="the whole machine is slower"),
        pytest.param(passed(), passed(time=2.0, ref=2.6), "slower", id="slower than the machine explains"),
        pytest.param(passed(), passed(time=1.3, speedup_low=1.0, speedup_high=3.0), "slower", id="a noisy reference"),
        pytest.param(waiting(0.05, 0.15), waiting(0.12, 0.39), "inconclusive", id="a busy host"),
        pytest.param(waiting(0.0673, 0.4), waiting(0.0674, 0.64, noise=0.2), "same", id="a busy host adds only noise"),
        pytest.param(
            waiting(0.0673, 0.4), waiting(0.0674, 0.64, 0.06, noise=0.2), "inconclusive", id="noise, and more work"
        ),
        pytest.param(waiting(0.05, 0.15), waiting(0.70, 1.00), "slower", id="far more Python"),
        pytest.param(waiting(0.05, 0.15), waiting(0.12, 0.39, kernels=0.1), "slower", id="slower kernels as well"),
        (passed(), passed(time=9.0, time_low_ms=None, time_high_ms=None), "inconclusive"),
        (passed(), passed(time=None), "inconclusive"),
        (passed(), failed(NAME), "broken"),
        (failed(NAME), passed(), "fixed"),
        (failed(NAME), failed(NAME, Status.TIMEOUT), "failing"),
        (passed(), failed(NAME, Status.SKIPPED), "inconclusive"),
        (failed(NAME, Status.INTERNAL_ERROR), passed(), "inconclusive"),
    ],
)
def test_each_change(changes, old, new, change):
    assert changes([old], [new]) == {NAME: change}


@pytest.mark.parametrize(("time", "change"), [(1.3, "same"), (1.55, "inconclusive"), (3.0, "slower")])
def test_the_cpu_is_allowed_its_noise(tmp_path, time, change):
    old = write_version(tmp_path / "old", [noisy(1.0, 1.4)], device="cpu: Test")
    new = write_version(tmp_path / "new", [noisy(time, 1.4)], device="cpu: Test")
    assert invoke(command, old, new).output.splitlines()[1].split()[1] == change


@pytest.mark.parametrize(
    ("time", "ref", "change"),
    [
        (1.3, 2.0, "slower"),
        (1.15, 2.0, "slower"),
        (1.04, 2.0, "same"),
        (0.98, 1.8, "same"),
        (1.3, 2.6, "same"),
        (1.0, 1.5, "inconclusive"),
    ],
)
def test_on_the_cpu_a_steady_speedup_shows_what_noisy_times_hide(tmp_path, time, ref, change):
    def run(name, time, ref):
        row = passed(time=time, ref=ref, noise=0.05, time_low_ms=time * 0.75, time_high_ms=time * 1.35)
        return write_version(tmp_path / name, [row], device="cpu: Test")

    assert invoke(command, run("old", 1.0, 2.0), run("new", time, ref)).output.splitlines()[1].split()[1] == change


def test_each_workload_has_a_line_and_an_edited_problem_has_no_ratio(tmp_path):
    old = write_version(tmp_path / "old", [twelve()])
    new = write_version(tmp_path / "new", [twelve(n7=passed(time=2.0), n9=None)])
    output = " ".join(invoke(command, old, new).output.split())
    assert "n7 slower 1.00 ms 2.00 ms 0.50x" in output and "n9 removed" in output
    edited = write_version(tmp_path / "edited", [twelve(n7=passed(time=2.0))], problem="size = 8")
    (row,) = json.loads(invoke(command, old, edited, "--json").output)["comparisons"]
    assert {(part["change"], part["gain"]) for part in (row, *row["workloads"])} == {("inconclusive", None)}


def test_times_are_not_compared_when_the_workloads_setting_changed(changes):
    assert changes([twelve()], [twelve(n7=passed(time=9.0))], workloads=[{"n": 1}]) == {NAME: "inconclusive"}


def test_the_margin_is_a_percentage(changes):
    assert changes([passed()], [passed(time=1.10)], "--margin", 20) == {NAME: "same"}


def test_files_match_by_name_and_by_origin_only_where_needed(changes):
    old = [passed(origin="v1"), passed("mul/gone.py"), passed("add/a.py", origin="x"), passed("add/a.py", origin="y")]
    new = [passed(origin="v2"), passed("relu/new.py"), failed("add/a.py", origin="x"), passed("add/a.py", origin="y")]
    assert changes(old, new) == {
        NAME: "same",
        "mul/gone.py": "removed",
        "relu/new.py": "added",
        "x/add/a.py": "broken",
        "y/add/a.py": "same",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "Other GPU"}, "unlike devices.*Test GPU.*Other GPU"),
        ({"backward": True}, "backward"),
        ({"precision": "fp16"}, "precision"),
        ({"per_problem": {"relu": {"sizes": {"n": 8}}}}, "sizes"),
    ],
)
def test_unlike_timings_are_refused(changes, options, cause):
    with pytest.raises(UsageError, match=f"{cause}.*--verdicts-only"):
        changes([passed()], [passed(time=9.0)], **options)
    assert changes([passed()], [passed(time=9.0)], "--verdicts-only", **options) == {NAME: "same"}


def test_runs_with_nothing_in_common_are_refused(changes):
    with pytest.raises(UsageError, match="no submission in common"):
        changes([passed()], [passed("add/b.py")])


def test_the_table_puts_the_worst_first_and_says_why(tmp_path):
    old = write_version(tmp_path / "old", [passed(), passed("relu/b.py"), passed("relu/c.py")])
    new = write_version(
        tmp_path / "new", [passed(time=0.5), failed(reason=HOSTILE), passed("relu/c.py", noise=0.3)], seed=1
    )
    result = invoke(command, old, new)
    assert result.exit_code == 0
    assert [line.split()[:2] for line in result.output.splitlines()[1:4]] == [
        ["relu/b.py", "broken"],
        ["relu/c.py", "inconclusive"],
        ["relu/a.py", "faster"],
    ]
    assert all(part in result.output for part in ("2.00x (1.97-2.03)", "too noisy", "seed 42 -> 1"))
    assert_inert(result.output)


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (passed(), passed(time=0.5, noise=0.4), "# old\n", "its code is the same"),
        (passed(), passed(time=0.5, ref=1.0), None, "the machine that is faster"),
        (passed(), passed(time=0.9, noise=0.08), None, "whether it is over 5% faster"),
        (passed(time=0.002), passed(time=0.00212), None, "too small for the clock"),
        (passed(), passed(time=1.03), None, "within --margin"),
    ],
)
def test_same_has_a_reason_where_its_interval_excludes_1(tmp_path, old, new, code, said):
    runs = write_version(tmp_path / "old", [old]), write_version(tmp_path / "new", [new], code=code)
    output = " ".join(invoke(command, *runs).output.split())
    assert "1 same" in output and said in output


@pytest.mark.parametrize("clock", ["device", "device+host"])
@pytest.mark.parametrize("same_code", [False, True])
def test_a_reference_that_waits_for_the_host_hides_no_slowdown(clock, same_code):
    conditions = Conditions(margin=0.05, workloads=1, tuning=GPU, same_libraries=True, same_code=same_code)
    assert (
        compare_times(beside(0.74, True, 0.033, clock), beside(0.74, True, 0.165, clock), conditions).change == "slower"
    )
