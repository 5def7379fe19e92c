"""Trees of tensors and scalars, and their layout in the exchange buffer."""

import dataclasses
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from kevalcli.ipc.messages import MAX_LEAVES, Leaf

ALIGNMENT = 512
DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}

WRITTEN = "@"
"""Starts the path of an input or a buffer that a call writes to."""

_MAX_DEPTH = 32
_Tensor, _to_tensor, _Base = torch.Tensor, torch.tensor, torch._C.TensorBase
_empty, _uint8 = torch.empty, torch.uint8
_dtype_of, _device_of, _is_quantized = (vars(_Base)[name].__get__ for name in ("dtype", "device", "is_quantized"))
_no_functions = torch._C.DisableTorchFunction
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_COMPUTABLE = {torch.bool, torch.int8, *_BITS.values(), torch.float16, torch.bfloat16, torch.float32, torch.float64}


class Value(NamedTuple):
    """One leaf of an output. Scalars are held as tensors too; None, text and other objects have none."""

    path: str
    kind: str
    tensor: torch.Tensor | None = None

    def cloned(self) -> "Value":
        return self if self.tensor is None else self._replace(tensor=copy_of(self.tensor))


class Labelled(list[tuple[str, Any]]):
    """A call's output, under the label "", and what else belongs to its result, such as gradients."""


def title(path: str) -> str:
    """What a message calls the value at this path."""
    return f"output{path}" if is_returned(path) else path.removeprefix(WRITTEN)


def is_written(path: str) -> bool:
    return path.startswith(WRITTEN)


def is_returned(path: str) -> bool:
    """Whether the path leads into what the model itself returned."""
    return path[:1] in ("", "[", ".")


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """A view that torch can copy and compare. It cannot for its narrowest dtypes, so those are seen as integers."""
    dtype = _dtype_of(tensor)
    return tensor if dtype in _COMPUTABLE or dtype.is_complex else _Base.view(tensor, _BITS[dtype.itemsize])


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """The whole storage under a tensor, as a view of uint8."""
    return _empty(0, dtype=_uint8, device=_device_of(tensor)).set_(_Base.untyped_storage(tensor))


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    bits = as_bits(tensor)
    return tensor.clone() if bits is tensor else bits.clone().view(tensor.dtype)


def flatten(tree: Any) -> list[Value]:
    """The leaves, found through the built-in types' own methods, so that no subclass can do deferred work here."""
    values = []
    for value in _walk(tree, "", 0):
        values.append(value)
        if len(values) > MAX_LEAVES:
            raise ValueError(f"the output holds more than {MAX_LEAVES} values")
    return values


def _walk(item: Any, path: str, depth: int) -> Iterator[Value]:
    kind = type(item)
    if issubclass(kind, _Tensor):
        with _no_functions():
            tensor = _Base.dequantize(item) if _is_quantized(item) else item
        yield Value(path, "tensor", tensor)
    elif (children := _children(item, kind)) and depth < _MAX_DEPTH:
        for step, child in children:
            yield from _walk(child, (path + step)[:500], depth + 1)
    elif children is not None:
        yield Value(path, "an empty container" if not children else "a tree that is too deep")
    elif kind is np.ndarray and item.dtype.kind in "biufc":
        yield Value(path, "array", torch.from_numpy(item.copy()))
    else:
        scalar = item.item() if kind.__module__ == "numpy" and issubclass(kind, np.generic) else item
        if type(scalar) in (bool, float) or (type(scalar) is int and abs(scalar) < 2**63):
            dtype = torch.float64 if type(scalar) is float else None
            yield Value(path, type(scalar).__name__, _to_tensor(scalar, dtype=dtype, device="cpu"))
        elif scalar is None or type(scalar) in (str, int):
            yield Value(path, ascii(scalar)[:200])
        else:
            yield Value(path, f"an object of type {kind.__name__!a}"[:200])


def _children(item: Any, kind: type) -> list[tuple[str, Any]] | None:
    if kind is Labelled:
        return list(item)
    for sequence in (tuple, list):
        if issubclass(kind, sequence):
            return [(f"[{index}]", child) for index, child in enumerate(sequence.__iter__(item))]
    if issubclass(kind, dict):
        named = [(f"[{key!a}]" if type(key) in (str, int) else "[?]", child) for key, child in dict.items(item)]
        return sorted(named, key=lambda pair: pair[0])
    if dataclasses.is_dataclass(kind):
        return [(f".{field.name}", object.__getattribute__(item, field.name)) for field in dataclasses.fields(kind)]
    return None


def rebuilt(tree: Any, leaf: Callable[[str, Any], Any], path: str = "") -> Any:
    """A tree of the same form, with `leaf(path, old)` for each of its leaves."""
    kind, children = type(tree), _children(tree, type(tree))
    if children is None:
        return leaf(path, tree)
    new = {step: rebuilt(child, leaf, path + step) for step, child in children}
    if isinstance(tree, dict):
        return {key: new[f"[{key!a}]"] for key in tree if f"[{key!a}]" in new}
    if dataclasses.is_dataclass(kind):
        return kind(**{step[1:]: child for step, child in new.items()})
    return kind(*new.values()) if hasattr(kind, "_fields") else kind(list(new.values()))


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def span_bytes(leaf: Leaf) -> int:
    return span(leaf.shape, leaf.strides) * DTYPES[leaf.dtype].itemsize


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def dense_bytes(values: Sequence[Value]) -> int:
    return sum(aligned(v.tensor.numel() * v.tensor.element_size()) for v in values if v.tensor is not None)


def view_of(data: torch.Tensor, leaf: Leaf) -> torch.Tensor:
    """The tensor that `leaf` describes, over the bytes `data`, which start at its first element."""
    if 0 in leaf.shape:
        return torch.empty(leaf.shape, dtype=DTYPES[leaf.dtype], device=data.device)
    return data.view(DTYPES[leaf.dtype]).as_strided(leaf.shape, leaf.strides)


class _Splitter(pickle.Pickler):
    tensors: list[torch.Tensor]

    def persistent_id(self, obj: Any) -> int | None:
        if not isinstance(obj, _Tensor) or obj.layout != torch.strided or obj.is_quantized:
            return None
        self.tensors.append(obj)
        return len(self.tensors) - 1


def split_arguments(arguments: list[Any]) -> tuple[bytes, list[torch.Tensor]]:
    """Pickle the arguments without their tensors. Only the judge does this, and only a runner unpickles."""
    buffer = io.BytesIO()
    splitter = _Splitter(buffer)
    splitter.tensors = []
    splitter.dump(arguments)
    return buffer.getvalue(), splitter.tensors


class _Joiner(pickle.Unpickler):
    tensors: Sequence[torch.Tensor]

    def persistent_load(self, pid: int) -> torch.Tensor:
        return self.tensors[pid]


def join_arguments(tree: bytes, tensors: Sequence[torch.Tensor]) -> list[Any]:
    joiner = _Joiner(io.BytesIO(tree))
    joiner.tensors = tensors
    return list(joiner.load())
