"""The rankings as the page's script is given them: one for each level and way to count, already in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from kevalcli.report.scores import wording
from kevalcli.report.scores.score import Lead, Score, Scores, Statistics, ranked
from kevalcli.report.scores.scored_row import Counting
from kevalcli.report.text import one_line


def boards(found: Scores) -> list[dict[str, Any]]:
    countings = found.countings()
    leads = {(d.level, d.counting, d.entrant): d for d in found.differences}
    return [
        {
            "level": level,
            "name": wording.level_name(level),
            "problems": ranking[0].problems,
            "rankings": {
                counting: [
                    standing | {"lead": _lead(leads.get((level, counting, scored.entrant)))}
                    for scored, standing in _standings(ranking, counting)
                ]
                for counting in countings
            },
        }
        for level, ranking in found.by_level().items()
    ]


def _standings(ranking: Sequence[Score], counting: Counting) -> Iterator[tuple[Score, dict[str, Any]]]:
    """Entrants of equal merit share a rank."""
    ranks: dict[tuple[float, ...], int] = {}
    for place, scored in enumerate(ranked(ranking, counting), 1):
        statistics = scored.under(counting)
        yield (
            scored,
            {
                "entrant": one_line(scored.entrant),
                "rank": ranks.setdefault(statistics.merit(), place) if statistics else None,
                "figures": _figures(statistics) if statistics else {},
                "speedups": scored.speedups.get(counting, []),
                "missing": scored.missing,
                "unjudged": scored.machine_faults,
            },
        )


def _figures(statistics: Statistics) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": e.value, "low": e.low, "high": e.high}
        | {"text": wording.value(name, e), "interval": wording.interval(name, e)}
        for name, e in statistics.named().items()
        if e
    }


def _lead(lead: Lead | None) -> dict[str, Any] | None:
    if lead is None or (statistic := lead.difference.fast_p["1"]) is None:
        return None
    return {
        "value": statistic.value,
        "text": f"{wording.value('fast_1', statistic, signed=True)}, {wording.clearness('fast_1', statistic)}",
        "interval": wording.interval("fast_1", statistic, signed=True),
    }
