"""A comparison of two runs, on a terminal and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from kevalcli.core.result import Outcome
from kevalcli.report import rows, units
from kevalcli.report.compare import Comparison, WorkloadComparison
from kevalcli.report.slowdown import Change
from kevalcli.report.terminal import emit, grid, paragraph
from kevalcli.report.text import one_line

_STYLES = {
    Change.BROKEN: "red",
    Change.SLOWER: "red",
    Change.INCONCLUSIVE: "yellow",
    Change.FASTER: "green",
    Change.FIXED: "green",
}
_EXPLAINED = (Change.BROKEN, Change.INCONCLUSIVE, Change.SAME)


def print_comparison(comparisons: Sequence[Comparison], notes: Sequence[str], console: Console) -> None:
    ordered = sorted(comparisons, key=lambda c: list(Change).index(c.change))
    table = []
    for c in ordered:
        table.append(_line(Text(one_line(c.name)), c))
        table += [_line(Text(f"  {one_line(w.name)}"), w) for w in c.workloads]
    counts = Counter(c.change for c in ordered)
    small = any(
        w.change is Change.SAME and not w.why and w.gain and w.gain.excludes_one for c in ordered for w in c.parts()
    )
    all_notes = [
        *(
            f"{rows.at(c.name, w.name)}: {w.why}"
            for c in ordered
            for w in c.parts()
            if w.why and w.change in _EXPLAINED
        ),
        *(["* a fragile pass"] if any(r and rows.is_fragile_pass(r) for c in ordered for r in (c.old, c.new)) else []),
        *(["A change within --margin counts as the same."] if small else []),
        *notes,
    ]
    total = units.plural(len(ordered), "submission") + ": " + ", ".join(f"{n:,} {c}" for c, n in counts.items())
    emit(
        console,
        [
            *grid(console, ("submission", "change", "old", "new", "old / new"), table),
            Text(),
            *(line for note in all_notes for line in paragraph(note, console.width, rest="  ", max_lines=4)),
            *paragraph(total, console.width, "bold", rest="  "),
        ],
    )


def _line(name: Text, c: Comparison | WorkloadComparison) -> list[str | Text]:
    gain = f"{units.ratio(c.gain.value)} ({units.ratio_range(c.gain.low, c.gain.high)})" if c.gain else ""
    return [name, Text(c.change, _STYLES.get(c.change, "")), _cell(c.old), _cell(c.new), gain]


def _cell(result: Outcome | None) -> str:
    if result is None:
        return ""
    if not result.correct:
        return "-" if result.status.machine_fault else "fragile" if result.status.measured else "failed"
    return (units.duration(result.time_ms) or "ok") + ("*" if rows.is_fragile_pass(result) else "")


def comparison_record(c: Comparison) -> dict[str, Any]:
    workloads = [{"workload": w.name, **_record(w)} for w in c.workloads]
    return {"submission": c.name, **_record(c), "renamed_from": c.renamed_from or None, "workloads": workloads}


def _record(c: Comparison | WorkloadComparison) -> dict[str, Any]:
    def side(result: Outcome | None) -> dict[str, Any] | None:
        names = ("status", "robust", "time_ms", "time_low_ms", "time_high_ms", "speedup", "reduced_speedup", "notices")
        return {name: getattr(result, name) for name in names} if result else None

    return {"change": c.change, "why": c.why, "gain": c.gain, "old": side(c.old), "new": side(c.new)}
