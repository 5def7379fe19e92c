"""torch's process-wide globals, such as TF32, which a problem may set for itself."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.backends import cuda, cudnn, mkldnn


class _Global(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]

    def read(self) -> Any:
        """None for one of TF32's older globals once it contradicts the newer ones: torch then refuses to read it."""
        try:
            return self.get()
        except RuntimeError:
            return None


def _attribute(owner: Any, name: str) -> _Global:
    return _Global(functools.partial(getattr, owner, name), functools.partial(setattr, owner, name))


def _precisions(*owners: Any) -> list[_Global]:
    return [_attribute(owner, "fp32_precision") for owner in owners]


_ON_CUDA = _precisions(cuda.matmul, cudnn.conv, cudnn.rnn)  # type: ignore[attr-defined]
# In this order, since an operator inherits its backend's precision, and the older globals overwrite the operators'.
_GLOBALS = [
    *_precisions(torch.backends, cudnn),
    _Global(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    *(_attribute(cudnn, name) for name in ("allow_tf32", "enabled", "benchmark", "deterministic")),
    *_ON_CUDA,
    *_precisions(mkldnn.matmul, mkldnn.conv, mkldnn.rnn),  # type: ignore[attr-defined]
    *(_attribute(cuda.matmul, f"allow_{half}_reduced_precision_reduction") for half in ("fp16", "bf16")),
    *(
        _Global(getattr(cuda, f"{kind}_sdp_enabled"), getattr(cuda, f"enable_{kind}_sdp"))
        for kind in ("flash", "mem_efficient", "math", "cudnn")
    ),
    _Global(torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    _Global(torch.get_default_dtype, torch.set_default_dtype),
    _Global(torch.is_grad_enabled, torch.set_grad_enabled),
    _Global(torch.get_default_device, lambda _: torch.set_default_device(None)),
]


def restorer() -> Callable[[], None]:
    """A function that puts back each global that has changed since now."""
    before = [one.read() for one in _GLOBALS]

    def restore() -> None:
        for one, value in zip(_GLOBALS, before, strict=True):
            if value is not None and one.read() != value:
                one.set(value)

    return restore


@contextlib.contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Within it, TF32 is on or off for cuDNN and matmul alike."""
    restore = restorer()
    cudnn.allow_tf32 = cuda.matmul.allow_tf32 = allowed
    for one in _ON_CUDA:
        if (one.get() == "tf32") != allowed:  # off means "inherit" to cuDNN's older global
            one.set("tf32" if allowed else "ieee")
    try:
        yield
    finally:
        restore()


def tf32_in_use() -> str:
    """As the `tf32` column has it. A submission may have replaced anything in torch."""
    with contextlib.suppress(RuntimeError, AttributeError):
        found = {"cudnn": _ON_CUDA[1].get(), "matmul": _ON_CUDA[0].get()}
        return "+".join(name for name, precision in found.items() if precision == "tf32") or "off"
    return "unknown"
