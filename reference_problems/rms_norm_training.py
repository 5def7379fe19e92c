"""RMS normalisation as a plain function, over many shapes and dtypes. `--backward` checks its gradients too."""

import torch

WORKLOADS = [
    *(
        {"rows": rows, "cols": cols, "dtype": dtype}
        for rows, cols in [(64, 1024), (4096, 1024), (2048, 4096), (512, 1000)]
        for dtype in [torch.float32, torch.bfloat16, torch.float16]
    ),
    {"rows": 7, "cols": 1001, "dtype": torch.float32, "timed": False},
]


def get_inputs(rows, cols, dtype):
    return [torch.randn(rows, cols, dtype=dtype), 0.5 + torch.rand(cols, dtype=dtype)]


def reference(x, gain):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(dim=1, keepdim=True) + 1e-5) * gain.float()).to(x.dtype)
