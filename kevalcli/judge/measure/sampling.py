"""Time a model in rounds of calls, each on inputs that it has not seen and cannot predict."""

import contextlib
import statistics
import time
from collections.abc import Callable

from kevalcli.core.sections import Clock
from kevalcli.core.settings import MeasureOptions
from kevalcli.device.cuda import Cuda
from kevalcli.device.tuning import (
    BUDGETS_FOR_FEW_CALLS,
    BUDGETS_FOR_FEW_PAIRS,
    ENOUGH_PAIRS,
    HOST_BOUND_SHARE,
    LEAST_ROUNDS,
    LEAST_SAMPLES,
    MOST_SAMPLES,
    OF_FIXED_DRIFT,
    OF_GROWING_DRIFT,
    PAIRED_ERROR,
    ROUND_MS,
    SLOW_CALL_MS,
    TURN_MS,
    WARM_UP_MS,
)
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.measure.timing import DeviceTiming, HostTiming, Timing
from kevalcli.judge.problem.inputs import Call, derive
from kevalcli.judge.runners.device_clock import DeviceClock
from kevalcli.judge.runners.exchange import Round
from kevalcli.judge.runners.model import RemoteModel


class _Sampler:
    def __init__(self, model: RemoteModel, spot_check: SpotCheck | None) -> None:
        self._model, self._spot_check = model, spot_check
        clock, tuning = model.clock, model.device.tuning
        self.timing = (
            DeviceTiming(tuning, clock.name, empty_ms=clock.empty_ms)
            if isinstance(clock, DeviceClock)
            else HostTiming(tuning, clock.name)
        )
        model.runner.doing = "being timed"

    def warm_up(self) -> None:
        model, host_ms = self._model, self._model.host_ms
        if model.calls < 2 or model.last_ms < SLOW_CALL_MS:  # earlier calls have warmed up a slow kernel well enough
            warm_ms, enough_calls = 0.0, model.calls + 2  # the allocator may still grow in the second call
            while warm_ms < WARM_UP_MS or (model.calls < enough_calls and model.last_ms < SLOW_CALL_MS):
                warm_ms += self._unchecked_round().waiting_ms
                host_ms = min(host_ms, model.host_ms) if host_ms else model.host_ms
        if isinstance(model.clock, DeviceClock):
            model.clock.restart(model.last_ms, host_ms)
        elif model.last_ms < SLOW_CALL_MS:  # the first call on the buffer itself meets page faults
            model.time([self._next_call()])

    def add_round(self, round_ms: float) -> None:
        timing, model, done = self.timing, self._model, None
        while done is None:
            model.locate(self._next_call())
            calls = [self._next_call(ahead) for ahead in range(self._count(round_ms, model.most_calls_a_round))]
            done = model.time(calls)
        if self._spot_check:
            self._spot_check.keep(calls, done)
        timing.add(done)
        timing.clock = model.clock.name
        timing.windows += done.windows
        timing.host += done.ran.host_ms
        waits_ms = HOST_BOUND_SHARE * (model.device.head_start_ms + statistics.median(timing.samples))
        timing.host_bound = timing.clock is not Clock.DEVICE and timing.host_ms > waits_ms
        del done
        if self._spot_check:
            self._spot_check.between_rounds()

    def read_own_clock(self, options: MeasureOptions, started: float) -> Timing:
        """More rounds, by the runner's events. They go unchecked, since they cannot make a row better."""
        model, own = self._model, Timing(self.timing.tuning, self.timing.clock)
        assert isinstance(model.device, Cuda)
        empty_ms = model.device.empty_ms(options.l2 == "cold")
        own.host_bound = self.timing.host_bound
        while not _enough(own, (time.monotonic() - started) / options.time_budget):
            ran = self._unchecked_round().ran
            own.rounds.append([max(sample - empty_ms, own.tuning.shortest_ms) for sample in ran.times_ms])
            own.host += ran.host_ms
            if len(own.rounds) == 2 and time.monotonic() - started < own.tuning.settling_ms / 1e3:
                del own.rounds[0], own.host[: -len(ran.host_ms)]
        return own

    def _unchecked_round(self) -> Round:
        """One input serves all its calls, each of which gets a new copy."""
        return self._model.call(self._next_call(), times=self._count(ROUND_MS, self._model.most_repeats))

    def _count(self, round_ms: float, most: int) -> int:
        return min(most, max(1, int(round_ms / self._model.last_ms)))

    def _next_call(self, ahead: int = 0) -> Call:
        return Call(derive(self.timing.seed, self._model.calls + ahead), timed=True)


def time_model(model: RemoteModel, options: MeasureOptions, spot_check: SpotCheck | None = None) -> Timing:
    """The reference is timed by this code too, without the spot check."""
    sampler = _Sampler(model, spot_check)
    sampler.warm_up()
    timing, started = sampler.timing, time.monotonic()
    while not _enough(timing, (time.monotonic() - started) / options.time_budget):
        sampler.add_round(ROUND_MS)
        if isinstance(timing, DeviceTiming) and (timing.has_enough_windows if _is_short(timing) else timing.is_steady):
            break
    if isinstance(model.clock, DeviceClock):
        model.clock.restart()  # the judge's mapping would keep memory alive that the runner gives back
    if isinstance(timing, DeviceTiming) and _is_short(timing):
        timing.own = sampler.read_own_clock(options, started)
    return timing


def _is_short(timing: Timing) -> bool:
    return statistics.median(timing.samples) < timing.tuning.window_alone_ms


def time_in_turns(
    model: RemoteModel,
    references_turn: Callable[[], contextlib.AbstractContextManager[RemoteModel]],
    options: MeasureOptions,
    spot_check: SpotCheck,
) -> Timing:
    """Alternate its rounds with the reference's, on the budgets of both. It cannot run while the reference does."""
    ours = _Sampler(model, spot_check)
    with model.paused(), references_turn() as reference:
        reference.room = model.room
        theirs = _Sampler(reference, None)
        theirs.warm_up()
    ours.warm_up()
    timing, started = ours.timing, time.monotonic()
    timing.beside = theirs.timing
    while not _enough_pairs(timing, (time.monotonic() - started) / options.time_budget):
        with model.paused(), references_turn():
            theirs.add_round(TURN_MS)
        with reference.paused():  # so that both sides start a round from the same state
            ours.add_round(TURN_MS)
    return timing


def _is_spent(timing: Timing, budget_used: float) -> bool:
    return bool(timing.rounds) and budget_used >= (1 if len(timing.host) >= LEAST_ROUNDS else BUDGETS_FOR_FEW_CALLS)


def _enough(timing: Timing, budget_used: float) -> bool:
    count = len(timing.host)
    if _is_spent(timing, budget_used):
        return True
    if len(timing.rounds) < LEAST_ROUNDS:
        return False
    if count < max(LEAST_SAMPLES, timing.tuning.uneven_samples * (timing.group - 1)):
        return False
    # More samples cannot make up for the drift between processes.
    growing, fixed = timing.drifts
    return count >= MOST_SAMPLES or timing.median.error <= max(OF_GROWING_DRIFT * growing, OF_FIXED_DRIFT * fixed)


def _enough_pairs(timing: Timing, budget_used: float) -> bool:
    speedup = timing.paired_speedup()
    if timing.rounds and budget_used >= 2 * (1 if len(timing.rounds) >= ENOUGH_PAIRS else BUDGETS_FOR_FEW_PAIRS):
        return True
    return speedup is not None and speedup.error <= PAIRED_ERROR
