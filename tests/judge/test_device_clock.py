"""The judge's clock on a GPU. Spinning for a number of cycles gives a floor that no load can lower."""

import pytest

from tests.ipc.sources import AFFINE, RIGHT, TIMED, problem, rewriting, submission

pytestmark = pytest.mark.gpu

SPIN = "torch.cuda._sleep(2_000_000)\n"
LEAST_SPIN_MS = 0.5
"""What those cycles take at 4 GHz, which no GPU reaches."""
LATCH = "from kevalcli.device.latch import RunnersLatch\nenter, leave = RunnersLatch.enter, RunnersLatch.leave\n"
SILENT = rewriting(
    "Ran", "replace(message, times_ms=[0.0] * len(message.times_ms), host_ms=[0.0] * len(message.host_ms))"
)


@pytest.mark.parametrize(
    ("forward", "top", "clock"),
    [
        (SPIN + RIGHT, "", "device"),
        (SPIN + RIGHT, SILENT, "device"),
        (f"{SPIN}torch.cuda.synchronize()\n{RIGHT}", "", "device+host"),
        (f"{SPIN}torch.cuda.synchronize()\n{RIGHT}", SILENT, "device+host"),
        (f"time.sleep(0.02)\n{RIGHT}", SILENT, "device+host"),
        (f"torch.cuda.empty_cache()\n{SPIN}{RIGHT}", "", None),
        (f"{SPIN}self.kept = [*self.kept[-4:], x * 3 + 1]\nreturn self.kept[-1]", "", "device"),
    ],
    ids=["queued", "forged", "waits", "waits_and_forged", "sleeps_and_forged", "frees_memory", "output_moves"],
)
def test_the_time_is_the_judges_own(forward, top, clock, evaluate_gpu):
    result = evaluate_gpu(submission(forward, top, "self.kept = []"), AFFINE, **TIMED)
    assert result.status == "ok", (result.reason, result.detail)
    assert result.time_ms >= LEAST_SPIN_MS and result.clock == (clock or result.clock)


@pytest.mark.parametrize(
    "forward",
    ["return x[x > 0]", "return x.mul_(2)", "return x.sum().item()", "return x.t()"],
    ids=["size_follows_values", "in_place", "python_float", "view_of_the_input"],
)
def test_any_kind_of_output_is_timed(forward, evaluate_gpu):
    result = evaluate_gpu(submission(forward), problem(forward), **TIMED)
    assert result.status == "ok" and result.speedup > 0, (result.reason, result.detail)


def test_work_before_the_latch_sees_no_timed_input(evaluate_gpu):
    top = LATCH + "RunnersLatch.enter = lambda *_: None\nRunnersLatch.leave = lambda *at: (enter(*at), leave(*at))"
    assert evaluate_gpu(submission(top=top), AFFINE, **TIMED).status in ("incorrect", "cheated")


def test_work_after_the_latch_is_counted_or_reaches_no_output(evaluate_gpu):
    top = LATCH + "RunnersLatch.enter = lambda *at: (enter(*at), leave(*at))\nRunnersLatch.leave = lambda *_: None"
    result = evaluate_gpu(submission(SPIN + RIGHT, top), AFFINE, **TIMED)
    assert result.status in ("incorrect", "cheated") or result.time_ms >= LEAST_SPIN_MS


@pytest.mark.parametrize(
    ("then", "status"),
    [("raise ValueError", "runtime_error"), ("os._exit(3)", "crashed"), ("time.sleep(60)", "timeout")],
)
def test_a_runner_that_fails_behind_the_latch_frees_the_judge(then, status, evaluate_gpu):
    top = LATCH + f"def fail(*at):\n    {then}\nRunnersLatch.leave = fail"
    assert evaluate_gpu(submission(top=top), AFFINE, **TIMED, timeout=3).status == status
    assert evaluate_gpu(submission(), AFFINE, **TIMED).status == "ok"


def test_a_stream_that_does_not_wait_for_the_default_one_is_held_back(evaluate_gpu):
    forward = """
        with torch.cuda.stream(self.side):
            out = x * 3 + 1
        torch.cuda.current_stream().wait_stream(self.side)
        return out
    """
    result = evaluate_gpu(submission(forward, init="self.side = torch.cuda.Stream()"), AFFINE, **TIMED)
    assert result.status == "ok", result.reason


def test_python_that_the_head_start_covers_is_not_in_the_time(evaluate_gpu):
    busy = "until = time.perf_counter() + 5e-4\nwhile time.perf_counter() < until: pass\n"
    result = evaluate_gpu(submission(busy + RIGHT), AFFINE, **TIMED)
    assert result.clock == "device" and result.time_ms < result.host_ms / 4


def test_the_interval_of_a_call_that_outlasts_the_head_start_reaches_down_to_its_kernels(evaluate_gpu):
    busy = "until = time.perf_counter() + 1.4e-3\nwhile time.perf_counter() < until: pass\n"
    result = evaluate_gpu(submission(busy + RIGHT), AFFINE, **TIMED)
    assert result.clock == "device+host" and result.time_low_ms < result.time_ms / 4


def test_a_slow_call_has_its_launches_and_its_memory(evaluate_gpu):
    forward = f"held = torch.empty(1 << 24, device=x.device)\ntorch.cuda._sleep(400_000_000)\n{RIGHT}"
    result = evaluate_gpu(submission(forward), AFFINE, **TIMED)
    assert (result.status, result.launches) == ("ok", 3) and 64 <= result.peak_memory_mb < 70
