"""Any dtype as plain numbers. torch has few operators for its narrow ones, and a cast of fp4 ends in an assert."""

import torch

from kevalcli.ipc.tensors import as_bits

_FP4 = getattr(torch, "float4_e2m1fn_x2", None)
_FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_UNSIGNED = {torch.uint16: 0xFFFF, torch.uint32: 0xFFFFFFFF}


def is_code(dtype: torch.dtype) -> bool:
    """Whether its values are so far apart that only equality is close: integers, booleans, fp8 and fp4."""
    return dtype.itemsize == 1 or not (dtype.is_floating_point or dtype.is_complex)


def shape_of(tensor: torch.Tensor) -> tuple[int, ...]:
    """In numbers. A complex element holds two, and so does a byte of fp4."""
    return (*tensor.shape, 2) if tensor.is_complex() or tensor.dtype == _FP4 else tuple(tensor.shape)


def numbers(tensor: torch.Tensor) -> torch.Tensor:
    """Its values in row-major order, in a dtype that torch can compute with."""
    dtype = tensor.dtype
    if dtype.is_complex:
        return torch.view_as_real(tensor.resolve_conj()).reshape(-1)
    bits = as_bits(tensor).reshape(-1)
    if dtype == _FP4:
        table = torch.tensor([*_FP4_MAGNITUDES, *(-size for size in _FP4_MAGNITUDES)], device=bits.device)
        return table[torch.stack([bits & 0xF, bits >> 4], dim=-1).reshape(-1).long()].float()
    if dtype.is_floating_point and dtype.itemsize == 1:
        return bits.view(dtype).float()
    return bits.long() & _UNSIGNED[dtype] if dtype in _UNSIGNED else bits
