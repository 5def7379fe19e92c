"""Put the measured figures into a row, with the warnings that they call for."""

from kevalcli.core.sections import KernelStat
from kevalcli.core.status import Status
from kevalcli.device.base import is_out_of_memory
from kevalcli.ipc.handle import Fault
from kevalcli.judge.measure.baseline import Baseline
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.row import Row
from kevalcli.judge.station import Station
from kevalcli.stats.estimate import Estimate

_BELOW_FLOOR = 0.75
_NOISY = 0.1
_GAP_MS = 0.01
_ONE_LAUNCH_MS = 0.05


def record_time(timing: Timing, baseline: Baseline, row: Row) -> None:
    bound = timing.clock.bound(baseline.timing.clock.overheads_ms())
    row.set(clock_resolution_ms=bound.resolution_ms)
    if bound.forged:
        raise Fault(Status.CHEATED, f"it falsified its time or worked outside the timed window: {bound.evidence}")
    time, reference = timing.estimate, baseline.estimate
    if bound.least_ms > time.value:
        row.warn(f"the time is the judge's lower bound, not the median of {time.value:.3g} ms: {bound.evidence}")
        time = Estimate(bound.least_ms, time.error).widened(bound.resolution_ms / bound.least_ms / 2)
    speedup = reference.over(time)
    (time_low, time_high), (low, high) = time.widened(baseline.drift).interval(), speedup.interval()
    row.set(time_ms=time.value, time_low_ms=time_low, time_high_ms=time_high, host_ms=timing.host_ms)
    row.set(ref_time_ms=reference.value, speedup=speedup.value, speedup_low=low, speedup_high=high)
    row.set(samples_ms=_rounded(timing), ref_samples_ms=_rounded(baseline.timing))
    if isinstance(baseline.compiled, Estimate):
        row.set(compile_time_ms=baseline.compiled.value, compile_speedup=baseline.compiled.value / time.value)
    elif baseline.compiled:
        row.absent("torch.compile", baseline.compiled)
    if baseline.trouble:
        row.warn(f"{baseline.trouble} while the reference was timed")
    if time.error > _NOISY + timing.drift:
        row.warn("its time is noisy: try an idle machine, or a larger time_budget")


def record_floor(baseline: Baseline, station: Station, row: Row) -> None:
    time_ms, reference_ms = row.fields["time_ms"], baseline.timing.estimate.value
    try:
        floor_ms = station.ceilings.floor_ms(baseline.work, time_ms)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        row.absent("the floor", "no room on the device to measure its ceilings")
        return
    row.set(floor_ms=floor_ms)
    if time_ms < _BELOW_FLOOR * floor_ms <= reference_ms:
        row.warn(
            f"it is faster than the floor of {floor_ms:.3g} ms, "
            "so it does less work than the problem states: check that its algebra holds in general"
        )


def record_cost(cost: Cost, timing: Timing, baseline: Baseline, station: Station, row: Row) -> None:
    theirs = baseline.cost
    row.set(launches=cost.count("kernel"), copies=cost.count("copy"), memsets=cost.count("memset"))
    row.set(peak_memory_mb=cost.peak_mb, energy_mj=cost.energy_mj)
    row.set(ref_launches=theirs.count("kernel"), ref_peak_memory_mb=theirs.peak_mb, ref_energy_mj=theirs.energy_mj)
    row.set(ref_kernels=tuple(KernelStat(k.name, k.count, k.time_ms) for k in theirs.kernels[:100]))
    if cost.power:
        row.set(power_w=cost.power.watts, energy_window_s=cost.power.window_s, idle_power_w=station.idle_watts)
    if theirs.power:
        row.set(ref_power_w=theirs.power.watts)
    for what, why in cost.absent.items():
        row.absent(what, why)
    for what, why in theirs.absent.items() - cost.absent.items():
        row.absent(f"the reference's {what}", why)
    if cost.activities is not None:
        row.set(kernel_ms=sum(kernel.time_ms for kernel in cost.kernels))
        _warn_if_waiting(cost, timing, row)


def _warn_if_waiting(cost: Cost, timing: Timing, row: Row) -> None:
    busy_ms, time_ms = sum(activity.time_ms for activity in cost.activities or ()), timing.estimate.value
    if time_ms > 1.5 * busy_ms + _GAP_MS:
        row.warn(
            f"bound by Python or launches: the GPU works for {busy_ms:.3g} of its {time_ms:.3g} ms, "
            f"and the host takes {timing.host_ms:.3g} ms a call"
        )
    elif timing.host_ms > 2 * time_ms + _ONE_LAUNCH_MS:
        row.warn(f"bound by Python or launches in a loop: the host takes {timing.host_ms:.3g} ms a call")


def _rounded(timing: Timing) -> tuple[float, ...]:
    return tuple(round(sample, 6) for sample in timing.samples)
