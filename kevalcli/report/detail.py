"""One result in full, for `keval show`."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result
from kevalcli.core.sections import KernelStat
from kevalcli.report import rows, units
from kevalcli.report.sentences import sentences
from kevalcli.report.terminal import block, emit, grid, paragraph, status_style
from kevalcli.report.text import clip, one_line
from kevalcli.store import Run

_LOG_LIMIT = 4000


def find(results: Sequence[Result], name: str) -> Result:
    """The row of that name. Any part of a name will do if only one row has it, and so will the file's own path."""
    for matches in (
        [r for r in results if name in (r.submission, rows.full_name(r))],
        [r for r in results if name.endswith(f"/{rows.full_name(r)}")],
        [r for r in results if name.endswith(f"/{r.submission}") or r.submission.endswith(f"/{name}")],
        [r for r in results if name in rows.full_name(r)],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            name_of = rows.namer(results)
            listed = ", ".join(one_line(name_of(r)) for r in matches[:8]) + (", ..." if len(matches) > 8 else "")
            raise UsageError(f"{name!r} matches {len(matches)} submissions. Name one of them: {listed}")
    nearest = difflib.get_close_matches(name, [r.submission for r in results], n=1, cutoff=0)
    hint = f"Did you mean '{one_line(nearest[0])}'?" if nearest else "It has no rows yet."
    raise UsageError(f"the run has no submission {name!r}. {hint}")


def files(run: Run) -> dict[tuple[str, str], Path]:
    """Where each submission was read from, by origin and name. Format 1 does not say."""
    return {e.identity: run.path / e.file.path for e in run.manifest.submissions if e.file}


def at_workload(result: Result, name: str) -> Result:
    """The row as it would be with only that workload. Any part of its name will do if only one has it."""
    workloads = result.each_workload()
    matches = [w for w in workloads if w.workload == name] or [w for w in workloads if name in w.workload]
    if len(matches) != 1:
        listed = one_line("; ".join(w.workload for w in matches or workloads))
        raise UsageError(f"{name!r} matches {units.plural(len(matches), 'workload')}. Name one of: {listed}")
    figures = {field.name: getattr(matches[0], field.name) for field in fields(Outcome)}
    return replace(result, workloads=(matches[0],), **figures)


def print_detail(
    result: Result, console: Console, *, log: str, whole_log: bool, sources: Mapping[str, str], of_a_benchmark: bool
) -> None:
    emit(console, _lines(result, console, log if whole_log else clip(log, _LOG_LIMIT), sources))
    if len(log) > _LOG_LIMIT and not whole_log:
        emit(console, [Text("--log prints all of the log.", "dim")])
    if result.failing_call and not of_a_benchmark:
        emit(console, [Text(), Text("`keval repro` writes a script that repeats the failing call.", "dim")])


def _lines(result: Result, console: Console, log: str, sources: Mapping[str, str]) -> Iterator[Text]:
    width = console.width
    status = rows.status_label(result)
    yield Text.assemble((one_line(result.submission), "bold"), "  ", (status, status_style(result)))
    yield from paragraph(result.reason, width)
    yield Text()
    for label, value in sentences(result):
        yield from paragraph(value, width, first=f"{label:<15}", rest=" " * 15)

    def bullets(items: Sequence[str]) -> list[Text]:
        return [line for item in items for line in paragraph(item, width, first="  - ", rest="    ")]

    sections = {
        "Detail": block(result.detail) if result.detail else [],
        "Workloads": _workloads(result, console),
        "Findings": bullets(result.findings),
        "Warnings": bullets(
            [f"{code}: {text}" for code, text in result.each_notice() if code is not Code.NOT_MEASURED]
        ),
        "Not measured": bullets(rows.unmeasured(result)),
        "Kernels in one call": _kernels(result.kernels, console),
        "Hardware counters": bullets([f"{one_line(k.name, 160)}: {k.figures()}. {k.advice}" for k in result.counters]),
        "The reference's kernels": _kernels(result.ref_kernels, console),
        "Log": block(log) if log.strip() else [],
        **{f"Source of {one_line(name)}": _numbered(text) for name, text in sources.items()},
    }
    for title, lines in sections.items():
        if lines:
            yield from (Text(), Text(title, "bold"), *lines)


def _workloads(result: Result, console: Console) -> list[Text]:
    if not result.workloads:
        return []
    table = [
        (
            w.workload,
            Text(rows.status_label(w), status_style(w)),
            units.duration(w.time_ms),
            units.duration(w.ref_time_ms),
            units.ratio(w.speedup),
            units.ratio_range(w.speedup_low, w.speedup_high),
        )
        for w in result.workloads
    ]
    lines = list(grid(console, ("workload", "status", "time", "reference", "speedup", "95% interval"), table))
    for w in result.workloads:
        if note := w.reason or rows.at_reduced_precision(w):
            lines += paragraph(f"{w.workload}: {note}", console.width, first="  - ", rest="    ", max_lines=4)
    return lines


def _kernels(kernels: Sequence[KernelStat], console: Console) -> list[Text]:
    if not kernels:
        return []
    total = sum(kernel.time_ms for kernel in kernels)
    table = [
        (
            one_line(kernel.name.removeprefix("void "), 160),
            "own" if kernel.own else "library",
            units.count(kernel.launches),
            units.duration(kernel.time_ms),
            units.percent(kernel.time_ms / total if total else None),
        )
        for kernel in sorted(kernels, key=lambda kernel: -kernel.time_ms)
    ]
    return list(grid(console, ("kernel", "from", "launches", "time", "share"), table))


def _numbered(source: str) -> list[Text]:
    return [Text.assemble((f"{number:>5}", "dim"), line) for number, line in enumerate(block(source), 1)]
