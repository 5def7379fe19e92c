"""Average power from NVML's energy counter, which moves only in steps."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kevalcli.device.tuning import Sensors


class Power(NamedTuple):
    watts: float
    window_s: float


class Tick(NamedTuple):
    time_s: float
    energy_mj: int


def average_power(read_mj: Callable[[], int], window_s: float, sensors: Sensors) -> Power:
    """From one tick of the counter to another, so that neither end of the window holds a part of a step.

    Raises `OSError` where the counter is missing or does not move.
    """
    time.sleep(sensors.rise_s)
    ticks: list[Tick] = []
    for tick in _ticks(read_mj, sensors):
        ticks.append(tick)
        if is_enough(ticks, window_s, sensors):
            break
    return power_between(ticks, sensors)


def is_enough(ticks: Sequence[Tick], window_s: float, sensors: Sensors) -> bool:
    """The median of three steps lies between any two of them, so two that agree need no third."""
    if len(ticks) < 2 or ticks[-1].time_s - ticks[0].time_s < window_s - sensors.jitter_s:
        return False
    steps = _steps(ticks)
    return len(steps) != 2 or math.isclose(*steps, rel_tol=sensors.agreement)


def power_between(ticks: Sequence[Tick], sensors: Sensors) -> Power:
    """Where the ticks keep the known beat, that is a far better clock than the moments at which they were seen."""
    steps = _steps(ticks)
    if all(abs(tick.time_s - ticks[0].time_s - n * sensors.step_s) < sensors.jitter_s for n, tick in enumerate(ticks)):
        # Among few steps, one that still holds a part of the rise would move the mean.
        step_mj = statistics.median(steps) if len(steps) <= 3 else statistics.fmean(steps)
        return Power(step_mj / 1e3 / sensors.step_s, round(len(steps) * sensors.step_s, 3))
    elapsed = ticks[-1].time_s - ticks[0].time_s
    return Power(sum(steps) / 1e3 / elapsed, elapsed)


def _steps(ticks: Sequence[Tick]) -> list[int]:
    return [later.energy_mj - earlier.energy_mj for earlier, later in itertools.pairwise(ticks)]


def _ticks(read_mj: Callable[[], int], sensors: Sensors) -> Iterator[Tick]:
    value, changed = read_mj(), time.monotonic()
    while True:
        time.sleep(sensors.poll_s)
        current, now = read_mj(), time.monotonic()
        if current != value:
            value, changed = current, now
            yield Tick(now, value)
        elif now - changed > sensors.stuck_s:
            raise OSError("NVML's energy counter does not move")
