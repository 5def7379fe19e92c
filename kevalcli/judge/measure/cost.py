"""Launches, memory and energy. They come after the timing, since the profiler slows later launches."""

import secrets
import time
from dataclasses import dataclass

from kevalcli.core.settings import MeasureOptions
from kevalcli.device.nvml import Meter
from kevalcli.device.tuning import (
    CALLS_FOR_COSTS,
    COST_AGREEMENT,
    ENERGY_BURST_MS,
    SLOW_CALL_MS,
    TOO_SLOW_FOR_ENERGY_MS,
)
from kevalcli.ipc.messages import Ack, ActivityTotal, Loop, Looped, Profile, Profiled, Stop
from kevalcli.judge.measure.energy import Power, average_power
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.runners.model import RemoteModel

_TOO_SLOW = "too slow to fit in --timeout"


@dataclass
class Cost:
    activities: list[ActivityTotal] | None = None
    peak_mb: float | None = None
    energy_mj: float | None = None
    power: Power | None = None
    lone_call_ms: float = 0
    """How long a call on an idle device keeps the host. Unlike a timed call's, it holds no wait for a head start."""
    no_launches: str = ""
    no_energy: str = ""
    """Why each was not measured."""

    def absent(self) -> list[tuple[str, str]]:
        """What was not measured, and why."""
        if self.no_launches == self.no_energy:
            return [("launches and energy", self.no_energy)] if self.no_energy else []
        return [(what, why) for what, why in (("launches", self.no_launches), ("energy", self.no_energy)) if why]

    def count(self, kind: str) -> int | None:
        return None if self.activities is None else sum(a.count for a in self.activities if a.kind == kind)

    @property
    def busy_ms(self) -> float:
        return sum(activity.time_ms for activity in self.activities or ())

    @property
    def kernels(self) -> list[ActivityTotal]:
        return sorted((a for a in self.activities or () if a.kind == "kernel"), key=lambda a: -a.time_ms)


def profile(model: RemoteModel, meter: Meter | None) -> Cost:
    model.runner.doing = "being profiled"
    model.keep_inputs(Call(secrets.randbits(63), timed=True))
    profiled = model.runner.ask(Profile(once=meter is not None and model.last_ms > SLOW_CALL_MS), Profiled)
    cost = Cost(profiled.activities, profiled.peak_bytes / 2**20, lone_call_ms=profiled.lone_call_ms)
    if meter is None:
        cost.no_launches = cost.no_energy = "no GPU"
        return cost
    if cost.activities is None:
        cost.no_launches = "the profiler lost events three times"
    if not profiled.repeatable:
        cost.no_energy = "it changes its inputs' shapes or integers, so a call cannot be repeated"
    return cost


def measure_cost(model: RemoteModel, meter: Meter | None, options: MeasureOptions, timing: Timing) -> Cost:
    """Both passes reuse one input, unchecked, so their figures stand only if they agree with the timing."""
    if model.runner.remaining < CALLS_FOR_COSTS * model.last_ms / 1e3:
        return Cost(no_launches=_TOO_SLOW, no_energy=_TOO_SLOW)
    time_ms, host_ms = timing.estimate.value, timing.host_ms
    cost = profile(model, meter)
    if cost.activities is not None:
        gaps_ms = timing.tuning.launch_gap_ms * (1 + sum(activity.count for activity in cost.activities))
        shorter = cost.busy_ms + gaps_ms + max(0, host_ms - model.device.head_start_ms / 2) < time_ms / COST_AGREEMENT
        # Streams can overlap, so only a single launch cannot outlast the call.
        longest_ms = time_ms / timing.tuning.least_loop_share + timing.tuning.profiler_slack_ms
        longer = any(activity.time_ms > activity.count * longest_ms for activity in cost.activities)
        if shorter or longer:
            cost.no_launches = f"a repeated input kept the GPU busy for {cost.busy_ms:.3g} ms, not {time_ms:.3g} ms"
            cost.activities = None
    if meter is None or cost.no_energy:
        return cost
    if not options.energy:
        cost.no_energy = "switched off"
    elif time_ms > TOO_SLOW_FOR_ENERGY_MS:
        cost.no_energy = f"a call takes over {TOO_SLOW_FOR_ENERGY_MS / 1e3:g} s"
    else:
        try:
            _energy(model, meter, cost, time_ms, host_ms, options.energy_window)
        except OSError as error:
            cost.no_energy = str(error)
    return cost


def _energy(model: RemoteModel, meter: Meter, cost: Cost, time_ms: float, host_ms: float, window_s: float) -> None:
    runner = model.runner
    runner.doing = "running for the energy meter"
    meter.energy_mj()
    runner.ask(Loop(burst=max(1, int(ENERGY_BURST_MS / max(time_ms, host_ms)))), Ack)
    started = time.perf_counter()
    try:
        power = average_power(meter.energy_mj, max(window_s, time_ms / 1e3), model.device.tuning.sensors)
    finally:
        calls = runner.ask(Stop(), Looped).calls
    call_ms = (time.perf_counter() - started) * 1e3 / max(calls, 1)
    slowest_ms = COST_AGREEMENT * (time_ms + host_ms + model.device.head_start_ms)
    quickest_ms = model.device.tuning.least_loop_share * (time_ms - model.device.tuning.launch_gap_ms)
    if quickest_ms <= call_ms <= slowest_ms:
        cost.energy_mj, cost.power = power.watts * call_ms, power
    else:
        cost.no_energy = f"a call on a repeated input took {call_ms:.3g} ms, not {time_ms:.3g} ms"
