import pytest

from kevalcli.device.tuning import GPU
from kevalcli.judge.measure.energy import Tick, average_power, is_enough, power_between


def test_ticks_seen_late_are_timed_by_their_beat():
    ticks = [Tick(0.012, 0), Tick(0.1, 60_000), Tick(0.213, 120_000), Tick(0.3, 180_000)]
    assert power_between(ticks, GPU.sensors) == (pytest.approx(600), 0.3)


def test_a_counter_with_another_beat_is_timed_by_the_clock():
    ticks = [Tick(0.02 * n, 5_000 * n) for n in range(16)]
    assert power_between(ticks, GPU.sensors) == (pytest.approx(250), pytest.approx(0.3))


def test_a_counter_that_does_not_move_gives_no_figure():
    with pytest.raises(OSError, match="does not move"):
        average_power(lambda: 7, 0.3, GPU.sensors)


def test_a_step_that_holds_a_part_of_the_rise_is_outvoted_by_a_third():
    rising = [Tick(0, 0), Tick(0.1, 50_000), Tick(0.2, 110_000), Tick(0.3, 170_000)]
    assert [is_enough(rising[:count], 0.2, GPU.sensors) for count in (2, 3, 4)] == [False, False, True]
    assert power_between(rising, GPU.sensors).watts == pytest.approx(600)
    assert is_enough(rising[1:], 0.2, GPU.sensors)
    assert not is_enough(rising[1:], 0.3, GPU.sensors)
