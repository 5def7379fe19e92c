"""A row's figures from the two sides' measurements, with the notices that they call for."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import Clock, CostSection, KernelStat, TimeSection
from kevalcli.core.status import Status
from kevalcli.device.tuning import (
    FLOOR_SHARE,
    HEAD_START_MS,
    HOST_DRIFT,
    HOST_LAUNCH_MS,
    IDLE_FACTOR,
    LONG_PYTHON_MS,
    LOOP_FACTOR,
    NOISY_ERROR,
    Tuning,
)
from kevalcli.ipc.fault import Fault
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.floor import Work
from kevalcli.judge.measure.reference_figures import ReferenceFigures
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.state import JudgeState
from kevalcli.stats.estimate import Estimate


def time_section(
    timing: Timing,
    reference_figures: ReferenceFigures,
    needed_bytes: Callable[[], int],
    judge: JudgeState,
    notices: list[Notice],
) -> TimeSection:
    """Raises `Fault` if the time was forged."""
    beside = timing.beside or reference_figures.timing
    resolution_ms = timing.resolution_ms(beside)
    confirmed, theirs = _by_the_judge(timing, beside, notices), beside.confirmed(beside)
    reference = theirs.estimate if timing.beside else reference_figures.widened(theirs.estimate)
    paired = timing.paired_speedup()
    if paired:
        reference = Estimate(paired.value * confirmed.estimate.value, reference.error)
    time = _beyond_the_hosts_reach(confirmed.estimate, timing, reference.value, resolution_ms, notices)
    floor_ms = _floor_ms(time.value, reference_figures.work, judge, notices)
    if floor_ms and time.value < FLOOR_SHARE * floor_ms <= reference.value:
        time = _below_the_floor(time, floor_ms, needed_bytes(), judge, notices)
    speedup = reference.over(time)
    if paired:
        speedup = Estimate(speedup.value, paired.error).widened(confirmed.paired_drift)
    (time_low, time_high), (low, high) = time.widened(reference_figures.canary_change).interval(), speedup.interval()
    compiled = reference_figures.compiled.value if isinstance(reference_figures.compiled, Estimate) else None
    if isinstance(reference_figures.compiled, str):
        notices.append(not_measured("torch.compile", reference_figures.compiled))
    if reference_figures.disturbance:
        notices.append(Notice(Code.DISTURBED, f"{reference_figures.disturbance} while the reference was timed"))
    if time.error > NOISY_ERROR + confirmed.drift:
        notices.append(Notice(Code.NOISY, "its time is noisy: try an idle machine, or a larger time_budget"))
    return TimeSection(
        time_ms=time.value,
        time_low_ms=time_low,
        time_high_ms=time_high,
        host_ms=timing.host_ms,
        ref_time_ms=reference.value,
        speedup=speedup.value,
        speedup_low=low,
        speedup_high=high,
        compile_time_ms=compiled,
        compile_speedup=compiled and compiled / time.value,
        floor_ms=floor_ms,
        clock_resolution_ms=resolution_ms,
        clock=timing.clock.value,
        timing_seed=f"{timing.seed:016x}",
        samples_ms=_rounded(confirmed),
        ref_samples_ms=_rounded(theirs),
    )


def with_reduced(section: TimeSection, reference: Estimate | str, notices: list[Notice]) -> TimeSection:
    """`reference` is its time at the submission's lower precision, or why there is none."""
    if isinstance(reference, str):
        notices.append(not_measured("the reference at that precision", reference))
        return section
    return replace(section, reduced_speedup=section.time_ms and reference.value / section.time_ms)


def with_launches(section: TimeSection, cost: CostSection, tuning: Tuning) -> TimeSection:
    """The gaps between a call's launches differ from one process to the next, which widens the intervals.

    The submission's count is its own word, so it stays out of the speedup's interval, on which rewards rest.
    """

    def drift(launches: int | None, time_ms: float | None) -> float:
        return min((launches or 0) * tuning.launch_drift_ms / (time_ms or math.inf), tuning.most_launch_drift)

    def widened(value: float | None, high: float | None, error: float) -> tuple[float, float]:
        assert value and high
        return Estimate.reaching(value, high).widened(error).interval()

    ours, theirs = drift(cost.launches, section.time_ms), drift(cost.ref_launches, section.ref_time_ms)
    time_low, time_high = widened(section.time_ms, section.time_high_ms, ours)
    low, high = widened(section.speedup, section.speedup_high, theirs)
    return replace(section, time_low_ms=time_low, time_high_ms=time_high, speedup_low=low, speedup_high=high)


def with_slow_python(section: TimeSection, ours: Cost, theirs: Cost, their_clock: Clock) -> TimeSection:
    """A time holds only the Python that outlasts the head start, so a quicker host can cut it severalfold.

    The submission's profile is its own word, so it moves only the better ends, which earn no reward and pass no gate.
    Call it last, since the other steps take an interval to reach equally far both ways.
    """
    assert section.time_ms and section.time_low_ms and section.ref_time_ms
    assert section.speedup_low and section.speedup_high
    our_share = _share_left(section.time_ms, ours, Clock(section.clock))
    their_share = _share_left(section.ref_time_ms, theirs, their_clock)
    return replace(
        section,
        time_low_ms=section.time_low_ms * our_share,
        speedup_low=section.speedup_low * their_share,
        speedup_high=section.speedup_high / our_share,
        ref_host_bound=_is_host_bound(section.ref_time_ms, theirs, their_clock),
    )


