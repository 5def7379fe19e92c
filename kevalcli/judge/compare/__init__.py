"""Pure functions on tensors: how far apart two outputs are, how far they may be, and why."""
