"""A run as a GitHub-flavoured Markdown table."""

from collections.abc import Iterator, Sequence

from kevalcli.core.result import Outcome, Result
from kevalcli.report import rows, units
from kevalcli.report.gate import Check, Grade, verdict
from kevalcli.report.text import markdown_code

# GitHub drops a step's summary that is over 1 MiB.
_SUMMARY_BYTES = 900_000
_HEADER = [
    "| submission | status | time | speedup | 95% interval | launches | energy | note |",
    "| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |",
]


def results_markdown(results: Sequence[Result], device: str) -> str:
    name_of = rows.namer(results)
    table = []
    for r in rows.in_order(results):
        table += [
            _row(name_of(r), r, r.reason),
            *(_row(rows.at(name_of(r), w.workload), w, w.reason) for w in r.workloads),
        ]
    title = f"**{rows.summary(results)}** on {markdown_code(device)} {rows.about_backward(results)}".rstrip()
    return "\n".join([title, "", *_HEADER, *table, ""])


def gate_markdown(checks: Sequence[Check], device: str, notes: Sequence[str]) -> str:
    """The worst rows come first, so that a cut loses only the dullest."""
    backward = rows.about_backward([check.result for check in checks if check.result])
    lines = [f"### {verdict(checks)}", "", f"On {markdown_code(device)}. {backward}".rstrip(), ""]
    lines += [line for note in notes for line in (markdown_code(note, 1000), "")]
    lines += ["| gate " + _HEADER[0], "| --- " + _HEADER[1]]
    size = 0
    for index, check in enumerate(sorted(checks, key=lambda c: list(Grade).index(c.grade))):
        row = "\n".join(_check_rows(check))
        size += len(row.encode()) + 1
        if size > _SUMMARY_BYTES:
            lines += ["", f"{units.plural(len(checks) - index, 'more row')} did not fit."]
            break
        lines.append(row)
    return "\n".join([*lines, "", ""])


def _check_rows(check: Check) -> Iterator[str]:
    """The row, and below it each workload that the gate has something against."""
    result = check.result
    outcomes: dict[str, Outcome | None] = {**dict(rows.parts(result) if result else ()), "": result}
    for name in dict.fromkeys(("", *(objection.workload for objection in check.objections))):
        part = Check(name, tuple(one._replace(workload="") for one in check.objections if one.workload == name))
        grade = part.grade if name else check.grade
        note = part.message or (rows.about_workloads(result) if result else "")
        label = f"**{grade}**" if grade.fails else grade
        yield f"| {label} {_row(rows.at(check.name, name), outcomes.get(name), note)}"


def _row(name: str, result: Outcome | None, note: str) -> str:
    cells = [""] * 6
    if result:
        fragility = rows.fragility(result) if rows.is_fragile_pass(result) else ""
        notes = [note, rows.at_reduced_precision(result), fragility]
        note = "; ".join(filter(None, [*notes, *(rows.own_warnings(result) if result.correct else ())]))
        cells[0] = rows.status_label(result)
    if result and result.status.measured:
        cells[1:] = [
            units.duration(result.time_ms),
            units.ratio(result.speedup),
            units.ratio_range(result.speedup_low, result.speedup_high),
            units.count(result.launches),
            units.energy(result.energy_mj),
        ]
    return "| " + " | ".join([markdown_code(name), *cells, markdown_code(note)]) + " |"
