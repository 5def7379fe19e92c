"""A model's launches, peak memory and time on the host, from unchecked calls on its last inputs."""

import collections
import statistics
import time
from collections.abc import Callable
from typing import Any

from kevalcli.device.base import Activity, Device
from kevalcli.ipc import messages as m
from kevalcli.runner.calls import Bare

_PROFILED_CALLS = 3


class _MeasuredCall:
    """A call that notes its peak memory and how long it keeps the host."""

    def __init__(self, device: Device, bare: Bare) -> None:
        self._device, self.bare = device, bare
        self._peak_bytes, self._lone_call_ms = 0, 0.0

    def __call__(self) -> None:
        self._device.synchronize()
        self._peak_bytes = max(self._device.peak_memory(self._timed), 0)

    def answer(self, profiles: list[list[Activity]] | None, repeatable: bool) -> m.Profiled:
        activities = None if profiles is None else _typical(profiles)
        return m.Profiled(self._peak_bytes, activities, repeatable, self._lone_call_ms)

    def _timed(self) -> None:
        began = time.perf_counter()
        self.bare.call()
        self._lone_call_ms = (time.perf_counter() - began) * 1e3


def profile(device: Device, new_call: Callable[[], Bare], cold: bool) -> m.Profiled:
    """The first call is outside the profiler, which slows the host."""
    first = _MeasuredCall(device, new_call())
    first()
    repeatable = first.bare.repeatable()

    def prepare() -> list[Callable[[], Any]]:
        return [(first.bare if repeatable else new_call()).call for _ in range(_PROFILED_CALLS)]

    return first.answer(device.profile(prepare, cold), repeatable)


def profile_once(device: Device, new_call: Callable[[], Bare], cold: bool) -> m.Profiled:
    """A profile that lost events is taken again, with another call."""
    calls: list[_MeasuredCall] = []

    def prepare() -> list[Callable[[], Any]]:
        calls.clear()
        calls.append(_MeasuredCall(device, new_call()))
        return [*calls]

    profiles = device.profile(prepare, cold)
    return calls[0].answer(profiles, calls[0].bare.repeatable())


def _typical(profiles: list[list[Activity]]) -> list[m.ActivityTotal]:
    """The call whose device time is the median, summed by name."""
    totals = [sum(activity.time_ms for activity in one) for one in profiles]
    by_name: dict[tuple[Any, str], list[float]] = collections.defaultdict(list)
    for kind, name, time_ms in profiles[totals.index(statistics.median_low(totals))]:
        by_name[kind, name[:400]].append(time_ms)
    return [m.ActivityTotal(kind, name, len(times), sum(times)) for (kind, name), times in by_name.items()][:2000]
