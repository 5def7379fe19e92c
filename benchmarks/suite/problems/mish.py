"""The Mish activation on 1.6 GB."""

import torch
from torch import nn

batch_size = 4096
features = 98304


class Model(nn.Module):
    def forward(self, x):
        return x * torch.tanh(nn.functional.softplus(x))


def get_inputs():
    return [torch.rand(batch_size, features)]


def get_init_inputs():
    return []
