"""A small kernel library: RMS normalisation in Triton, with its backward pass."""
