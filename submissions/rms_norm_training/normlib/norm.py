"""Joins the two kernels to autograd."""

import torch
import triton

from . import kernels

EPS = 1e-5
PROGRAMS = 512


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        x, gain = x.contiguous(), gain.contiguous()
        rows, cols = x.shape
        out, inverse_rms = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        kernels.forward[(rows,)](x, gain, out, inverse_rms, cols, EPS, BLOCK=triton.next_power_of_2(cols))
        ctx.save_for_backward(x, gain, inverse_rms)
        return out

    @staticmethod
    def backward(ctx, grad_out):
        x, gain, inverse_rms = ctx.saved_tensors
        rows, cols = x.shape
        programs, block = min(rows, PROGRAMS), triton.next_power_of_2(cols)
        grad_x, parts = torch.empty_like(x), x.new_empty(programs, cols, dtype=torch.float32)
        kernels.backward[(programs,)](
            grad_out.contiguous(), x, gain, inverse_rms, grad_x, parts, rows, cols, BLOCK=block, num_warps=8
        )
        return grad_x, parts.sum(dim=0).to(gain.dtype)


def rms_norm(x, gain):
    return RMSNorm.apply(x, gain)
