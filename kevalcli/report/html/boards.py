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
        metrics = scored.under(counting)
        yield (
            scored,
            {
                "entrant": one_line(scored.entrant),
                "rank": ranks.setdefault(metrics.merit(), place) if metrics else None,
                "figures": _figures(metrics) if metrics else {},
                "speedups": scored.speedups.get(counting, []),
                "missing": scored.missing,
                "unjudged": scored.machine_faults,
            },
        )


def _figures(metrics: Statistics) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": e.value, "low": e.low, "high": e.high}
        | {"text": wording.value(name, e), "interval": wording.interval(name, e)}
        for name, e in metrics.named().items()
        if e
    }


def _lead(pair: Lead | None) -> dict[str, Any] | None:
    if pair is None or (estimate := pair.difference.fast_p["1"]) is None:
        return None
    return {
        "value": estimate.value,
        "text": f"{wording.value('fast_1', estimate, signed=True)}, {wording.clearness('fast_1', estimate)}",
        "interval": wording.interval("fast_1", estimate, signed=True),
    }
