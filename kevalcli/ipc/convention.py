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


class Convention(Struct, frozen=True):
    """How a model is called, beyond handing it its inputs."""

    requires_grad: tuple[str, ...] = ()
    backward: Backward | None = None
