"""The run folder of `submit_kernel`. Several servers may share one, so each holds it only while it saves a row."""

import contextlib
import fcntl
import os
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.store import RunWriter


class Saver:
    def __init__(self, settings: Settings, machine: Machine) -> None:
        """Refuses a folder that cannot be written now, before an agent has done its work."""
        self.folder, self._settings, self._machine = Path(settings.out), settings, machine
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UsageError(f"--out {self.folder}: {nearest} is not a folder that you can write to")

    def save(self, submission: Submission, result: Result) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        problems = [submission.problem] if submission.problem else []
        turn = os.open(self.folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # without it, the writer's own lock refuses where this one would wait
                fcntl.flock(turn, fcntl.LOCK_EX)
            with RunWriter(self.folder, self._settings, self._machine, problems, [], keep_earlier=True) as run:
                run.append(submission, result)
        finally:
            os.close(turn)
