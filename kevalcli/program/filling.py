"""Draw large weights on all cores, with the very values that torch draws on one.

torch fills a layer on one core, which would be most of the evaluation of a wide one.
benchmarks/weights.py measures the gain, and docs/figures.md gives it.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from kevalcli.core.resources import usable_cores
from kevalcli.program import twister

_LEAST_BLOCKS = 1 << 13
"""The fewest of the generator's blocks in a part. Drawing them takes several times as long as skipping them."""
LEAST = 4 * _LEAST_BLOCKS * twister.BLOCK

_MOST_THREADS = 16
_NORMAL_GROUP = 16
"""torch turns this many uniform values into normal ones at a time, and draws a shorter tensor in another way."""

_Fill = Callable[..., torch.Tensor]


@contextlib.contextmanager
def filling_in_parallel() -> Iterator[None]:
    """Within it `uniform_` and `normal_`, with which torch's layers draw weights, are faster and otherwise the same."""
    if vars(torch.Tensor).keys() & _FILLS.keys():  # the model's own file has replaced one
        yield
        return
    for name, fill in _FILLS.items():
        setattr(torch.Tensor, name, fill)
    try:
        yield
    finally:
        for name, fill in _FILLS.items():
            if vars(torch.Tensor).get(name) is fill:
                delattr(torch.Tensor, name)


def _in_parallel(fill: _Fill) -> _Fill:
    @functools.wraps(fill)
    def fill_in_parallel(tensor: torch.Tensor, *arguments: Any, **options: Any) -> torch.Tensor:
        if options.get("generator") is None and not _is_observed() and _is_worth_it(tensor):
            size = max(_LEAST_BLOCKS, math.ceil(tensor.numel() / twister.BLOCK / _MOST_THREADS)) * twister.BLOCK
            parts = tensor.detach().view(-1).tensor_split([*range(size, tensor.numel() - _NORMAL_GROUP + 1, size)])
            with contextlib.suppress(RuntimeError):  # torch may refuse a skipped state; any other error recurs below
                if _fill_parts(parts, lambda part, own: fill(part, *arguments, **options | {"generator": own})):
                    return tensor
        return fill(tensor, *arguments, **options)

    return fill_in_parallel


_FILLS = {name: _in_parallel(getattr(torch._C.TensorBase, name)) for name in ("uniform_", "normal_")}


def _is_observed() -> bool:
    """Tracers and transforms belong to one thread, and would miss what the others do."""
    transformed = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    return bool(transformed or torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]


def _is_worth_it(tensor: torch.Tensor) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or (tensor.requires_grad and torch.is_grad_enabled()):
        return False
    dense = tensor.layout == torch.strided and tensor.is_contiguous() and not tensor.is_inference()
    return dense and tensor.is_cpu and tensor.dtype == torch.float32 and tensor.numel() >= LEAST and _threads() > 1


def _threads() -> int:
    return min(usable_cores(), _MOST_THREADS)


def _fill_parts(parts: tuple[torch.Tensor, ...], fill: _Fill) -> bool:
    """False, with the generator as it was, unless each part ended in the state that the next one began in."""
    starts = [torch.get_rng_state()]
    if len(starts[0]) != twister.STATE_BYTES:
        return False

    def draw(part: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        generator = torch.Generator().set_state(state)
        fill(part, generator)
        return generator.get_state()

    with ThreadPoolExecutor(_threads()) as pool:
        drawing = [pool.submit(draw, parts[0], starts[0])]
        for part in parts[1:]:
            starts.append(twister.skipped(starts[-1], len(parts[0]) // twister.BLOCK))
            drawing.append(pool.submit(draw, part, starts[-1]))
    *ends, last = (future.result() for future in drawing)
    if not all(map(torch.equal, ends, starts[1:])):
        return False
    torch.set_rng_state(last)
    return True
