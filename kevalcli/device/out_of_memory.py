"""Whether an exception means that memory ran out."""

import ctypes
import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from kevalcli.device.base import open_gpu_tuning

_CUDA_ERROR_MEMORY_ALLOCATION = 2
_errno = ctypes.CDLL(None)["__errno_location"]
_errno.restype = ctypes.POINTER(ctypes.c_int)


def is_out_of_memory(error: BaseException) -> bool:
    """By its type or code. torch's CPU allocator, cuBLAS and Triton give neither, so there the machine is asked.

    The machine's state passes, so ask as soon as the error is caught. The first answer stays with the error.
    """
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_ERROR_MEMORY_ALLOCATION
    if type(error) is not RuntimeError:
        return isinstance(error, MemoryError | torch.OutOfMemoryError)
    if "out_of_memory" not in vars(error):
        vars(error)["out_of_memory"] = _take_errno() == errno.ENOMEM or _gpu_is_full()
    return bool(vars(error)["out_of_memory"])


@contextmanager
def noting_out_of_memory() -> Iterator[None]:
    """Settles `is_out_of_memory` for what the block raises, apart from whatever failed before it or fails later."""
    _take_errno()
    try:
        yield
    except Exception as error:
        is_out_of_memory(error.__cause__ or error.__context__ or error)  # a wrapped error came first
        is_out_of_memory(error)
        raise


def _take_errno() -> int:
    """This thread's errno, which is then cleared."""
    place = _errno()
    code, place[0] = place[0], 0
    return int(code)


def _gpu_is_full() -> bool:
    with suppress(RuntimeError):  # its context is lost
        return torch.cuda.is_initialized() and torch.cuda.mem_get_info()[0] < open_gpu_tuning().least_free_bytes
    return False
