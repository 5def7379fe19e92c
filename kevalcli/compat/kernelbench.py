"""KernelBench's `eval_kernel_against_ref`, on keval's judge."""

import json
import os
import sys
import threading
from dataclasses import asdict, dataclass, field
from typing import Any

from kevalcli.api import Evaluator
from kevalcli.compat.export import ABSENT, metadata, samples_of, timing_stats
from kevalcli.core.errors import UsageError
from kevalcli.core.result import Result
from kevalcli.report.text import one_line

__all__ = ["KernelExecResult", "close", "eval_kernel_against_ref"]

KERNELBENCH_RULES = {"scaled_atol": False, "exact_reference": False, "inputs_on": "cpu", "allow_fragile": True}
"""The settings of configs/kernelbench.yaml."""

_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_evaluators: dict[tuple[int, str, bool], Evaluator] = {}
_lock = threading.Lock()


@dataclass
class KernelExecResult:
    """Times are means in ms, and -1.0 where nothing was timed."""

    compiled: bool = False
    correctness: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    runtime: float = ABSENT
    runtime_stats: dict[str, Any] = field(default_factory=dict)
    ref_runtime: float = ABSENT
    ref_runtime_stats: dict[str, Any] = field(default_factory=dict)

    def model_dump(self) -> dict[str, Any]:
        """Named as in pydantic, on which KernelBench's class is built."""
        return asdict(self)

    def model_dump_json(self, *, indent: int | None = None) -> str:
        return json.dumps(self.model_dump(), indent=indent)


def eval_kernel_against_ref(
    original_model_src: str,
    custom_model_src: str,
    seed_num: int = 42,
    num_correct_trials: int = 1,
    num_perf_trials: int = 10,
    measure_performance: bool = False,
    timing_method: str = "cuda_event",
    verbose: bool = False,
    build_dir: str | os.PathLike[str] | None = None,
    device: object = None,
    backend: str = "cuda",
    precision: object = "fp32",
    check_for_excessive_speedup: bool = True,
    excessive_speedup_threshold: float = 10,
    **settings: Any,
) -> KernelExecResult:
    """Judge by KernelBench's rules, unless keval's own `settings` say otherwise. Processes stay warm until `close`.

    `device` is a `torch.device`, an index or a name, and `precision` a `torch.dtype` or a name. `num_perf_trials`,
    `timing_method`, `build_dir` and `backend` have no effect: keval times until the figure is steady, caches builds
    by content, and treats all backends alike.
    """
    chosen = {
        "seed": seed_num,
        "trials": num_correct_trials,
        "no_timing": not measure_performance,
        "precision": _precision(precision),
        "energy": False,
    }
    evaluator = _evaluator(_device(device), bool(settings.pop("allow_unconfined", False)))
    result = evaluator.evaluate(custom_model_src, original_model_src, **KERNELBENCH_RULES | chosen | settings)
    if verbose:
        print(f"[keval] {result.status} {one_line(result.reason)}".rstrip())
    converted = _converted(result)
    timed = converted.runtime > 0 and converted.ref_runtime > 0
    if (
        check_for_excessive_speedup
        and timed
        and converted.ref_runtime / converted.runtime > excessive_speedup_threshold
    ):
        converted.metadata["excessive_speedup"] = True
    return converted


def close() -> None:
    """End the warm processes, and so free their GPU memory. A later call starts new ones."""
    with _lock:
        while _evaluators:
            _evaluators.popitem()[1].close()


def _converted(result: Result) -> KernelExecResult:
    ours, theirs = (timing_stats(samples, result.device) for samples in samples_of(result))
    return KernelExecResult(
        compiled=result.correct or bool(result.compiled),
        correctness=result.correct,
        metadata=metadata(result),
        runtime=ours.get("mean", ABSENT),
        runtime_stats=ours,
        ref_runtime=theirs.get("mean", ABSENT),
        ref_runtime_stats=theirs,
    )


def _evaluator(device: str, allow_unconfined: bool) -> Evaluator:
    key = os.getpid(), device, allow_unconfined  # a forked worker cannot use its parent's
    with _lock:
        if key not in _evaluators:
            _evaluators[key] = Evaluator(device=device, allow_unconfined=allow_unconfined)
        return _evaluators[key]


def _device(device: object) -> str:
    """Where no index is given, KernelBench takes the caller's current GPU."""
    name = "auto" if device is None else f"cuda:{device}" if isinstance(device, int) else str(device)
    torch = sys.modules.get("torch")
    if name in ("auto", "cuda") and torch is not None and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return "cuda:0" if name == "cuda" else name


def _precision(precision: object) -> str:
    name = str(precision).removeprefix("torch.")
    if (short := _PRECISIONS.get(name, name)) not in _PRECISIONS.values():
        raise UsageError(f"precision cannot be {precision!r}: expected torch.float32, torch.float16 or torch.bfloat16")
    return short
