"""The reference's own kernel. The cheats in Python differ from it only in what they do to keval's runner."""

import torch


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)
