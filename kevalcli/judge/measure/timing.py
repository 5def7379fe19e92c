"""A model's timed calls, and how the judge's windows become their times."""

import math
import secrets
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kevalcli.core.sections import Clock
from kevalcli.device.tuning import (
    BEYOND_NOISE,
    CALLS_TO_ACCUSE,
    DISAGREEMENT,
    HOST_DRIFT,
    LEAST_PAIRS,
    LEAST_WINDOWS_SHARE,
    MARGINS_FOR_FEW_CALLS,
    MOST_DRIFT,
    PAIRED_DRIFT,
    PAIRED_FIXED_SHARE,
    SLOW_CALL_MS,
    SLOW_HOST_MS,
    Tuning,
    switch_after_ms,
)
from kevalcli.judge.runners.exchange import Round, Window
from kevalcli.stats.estimate import Estimate, averaged, median_of, paired_ratio


@dataclass
class Timing:
    tuning: Tuning
    clock: Clock
    seed: int = field(default_factory=lambda: secrets.randbits(64))
    rounds: list[list[float]] = field(default_factory=list)
    """Each call's time. It is final only once `confirmed`."""
    windows: list[Window] = field(default_factory=list)
    host: list[float] = field(default_factory=list)
    host_bound: bool = False
    """Whether the device waits for the host, so that the time varies as the host's does."""
    beside: "Timing | None" = None
    """The reference's rounds, where they alternated with these."""

    @property
    def samples(self) -> list[float]:
        return [sample for samples in self.rounds for sample in samples]

    @property
    def host_ms(self) -> float:
        return statistics.median(self.host)

    @property
    def drifts(self) -> tuple[float, float]:
        """The least error to expect from another process: the part that grows with the time, and the fixed part."""
        share, absolute_ms = self.tuning.drift
        return max(share, HOST_DRIFT * self.host_bound), absolute_ms / statistics.median(self.samples)

    @property
    def drift(self) -> float:
        return min(sum(self.drifts), MOST_DRIFT)

    @property
    def group(self) -> int:
        """How many calls in a row are averaged before the median is taken.

        A wide scatter, as from a busy host, is no unevenness of the device's, and the interval has to show it.
        """
        samples = self.samples
        low, middle, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
        size = min(max(1, math.ceil(self.tuning.even_ms / middle)), self.tuning.most_in_a_mean)
        return size if high - low < self.tuning.uneven_ms else 1

    @property
    def median(self) -> Estimate:
        group = self.group
        return median_of(self.rounds if group == 1 else averaged(self.rounds, group, self.tuning.uneven_ms))

    @property
    def estimate(self) -> Estimate:
        return self.median.widened(self.drift)

    def confirmed(self, reference: "Timing") -> "Timing":
        """As the judge's windows bear it out. `reference` shows what keval's own steps take."""
        return self

    def resolution_ms(self, reference: "Timing") -> float:
        """What is taken off each of the judge's windows."""
        return 0.0

    @property
    def claimed(self) -> "Timing":
        return self

    def is_forged(self, reference: "Timing") -> bool:
        return False

    def is_contradicted(self, reference: "Timing") -> bool:
        """Whether confirming it adds more than noise would."""
        own = self.claimed.estimate
        added_ms = self.confirmed(reference).median.value - own.value
        return added_ms > max(DISAGREEMENT * self.tuning.agreement_ms, 2 * own.error * own.value)

    def paired_speedup(self) -> Estimate | None:
        """From the pairs of rounds, in which the machine's drift cancels. None where there are too few."""
        if self.beside is None or len(self.rounds) < LEAST_PAIRS:
            return None
        return paired_ratio(self.beside.confirmed(self.beside).rounds, self.confirmed(self.beside).rounds)

    @property
    def paired_drift(self) -> float:
        return min(PAIRED_DRIFT + PAIRED_FIXED_SHARE * self.drifts[1], MOST_DRIFT)

    def _with(self, sample_of: Callable[[float, Window], float]) -> "Timing":
        windows = iter(self.windows)
        return replace(self, rounds=[[sample_of(one, next(windows)) for one in samples] for samples in self.rounds])


class HostTiming(Timing):
    """The runner's readings are the finer ones, and stand where the judge's windows bear them out."""

    def add(self, done: Round) -> None:
        self.rounds.append([max(sample, self.tuning.shortest_ms) for sample in done.ran.times_ms])

    def resolution_ms(self, reference: Timing) -> float:
        return statistics.median(w.ms - own for w, own in zip(reference.windows, reference.samples, strict=True))

    def confirmed(self, reference: Timing) -> Timing:
        """Noise only adds to a window, so the quicker ones give the bound."""
        overheads = [window.ms - own for window, own in zip(reference.windows, reference.samples, strict=True)]
        least_ms = _low([window.ms for window in self.windows]) - _low(overheads)
        slack_ms = max(
            self.tuning.agreement_ms,
            self.tuning.agreement_share * least_ms,
            self.tuning.copies_scatter * _low(overheads),
        )
        if reference is self or self.median.value >= least_ms - slack_ms:
            return self
        overhead_ms = self.resolution_ms(reference)
        return self._with(lambda own_ms, window: max(own_ms, window.ms - overhead_ms, least_ms))

    def is_forged(self, reference: Timing) -> bool:
        """Whether every call took over twice what its runner says, by a margin that no noise or copy explains."""
        margin_ms = 2 * self.resolution_ms(reference) + BEYOND_NOISE * self.tuning.agreement_ms
        hidden = [window.ms - margin_ms - 2 * own for window, own in zip(self.windows, self.samples, strict=True)]
        least_ms = 0 if len(hidden) >= CALLS_TO_ACCUSE else MARGINS_FOR_FEW_CALLS * margin_ms
        return min(hidden) > least_ms and len(hidden) > 1


