"""Timing under other conditions: a warm cache, a reference that has drifted, and a GPU that is throttled or shared."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import pytest

from kevalcli.device.inventory import find_slots
from kevalcli.device.nvml import Meter
from kevalcli.device.tuning import GPU
from kevalcli.judge.state import JudgeState
from tests.ipc.sources import AFFINE, RIGHT, TIMED, problem, submission

HOLDS_A_CONTEXT = "import sys, torch\ntorch.zeros(1, device='cuda')\nprint(flush=True)\nsys.stdin.read()"


@pytest.mark.gpu
def test_a_warm_cache_fills_the_same_columns(evaluate_gpu):
    result = evaluate_gpu(submission(), AFFINE, l2="warm", **TIMED)
    assert result.correct and result.launches == 2
    assert result.speedup_low < result.speedup < result.speedup_high


@pytest.mark.slow
def test_a_reference_that_has_drifted_is_timed_again(evaluate_anywhere, tmp_path):
    slow = tmp_path / "slow"
    drifting = problem(f"if os.path.exists({str(slow)!r}):\n    time.sleep(0.05)\n{RIGHT}")
    before = evaluate_anywhere(submission(), drifting, **TIMED)
    slow.touch()
    after = evaluate_anywhere(submission(), drifting, **TIMED)
    assert before.correct and after.correct
    assert after.ref_samples_ms != before.ref_samples_ms
    assert after.ref_time_ms > 40  # the sleep, less a GPU's head start


@pytest.mark.gpu
def test_another_process_on_the_gpu_is_named(evaluate_gpu):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDS_A_CONTEXT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline()
        if not Meter(find_slots("cuda:0")[0].uuid).processes():
            pytest.skip("NVML lists no processes here")
        result = evaluate_gpu(submission(), AFFINE, **TIMED)
    assert any("held the GPU while it was timed" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("causes", "call_ms", "outcome"),
    [
        ([""], 1, (1, "")),
        (["heat", ""], 1, (2, "")),
        (["heat", "heat"], 1, (2, "the GPU was slowed by heat")),
        (["heat"], 5000, (1, "the GPU was slowed by heat")),
    ],
    ids=["steady", "passing", "lasting", "too_slow_to_retake"],
)
def test_a_throttled_timing_is_taken_once_more(causes, call_ms, outcome):
    """NVML's answers are stood in for, since a test cannot throttle a card."""
    judge = JudgeState.__new__(JudgeState)
    judge.meter = SimpleNamespace(throttled_by=iter(causes).__next__, processes=lambda: 2)
    judge.device = SimpleNamespace(tuning=GPU)
    judge.runners = SimpleNamespace(settle=lambda: None, count=lambda: 1)
    assert judge.undisturbed(itertools.count(1).__next__, SimpleNamespace(last_ms=call_ms)) == outcome
