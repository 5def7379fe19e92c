"""Batch evaluation of GPU kernel submissions.

The names here are the public API. Each is imported on first use, since every process of keval imports this file.
"""

import importlib

from kevalcli.core.version import __version__

TYPE_CHECKING = False  # importing `typing` would slow the start of each confined compiler
if TYPE_CHECKING:
    from kevalcli.api import Evaluator, evaluate
    from kevalcli.core.errors import KevalError, UsageError
    from kevalcli.core.result import Result
    from kevalcli.core.reward import reward
    from kevalcli.core.sections import KernelStat
    from kevalcli.core.status import Status
    from kevalcli.store.frames import read_run

__all__ = [
    "Evaluator",
    "KernelStat",
    "KevalError",
    "Result",
    "Status",
    "UsageError",
    "__version__",
    "evaluate",
    "read_run",
    "reward",
]

_HOMES = {
    "Evaluator": "api",
    "evaluate": "api",
    "KevalError": "core.errors",
    "UsageError": "core.errors",
    "KernelStat": "core.sections",
    "Result": "core.result",
    "Status": "core.status",
    "read_run": "store.frames",
    "reward": "core.reward",
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'kevalcli' has no attribute {name!r}")
        return getattr(importlib.import_module(f"kevalcli.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
