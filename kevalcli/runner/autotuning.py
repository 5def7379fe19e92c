"""Have Triton's autotuner time each config briefly. Its own 125 ms would be most of a file's time on the GPU."""

import functools
import sys
from typing import Any

from kevalcli.device.tuning import AUTOTUNE_MS, AUTOTUNE_WARM_UP_MS


def shorten() -> None:
    """An autotuner that names its own `do_bench`, `warmup` or `rep` keeps that."""
    if backend := sys.modules.get("triton.backends.nvidia.driver"):
        backend.CudaDriver.get_benchmarker = _benchmarker


def _benchmarker(_: object) -> Any:
    from triton.testing import do_bench

    return functools.partial(do_bench, warmup=AUTOTUNE_WARM_UP_MS, rep=AUTOTUNE_MS)