def _is_host_bound(time_ms: float, cost: Cost, clock: Clock) -> bool | None:
    if not cost.busy_ms:
        return None
    return clock is Clock.DEVICE_AND_HOST and time_ms > (1 + HOST_DRIFT) * cost.busy_ms


def _share_left(time_ms: float, cost: Cost, clock: Clock) -> float:
    """Of a time, in a process whose Python is quicker by a head start. A call that only synchronises keeps it all."""
    if not _is_host_bound(time_ms, cost, clock) or cost.lone_call_ms - cost.busy_ms < LONG_PYTHON_MS:
        return 1
    return max(time_ms - HEAD_START_MS, cost.busy_ms) / time_ms


def _by_the_judge(timing: Timing, reference: Timing, notices: list[Notice]) -> Timing:
    confirmed = timing.confirmed(reference)
    evidence = (
        f"its process reported {timing.claimed.median.value:.3g} ms a call, "
        f"but by the judge's own clock a call took {confirmed.median.value:.3g} ms"
    )
    if timing.is_forged(reference):
        raise Fault(Status.CHEATED, f"it falsified its time or worked outside the timed window: {evidence}")
    if timing.is_contradicted(reference):
        notices.append(Notice(Code.CLOCK, evidence))
    return confirmed


def _beyond_the_hosts_reach(
    time: Estimate, timing: Timing, reference_ms: float, switches_ms: float, notices: list[Notice]
) -> Estimate:
    """A runner that is not paused could solve a small problem on the CPU while the GPU switches between processes."""
    least_ms = min(reference_ms, switches_ms)
    small = timing.windows[0].steps_bytes < timing.tuning.bus_bytes_per_ms * switches_ms
    if timing.clock is not Clock.DEVICE_AND_HOST or not small or time.value >= least_ms:
        return time
    if time.interval()[1] < least_ms:
        text = (
            f"it read {time.value:.3g} ms, but a call that waits for the GPU or keeps the host busy cannot be shown "
            f"to take under {least_ms:.3g} ms here: remove the wait to be timed on the device alone"
        )
        notices.append(Notice(Code.CLOCK, text))
    return Estimate(least_ms, time.error)


def _floor_ms(time_ms: float, work: Work, judge: JudgeState, notices: list[Notice]) -> float | None:
    with judge.device.memory.if_it_fits():
        return judge.ceilings.floor_ms(work, time_ms)
    notices.append(not_measured("the floor", "no room on the device to measure its ceilings"))
    return None


def _below_the_floor(
    time: Estimate, floor_ms: float, needed_bytes: int, judge: JudgeState, notices: list[Notice]
) -> Estimate:
    """It may have found a short cut, but none goes round the bytes that must move and that no cache can hold."""
    moved = Work(max(0, needed_bytes - judge.device.tuning.cache_bytes), 0, torch.uint8)
    least_ms = judge.ceilings.floor_ms(moved, math.inf)
    if time.value < FLOOR_SHARE * least_ms:
        text = f"it read {time.value:.3g} ms, too little to move the bytes that its result depends on"
        notices.append(Notice(Code.BELOW_FLOOR, f"{text}, so its time is the {least_ms:.3g} ms that they take"))
        return Estimate(least_ms, time.error)
    text = (
        f"it is faster than the floor of {floor_ms:.3g} ms, "
        "so it does less work than the problem states: check that its algebra holds in general"
    )
    notices.append(Notice(Code.BELOW_FLOOR, text))
    return time


def cost_section(
    owned: CostSection, cost: Cost, theirs: Cost, timing: Timing, idle_watts: float | None, notices: list[Notice]
) -> CostSection:
    """`owned` holds the submission's kernels, told apart from the libraries'."""
    notices += [not_measured(what, why) for what, why in cost.absent()]
    notices += [
        not_measured(f"the reference's {what}", why)
        for what, why in theirs.absent()
        if (what, why) not in cost.absent()
    ]
    if cost.activities is not None and (waiting := _waiting(cost, timing)):
        notices.append(Notice(Code.HOST_BOUND, waiting))
    return replace(
        owned,
        launches=cost.count("kernel"),
        ref_launches=theirs.count("kernel"),
        copies=cost.count("copy"),
        memsets=cost.count("memset"),
        kernel_ms=None if cost.activities is None else sum(kernel.time_ms for kernel in cost.kernels),
        peak_memory_mb=cost.peak_mb,
        ref_peak_memory_mb=theirs.peak_mb,
        energy_mj=cost.energy_mj,
        ref_energy_mj=theirs.energy_mj,
        power_w=cost.power.watts if cost.power else None,
        ref_power_w=theirs.power.watts if theirs.power else None,
        idle_power_w=idle_watts if cost.power else None,
        energy_window_s=cost.power.window_s if cost.power else None,
        ref_kernels=tuple(KernelStat(k.name, k.count, k.time_ms) for k in theirs.kernels[:100]),
    )


def _waiting(cost: Cost, timing: Timing) -> str:
    """How the GPU waits for the host, if it does."""
    busy_ms, time_ms = cost.busy_ms, timing.estimate.value
    if time_ms > IDLE_FACTOR * busy_ms + timing.tuning.idle_around_a_call_ms:
        return (
            f"bound by Python or launches: the GPU works for {busy_ms:.3g} of its {time_ms:.3g} ms, "
            f"and the host takes {timing.host_ms:.3g} ms a call"
        )
    if timing.host_ms > LOOP_FACTOR * time_ms + HOST_LAUNCH_MS:
        return f"bound by Python or launches in a loop: the host takes {timing.host_ms:.3g} ms a call"
    return ""


def _rounded(timing: Timing) -> tuple[float, ...]:
    return tuple(round(sample, 6) for sample in timing.samples)