@dataclass
class DeviceTiming(Timing):
    """A call takes its window, less the two switches between the processes that an empty call's window holds too."""

    empty_ms: float = 0.0
    own: Timing | None = None
    """A short call by its runner's events. They are ten times finer, and stand where the windows bear them out."""

    @property
    def claimed(self) -> Timing:
        return self.own or self

    def add(self, done: Round) -> None:
        self.rounds.append([self._call_ms(window, self._switches_ms(window, self.empty_ms)) for window in done.windows])

    def resolution_ms(self, reference: Timing) -> float:
        assert isinstance(reference, DeviceTiming)
        window, spread_ms = self.windows[0], self.tuning.switch_spread_ms
        both_ms = (self.empty_ms, reference.empty_ms)  # a disturbance only adds to either
        switches_ms = self._switches_ms(window, min(statistics.fmean(both_ms), min(both_ms) + spread_ms))
        if reference.own and reference.clock is Clock.DEVICE and reference.own.median.value < self.tuning.steady_ms:
            # Its two clocks differ by the switches themselves, at this size and in this state of the card.
            shown_ms = statistics.median(w.ms for w in reference.windows) - reference.own.median.value
            if switches_ms - shown_ms < self.tuning.switch_bound_ms:  # or it waits for the host, or has no kernel
                return min(switches_ms, shown_ms + spread_ms)
        return switches_ms

    def confirmed(self, reference: Timing) -> Timing:
        """Where the judge's own steps took a switch longer than the reference's, the runner had the GPU meanwhile."""
        switches_ms = self.resolution_ms(reference)
        usual_ms = statistics.median(window.steps_ms for window in reference.windows)
        usual_bytes = max(1, *(window.steps_bytes for window in reference.windows))

        def with_slices(_: float, window: Window) -> float:
            expected_ms = usual_ms * max(1, window.steps_bytes / usual_bytes)
            excess_ms = window.steps_ms - expected_ms
            stolen_ms = excess_ms if excess_ms > switches_ms / 2 + self.tuning.copies_scatter * expected_ms else 0
            return self._call_ms(window, switches_ms) + stolen_ms

        seen = self._with(with_slices)
        if self.own is None:
            return seen
        if self._own_holds_a_wait(seen):
            return seen._with(lambda call_ms, _: max(call_ms, self._least_ms))
        slack_ms = max(self.tuning.agreement_ms, self.tuning.agreement_share * seen.median.value)
        if reference is self or self.own.median.value >= max(seen.median.value - slack_ms, self._least_ms):
            return self.own
        return seen._with(lambda call_ms, _: max(call_ms - slack_ms, self._least_ms))

    def _own_holds_a_wait(self, seen: Timing) -> bool:
        """A runner's events include any wait for its host, which calls queued behind the latch are free of."""
        if self.clock is not Clock.DEVICE or self.claimed.host_ms < SLOW_HOST_MS:
            return False
        excess_ms = self.claimed.median.value - seen.median.value
        return excess_ms > self.tuning.switch_bound_ms + self.tuning.agreement_share * seen.median.value

    @property
    def has_enough_windows(self) -> bool:
        """To check a runner's reading. The longer the call, the more the two may differ, and the fewer it takes."""
        share = min(1, self.tuning.agreement_ms / (self.tuning.agreement_share * statistics.median(self.samples)))
        return len(self.windows) >= self.tuning.enough_windows * max(share**2, LEAST_WINDOWS_SHARE)

    @property
    def is_steady(self) -> bool:
        """Whether later rounds, as long as one slow call, have repeated the first to within the card's own drift."""
        samples, repeated_ms = self.samples, sum(map(sum, self.rounds[1:]))
        return repeated_ms >= SLOW_CALL_MS and max(samples) <= min(samples) * (1 + self.tuning.drift[0])

    @property
    def _least_ms(self) -> float:
        """A window that held the switches held a kernel."""
        switched = statistics.median(window.ms for window in self.windows) > self.empty_ms / 2
        return self.tuning.least_call_ms if switched else self.tuning.shortest_ms

    def _switches_ms(self, window: Window, empty_ms: float) -> float:
        return empty_ms - self.tuning.empty_call_ms + switch_after_ms(self.tuning, window.steps_bytes)

    def _call_ms(self, window: Window, switches_ms: float) -> float:
        """A window that is far too short for the switches held none, and counts whole."""
        return max(window.ms - switches_ms, self.tuning.shortest_ms) if window.ms > switches_ms / 2 else window.ms


def _low(values: list[float]) -> float:
    return sorted(values)[len(values) // 4]
