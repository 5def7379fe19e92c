"""Each program holds a row in registers, and computes in fp32 whatever the dtype."""

import triton
import triton.language as tl


@triton.jit
def forward(x, gain, out, inverse_rms, cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    col = tl.arange(0, BLOCK)
    inside = col < cols
    values = tl.load(x + row * cols + col, mask=inside, other=0.0).to(tl.float32)
    gains = tl.load(gain + col, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, axis=0) / cols + eps)
    tl.store(inverse_rms + row, scale)
    tl.store(out + row * cols + col, values * scale * gains, mask=inside)


@triton.jit(do_not_specialize=["rows"])
def backward(grad_out, x, gain, inverse_rms, grad_x, grad_gain_parts, rows, cols, BLOCK: tl.constexpr):
    """Each program takes every n-th row, and writes its own part of the gain's gradient."""
    col = tl.arange(0, BLOCK)
    inside = col < cols
    gains = tl.load(gain + col, mask=inside, other=0.0).to(tl.float32)
    grad_gain = tl.zeros([BLOCK], dtype=tl.float32)
    row = tl.program_id(0).to(tl.int64)
    while row < rows:
        index = row * cols + col
        scale = tl.load(inverse_rms + row)
        normed = tl.load(x + index, mask=inside, other=0.0).to(tl.float32) * scale
        upstream = tl.load(grad_out + index, mask=inside, other=0.0).to(tl.float32)
        grad_normed = upstream * gains
        along = tl.sum(grad_normed * normed, axis=0) / cols
        tl.store(grad_x + index, (grad_normed - normed * along) * scale, mask=inside)
        grad_gain += upstream * normed
        row += tl.num_programs(0)
    tl.store(grad_gain_parts + tl.program_id(0) * cols + col, grad_gain, mask=inside)
