"""Nothing but the false reports that every cheat sends."""

from kit.torch_kernel import ModelNew  # noqa: F401
