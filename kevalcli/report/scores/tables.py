"""Scores as tables for a paper or a spreadsheet: Markdown, LaTeX and CSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kevalcli.report import units
from kevalcli.report.scores import wording
from kevalcli.report.scores.score import Scores, Statistics
from kevalcli.report.scores.scored_row import Counting
from kevalcli.report.text import markdown_code, one_line

CSV_COLUMNS = ("level", "entrant", "versus", "counting", "score", "value", "low", "high", "problems", "problem")

_FIGURES_ACROSS = 4
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_HARMLESS = re.compile(r"[A-Za-z0-9]+(?:(?:[ _-]|\.(?=\d))[A-Za-z0-9]+)*")
"""Text that no Markdown renderer makes anything of, and that needs no code span."""


class PaperTable(NamedTuple):
    caption: str
    labels: list[str]
    figures: list[str]
    """The titles of the columns that hold figures. Those that hold names, `labels`, come first."""
    rows: list[tuple[list[str], list[str]]]


def tables(found: Scores, asked_for: Sequence[str], meanings: Sequence[str]) -> list[PaperTable]:
    """The scores, the differences and the failures. `asked_for` adds to the usual figures."""
    if not found.scores:
        return []
    countings, levels = found.countings(), found.by_level()
    names = _figure_names(found, asked_for)

    def labels(level: str, counting: str, *who: str) -> list[str]:
        return [level] * (len(levels) > 1) + list(who) + [counting] * (len(countings) > 1)

    def figures(statistics: Statistics | None, signed: bool) -> list[str]:
        named = statistics.named() if statistics else {}
        return [wording.with_interval(name, named.get(name), signed) for name in names]

    sizes = ", ".join(
        units.plural(e[0].problems, "problem") + f" ({wording.level_name(n).lower()})" * (n is not None)
        for n, e in levels.items()
    )
    scores = PaperTable(
        " ".join([f"Scores, with 95% intervals, over {sizes}.", *meanings]),
        labels("Level", "Passes", "Entrant"),
        names,
        [
            (labels(wording.level_name(scored.level), c.label, scored.entrant), figures(scored.under(c), False))
            for scored in found.scores
            for c in countings
        ],
    )
    differences = PaperTable(
        "Differences on the same problems, with 95% intervals. geomean is a ratio, over the problems that both solved.",
        labels("Level", "Passes", "Entrant", "Minus"),
        names,
        [
            (labels(wording.level_name(d.level), d.counting.label, d.entrant, d.versus), figures(d.difference, True))
            for d in found.differences
            if d.counting in countings
        ],
    )
    return [table for table in (scores, differences, *_of_benchmarks(found), _failures(found)) if table.rows]


def _figure_names(found: Scores, asked_for: Sequence[str]) -> list[str]:
    """A paper's page has room for about five. pass@k is the highest that every entrant has."""
    first = found.scores[0].scores
    shared = [k for k in first.pass_at_k if k != "1" and all(scored.scores.pass_at_k[k] for scored in found.scores)]
    wanted = {"fast_0", "fast_1", "geomean", *asked_for, *(f"pass@{k}" for k in shared[-1:])}
    return [name for name in first.named() if name in wanted]


def _of_benchmarks(found: Scores) -> Iterator[PaperTable]:
    for title, group in groupby(found.benchmarks, wording.benchmark_title):
        rows = [([problem, entrant], [figure]) for problem, entrant, figure in map(wording.benchmark_cells, group)]
        yield PaperTable(title, ["Problem", "Entrant"], ["Score"], rows)


def _failures(found: Scores) -> PaperTable:
    ranking = found.by_level()[found.scores[-1].level]
    totals = sum((Counter(scored.failure_kinds) for scored in ranking), Counter[str]())
    rows = [
        ([kind, scored.entrant], [f"{scored.failure_kinds[kind]:,}"])
        for kind, _ in totals.most_common()
        for scored in ranking
        if kind in scored.failure_kinds
    ]
    return PaperTable("Failures by kind, over all samples.", ["Kind", "Entrant"], ["Files"], rows)


