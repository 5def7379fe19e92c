"""A driver for Triton that compiles each kernel, and each config of an autotuner, and launches nothing."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.driver import GPUDriver
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils

from kevalcli.ipc.messages import Ack, Compiling, Reply

_NO_LIMIT = 2**31 - 1


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        GPUDriver.__init__(self)
        with contextlib.suppress(Exception):  # Triton's host code compiles only where the driver's library is
            CudaUtils()
        self.get_current_stream = lambda _: 0
        self.utils = SimpleNamespace(
            get_device_properties=lambda _: {"max_shared_mem": _NO_LIMIT},
            load_binary=lambda *_: (0, 0, 0, 0, _NO_LIMIT),
            unload_module=lambda _: None,
        )

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        with contextlib.suppress(Exception):
            CudaLauncher(source, metadata)
        return lambda *_: None


@contextlib.contextmanager
def compiling_only(send: Callable[[Reply], None]) -> Iterator[None]:
    """It ends quietly once a kernel does not compile. The run on the GPU reports that."""
    compile_kernel, one_at_a_time = triton.compiler.compile, threading.Lock()

    def announced(*arguments: Any, **options: Any) -> Any:
        with one_at_a_time:
            send(Compiling())
            try:
                return compile_kernel(*arguments, **options)
            finally:
                send(Ack())

    triton.runtime.driver.set_active(_Driver())
    triton.testing.do_bench, triton.compiler.compile = _call_once, announced
    with contextlib.suppress(triton.TritonError):
        yield


def _call_once(call: Callable[[], object], *_: object, quantiles: Sequence[float] = (), **__: object) -> Any:
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0
