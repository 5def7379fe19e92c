"""The least time that a problem's bytes and arithmetic allow on a device."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from torch.utils.flop_counter import FlopCounterMode

from kevalcli.core.errors import KevalError
from kevalcli.core.sources import digest
from kevalcli.device.base import Device
from kevalcli.device.tuning import CEILING_REPEATS
from kevalcli.store.disk import replacing

_MULTIPLIED = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
"""For other dtypes, such as fp8, a plain matrix product fails or is far from the peak rate."""


class Work(NamedTuple):
    size: int
    """The bytes of a problem's inputs, outputs and weights."""
    flops: int
    dtype: torch.dtype


class Ceilings:
    """A device's bandwidth and matrix rates, each measured once and kept in the cache folder."""

    def __init__(self, device: Device, name: str, cache_dir: Path) -> None:
        self._device = device
        self._path = cache_dir / "ceilings" / f"{digest(name, str(torch.__version__))[:16]}.json"
        try:
            self._rates = msgspec.json.decode(self._path.read_bytes(), type=dict[str, float])
        except (OSError, msgspec.DecodeError):
            self._rates = {}
        self._measured: set[str] = set()

    def floor_ms(self, work: Work, time_ms: float) -> float:
        """A cached ceiling that `time_ms` beats may date from a busy machine, so it is measured once more."""
        moving = self._least_ms("bytes", work.size, self._bandwidth, time_ms)
        if not work.flops or work.dtype not in _MULTIPLIED:
            return moving
        return max(moving, self._least_ms(str(work.dtype), work.flops, lambda: self._matrix_rate(work.dtype), time_ms))

    def _least_ms(self, name: str, amount: int, measure: Callable[[], float], time_ms: float) -> float:
        known = self._rates.get(name, 0.0)
        if not known or (amount / known > time_ms and name not in self._measured):
            self._rates[name] = max(known, measure())
            self._measured.add(name)
            with contextlib.suppress(KevalError), replacing(self._path) as file:  # it is only measured again
                file.write(msgspec.json.encode(self._rates))
        return amount / self._rates[name]

    def _bandwidth(self) -> float:
        source = torch.rand(self._device.tuning.ceiling_sizes[0] // 2, device=self._device.torch_device)
        first, second = source.chunk(2)
        # Reading alone is faster than reading and writing in turn.
        return source.nbytes / min(self._best_ms(source.sum), self._best_ms(lambda: second.copy_(first)))

    def _matrix_rate(self, dtype: torch.dtype) -> float:
        side = self._device.tuning.ceiling_sizes[1]
        matrix = torch.randn(side, side, device=self._device.torch_device).to(dtype)
        with self._device.tf32(True):  # a submission may use it
            return 2 * side**3 / self._best_ms(lambda: matrix @ matrix)

    def _best_ms(self, call: Callable[[], object]) -> float:
        stopwatch = self._device.stopwatch(cold=False)
        return min(stopwatch(call, lambda _: None).time_ms for _ in range(CEILING_REPEATS))


def count_flops(call: Callable[[], object]) -> int:
    """Only matrix products, convolutions and attention are counted, so this is a lower bound."""
    with FlopCounterMode(display=False) as counter:
        call()
    return int(counter.get_total_flops())
