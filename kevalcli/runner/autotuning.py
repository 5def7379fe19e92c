"""Have Triton's autotuner time each config for 25 ms. Its own 125 ms would be most of a file's time on the GPU."""

import functools
import sys
from typing import Any

_WARM_UP_MS, _MEASURED_MS = 5, 20
"""That is the median of about 150 calls of a short kernel, and of 20 that take a millisecond."""


def shorten() -> None:
    """An autotuner that names its own `do_bench`, `warmup` or `rep` keeps that."""
    if backend := sys.modules.get("triton.backends.nvidia.driver"):
        backend.CudaDriver.get_benchmarker = _benchmarker


def _benchmarker(_: object) -> Any:
    from triton.testing import do_bench

    return functools.partial(do_bench, warmup=_WARM_UP_MS, rep=_MEASURED_MS)