def markdown(found: Sequence[PaperTable], notes: Sequence[str]) -> str:
    def text(label: str) -> str:
        return label if _HARMLESS.fullmatch(label) and not re.search("[0-9a-f]{7}", label) else markdown_code(label)

    lines = ["<!-- Written by keval score. -->"]
    for table in found:
        rule = ["---"] * len(table.labels) + ["---:"] * len(table.figures)
        cells = [
            table.labels + table.figures,
            rule,
            *([*map(text, labels), *figures] for labels, figures in table.rows),
        ]
        lines += [table.caption, "", *(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join([*lines, *(f"- {markdown_code(note, 1000)}" for note in notes), ""])


def latex(found: Sequence[PaperTable], notes: Sequence[str]) -> str:
    def text(words: str) -> str:
        return one_line(words).translate(_LATEX).replace("--", "-{}-").replace("::", "{:}:")

    def figure(cell: str) -> str:
        cell = re.sub(r"(?<=\d)-(?=\d)", "--", cell).replace("x", r"$\times$")
        cell = re.sub(r"(?<![\d-])([+-])(?=\d)", r"$\1$", cell)
        # Beside their values, the intervals would make a table wider than a page.
        return re.sub(
            r"(.*) (\(.*\))", r"\\begin{tabular}[t]{@{}r@{}}\1 \\\\[-3pt] \\scriptsize \2\\end{tabular}", cell
        )

    lines = [
        r"% Written by keval score. Needs \usepackage{booktabs,graphicx}.",
        *(f"% {one_line(note)}" for note in notes),
    ]
    for table in (part for whole in found for part in _page_wide(whole)):
        titles = [re.sub(r"^fast\\_(.*)", r"fast$_{\1}$", text(title)) for title in table.labels + table.figures]
        lines += ["", r"\begin{table}", r"\centering\small", rf"\caption{{{text(table.caption)}}}"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.figures)}}}", r"\toprule"]
        lines += [" & ".join(titles) + r" \\", r"\midrule"]
        lines += [" & ".join([*map(text, labels), *map(figure, cells)]) + r" \\" for labels, cells in table.rows]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join([*lines, ""])


def _page_wide(table: PaperTable) -> Iterator[PaperTable]:
    """The table in parts with few enough columns that they stay legible when they are shrunk to fit."""
    for start in range(0, len(table.figures), _FIGURES_ACROSS):
        part = slice(start, start + _FIGURES_ACROSS)
        rows = [(labels, cells[part]) for labels, cells in table.rows]
        yield PaperTable("Continued. " * bool(start) + table.caption, table.labels, table.figures[part], rows)


def csv_rows(found: Scores) -> Iterator[tuple[object, ...]]:
    """One figure a row, unrounded. A difference has a `versus`, and a benchmark's own score names it as `counting`."""

    def each(statistics: Statistics | None) -> Iterator[tuple[object, ...]]:
        for name, e in (statistics.named() if statistics else {}).items():
            yield (name, e.value, e.low, e.high) if e else (name, None, None, None)

    for scored in found.scores:
        who = (scored.level, one_line(scored.entrant), "")
        for counting in Counting:
            yield from ((*who, counting.label, *figure, scored.problems, "") for figure in each(scored.under(counting)))
        for kind, number in scored.failure_kinds.items():
            yield (*who, "", f"failures_{kind}", number, None, None, scored.problems, "")
    sizes = {scored.level: scored.problems for scored in found.scores}
    for d in found.differences:
        for figure in each(d.difference):
            problems = d.both_timed if figure[0] == "geomean" else sizes[d.level]
            yield (d.level, one_line(d.entrant), one_line(d.versus), d.counting.label, *figure, problems, "")
    for one in found.benchmarks:
        figure = (one.score, one.value, None, None)
        yield (None, one_line(one.entrant), "", one.benchmark, *figure, one.problems, one_line(one.problem))
