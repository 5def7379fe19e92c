"""How a model is called, as the judge tells a runner."""

from typing import Annotated

from msgspec import Meta, Struct


class Fingerprint(Struct, frozen=True, array_like=True):
    """A weight, known by its values."""

    name: Annotated[str, Meta(max_length=1000)]
    count: Annotated[int, Meta(ge=0, lt=2**48)]
    digest: int
    in_norm: bool = False


class Backward(Struct, frozen=True):
    """Which gradients a call gives. Tensors are named by their paths among the inputs or the outputs."""

    outputs: tuple[str, ...]
    """Those that get an upstream gradient. The call's last argument is the list of these."""
    inputs: dict[str, str]
    """With what each one's gradient is called."""
    parameters: tuple[Fingerprint, ...]
    aliased: tuple[str, ...] = ()
    """Inputs that the reference writes to. Autograd forbids that for a leaf, so a model gets aliases of them."""


class Buffer(Struct, frozen=True):
    """One that the reference's calls write to."""

    first: Fingerprint
    """As it is constructed."""
    start: float | None = None
    """For a norm layer's running statistic: what each call finds in it, so that no call depends on another."""


class Writes(Struct, frozen=True):
    """What a call writes and does not return. It is part of the call's result."""

    inputs: dict[str, str] = {}
    """By path, with what each is called."""
    stored: tuple[str, ...] = ()
    """Those of the paths at which it puts a new tensor, in a list or dict that it was given."""
    buffers: tuple[Buffer, ...] = ()


class Convention(Struct, frozen=True):
    """How a model is called, beyond handing it its inputs."""

    requires_grad: tuple[str, ...] = ()
    backward: Backward | None = None
    writes: Writes | None = None
    precision: str = ""
    """"tf32", "fp16" or "bf16", for a reference that is timed at a lower precision than its own."""
