"""A driver for Triton that compiles each kernel, and each config of an autotuner, and launches nothing."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.driver import GPUDriver
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils

_NO_LIMIT = 2**31 - 1


class _EnoughCompiled(BaseException):
    """Not an `Exception`, which a submission may catch to fall back on torch."""


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self, deadline: float) -> None:
        GPUDriver.__init__(self)
        with contextlib.suppress(Exception):  # Triton's host code compiles only where the driver's library is
            CudaUtils()
        self._deadline = deadline
        self.get_current_stream = lambda _: 0
        self.utils = SimpleNamespace(
            get_device_properties=lambda _: {"max_shared_mem": _NO_LIMIT},
            load_binary=lambda *_: (0, 0, 0, 0, _NO_LIMIT),
            unload_module=lambda _: None,
        )

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        with contextlib.suppress(Exception):
            CudaLauncher(source, metadata)
        if time.monotonic() > self._deadline:
            raise _EnoughCompiled
        return lambda *_: None


@contextlib.contextmanager
def compiling_only(seconds: float) -> Iterator[None]:
    """It ends quietly once the time is up or a kernel does not compile. The run on the GPU reports that."""
    triton.runtime.driver.set_active(_Driver(time.monotonic() + seconds))
    triton.testing.do_bench = _call_once
    with contextlib.suppress(_EnoughCompiled, triton.TritonError):
        yield


def _call_once(call: Callable[[], object], *_: object, quantiles: Sequence[float] = (), **__: object) -> Any:
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0
