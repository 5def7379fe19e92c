"""Puts the template, its style, its scripts and the data into one file."""

import base64
import hashlib
from collections.abc import Iterator
from importlib import resources

import jinja2

from kevalcli.core.version import __version__
from kevalcli.report.field import Field
from kevalcli.report.html.blocks import BLOCK, packed, packing
from kevalcli.report.html.boards import boards
from kevalcli.report.html.data import PageRows
from kevalcli.report.scores import wording
from kevalcli.report.scores.notes import notes
from kevalcli.report.scores.score import score
from kevalcli.report.scores.scored_row import ScoredRow
from kevalcli.report.selection import run_names
from kevalcli.report.text import one_line

_SCRIPTS = ("dom.js", "plot.js", "charts.js", "tables.js", "detail.js", "address.js", "view.js", "main.js")


def page(field: Field, title: str, *, with_sources: bool, min_own_share: float) -> Iterator[str]:
    """The page's text, in pieces."""
    rows, scored_rows = PageRows(with_sources=with_sources), []
    numbered = [(run, result, rows.numbers(result)) for run, result in field.rows()]
    with packing(numbered, with_sources=with_sources) as coming:
        for _, result, _ in numbered:
            scored_rows.append(ScoredRow.of(result, min_own_share))
            rows.add(result, scored_rows[-1])
        found = score(scored_rows, field.chosen.problems)
        blocks = list(coming)
    overview = {
        "block": BLOCK,
        "boards": boards(found),
        "countings": {counting: counting.label for counting in found.countings()},
        "workloads": rows.workloads,
        "rows": rows.table,
    }
    script = "\n".join(map(_asset, _SCRIPTS))
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(_asset("page.html"))
    return template.generate(
        title=one_line(title),
        devices=sorted({one_line(run.machine.device) for run in field.runs}),
        date=max(run.manifest.started for run in field.runs)[:10],
        runs=[
            (one_line(name), run.manifest.started, run.machine, run.settings)
            for name, run in zip(run_names(field.runs), field.runs, strict=True)
        ],
        with_sources=with_sources,
        notes=[one_line(note) for note in notes(field, scored_rows, found.scores)],
        meanings=[wording.meaning(counting, min_own_share) for counting in found.countings()[1:]],
        version=__version__,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        overview=packed(overview),
        blocks=blocks,
    )


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
