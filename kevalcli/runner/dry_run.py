"""Run a submission with no device and no real tensors, only so that its kernels are compiled."""

import contextlib
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from kevalcli.ipc.messages import Ack, DryRun, Load, Reply
from kevalcli.program.loading import arguments_from, import_problem
from kevalcli.program.models import PRECISIONS, cast, cast_tensor
from kevalcli.runner.importing import import_model

_SIZE = 8


def dry_run(command: DryRun, send: Callable[[Reply], None]) -> None:
    """Once it has sent the import's `Ack`, the pretended GPU may be the cause of what this raises."""
    _pretend_gpu(command.arch)
    factory = import_model(command.load)
    send(Ack())
    with contextlib.ExitStack() as stack:
        if command.with_triton:
            from kevalcli.runner.dry_triton import compiling_only

            stack.enter_context(compiling_only(send))
        _construct_and_call(factory, command.load, PRECISIONS.get(command.precision or ""))


def _construct_and_call(factory: Any, load: Load, dtype: torch.dtype | None) -> None:
    """With no problem, as under `keval build`, small stand-ins get most files as far as their builds."""
    problem = import_problem(load.problem, load.sizes) if load.problem.source else None
    axes = dict(next(iter(getattr(problem, "WORKLOADS", None) or [{}])))
    arguments = (
        arguments_from(getattr(problem, "get_init_inputs", lambda: []), axes) if problem else _stand_ins(factory, _SIZE)
    )
    with torch.device("meta"), _CudaIsMeta(), torch.no_grad():
        model = factory(*arguments)
        forward = getattr(model, "forward", model)
        inputs = arguments_from(problem.get_inputs, axes) if problem else _stand_ins(forward, torch.empty(_SIZE, _SIZE))
        if dtype:
            model = cast(model, dtype) if isinstance(model, torch.nn.Module) else model
            inputs = tree_map_only(torch.Tensor, lambda tensor: cast_tensor(tensor, dtype), inputs)
        model(*inputs)


def _stand_ins(function: Callable[..., Any], value: object) -> list[object]:
    """`value` for each positional parameter that has no default."""
    parameters = inspect.signature(function).parameters.values()
    return [
        value for p in parameters if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]


def _pretend_gpu(arch: str) -> None:
    """Many files build only if there is a GPU, or pick their flags by its capability."""
    capability = tuple(int(part) for part in arch.rstrip("af").split("."))
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "get_device_capability": capability}
    answers |= {"set_device": None, "synchronize": None, "_exchange_device": 0, "_maybe_exchange_device": 0}
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, _answer=answer, **__: _answer)
    torch.Tensor.is_cuda = property(lambda tensor: tensor.is_meta)  # type: ignore[assignment]
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self  # type: ignore[method-assign,assignment]


class _CudaIsMeta(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def swap(value: Any) -> Any:
            names_gpu = isinstance(value, str | torch.device) and re.fullmatch(r"cuda(:\d+)?", str(value))
            return "meta" if names_gpu else value

        args = tuple(map(swap, args)) if getattr(func, "__name__", "") in ("to", "_parse_to") else args
        return func(*args, **{name: swap(value) for name, value in (kwargs or {}).items()})
