"""Random inputs, drawn as flashinfer-bench and SOL-ExecBench draw them."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from kevalcli.formats.runtime import Unsupported

Draw = Callable[[list[int]], torch.Tensor]

_FP4_STEPS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
"""Halfway between the magnitudes of float4_e2m1."""
_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_SAYS_BINARY = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
_RANGES = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "g": (-5.0, 0.0)}


def dtype_of(name: str) -> torch.dtype:
    dtype = getattr(torch, "float4_e2m1fn_x2" if name == "float4_e2m1" else name, None)
    if not isinstance(dtype, torch.dtype):
        raise Unsupported(f"torch {torch.__version__} has no dtype {name}")
    return dtype


def is_wide_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize > 1


def plain(shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    if is_wide_float(dtype):
        return torch.randn(shape, dtype=dtype)
    if "float4" in str(dtype):
        values = torch.randn(shape)
        codes = (torch.bucketize(values.abs(), torch.tensor(_FP4_STEPS)) + 8 * (values < 0)).to(torch.uint8)
        return (codes[..., ::2] | codes[..., 1::2] << 4).view(dtype)
    if dtype.is_floating_point:
        return torch.randn(shape).clamp_(-2, 2).to(dtype)
    low, high = (0, 2) if dtype is torch.bool else (-128, 128) if dtype is torch.int8 else (-1024, 1024)
    return torch.randint(low, high, shape, dtype=dtype)


def special(name: str, description: str, dtype: torch.dtype, *, square: bool) -> Draw | None:
    """SOL-ExecBench's rule for a floating input whose name or description says that not any value will do."""
    said = description.lower()
    if norm := re.search(r"norm\d*_(weight|bias)$", name):
        return torch.ones if norm[1] == "weight" else torch.zeros
    if square and (name in ("attention_mask", "causal_mask") or ("attention mask" in said and "causal" in said)):
        return lambda shape: torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu_(1)
    if name in _MASKS or (name.endswith("_mask") and any(words in said for words in _SAYS_BINARY)):
        return lambda shape: torch.randint(0, 2, shape)
    if re.fullmatch(r"(cos|sin)(_cached)?|rope_(cos|sin)", name):
        wave = torch.cos if "cos" in name else torch.sin
        return lambda shape: wave(torch.randn(shape).clamp_(-math.pi, math.pi))
    if re.search(r"(^|_)(rstd|std|var)\d*$|^variance\d*$|_variance$", name):
        return lambda shape: torch.randn(shape).abs_().add_(0.1)
    if name == "A_cumsum":
        return lambda shape: torch.empty(shape).uniform_(-0.1, 0).cumsum(-1)
    if name in _RANGES:
        return lambda shape: torch.empty(shape).uniform_(*_RANGES[name])
    if name in ("attn_weights", "attention_weights", "routing_weights") or ("softmax" in said and "output" in said):
        return lambda shape: torch.randn(shape).softmax(-1)
    return None


def named(name: str, description: str, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """An input of SOL-ExecBench, where weight matrices are also scaled so that their products stay near 1."""
    if not is_wide_float(dtype):
        return plain(shape, dtype)
    if draw := special(name, description, dtype, square=len(shape) > 1 and shape[-1] == shape[-2]):
        return draw(shape).to(dtype)
    if len(shape) > 1 and re.search(r"(^weight|_weights?|_projs?|_weight_matrix)\d*$", name):
        return plain(shape, dtype).div_(math.sqrt(shape[-1]))
    return plain(shape, dtype)


def varied(recorded: torch.Tensor) -> torch.Tensor:
    """Recorded values, each shrunk by up to a half, so that a stored answer is wrong. Indices and masks stay."""
    if not recorded.is_floating_point() or "float4" in str(recorded.dtype):
        return recorded
    values = recorded.to(torch.promote_types(recorded.dtype, torch.float32) if recorded.itemsize > 1 else torch.float32)
    if bool(((values == 0) | (values == 1)).all()):
        return recorded
    return (values * torch.empty_like(values).uniform_(0.5, 1)).to(recorded.dtype)


@contextmanager
def seeds_moved() -> Iterator[None]:
    """Adds a number drawn from keval's seed to any that is set, since a constant gives every call the same inputs."""
    offset, seed_all = int(torch.randint(2**31, (), device="cpu")), torch.manual_seed

    class Generator(torch.Generator):
        def manual_seed(self, seed: int) -> Any:
            return super().manual_seed(seed + offset)

    with mock.patch.multiple(torch, Generator=Generator, manual_seed=lambda seed: seed_all(seed + offset)):
        yield
