"""What a GPU does during a call, from torch.profiler's device events."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C._autograd import DeviceType

from kevalcli.device.base import Activity

_ATTEMPTS = 3
_LAUNCH = re.compile(r"cu(da)?Launch(Cooperative)?Kernel")
# Inside a CUDA graph the driver runs small copies and memsets as kernels of its own, such as memcpy32_post.
_COPY = re.compile(r"Memcpy |memcpy\d+(_post)?$")
_MEMSET = re.compile(r"Memset |memset\d+(_post)?$")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The profiler warns about the cycles of a schedule, which this profile has none of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def profile(
    prepare: Callable[[], list[Callable[[], Any]]], marker: Callable[[], None], synchronize: Callable[[], None]
) -> list[list[Activity]] | None:
    """`marker` does one piece of work on a stream of its own, which parts the calls and shows lost events."""
    for _ in range(_ATTEMPTS):
        prepared = prepare()
        synchronize()
        with _quiet(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as recorded:
            for step in [marker, *(step for call in prepared for step in (call, marker))]:
                step()
                synchronize()
        assert recorded.profiler is not None and recorded.profiler.kineto_results is not None
        if calls := _split(recorded.profiler.kineto_results.events(), len(prepared)):
            return calls
    return None


def _split(events: list[Any], times: int) -> list[list[Activity]] | None:
    on_device = [e for e in events if e.device_type() == DeviceType.CUDA and not e.is_user_annotation()]
    on_device.sort(key=lambda event: event.start_ns())
    calls: list[list[Activity]] = []
    for event in on_device:
        if event.device_resource_id() == on_device[0].device_resource_id():
            calls.append([])
        else:
            calls[-1].append(Activity(_kind(event.name()), event.name(), event.duration_ns() / 1e6))
    launched = sum(1 for e in events if e.device_type() == DeviceType.CPU and _LAUNCH.match(e.name()))
    seen = sum(activity.kind == "kernel" for activities in calls for activity in activities)
    complete = len(calls) == times + 1 and not calls[-1] and seen >= launched
    return calls[:-1] if complete else None


def _kind(name: str) -> str:
    return "copy" if _COPY.match(name) else "memset" if _MEMSET.match(name) else "kernel"
