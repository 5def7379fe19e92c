import pytest
import torch

from kevalcli.judge.measure.floor import Ceilings, Work
from tests.judge.sources import problem, submission

WORK = Work(size=1000, flops=0, dtype=torch.float32)


def test_a_cached_ceiling_is_measured_again_only_when_it_is_beaten(tmp_path):
    def floor_ms(bytes_a_ms, time_ms):
        ceilings = Ceilings(None, "a device", tmp_path)
        ceilings._bandwidth = lambda: bytes_a_ms
        return ceilings.floor_ms(WORK, time_ms)

    assert floor_ms(10, time_ms=500) == 100
    assert floor_ms(50, time_ms=500) == 100
    assert floor_ms(50, time_ms=60) == 20
    assert floor_ms(10, time_ms=5) == 20


LARGE = "torch.rand(1 << 24)"
SLOWLY = "import time; time.sleep(0.05); "


def test_a_time_too_short_for_the_bytes_that_matter_is_not_reported(evaluate):
    """A sample's mean is within tolerance of the whole's."""
    reference = problem(f"{SLOWLY}1 + x.mean() / 1000", LARGE)
    result = evaluate(submission("1 + x[:20000].mean() / 1000"), reference, probes=False, trials=2)
    assert result.time_ms >= 0.74 * result.floor_ms * 56 / 64  # of its 64 MiB, the caches may hold 8
    assert result.speedup == pytest.approx(result.ref_time_ms / result.time_ms)


def test_bytes_that_the_result_does_not_depend_on_need_not_move(evaluate):
    result = evaluate(submission("x[:64] * 2"), problem(f"{SLOWLY}(x * 2)[:64] + 0", LARGE), probes=False, trials=2)
    assert round(result.time_ms, 6) <= max(result.samples_ms), result.warnings  # samples have six places
