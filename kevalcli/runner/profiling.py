"""A model's launches, peak memory and time on the host, from unchecked calls on its last inputs."""

import collections
import statistics
import time
from collections.abc import Callable
from typing import Any

from kevalcli.device.base import Activity, Device
from kevalcli.ipc import messages as m
from kevalcli.runner.calls import Bare

_TRACED_CALLS = 3


class Profiler:
    def __init__(self, device: Device, new_call: Callable[[], Bare], cold: bool) -> None:
        self._device, self._new_call, self._cold = device, new_call, cold
        self._peak_bytes, self._host_ms = 0, 0.0

    def repeatedly(self) -> m.Profiled:
        """The first call is outside the trace, which slows the host."""
        self._stage()
        self._device.synchronize()
        self._measure()
        repeatable = self._bare.repeatable()

        def prepare() -> list[Callable[[], Any]]:
            return [(self._bare if repeatable else self._new_call()).call for _ in range(_TRACED_CALLS)]

        return self._answer(self._device.trace(prepare, self._cold), repeatable)

    def once(self) -> m.Profiled:
        def prepare() -> list[Callable[[], Any]]:
            self._stage()
            return [self._measure]

        traces = self._device.trace(prepare, self._cold)
        return self._answer(traces, self._bare.repeatable())

    def _stage(self) -> None:
        self._bare = self._new_call()

    def _measure(self) -> None:
        def call() -> None:
            began = time.perf_counter()
            self._bare.call()
            self._host_ms = (time.perf_counter() - began) * 1e3

        self._peak_bytes = max(self._device.peak_memory(call), 0)

    def _answer(self, traces: list[list[Activity]] | None, repeatable: bool) -> m.Profiled:
        return m.Profiled(self._peak_bytes, None if traces is None else _typical(traces), repeatable, self._host_ms)


def _typical(traces: list[list[Activity]]) -> list[m.Traced]:
    """The call whose device time is the median, summed by name."""
    totals = [sum(activity.time_ms for activity in trace) for trace in traces]
    by_name: dict[tuple[Any, str], list[float]] = collections.defaultdict(list)
    for kind, name, time_ms in traces[totals.index(statistics.median_low(totals))]:
        by_name[kind, name[:400]].append(time_ms)
    return [m.Traced(kind, name, len(times), sum(times)) for (kind, name), times in by_name.items()][:2000]
