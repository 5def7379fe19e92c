"""The fast_p curves as a figure for a paper, with a panel for each level."""

import io
import math
import warnings
from collections.abc import Sequence

import matplotlib
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from kevalcli.core.errors import UsageError
from kevalcli.report import units
from kevalcli.report.scores import wording
from kevalcli.report.scores.score import Score, Scores
from kevalcli.report.scores.scored_row import Counting
from kevalcli.report.text import one_line

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
"""Okabe and Ito's, which readers with a colour deficiency can tell apart, with brown in place of yellow."""
_DASHES: dict[Counting, LineStyleType] = {
    Counting.ALL: "-",
    Counting.OWN_KERNELS: "--",
    Counting.SAME_PRECISION: ":",
    Counting.ROBUST: "-.",
}
_STYLE = {"font.size": 9, "text.parse_math": False, "pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "keval"}
_MARK = "Written by keval score"
_METADATA: dict[str, dict[str, str | None]] = {
    "svg": {"Creator": _MARK, "Date": None},
    "pdf": {"Creator": _MARK, "CreationDate": None},
    "png": {"Software": _MARK},
}
"""With no date, the same scores give the same bytes."""
_WIDEST = (0.05, 100)
"""One absurd speedup must not squeeze every other step into a corner."""


def curves(found: Scores, kind: str) -> tuple[bytes, list[str]]:
    """The file, and notes on it. `kind` is svg, pdf or png."""
    speedups = [s for scored in found.scores for steps in scored.speedups.values() for s in steps]
    if not speedups:
        raise UsageError("no sample 0 passed with a timing, so there is no curve to draw.")
    levels, countings = found.by_level(), [c for c in found.countings() if _has_own_curve(found.scores, c)]
    leaders = [scored.entrant for scored in levels[found.scores[-1].level]]
    if len(leaders) > len(_COLOURS):
        raise UsageError(f"a figure tells {len(_COLOURS)} entrants apart, and here are {len(leaders)}. Use --entrant.")
    colours = dict(zip(leaders, _COLOURS, strict=False))
    span = max(min(*speedups, 0.5) / 1.2, _WIDEST[0]), min(max(*speedups, 2) * 1.2, _WIDEST[1])
    columns = len(levels) if len(levels) < 4 else math.ceil(len(levels) / 2)
    lines = math.ceil(len(levels) / columns)
    illegible = _beyond_the_fonts([one_line(name, 60) for name in leaders])
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type, unused-ignore]
        if illegible:
            warnings.simplefilter("ignore", UserWarning)  # matplotlib warns of each glyph
        figure = Figure(figsize=(1.8 + 2.8 * columns, 0.7 + 2.5 * lines), layout="constrained")
        for index, (level, ranking) in enumerate(levels.items()):
            axes = figure.add_subplot(lines, columns, index + 1, sharey=figure.axes[0] if index else None)
            size = units.plural(ranking[0].problems, "problem")
            axes.set_title(size if list(levels) == [None] else f"{wording.level_name(level)}: {size}")
            _draw(axes, ranking, countings, colours, span)
        figure.axes[0].set_ylim(bottom=0)
        keys = [(Line2D([], [], color=colour), one_line(name, 60)) for name, colour in colours.items()]
        keys += [(Line2D([], [], color="grey", linestyle=_DASHES[c]), c.label) for c in countings if countings[1:]]
        figure.legend(*zip(*keys, strict=True), loc="outside lower center", ncols=2 * columns, frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=200, bbox_inches="tight", metadata=_METADATA[kind])
    note = f"The figure's font lacks characters of {units.first_few(illegible)}. Rename with --name NAME=GLOB."
    return file.getvalue(), [note] if illegible and kind != "svg" else []  # an SVG's viewer has fonts of its own


def _beyond_the_fonts(names: Sequence[str]) -> list[str]:
    families = (font_manager.FontProperties(family=[family]) for family in matplotlib.rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    return [name for name in names if not all(any(font.get_char_index(ord(c)) for font in fonts) for c in name)]


def _has_own_curve(scores: Sequence[Score], counting: Counting) -> bool:
    """A curve that lies under that of all passes would only be a line in the legend."""
    differs = (scored.speedups.get(counting) != scored.speedups.get(Counting.ALL) for scored in scores)
    return counting is Counting.ALL or any(differs)


def _draw(
    axes: Axes,
    ranking: Sequence[Score],
    countings: Sequence[Counting],
    colours: dict[str, str],
    span: tuple[float, float],
) -> None:
    for rank, scored in reversed(list(enumerate(ranking))):
        width = 1.2 + 1.8 * rank / max(len(ranking) - 1, 3)  # so that a curve shows around one that lies on it
        for counting in countings:
            statistics = scored.under(counting)
            if statistics is None or statistics.fast_p["1"] is None:
                continue
            steps = scored.speedups[counting]
            at = [span[0], *(s for s in steps if span[0] < s < span[1]), span[1]]
            shares = [sum(s > p for s in steps) / scored.problems for p in at]
            colour, dashes = colours[scored.entrant], _DASHES[counting]
            axes.step(at, shares, where="post", color=colour, linestyle=dashes, linewidth=width)
    axes.axvline(1, color="grey", linewidth=0.6)
    axes.set(xscale="log", xlim=span, xlabel="p, speedup over the reference", ylabel="fast_p, share of problems")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span[1] / span[0] < 300 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
