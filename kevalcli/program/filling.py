"""Draw large weights on all cores, with the very values that torch draws on one.

torch fills a layer at about 1.7 s a GB, which would be most of the evaluation of a wide one.
benchmarks/weights.py measures the gain, and docs/figures.md gives it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from kevalcli.core.resources import usable_cores
from kevalcli.program import twister

_BLOCKS = 1 << 13
PART = _BLOCKS * twister.BLOCK
"""The values that one thread draws at a time."""
LEAST = 4 * PART

_MOST_THREADS = 16
_uniform: Callable[..., torch.Tensor] = torch._C.TensorBase.uniform_


@contextlib.contextmanager
def filling_in_parallel() -> Iterator[None]:
    """Within it `Tensor.uniform_`, with which torch's layers draw their weights, is faster and otherwise the same."""
    if "uniform_" in vars(torch.Tensor):  # the model's own file has replaced it
        yield
        return
    torch.Tensor.uniform_ = _fill  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        if vars(torch.Tensor).get("uniform_") is _fill:
            del torch.Tensor.uniform_


@functools.wraps(_uniform)
def _fill(tensor: torch.Tensor, *bounds: Any, **options: Any) -> torch.Tensor:
    plain = not _is_observed() and _is_plain(tensor) and options.get("generator") is None
    if plain and tensor.numel() >= LEAST and _threads() > 1:
        parts = tensor.detach().view(-1).split(PART)
        with contextlib.suppress(RuntimeError):  # torch may refuse a skipped state; any other error recurs below
            if _fill_parts(parts, bounds, options):
                return tensor
    return _uniform(tensor, *bounds, **options)


def _is_observed() -> bool:
    """Tracers and transforms belong to one thread, and would miss what the others do."""
    transformed = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    return bool(transformed or torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]


def _is_plain(tensor: torch.Tensor) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or (tensor.requires_grad and torch.is_grad_enabled()):
        return False
    dense = tensor.layout == torch.strided and tensor.is_contiguous() and not tensor.is_inference()
    return dense and tensor.is_cpu and tensor.dtype == torch.float32


def _threads() -> int:
    return min(usable_cores(), _MOST_THREADS)


def _fill_parts(parts: tuple[torch.Tensor, ...], bounds: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """False, with the generator as it was, unless each part ended in the state that the next one began in."""
    starts = [torch.get_rng_state()]
    if len(starts[0]) != twister.STATE_BYTES:
        return False

    def draw(part: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        generator = torch.Generator().set_state(state)
        _uniform(part, *bounds, **options | {"generator": generator})
        return generator.get_state()

    with ThreadPoolExecutor(_threads()) as pool:
        drawing = [pool.submit(draw, parts[0], starts[0])]
        for part in parts[1:]:
            starts.append(twister.skipped(starts[-1], _BLOCKS))
            drawing.append(pool.submit(draw, part, starts[-1]))
    *ends, last = (future.result() for future in drawing)
    if not all(map(torch.equal, ends, starts[1:])):
        return False
    torch.set_rng_state(last)
    return True
