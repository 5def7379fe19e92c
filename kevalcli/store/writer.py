"""The run folder of one `keval eval`, which holds it from start to end."""

import logging
import threading
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

from typing_extensions import Self

from kevalcli.core.errors import KevalError
from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.store.folder import Folder
from kevalcli.store.writing_command import WritingCommand


class RunWriter:
    """Holds `out` from construction until `close`, which writes the tables. Each row is durable as it arrives."""

    kept: list[Result]
    """The earlier rows of the given submissions that still hold, without their details."""
    pending: list[Submission]
    """The submissions to evaluate, in the order given, under the names that the run has for them."""
    notes: list[str]
    """For the user: what became of the run's submissions that were not given."""

    def __init__(
        self,
        out: Path,
        settings: Settings,
        machine: Machine,
        problems: Iterable[Problem],
        submissions: Iterable[Submission],
        paths: Iterable[Path] = (),
    ) -> None:
        """`paths` are the PATHs in which the submissions were found."""
        self._mutex = threading.Lock()
        self._closed = False
        self._folder = Folder(out)
        self._command = WritingCommand(self._folder, settings, machine)
        with self._folder.hold() as held:
            self._command.begin(problems, submissions, paths)
            self._held = held.pop_all()
        self.kept, self.pending, self.notes = self._command.kept, self._command.pending, self._command.notes

    def append(self, submission: Submission, result: Result) -> None:
        """Store a row, durably. It replaces any other row of the same origin and name."""
        with self._mutex:
            if self._closed:
                raise KevalError(
                    f"the run in {self._folder.path} is closed, so the row of {submission.name} is not kept"
                )
            self._command.append(submission, result)

    def close(self) -> None:
        with self._mutex, self._held:
            if not self._closed:
                self._closed = True
                self._folder.refresh_tables()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.close()
        except KevalError as failure:
            if error is None:
                raise
            logging.getLogger("kevalcli").warning(failure)  # The first error is the cause, and decides the exit code.
