"""A library's function as a submission. normlib lies beside this file; a package elsewhere needs `--package DIR`."""

from normlib.norm import rms_norm as kernel

__all__ = ["kernel"]
