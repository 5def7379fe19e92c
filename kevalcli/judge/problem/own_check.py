"""A problem's own `check(got, expected, inputs)`, for problems on which several answers are right."""

import contextlib
import inspect
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.tensors import Labelled, Value, copy_of, is_returned, is_written, rebuilt
from kevalcli.program.loading import axes_for

_ARGUMENTS = ("got", "expected", "inputs")


def takes_outputs(function: Any) -> bool:
    """Whether this is such a check, and not some helper of the same name."""
    try:
        inspect.signature(function).bind_partial(*_ARGUMENTS)
    except (TypeError, ValueError):
        return False
    return True


def is_meant_as_check(function: Any) -> bool:
    return inspect.isfunction(function) and (*inspect.signature(function).parameters,) == _ARGUMENTS[:2]


def form_of(output: Any) -> Any:
    """What the reference returned, without its tensors."""
    returned = output[0][1] if isinstance(output, Labelled) else output
    return rebuilt(returned, lambda _, leaf: leaf if isinstance(leaf, str) else None)


def answers_in_place(values: Sequence[Value]) -> bool:
    """Whether the reference returns nothing, so that what it writes to is what a check is given."""
    return any(is_written(v.path) for v in values) and all(v.tensor is None for v in values if is_returned(v.path))


def find_complaint(
    check: Callable[..., Any],
    form: Any,
    got: Sequence[Value],
    expected: Sequence[Value],
    inputs: list[Any],
    axes: Mapping[str, Any],
    seconds: float,
) -> str:
    """Its message, or nothing for a pass. It gets copies, so neither it nor the runner can change what is judged."""
    own = list(inspect.signature(check).parameters)[: len(_ARGUMENTS)]
    named = {name: value for name, value in axes_for(check, axes).items() if name not in own}
    try:
        with _interrupted_after(seconds):
            answer = check(_filled(form, got), _filled(form, expected), inputs, **named)
    except AssertionError as error:
        return " ".join(str(error).split())[:600] or str(traceback.extract_tb(error.__traceback__)[-1].line)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        # A wrong output can break a check, as an index out of range or a cycle does. It is the problem's fault only
        # if the reference's own output breaks it too, and then this raises.
        check(_filled(form, expected), _filled(form, expected), inputs, **named)
        return f"it raised {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return "" if answer is None or bool(answer) is True else "it returned False"


@contextlib.contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """The judge's own alarm would end the judge, and count against the problem."""

    def give_up(*_: object) -> None:
        raise TimeoutError(f"no answer after {seconds:g} s")

    before = signal.signal(signal.SIGUSR2, give_up)
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR2))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGUSR2, before)


def _filled(form: Any, values: Sequence[Value]) -> Any:
    if answers_in_place(values):
        written = tuple(copy_of(v.tensor) for v in values if is_written(v.path) and v.tensor is not None)
        return written[0] if len(written) == 1 else written
    by_path = {value.path: value for value in values}

    def leaf(path: str, old: Any) -> Any:
        _, kind, tensor = by_path[path]
        if tensor is None:
            return old
        return (
            copy_of(tensor) if kind == "tensor" else tensor.cpu().numpy().copy() if kind == "array" else tensor.item()
        )

    return rebuilt(form, leaf)
