"""Whether one workload's time changed between two runs.

A change is `slower` only if noise cannot explain it, and `same` only if noise cannot hide a slowdown. What lies between
is inconclusive and fails a gate, so each allowance here exists to keep that rare for code that is as fast as before.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from kevalcli.core.enums import StrEnum
from kevalcli.core.result import Outcome
from kevalcli.core.sections import Clock, TimeSection
from kevalcli.device.tuning import BUSY_HOST, HOST_DRIFT, HOST_MARGINS, Tuning
from kevalcli.report import units
from kevalcli.stats.estimate import Z95, Estimate

_UNCHANGED_DEVIATIONS = 4
"""Standard deviations that it takes to blame unchanged code. An installed library that it calls may have changed."""
_THE_HOSTS = "its kernels take the same time, and the rest is the host's"


class Change(StrEnum):
    """From worst to best, and then what only one run has."""

    BROKEN = "broken"
    SLOWER = "slower"
    INCONCLUSIVE = "inconclusive"
    FASTER = "faster"
    FIXED = "fixed"
    SAME = "same"
    FAILING = "failing"
    ADDED = "added"
    REMOVED = "removed"


@dataclass(frozen=True)
class Gain:
    """How many times faster the new one is, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_one(self) -> bool:
        return not self.low <= 1 <= self.high

    def within(self, deviations: float) -> "Gain":
        power = deviations / Z95
        low, high = (self.value * (end / self.value) ** power for end in (self.low, self.high))
        return Gain(self.value, low, high)


class ChangeFound(NamedTuple):
    change: Change
    why: str = ""
    gain: Gain | None = None


@dataclass(frozen=True, kw_only=True)
class Conditions:
    margin: float
    """The relative change in time that does not matter, such as 0.05."""
    workloads: int
    """How many the row has. Each is another chance of a false alarm."""
    tuning: Tuning
    same_libraries: bool
    """Whether the driver and the libraries are the same, so that a change in the reference's time is the machine's."""
    same_code: bool


def compare_times(old: Outcome, new: Outcome, conditions: Conditions) -> ChangeFound:
    """Both have a time."""
    gain = time_gain(old, new)
    if gain is None:
        return ChangeFound(Change.INCONCLUSIVE, "a time has no interval")
    shows_the_machine = conditions.same_libraries and not any(map(_only_the_reference_waits, (old, new)))
    relative = _speedup_gain(old, new) if shows_the_machine else None
    judged = _unchanged if conditions.same_code and conditions.same_libraries else _changed
    change, why = judged(old, new, gain, relative, conditions)
    times = f"{units.duration(old.time_ms)} in the baseline, {units.duration(new.time_ms)} now"
    if change is Change.SLOWER:
        why = f"{1 / gain.value - 1:.0%} slower: {times}{why and ', '}{why}"
    elif change is Change.INCONCLUSIVE:
        why = f"{times}: {why}"
    elif change is Change.SAME and not why and gain.excludes_one:
        why = _why_same(gain, conditions)
    return ChangeFound(change, why, gain)


def _why_same(gain: Gain, c: Conditions) -> str:
    """A change within the margin needs no reason of its own."""
    if max(gain.value, 1 / gain.value) <= 1 + c.margin:
        return ""
    if c.same_code and c.same_libraries:
        return "its code is the same, and noise or the machine can explain the change"
    if gain.value > 1:
        return f"too noisy to tell whether it is over {c.margin * 100:g}% faster"
    return "the change is too small for the clock to resolve"


def _unchanged(old: Outcome, new: Outcome, gain: Gain, relative: Gain | None, c: Conditions) -> tuple[Change, str]:
    sides = {_side(g, c, _UNCHANGED_DEVIATIONS, new) for g in (gain, relative or gain)}
    if sides == {Change.SLOWER} and _host_factor(old, new, c) is None:
        return Change.SLOWER, "though its code is the same: check the installed libraries that it calls"
    return Change.FASTER if sides == {Change.FASTER} else Change.SAME, ""


