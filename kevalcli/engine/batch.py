"""One `keval eval`: find the files, evaluate those that have no row yet, and store each row as it comes."""

import importlib
import threading
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from kevalcli.core.settings import Settings
from kevalcli.engine.engine import Engine
from kevalcli.engine.in_flight import as_finished
from kevalcli.engine.workers import hidden_paths_and_packages
from kevalcli.intake import discover
from kevalcli.report.progress import Progress
from kevalcli.report.terminal import emit
from kevalcli.report.text import one_line
from kevalcli.report.units import plural
from kevalcli.store import Run, RunWriter, load_run


def run_batch(paths: Sequence[Path], settings: Settings, console: Console) -> Run:
    found = discover(paths, settings)
    settings, out = found.settings, Path(settings.out)
    names_repeat = len({submission.name for submission in found.submissions}) < len(found.submissions)
    with (
        Engine(
            settings,
            [*found.paths, *hidden_paths_and_packages(settings)],
            lambda text: emit(console, [Text(one_line(text), "dim")]),
        ) as engine,
        RunWriter(out, settings, engine.machine, found.problems, found.submissions, found.paths) as run,
        Progress(len(found.submissions), len(run.kept), console, names_origins=names_repeat) as progress,
    ):
        for note in (*found.notes, *run.notes):
            progress.note(note)
        if run.kept:
            progress.note(f"Kept {plural(len(run.kept), 'row')} of an earlier run; --fresh evaluates all again.")
        if run.pending:  # for the tables, while there is nothing to do but wait
            threading.Thread(target=importlib.import_module, args=("pyarrow.parquet",)).start()
        for submission, result in as_finished((submission, engine.submit(submission)) for submission in run.pending):
            run.append(submission, result)
            progress.advance(result)
    return load_run(out, details=False)
