"""What the tools say. Agents are prompted with the first lines, so their wording and number format are fixed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from kevalcli.build.device_code import Kernel
from kevalcli.core.result import Result
from kevalcli.core.sections import KernelStat
from kevalcli.core.status import Status
from kevalcli.report import rows, units
from kevalcli.report.facts import facts
from kevalcli.report.text import clip, one_line, plain

_DETAIL_CHARACTERS = 3000
_SASS_CHARACTERS = 24_000
_KERNELS = 15
_BULKY = ("samples_ms", "ref_samples_ms", "log")
"""Clients put the structured result into the model's context too."""


class Reply(NamedTuple):
    text: str
    passed: bool
    data: dict[str, Any]
    machine_fault: bool = False


def passed(tool: str, summary: str, lines: Iterable[str] = (), **data: Any) -> Reply:
    return Reply(_text([f"{tool} PASSED: {summary}", *lines]), True, data)


def failed(tool: str, reason: str, lines: Iterable[str] = (), *, machine_fault: bool = False, **data: Any) -> Reply:
    return Reply(_text([f"{tool} FAILED: {reason}", *lines]), False, data, machine_fault)


def rejected(tool: str, result: Result, more: Iterable[str] = ()) -> Reply:
    """The reply to any row that is not ok."""
    fault = result.status.machine_fault
    lines = [
        clip(result.detail.removeprefix(result.reason).strip("\n"), _DETAIL_CHARACTERS),
        f"Failed probes: {', '.join(result.failed_probes)}" if result.failed_probes else "",
        precision(result) if result.status in (Status.INCORRECT, Status.FRAGILE) else "",
        *more,
        f"This is no verdict on the kernel ({result.status}): the machine or the problem is at fault." if fault else "",
        *remarks(result),
    ]
    return failed(tool, result.reason, lines, machine_fault=fault, result=structured(result))


def checked(tool: str, result: Result, more: Iterable[str] = (), **data: Any) -> Reply:
    if not result.correct:
        reply = rejected(tool, result, more)
        return reply._replace(data=reply.data | data)
    summary = f"({result.trials_passed} / {result.trials}) trials all matched the reference."
    return passed(tool, summary, [precision(result), *more, *remarks(result)], result=structured(result), **data)


def profiled(tool: str, result: Result) -> Reply:
    """A fragile kernel fails, with its figures."""
    if not result.status.measured:
        return rejected(tool, result)
    lines = [
        *figures(result, "speedup", "torch.compile", "floor", "each call", "launches", "energy", "peak memory"),
        *_kernels("Kernels in one call:", result.kernels),
        *_kernels("The reference's kernels:", result.ref_kernels),
        *(f"Not measured: {text}" for text in rows.unmeasured(result)),
    ]
    if not result.correct:
        return rejected(tool, result, lines)
    summary = f"{units.duration(result.time_ms)} a call, against the reference's {units.duration(result.ref_time_ms)}."
    return passed(tool, summary, [*lines, *remarks(result)], result=structured(result))


def disassembled(tool: str, kernels: Sequence[Kernel]) -> Reply:
    lines = [
        f"{one_line(k.name, 200)} ({k.arch}): {k.registers} registers, {k.shared_bytes} bytes of static shared memory, "
        f"{k.stack_bytes} bytes of stack, {k.spill_stores} spill stores, {k.spill_loads} spill loads"
        for k in kernels
    ]
    share = _SASS_CHARACTERS // len(kernels)
    lines += [f"\nSASS of {one_line(k.name, 200)}:\n{clip(k.sass, share)}" for k in kernels]
    counts = [{name: v for name, v in msgspec.structs.asdict(k).items() if name != "sass"} for k in kernels]
    return passed(tool, f"{units.plural(len(kernels), 'kernel')}.", lines, kernels=counts)


def precision(result: Result) -> str:
    """Where values were compared at all, an empty error is an infinite one."""
    if result.atol is None:
        return ""
    errors = {name: getattr(result, name) for name in ("max_abs_err", "mean_abs_err", "max_rel_err")}
    return "Numerical precision: " + " ".join(f"{k}={'inf' if v is None else f'{v:.2e}'}" for k, v in errors.items())


def figures(result: Result, *labels: str) -> list[str]:
    known = dict(facts(result))
    return [f"{label[0].upper()}{label[1:]}: {known[label]}" for label in labels if label in known]


def remarks(result: Result) -> list[str]:
    return [*(f"Finding: {text}" for text in result.findings), *(f"Warning: {text}" for text in rows.cautions(result))]


def structured(result: Result) -> dict[str, Any]:
    """Every field is there, as null where it was not measured."""
    values = {name: value for name, value in vars(result).items() if name not in _BULKY}
    values["detail"] = clip(result.detail, _DETAIL_CHARACTERS)
    return msgspec.json.decode(msgspec.json.encode(values), type=dict[str, Any])


def _kernels(title: str, kernels: Sequence[KernelStat]) -> list[str]:
    longest = sorted(kernels, key=lambda kernel: -kernel.time_ms)
    lines = [
        f"  {units.duration(k.time_ms):>9}  {k.launches}x  {'own' if k.own else 'library'}  {one_line(k.name, 160)}"
        for k in longest[:_KERNELS]
    ]
    rest = [f"  and {len(longest) - _KERNELS} shorter ones"] if len(longest) > _KERNELS else []
    return [title, *lines, *rest] if kernels else []


def _text(lines: Iterable[str]) -> str:
    return plain("\n".join(line for line in lines if line))
