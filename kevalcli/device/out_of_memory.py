"""Whether an exception means that memory ran out."""

from contextlib import suppress

import torch

from kevalcli.device.base import open_gpu_tuning

_CUDA_ERROR_MEMORY_ALLOCATION = 2
_HOST_ALLOCATORS = ("[enforce fail at alloc_cpu.cpp:", "std::bad_alloc")
"""torch raises a plain `RuntimeError` for these, and names only the C++ file or type that it came from."""


def is_out_of_memory(error: BaseException) -> bool:
    """By its type, code or origin. cuBLAS and Triton give none, so the GPU is asked: do so as the error is caught."""
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_ERROR_MEMORY_ALLOCATION
    if type(error) is not RuntimeError:
        return isinstance(error, MemoryError | torch.OutOfMemoryError)
    return _is_from_a_host_allocator(error) or _gpu_is_full()


def _is_from_a_host_allocator(error: RuntimeError) -> bool:
    return any(type(text) is str and text.startswith(_HOST_ALLOCATORS) for text in error.args)


def _gpu_is_full() -> bool:
    with suppress(RuntimeError):  # its context is lost
        return torch.cuda.is_initialized() and torch.cuda.mem_get_info()[0] < open_gpu_tuning().least_free_bytes
    return False
