"""Time a model in rounds of calls, each on inputs that it has not seen and cannot predict."""

import math
import secrets
import statistics
import time
from dataclasses import dataclass, field

from kevalcli.core.settings import MeasureOptions
from kevalcli.device.base import Device
from kevalcli.ipc.messages import MAX_TURNS
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.measure.clock import OutsideClock
from kevalcli.judge.problem.inputs import Call, derive
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.stats.estimate import Estimate, averaged, median_of

_WARM_UP_MS = 15
_SLOW_MS = 75
_ROUND_MS = 15
_LEAST_ROUNDS, _LEAST_SAMPLES, _MOST_SAMPLES = 3, 9, 1000
_MOST_IN_A_MEAN = 4
_UNEVEN_MS = 0.003
_UNEVEN_SAMPLES = 40
"""For each call that a mean holds beyond the first. With fewer, a run of like calls ends the timing by luck."""
_SHORT_MS = 1.5
_HOST_BOUND_DRIFT = 0.15
_MOST_DRIFT = 0.35


@dataclass
class Timing:
    clock: OutsideClock
    seed: int = field(default_factory=lambda: secrets.randbits(64))
    rounds: list[list[float]] = field(default_factory=list)
    host: list[float] = field(default_factory=list)
    drift: float = 0.0
    """The least relative error to expect from another process."""
    host_bound: bool = False
    """Whether the device waits for the host, so that the time varies as the host's does."""
    group: int = 1
    """How many calls in a row are averaged before the median is taken."""

    @property
    def samples(self) -> list[float]:
        return [sample for samples in self.rounds for sample in samples]

    @property
    def host_ms(self) -> float:
        return statistics.median(self.host)

    @property
    def median(self) -> Estimate:
        return median_of(self.rounds if self.group == 1 else averaged(self.rounds, self.group, _UNEVEN_MS))

    @property
    def estimate(self) -> Estimate:
        return self.median.widened(self.drift)


def time_model(model: RemoteModel, options: MeasureOptions, spot_check: SpotCheck | None = None) -> Timing:
    """The reference is timed by this code too, without the spot check."""
    device, budget_s = model.device, options.time_budget
    model.runner.stage = "being timed"
    timing = Timing(OutsideClock(device))

    def next_calls() -> list[Call]:
        count = min(model.most_calls_a_round(), MAX_TURNS, max(1, int(_ROUND_MS / model.last_ms)))
        return [Call(derive(timing.seed, model.calls + index), timed=True) for index in range(count)]

    if model.calls < 2 or model.last_ms < _SLOW_MS:  # earlier calls have warmed up a slow kernel well enough
        warm_ms, enough_calls = 0.0, model.calls + 2  # the allocator may still grow in the second call
        while warm_ms < _warm_up_ms(model) or (model.calls < enough_calls and model.last_ms < _SLOW_MS):
            warm_ms += model.time(next_calls()).waiting_ms

    # By the judge's own stopwatch, so that both sides lose the same, and neither can choose how much.
    empty_ms = device.empty_ms(options.l2 == "cold")
    started = time.monotonic()
    while not _enough(timing, model, (time.monotonic() - started) / budget_s):
        calls = next_calls()
        done = model.time(calls)
        answered = time.perf_counter()
        if spot_check:
            spot_check.keep(calls, done)
        timing.clock.add(done, taking_ms=(time.perf_counter() - answered) * 1e3)
        timing.rounds.append([max(sample - empty_ms, device.shortest_ms) for sample in done.ran.times_ms])
        timing.host += done.ran.host_ms
        if spot_check:
            spot_check.between_rounds()
        timing.host_bound = timing.host_ms > 0.7 * (device.head_start_ms + statistics.median(timing.samples))
        timing.drift = min(sum(_drift(timing, device)), _MOST_DRIFT)
        timing.group = _group(timing.samples, device)
    return timing


def _warm_up_ms(model: RemoteModel) -> float:
    return max(_WARM_UP_MS, model.device.settling_ms if model.last_ms < _SHORT_MS else 0)


def _group(samples: list[float], device: Device) -> int:
    """A wide scatter, as from a busy host, is no unevenness of the device's, and the interval has to show it."""
    low, middle, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
    return min(max(1, math.ceil(device.even_ms / middle)), _MOST_IN_A_MEAN) if high - low < _UNEVEN_MS else 1


def _drift(timing: Timing, device: Device) -> tuple[float, float]:
    """The part that grows with the time and the fixed part, both as shares of it."""
    median, (share, absolute_ms) = statistics.median(timing.samples), device.drift
    return max(share, _HOST_BOUND_DRIFT if timing.host_bound else 0), absolute_ms / median


def _enough(timing: Timing, model: RemoteModel, budget_used: float) -> bool:
    count = len(timing.host)
    if not count:
        return False
    affordable = model.last_ms / 1e3 * MAX_TURNS < model.runner.remaining
    if timing.clock.suspicious(timing.samples) and len(timing.rounds) < OutsideClock.ROUNDS_TO_BE_SURE and affordable:
        return False
    if budget_used >= 1:
        return count >= _LEAST_ROUNDS or budget_used >= 4
    if len(timing.rounds) < _LEAST_ROUNDS or count < max(_LEAST_SAMPLES, _UNEVEN_SAMPLES * (timing.group - 1)):
        return False
    # More samples cannot make up for the drift between processes.
    growing, fixed = _drift(timing, model.device)
    return count >= _MOST_SAMPLES or timing.median.error <= max(0.7 * growing, fixed / 4)
