"""A problem's own `check(got, expected, inputs)`, for problems on which several answers are right."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kevalcli.device.base import is_out_of_memory
from kevalcli.ipc.tensors import Labelled, Value, copy_of, rebuilt
from kevalcli.program.loading import axes_for

_ARGUMENTS = ("got", "expected", "inputs")


def takes_outputs(function: Any) -> bool:
    """Whether this is such a check, and not some helper of the same name."""
    try:
        inspect.signature(function).bind_partial(*_ARGUMENTS)
    except (TypeError, ValueError):
        return False
    return True


def form_of(output: Any) -> Any:
    """What the reference returned, without its tensors."""
    returned = output[0][1] if isinstance(output, Labelled) else output
    return rebuilt(returned, lambda _, leaf: leaf if isinstance(leaf, str) else None)


def objection(
    check: Callable[..., Any],
    form: Any,
    got: Sequence[Value],
    expected: Sequence[Value],
    inputs: list[Any],
    axes: Mapping[str, Any],
) -> str:
    """Its message, or nothing for a pass. It gets copies, so neither it nor the runner can change what is judged."""
    own = list(inspect.signature(check).parameters)[: len(_ARGUMENTS)]
    named = {name: value for name, value in axes_for(check, axes).items() if name not in own}
    try:
        answer = check(_filled(form, got), _filled(form, expected), inputs, **named)
    except AssertionError as error:
        return " ".join(str(error).split())[:600] or str(traceback.extract_tb(error.__traceback__)[-1].line)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        # A wrong output can break a check, as an index out of range does. It is the problem's fault only if the
        # reference's own output breaks it too, and then this raises.
        check(_filled(form, expected), _filled(form, expected), inputs, **named)
        return f"it raised {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return "" if answer is None or bool(answer) is True else "it returned False"


def _filled(form: Any, values: Sequence[Value]) -> Any:
    by_path = {value.path: value for value in values}

    def leaf(path: str, old: Any) -> Any:
        _, kind, tensor = by_path[path]
        if tensor is None:
            return old
        return (
            copy_of(tensor) if kind == "tensor" else tensor.cpu().numpy().copy() if kind == "array" else tensor.item()
        )

    return rebuilt(form, leaf)
