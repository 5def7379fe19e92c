"""What the tools say. Agents are prompted with the first lines, so their wording and number format are fixed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from kevalcli.build.device_code import Kernel
from kevalcli.core.result import Result
from kevalcli.report import rows, units
from kevalcli.report.feedback import failure, findings_and_warnings, precision, profile, structured
from kevalcli.report.text import clip, one_line, plain

_SASS_CHARACTERS = 24_000


class ToolReply(NamedTuple):
    text: str
    passed: bool
    data: dict[str, Any]
    machine_fault: bool = False


def passed(tool: str, summary: str, lines: Iterable[str] = (), **data: Any) -> ToolReply:
    return ToolReply(_text([f"{tool} PASSED: {summary}", *lines]), True, data)


def failed(tool: str, reason: str, lines: Iterable[str] = (), *, machine_fault: bool = False, **data: Any) -> ToolReply:
    return ToolReply(_text([f"{tool} FAILED: {reason}", *lines]), False, data, machine_fault)


def rejected(tool: str, result: Result, more: Iterable[str] = ()) -> ToolReply:
    """The reply to any row that is not ok."""
    lines = [*failure(result), *more, *findings_and_warnings(result)]
    return failed(tool, result.reason, lines, machine_fault=result.status.machine_fault, result=structured(result))


def checked(tool: str, result: Result, more: Iterable[str] = (), **data: Any) -> ToolReply:
    if not result.correct:
        reply = rejected(tool, result, more)
        return reply._replace(data=reply.data | data)
    summary = f"({result.trials_passed} / {result.trials}) trials all matched the reference."
    return passed(
        tool, summary, [precision(result), *more, *findings_and_warnings(result)], result=structured(result), **data
    )


def profiled(tool: str, result: Result) -> ToolReply:
    """A fragile kernel fails, with its figures."""
    if not result.status.measured:
        return rejected(tool, result)
    lines = [*profile(result), *(f"Not measured: {text}" for text in rows.unmeasured(result))]
    if not result.correct:
        return rejected(tool, result, lines)
    summary = f"{units.duration(result.time_ms)} a call, against the reference's {units.duration(result.ref_time_ms)}."
    return passed(tool, summary, [*lines, *findings_and_warnings(result)], result=structured(result))


def disassembled(tool: str, kernels: Sequence[Kernel]) -> ToolReply:
    lines = [
        f"{one_line(k.name, 200)} ({k.arch}): {k.registers} registers, {k.shared_bytes} bytes of static shared memory, "
        f"{k.stack_bytes} bytes of stack, {k.spill_stores} spill stores, {k.spill_loads} spill loads"
        for k in kernels
    ]
    share = _SASS_CHARACTERS // len(kernels)
    lines += [f"\nSASS of {one_line(k.name, 200)}:\n{clip(k.sass, share)}" for k in kernels]
    counts = [{name: v for name, v in msgspec.structs.asdict(k).items() if name != "sass"} for k in kernels]
    return passed(tool, f"{units.plural(len(kernels), 'kernel')}.", lines, kernels=counts)


def _text(lines: Iterable[str]) -> str:
    return plain("\n".join(line for line in lines if line))
