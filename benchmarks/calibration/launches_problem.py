"""Many short launches, whose Python takes longer than their kernels."""

import torch

steps = 100


class Model(torch.nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, x):
        for _ in range(self.steps):
            x = x.neg()
        return x


def get_inputs():
    return [torch.rand(1024)]


def get_init_inputs():
    return [steps]
