"""The profiler's calls go unchecked, so its figures stand only where they agree with the timed calls."""

from types import SimpleNamespace

import pytest

from kevalcli.core.settings import Settings
from kevalcli.device.tuning import GPU
from kevalcli.ipc.messages import ActivityTotal, Profiled
from kevalcli.judge.measure.cost import measure_cost


def cost_of(kernels, time_ms):
    profiled = [ActivityTotal("kernel", f"k{index}", count, sum_ms) for index, (count, sum_ms) in enumerate(kernels)]
    model = SimpleNamespace(
        runner=SimpleNamespace(remaining=180, ask=lambda *_: Profiled(0, profiled)),
        last_ms=time_ms,
        keep_inputs=lambda call: None,
        device=SimpleNamespace(head_start_ms=0.3),
    )
    timing = SimpleNamespace(estimate=SimpleNamespace(value=time_ms), host_ms=0.02, tuning=GPU)
    return measure_cost(model, object(), Settings(energy=False), timing)


@pytest.mark.parametrize(
    ("kernels", "time_ms"),
    [([(1, 0.98)], 1), ([(1, 0.004)], 0.0005), ([(1000, 2.1)], 3), ([(16, 15)], 1), ([], 0.001)],
    ids=["one kernel", "very short", "many launches", "overlapping streams", "no kernel"],
)
def test_a_profile_that_fits_the_timing_is_kept(kernels, time_ms):
    assert cost_of(kernels, time_ms).count("kernel") == sum(count for count, _ in kernels)


@pytest.mark.parametrize("kernels", [[(1, 0.1)], [(1, 100)], [(1, 0.9), (2, 20)]], ids=["less", "more", "one more"])
def test_a_profile_of_other_work_is_dropped_with_the_reason(kernels):
    cost = cost_of(kernels, time_ms=1)
    assert cost.count("kernel") is None and "a repeated input kept the GPU busy" in cost.no_launches
