"""The run folder of a server, which adds a row now and then for as long as it runs."""

import logging
import threading
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.store.folder import Folder
from kevalcli.store.writing_command import WritingCommand

_WAIT_S = 60
_SMALL_BYTES = 1 << 19
"""Up to this size of the journal, about 100 timed rows, the tables are rewritten after each row."""


class Appender:
    """Holds `out` only while it adds a row, so several servers can share a folder.

    A row costs no more in a large run than in a small one. A large run therefore has no tables until `close`.
    """

    def __init__(self, out: Path, settings: Settings, machine: Machine) -> None:
        """Refuses a folder that `keval eval` would refuse. A table that is edited later costs no row."""
        Folder(out).check(_WAIT_S)
        self._folder, self._settings, self._machine = Folder(out, needs_tables=False), settings, machine
        self._mutex = threading.Lock()
        self._owes_tables = False
        self._warning = ""

    def append(self, submission: Submission, result: Result, *, more_follow: bool = False) -> None:
        """Store a row, durably. It replaces any other of the same origin and name. Tables wait while `more_follow`."""
        with self._mutex, self._folder.hold(_WAIT_S):
            command = WritingCommand(
                self._folder, self._settings, self._machine
            )  # A new one sees files as they are now.
            if not command.is_latest():
                command.begin((), ())
            self._folder.remove_tables()
            self._owes_tables = True
            command.append(submission, result)
            if self._folder.journal.size <= _SMALL_BYTES and not more_follow:
                self._write_tables()

    def close(self) -> None:
        with self._mutex:
            if self._owes_tables:
                with self._folder.hold(_WAIT_S):
                    self._write_tables()

    def _write_tables(self) -> None:
        try:
            self._folder.refresh_tables()
        except UsageError as error:
            if str(error) != self._warning:
                logging.getLogger("kevalcli").warning("Rows are saved, but the tables are not written: %s", error)
            self._warning = str(error)
        else:
            self._owes_tables, self._warning = False, ""
