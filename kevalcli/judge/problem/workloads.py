"""A problem's workloads: the shapes, dtypes and scalars at which a submission is checked and timed."""

import ast
import inspect
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.core.text import told_apart
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Size
from kevalcli.ipc.tensors import DTYPES
from kevalcli.program import loading, models

_TAKE_AXES = ("get_inputs", "get_init_inputs", "check")
_SETTINGS = ("atol", "rtol", "precision")
"""A workload may have its own."""


@dataclass(frozen=True)
class Workload:
    name: str = ""
    """Empty for the one workload of a problem that lists none."""
    axes: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)
    """The axes that no function takes, which set the module-level sizes of their names."""
    settings: dict[str, Any] = field(default_factory=dict)
    timed: bool = True
    error: str = ""
    """Why it cannot be run. That costs no other workload its result."""

    def settings_from(self, settings: Settings) -> Settings:
        return replace(settings, **self.settings)


def read_workloads(module: types.ModuleType, problem: Problem, settings: Settings) -> list[Workload]:
    """Those of the settings, or else of the problem's WORKLOADS, or else the problem as it stands."""
    listed = getattr(module, "WORKLOADS", None) if settings.workloads is None else settings.workloads
    if listed is None:
        return [Workload()]
    if not isinstance(listed, list | tuple):
        raise Fault(Status.PROBLEM_ERROR, f"WORKLOADS must be a list of dicts, not a {type(listed).__name__}")
    if not listed:
        raise Fault(Status.PROBLEM_ERROR, "WORKLOADS is an empty list: give it a workload, or leave it out")
    functions = [function for name in _TAKE_AXES if callable(function := getattr(module, name, None))]
    sizes = loading.module_names(ast.parse(problem.source))
    order = [*(name for function in functions for name in inspect.signature(function).parameters), *vars(module)]
    workloads = []
    for number, entry in enumerate(listed, 1):
        if not isinstance(entry, Mapping) or not all(isinstance(key, str) for key in entry):
            workloads.append(Workload(f"#{number}", error=f"it must be a dict of axes by name, not {entry!r:.100}"))
            continue
        # A name pairs a workload with its earlier runs, so it follows the problem's order and not the entry's.
        keys = sorted(entry, key=lambda key: (order.index(key) if key in order else len(order), key))
        workload = _workload({key: _typed(key, entry[key]) for key in keys}, functions, sizes)
        workloads.append(replace(workload, name=workload.name or f"#{number}"))
    names = told_apart([workload.name for workload in workloads])
    return [replace(workload, name=name) for workload, name in zip(workloads, names, strict=True)]


def _workload(entry: dict[str, Any], functions: list[Callable[..., Any]], module_sizes: set[str]) -> Workload:
    timed, given_name = entry.pop("timed", True), entry.get("name")
    name = ",".join(f"{key}={_shown(value)}" for key, value in entry.items()) if given_name is None else str(given_name)
    named = {parameter for function in functions for parameter in inspect.signature(function).parameters}
    taken = {key for function in functions for key in loading.axes_for(function, entry)}
    own_settings = {key: entry[key] for key in _SETTINGS if key in entry and key not in named}
    if isinstance(own_settings.get("precision"), torch.dtype):
        names = {dtype: name for name, dtype in models.PRECISIONS.items()}
        own_settings["precision"] = names.get(own_settings["precision"], str(own_settings["precision"]))
    workload = Workload(name[:300], {key: entry[key] for key in entry if key in taken}, timed=bool(timed))
    others = [key for key in entry if key not in (*taken, *own_settings, "name")]
    if unknown := [key for key in others if key not in module_sizes]:
        hint = loading.nearest(unknown[0], (named | module_sizes) - {"WORKLOADS", *entry})
        error = f"no function takes the axis {unknown[0]!r}, and the problem sets no such size at module level{hint}"
        return replace(workload, error=error)
    if not isinstance(timed, bool):
        return replace(workload, error=f"timed must be True or False, not {timed!r}")
    try:
        parsed = Settings.parse(own_settings, "its settings")
        sizes = {key: loading.as_size(entry[key]) for key in others}
    except (UsageError, TypeError) as error:
        return replace(workload, error=str(error))
    return replace(workload, sizes=sizes, settings={key: getattr(parsed, key) for key in own_settings})


def _typed(axis: str, value: Any) -> Any:
    """A config can only name a dtype. Other text stays text, also where it happens to read "half" or "long"."""
    if not isinstance(value, str) or not ("dtype" in axis.lower() or value.startswith("torch.")):
        return value
    dtype = models.PRECISIONS.get(value) or DTYPES.get(value) or vars(torch).get(value.removeprefix("torch."))
    return dtype if isinstance(dtype, torch.dtype) else value


def _shown(value: object) -> str:
    """The same in every process, which the repr of an object with its address is not."""
    if isinstance(value, list | tuple):
        return "x".join(map(_shown, value))
    if isinstance(value, Mapping):
        return "(" + ",".join(f"{key}={_shown(item)}" for key, item in value.items()) + ")"
    if value is None or isinstance(value, str | int | float | torch.dtype):
        return str(value).removeprefix("torch.")
    return str(getattr(value, "__name__", type(value).__name__))
