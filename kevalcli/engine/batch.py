"""One `keval eval`: find the files, evaluate those that have no row yet, and store each row as it comes."""

import queue
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from rich.console import Console

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.engine.flow import IN_FLIGHT, Flow
from kevalcli.engine.sites import open_site, sandbox_note
from kevalcli.intake import discover
from kevalcli.report.progress import Progress
from kevalcli.report.units import plural
from kevalcli.store import RunWriter, read_run


def run_batch(paths: Sequence[Path], settings: Settings, console: Console) -> list[Result]:
    found = discover(paths, settings)
    out = Path(settings.out)
    with open_site(settings) as site:
        notes = [*found.notes, *filter(None, [sandbox_note(site.machine, settings)])]
        with (
            RunWriter(out, settings, site.machine, found.problems, found.submissions) as run,
            Progress(len(found.submissions), len(run.kept), console) as progress,
        ):
            for note in notes:
                progress.note(note)
            if run.kept:
                progress.note(f"Kept {plural(len(run.kept), 'row')} of an earlier run; --fresh evaluates all again.")
            if run.pending:
                with site.pipeline([*found.paths, out], progress.note) as pipeline:
                    _evaluate(pipeline, run, progress)
    return read_run(out).results


def _evaluate(pipeline: Flow, run: RunWriter, progress: Progress) -> None:
    finished: queue.SimpleQueue[tuple[Submission, Future[Result]]] = queue.SimpleQueue()

    def store_next() -> None:
        submission, future = finished.get()
        run.append(submission, future.result())
        progress.advance(future.result())

    in_flight = 0
    for submission in run.pending:
        pipeline.submit(submission).add_done_callback(lambda future, s=submission: finished.put((s, future)))  # type: ignore[misc]
        in_flight += 1
        while in_flight >= IN_FLIGHT or not finished.empty():
            store_next()
            in_flight -= 1
    for _ in range(in_flight):
        store_next()
