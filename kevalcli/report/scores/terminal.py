"""Scores on a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from kevalcli.report import units
from kevalcli.report.scores import wording
from kevalcli.report.scores.benchmarks import BenchmarkScore
from kevalcli.report.scores.score import Lead, Score, Scores, Statistics
from kevalcli.report.scores.scored_row import Counting
from kevalcli.report.terminal import emit, grid, paragraph
from kevalcli.report.text import one_line


def print_scores(found: Scores, notes: Sequence[str], console: Console, *, full: bool) -> None:
    lines: list[Text] = []
    levels, countings = found.by_level(), found.countings()
    for level, ranking in levels.items():
        size = units.plural(ranking[0].problems, "problem")
        lines.append(Text(size if list(levels) == [None] else f"{wording.level_name(level)}: {size}", "bold"))
        differences = [d for d in found.differences if d.level == level and d.counting in countings]
        if full or len(ranking) == 1:
            lines += [line for scored in ranking for line in _in_full(scored, countings, console)]
            lines += [line for difference in differences for line in _difference_in_full(difference, console)]
            continue
        lines += [*_ranking(ranking, countings, console), Text()]
        if level == found.scores[-1].level:
            lines += _listed("Differences on the same problems", [_lead(d) for d in differences], console)
            failures = [f"{scored.entrant}: {wording.failures(scored)}" for scored in ranking if scored.failure_kinds]
            lines += _listed("Failures", failures, console)
    for title, group in groupby(found.benchmarks, wording.benchmark_title):
        lines += [*paragraph(title, console.width, "bold"), *_of_benchmark(list(group), console, full), Text()]
    if not full and len({scored.entrant for scored in found.scores}) > 1:
        notes = [*notes, "--full adds every threshold, pass@k and interval."]
    emit(console, [*lines, *(line for note in notes for line in paragraph(note, console.width, rest="  "))])


def _of_benchmark(scores: Sequence[BenchmarkScore], console: Console, full: bool) -> Iterator[Text]:
    """Where a benchmark has a mean, each problem is shown only in full."""
    shown = [one for one in scores if full or not one.problem] or scores
    return grid(console, ("problem", "entrant", scores[0].score), map(wording.benchmark_cells, shown))


def _ranking(ranking: Sequence[Score], countings: Sequence[Counting], console: Console) -> Iterator[Text]:
    """A line for each entrant, and one below it for each further way to count."""
    header = ["entrant", "correct", "fast_1", "95% interval", "geomean", "missing", "unjudged"]
    table: list[list[str | Text]] = []
    for scored in ranking:
        counts = (units.count(scored.missing), units.count(scored.machine_faults))
        table.append([scored.entrant, *_headline(scored.scores), *counts])
        table += [[Text(f"  {c.label}", "dim"), *_headline(scored.under(c)), "", ""] for c in countings[1:]]
    shown = [index for index in range(len(header)) if index < 5 or any(row[index] not in ("0", "") for row in table)]
    yield from grid(console, [header[i] for i in shown], ([row[i] for i in shown] for row in table))


def _headline(statistics: Statistics | None) -> list[str]:
    figures = statistics.named() if statistics else {}
    correct, fast, geomean = (wording.value(name, figures.get(name)) for name in ("fast_0", "fast_1", "geomean"))
    return [correct, fast, wording.interval("fast_1", figures.get("fast_1")), geomean]


def _lead(lead: Lead) -> str:
    """Of fast_1, or of fast_0 where nothing was timed."""
    figures = lead.difference.named()
    name = "fast_1" if figures["fast_1"] else "fast_0"
    figure = wording.with_interval(name, figures[name], signed=True)
    return f"{_pair(lead)}: {name} {figure}, {wording.clearness(name, figures[name])}"


def _pair(lead: Lead) -> str:
    return f"{lead.entrant} minus {lead.versus}" + ("" if lead.counting is Counting.ALL else f", {lead.counting.label}")


def _listed(title: str, items: Sequence[str], console: Console) -> list[Text]:
    lines = [line for item in items for line in paragraph(item, console.width, rest="  ")]
    return [Text(title, "bold"), *lines, Text()] if items else []


def _in_full(scored: Score, countings: Sequence[Counting], console: Console) -> Iterator[Text]:
    counts = {"correct": scored.correct, "missing": scored.missing, "unjudged": scored.machine_faults}
    about = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number or what == "correct")
    yield Text.assemble((one_line(scored.entrant), "bold"), f": {about}")
    columns: Mapping[str, Statistics | None] = {counting.label: scored.under(counting) for counting in countings}
    table = [
        [
            name,
            *(
                wording.with_interval(name, statistics.named()[name] if statistics else None)
                for statistics in columns.values()
            ),
        ]
        for name in scored.scores.named()
    ]
    yield from grid(console, ("score (95%)", *columns), table)
    if scored.failure_kinds:
        yield from paragraph(f"Failures: {wording.failures(scored)}", console.width, rest="  ")
    yield Text()


def _difference_in_full(lead: Lead, console: Console) -> Iterator[Text]:
    yield Text(one_line(_pair(lead)), "bold")
    table = [
        [name, wording.value(name, e, signed=True), wording.interval(name, e, signed=True), wording.clearness(name, e)]
        for name, e in lead.difference.named().items()
        if e
    ]
    yield from grid(console, ("score", "difference", "95% interval", ""), table)
    if lead.both_timed:
        yield Text(f"geomean is a ratio, over the {units.plural(lead.both_timed, 'problem')} that both solved.", "dim")
    yield Text()