def _changed(old: Outcome, new: Outcome, gain: Gain, relative: Gain | None, c: Conditions) -> tuple[Change, str]:
    deviations = NormalDist().inv_cdf(1 - 0.025 / c.workloads)
    change = _side(gain, c, deviations, new)
    beside = _side(relative, c, deviations, new) if relative else change
    reference = f"the reference went from {units.duration(old.ref_time_ms)} to {units.duration(new.ref_time_ms)}"
    ref_ratio = old.ref_time_ms / new.ref_time_ms if old.ref_time_ms and new.ref_time_ms else 1.0
    host_limit = 1 + HOST_MARGINS * c.margin
    if Clock.DEVICE_AND_HOST in (old.clock, new.clock) and _no_more_work(old, new, c):
        # Such a time moves with the host's load, as the reference's does, and its own interval does not cover that.
        # It jumps where a slightly slower host takes a call from one clock to the other.
        moved = old.host_ms / new.host_ms if old.clock != new.clock and old.host_ms and new.host_ms else 0
        within = max(gain.value, moved) * host_limit >= (min(ref_ratio, 1) if relative else 1)
        if within and change is not Change.FASTER:
            return Change.SAME, "" if change is Change.SAME else _THE_HOSTS
    if change in (Change.SAME, Change.FASTER):
        if beside is Change.SLOWER:
            return Change.INCONCLUSIVE, f"its speedup fell, since {reference}: a faster machine may hide a slowdown"
        if change is Change.FASTER and ref_ratio > 1 + c.margin / 2 and beside is not Change.FASTER:
            return Change.SAME, f"{reference}, so it may be the machine that is faster"
        return change, ""

    doubt = f"too noisy to tell whether it is over {c.margin * 100:g}% slower"
    if relative and ref_ratio < 1 / (1 + c.margin / 2) and beside is not Change.SLOWER:
        # A reference that moved much further has noise of its own, which would hide any slowdown.
        if beside is Change.SAME and relative.value <= 1 + c.margin:
            return Change.SAME, f"{reference}, so it is the machine that is slower"
        change, gain, doubt = Change.INCONCLUSIVE, relative, f"{doubt}, and {reference}"
    if (host := _host_factor(old, new, c)) is not None:
        if host <= host_limit or _is_within_margin(old, new, c):  # a busy host may only widen the interval
            return Change.SAME, _THE_HOSTS
        return Change.INCONCLUSIVE, f"the host's time is {host:.1f} times as long, as it can be on a busy machine"
    if c.tuning.alternates and change is Change.INCONCLUSIVE:
        # On the CPU it takes turns with the reference, so its speedup is far steadier than its time.
        if beside is Change.SLOWER and 1 / gain.value > 1 + c.margin:
            return Change.SLOWER, ""
        if beside is not Change.SLOWER and 1 / gain.value <= host_limit:
            return Change.SAME, "within the noise of the CPU"
    return change, "" if change is Change.SLOWER else doubt


def _side(gain: Gain, c: Conditions, deviations: float, new: TimeSection) -> Change:
    sure, limit = gain.within(deviations), 1 + c.margin
    if sure.high < 1 / limit:
        return Change.SLOWER
    if sure.low > limit:
        return Change.FASTER
    unresolved = c.tuning.unresolved_ms / (new.time_ms * gain.value) if new.time_ms else 0
    return Change.SAME if gain.low >= 1 / (limit + unresolved) else Change.INCONCLUSIVE


def _host_factor(old: Outcome, new: Outcome, c: Conditions) -> float | None:
    """How many times as long the host takes, if the GPU does no more work and a busy host could explain the rest."""
    if not (old.host_ms and new.host_ms and old.time_ms and new.time_ms and _no_more_work(old, new, c)):
        return None
    unexplained_ms = new.time_ms - old.time_ms * (1 + c.margin) - 2 * max(new.host_ms - old.host_ms, 0)
    factor = new.host_ms / old.host_ms
    return factor if unexplained_ms <= c.tuning.unresolved_ms and factor <= BUSY_HOST else None


def _only_the_reference_waits(row: Outcome) -> bool:
    """Its time then says nothing of how fast the GPU is."""
    return bool(row.ref_host_bound) and row.clock == Clock.DEVICE


def _is_within_margin(old: Outcome, new: Outcome, c: Conditions) -> bool:
    """Or beyond it by less than the clock resolves."""
    return bool(old.time_ms and new.time_ms and new.time_ms <= old.time_ms * (1 + c.margin) + c.tuning.unresolved_ms)


def _no_more_work(old: Outcome, new: Outcome, c: Conditions) -> bool:
    """Whether the GPU is known to do no more than before."""
    if not (old.kernel_ms and new.kernel_ms) or new.kernel_ms > old.kernel_ms * (1 + c.margin) + c.tuning.unresolved_ms:
        return False
    counts = ((old.launches, new.launches), (old.copies, new.copies), (old.memsets, new.memsets))
    return all((now or 0) <= (before or 0) for before, now in counts)


def time_gain(old: TimeSection, new: TimeSection) -> Gain | None:
    return _ratio(_time(old), _time(new))


def _speedup_gain(old: TimeSection, new: TimeSection) -> Gain | None:
    return _ratio(_speedup(new), _speedup(old))


def _time(row: TimeSection) -> Estimate | None:
    """By the worse end of its interval, as for a speedup. The better end also rests on the submission's own report."""
    return Estimate.reaching(row.time_ms, row.time_high_ms) if row.time_ms and row.time_high_ms else None


def _speedup(row: TimeSection) -> Estimate | None:
    """Beside a reference that the host limits, its lower end can lie so far off that it would hide any slowdown."""
    if row.ref_host_bound and row.speedup and (time := _time(row)):
        return Estimate(row.speedup, time.error).widened(HOST_DRIFT)
    return Estimate.reaching(row.speedup, row.speedup_low) if row.speedup and row.speedup_low else None


def _ratio(top: Estimate | None, bottom: Estimate | None) -> Gain | None:
    if top is None or bottom is None:
        return None
    ratio = top.over(bottom)
    return Gain(ratio.value, *ratio.interval())
