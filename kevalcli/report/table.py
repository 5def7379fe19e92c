"""The table that ends a run.

It is laid out here and not by rich's Table, because a reason has to span the columns to be readable in 80 of them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from kevalcli.core.notices import NOT_MEASURED
from kevalcli.core.result import Result
from kevalcli.report import rows, units
from kevalcli.report.terminal import emit, paragraph, status_style
from kevalcli.report.text import one_line

_FIGURES = ("time", "speedup", "95% interval", "launches", "energy")
_STATUS = "status"
_INDENT = "  "
_MIN_NAME = 16
_MAX_WARNINGS = 3


def print_table(results: Sequence[Result], console: Console) -> None:
    emit(console, [*_body(results, console.width), *_footer(results, console.width)])


@dataclass(frozen=True)
class _Widths:
    width: int
    name: int
    gap: int
    status: int
    figures: dict[str, int]

    @classmethod
    def fit(cls, width: int, names: Sequence[str], status: int, figures: Sequence[dict[str, str]]) -> "_Widths":
        """Drop the interval, then narrow the gaps, and only then give long names a line of their own."""
        longest = max(map(cell_len, ("submission", *names)))
        widths = {title: max(len(row.get(title, "")) for row in figures) for title in _FIGURES}
        full = {title: max(size, len(title)) for title, size in widths.items() if size}
        short = {title: size for title, size in full.items() if title != "95% interval"}

        def room(gap: int, columns: dict[str, int]) -> int:
            return width - sum(gap + size for size in (status, *columns.values()))

        for gap, columns in ((2, full), (2, short), (1, short)):
            if longest <= room(gap, columns):
                return cls(width, longest, gap, status, columns)
        return cls(width, max(room(1, short), _MIN_NAME), 1, status, short)

    def lines(self, name: Text, status: Text, figures: dict[str, str], style: str = "") -> Iterator[Text]:
        space = " " * self.gap
        cells = "".join(space + figures.get(title, "").rjust(size) for title, size in self.figures.items()).rstrip()
        rest = Text.assemble(space, status, " " * (self.status - len(status)), (cells, style))
        if name.cell_len > self.name:
            yield from (Text(part, name.style) for part in chop_cells(name.plain, self.width))
            name = Text()
        if name or rest.plain.strip():
            indent = min(self.name, self.width - rest.cell_len)
            yield Text.assemble(name, " " * (indent - name.cell_len), rest)

    def note(self, text: str, style: str, max_lines: int) -> list[Text]:
        return paragraph(text, self.width, style, first=_INDENT * 2, rest=_INDENT * 3, max_lines=max_lines)


def _body(results: Sequence[Result], width: int) -> Iterator[Text]:
    if not results:
        return
    name_of = rows.namer(results)

    def label(result: Result) -> str:
        return _INDENT + one_line(name_of(result).removeprefix(f"{result.problem}/"))

    groups = [
        (one_line(rows.problem_name(*problem)), list(group))
        for problem, group in groupby(rows.in_order(results), key=lambda r: (r.problem, r.level))
    ]
    figures = [*map(_figures, results), *(_reference(group) for _, group in groups)]
    status_width = max([len(_STATUS), *(len(r.status) for r in results if r.status.measured)])
    layout = _Widths.fit(width, [*map(label, results), *(title[:32] for title, _ in groups)], status_width, figures)

    yield from layout.lines(Text("submission", "bold"), Text(_STATUS, "bold"), {t: t for t in _FIGURES}, "bold")
    for title, group in groups:
        reference = _reference(group)
        yield from layout.lines(Text(title, "bold"), Text("ref" if reference else "", "dim"), reference, "dim")
        shared = [w for w in rows.own_warnings(group[0]) if len(group) > 1 and all(w in r.warnings for r in group)]
        for warning in shared:
            yield from layout.note(f"warning, for each file: {warning}", "dim", 3)
        for result in group:
            status = Text(
                f"{result.status}*" if rows.is_fragile_pass(result) else str(result.status), status_style(result)
            )
            yield from layout.lines(Text(label(result)), status, _figures(result))
            yield from _notes(result, shared, layout)
    yield Text()


def _figures(result: Result) -> dict[str, str]:
    if not result.status.measured:
        return {}
    return {
        "time": units.duration(result.time_ms),
        "speedup": units.ratio(result.speedup),
        "95% interval": units.ratio_range(result.speedup_low, result.speedup_high),
        "launches": units.count(result.launches),
        "energy": units.energy(result.energy_mj),
    }


def _reference(group: Sequence[Result]) -> dict[str, str]:
    for result in group:
        if result.ref_time_ms is not None:
            return {
                "time": units.duration(result.ref_time_ms),
                "launches": units.count(result.ref_launches),
                "energy": units.energy(result.ref_energy_mj),
            }
    return {}


def _notes(result: Result, shared: Sequence[str], layout: _Widths) -> Iterator[Text]:
    if not result.correct:
        yield from layout.note(result.reason, "", 4)
    if rows.is_fragile_pass(result):
        yield from layout.note(f"* fragile: {rows.fragility(result)}", "yellow", 2)
    for note in (rows.about_workloads(result), rows.at_reduced_precision(result)):
        yield from layout.note(note, "dim", 3)
    for kernel in result.counters[:1]:
        yield from layout.note(f"{one_line(kernel.name, 60)}: {kernel.advice}", "", 3)
    warnings = [warning for warning in rows.own_warnings(result) if warning not in shared]
    for warning in warnings[:_MAX_WARNINGS]:
        yield from layout.note(f"warning: {warning}", "dim", 2)
    if len(warnings) > _MAX_WARNINGS:
        yield from layout.note(f"and {len(warnings) - _MAX_WARNINGS} more; `keval show` lists them", "dim", 1)


def _footer(results: Sequence[Result], width: int) -> Iterator[Text]:
    reasons = Counter(reason for result in results for reason in rows.unmeasured(result))
    for reason, number in reasons.most_common(_MAX_WARNINGS):
        text = f"{NOT_MEASURED}{reason} ({units.plural(number, 'row')})"
        yield from paragraph(text, width, "dim", rest=_INDENT, max_lines=2)
    if len(reasons) > _MAX_WARNINGS:
        yield Text("The warnings column explains the other empty figures.", "dim")
    yield from paragraph(rows.about_backward(results), width, "dim", rest=_INDENT)
    yield from paragraph(rows.summary(results), width, "bold", rest=_INDENT)
