"""`keval eval --watch`: keep the engine warm, and evaluate what is saved."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission, digest
from kevalcli.engine.engine import Engine
from kevalcli.engine.judges import changed_since
from kevalcli.engine.saves import Saves, folders_in
from kevalcli.engine.workers import hidden_paths_and_packages
from kevalcli.intake import Found, discover
from kevalcli.report.watch import WatchReport
from kevalcli.store import RunWriter


def watch(paths: Sequence[Path], settings: Settings, console: Console) -> NoReturn:
    """Ends only with an exception, as from Ctrl-C. The run folder is up to date whenever nothing is being evaluated."""
    if settings.gate:
        raise UsageError("--watch never finishes, so it cannot be a --gate. Leave one of them out")
    found, report = discover(paths, settings), WatchReport(console)
    with (
        Engine(found.settings, [*found.paths, *hidden_paths_and_packages(settings)], report.note) as engine,
        contextlib.closing(_Watcher(engine, report)) as watching,
    ):
        engine.start()
        for note in (*found.notes, "Watching for changes. Ctrl-C stops it."):
            report.note(note)
        watching.evaluate(found)
        while True:
            watching.wait_for_save()
            try:
                watching.evaluate(discover(paths, dataclasses.replace(settings, fresh=False)))
            except UsageError as error:  # such as a file that is gone for now
                report.note(str(error))


@dataclasses.dataclass
class _Started:
    submission: Submission
    future: "Future[Result]"
    when_ns: int
    shown: bool = False

    def is_outdated(self) -> bool:
        """Asked where the run folder lacks its row. A machine's fault waits until one of its files is saved."""
        if not self.shown:
            return False
        result = self.future.result()
        files = [*filter(None, [self.submission.path]), *filter(os.path.exists, result.problem_files)]
        return not result.status.machine_fault or changed_since(files, self.when_ns)


class _Watcher:
    def __init__(self, engine: Engine, report: WatchReport) -> None:
        self._engine, self._report = engine, report
        self._woken, self._saved = threading.Event(), threading.Event()
        self._saves = Saves(self._on_save)
        self._started: dict[str, _Started] = {}
        self._problem_files: set[str] = set()

    def evaluate(self, found: Found) -> None:
        """Bring the run folder up to date, or return at the next save. Work on a file that has not changed goes on."""
        settings = found.settings
        self._saves.watch(self._folders(found))
        out, machine = Path(settings.out), self._engine.machine
        with RunWriter(out, settings, machine, found.problems, found.submissions, found.paths) as run:
            self._start(run.pending, settings)
            problems = {problem.name: problem for problem in found.problems}
            for result in run.kept:
                self._problem_files.update(result.problem_files)
                self._report.recall(result, problems.get(result.problem))
            waiting = list(self._started.values())
            while waiting and not self._saved.is_set():
                self._woken.clear()
                if not (done := [started for started in waiting if started.future.done()]) and not self._saved.is_set():
                    self._woken.wait()
                for started in done:
                    waiting.remove(started)
                    run.append(started.submission, result := started.future.result())
                    self._problem_files.update(result.problem_files)
                    if not started.shown:
                        started.shown = True
                        self._report.show(result, started.submission.problem)
        self._saves.watch(self._folders(found))

    def wait_for_save(self) -> None:
        self._saved.wait()
        self._saved.clear()
        if self._saves.failure:
            raise KevalError(f"--watch cannot watch the files: {self._saves.failure}")

    def close(self) -> None:
        self._saves.close()

    def _start(self, pending: Iterable[Submission], settings: Settings) -> None:
        wanted = {digest(submission): submission for submission in pending}
        for key in [key for key, started in self._started.items() if key not in wanted or started.is_outdated()]:
            self._started.pop(key).future.cancel()
        for key, submission in wanted.items():
            if key not in self._started:
                self._started[key] = _Started(submission, self._engine.submit(submission, settings), time.time_ns())
                self._started[key].future.add_done_callback(lambda _: self._woken.set())

    def _folders(self, found: Found) -> set[Path]:
        settings = found.settings
        given = [*found.paths, *map(Path, (*settings.packages, settings.problem or settings.problems))]
        files = {Path(s.path).parent / name for s in found.submissions if s.path for name in s.files}
        out = Path(settings.out).resolve()
        inside = {folder for path in given for folder in folders_in(path.resolve(), skip=out)}
        return inside | {file.parent for file in (*files, *map(Path, self._problem_files))} - {out}

    def _on_save(self) -> None:
        self._saved.set()
        self._woken.set()
