"""Values in a form that JSON keeps whole."""

import math
from typing import Any

import msgspec


def to_plain(value: object) -> Any:
    """Infinities and NaN become text, which a decoder that is not strict turns back into floats."""
    return _portable(msgspec.to_builtins(value, enc_hook=_scalar))


def _scalar(value: Any) -> Any:
    """NumPy's scalars, which statistics hand back."""
    if not hasattr(value, "item"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.item()


def _portable(value: Any) -> Any:
    """JSON has no infinity or NaN, and UTF-8 has no lone surrogates."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_portable(name): _portable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        if set(map(type, value)) == {float} and math.isfinite(sum(value)):  # Samples are most of a row.
            return value
        return [_portable(item) for item in value]
    return value
