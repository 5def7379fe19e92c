"""A result as its author should read it: in lines of text, and as plain data."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kevalcli.core.result import FOR_RESUMING, Result
from kevalcli.core.sections import KernelStat
from kevalcli.core.status import Status
from kevalcli.report import rows, units
from kevalcli.report.sentences import by_label
from kevalcli.report.text import clip, one_line, plain

_DETAIL_CHARACTERS = 3000
_KERNELS = 15
_LEFT_OUT = ("samples_ms", "ref_samples_ms", "log", *FOR_RESUMING)
"""Clients put the data into a model's context too."""


def feedback(result: Result) -> str:
    """The verdict, then what to mend or where the time goes."""
    if result.status.machine_fault:
        blameless = "This is no verdict on the kernel: the machine or the problem is at fault."
        return plain(
            "\n".join([f"NOT JUDGED ({result.status}): {result.reason}", blameless, *findings_and_warnings(result)])
        )
    verdict = f"PASSED: {result.trials_passed} of {result.trials} trials matched the reference."
    lines = [verdict] if result.correct else [f"FAILED ({result.status}): {result.reason}", *failure(result)]
    return plain(
        "\n".join(filter(None, [*lines, *(profile(result) if result.time_ms else ()), *findings_and_warnings(result)]))
    )


def failure(result: Result) -> list[str]:
    """What follows the reason of a row that is not ok."""
    blameless = f"This is no verdict on the kernel ({result.status}): the machine or the problem is at fault."
    return [
        clip(result.detail.removeprefix(result.reason).strip("\n"), _DETAIL_CHARACTERS),
        f"Failed probes: {', '.join(result.failed_probes)}" if result.failed_probes else "",
        precision(result) if result.status in (Status.INCORRECT, Status.FRAGILE) else "",
        blameless if result.status.machine_fault else "",
    ]


def profile(result: Result) -> list[str]:
    return [
        *figures(result, "speedup", "torch.compile", "floor", "each call", "launches", "energy", "peak memory"),
        *_kernels("Kernels in one call:", result.kernels),
        *_kernels("The reference's kernels:", result.ref_kernels),
        *(f"Counters of {one_line(k.name, 160)}: {k.figures()}. {k.advice}" for k in result.counters[:_KERNELS]),
    ]


def precision(result: Result) -> str:
    """Where values were compared at all, an empty error is an infinite one."""
    if result.atol is None and result.max_abs_err is None:
        return ""
    errors = {name: getattr(result, name) for name in ("max_abs_err", "mean_abs_err", "max_rel_err")}
    return "Numerical precision: " + " ".join(f"{k}={'inf' if v is None else f'{v:.2e}'}" for k, v in errors.items())


def figures(result: Result, *labels: str) -> list[str]:
    known = by_label(result)
    return [f"{label[0].upper()}{label[1:]}: {known[label]}" for label in labels if known[label]]


def findings_and_warnings(result: Result) -> list[str]:
    return [
        *(f"Finding: {text}" for text in result.findings),
        *(f"Warning: {text}" for text in rows.own_warnings(result)),
    ]


def structured(result: Result) -> dict[str, Any]:
    """Every field is there, as null where it was not measured."""
    values = msgspec.json.decode(msgspec.json.encode(result), type=dict[str, Any])
    for outcome in (values, *values["workloads"]):
        outcome["detail"] = clip(outcome["detail"], _DETAIL_CHARACTERS)
        for name in _LEFT_OUT:
            outcome.pop(name, None)
    return values


def _kernels(title: str, kernels: Sequence[KernelStat]) -> list[str]:
    longest = sorted(kernels, key=lambda kernel: -kernel.time_ms)
    lines = [
        f"  {units.duration(k.time_ms):>9}  {k.launches}x  {'own' if k.own else 'library'}  {one_line(k.name, 160)}"
        for k in longest[:_KERNELS]
    ]
    rest = [f"  and {len(longest) - _KERNELS} shorter ones"] if len(longest) > _KERNELS else []
    return [title, *lines, *rest] if kernels else []
