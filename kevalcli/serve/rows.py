"""What a server does with a row: it keeps all of it, and shows its author what is not secret."""

import os
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.secrecy import without_secrets
from kevalcli.core.settings import Settings
from kevalcli.store import Appender


def open_run(settings: Settings, machine: Machine) -> Appender:
    """Refuses a folder that cannot be written now, before anybody has waited for a result."""
    folder = Path(settings.out)
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"--out {folder}: {nearest} is not a folder that you can write to")
    return Appender(folder, settings, machine)


def for_author(result: Result, settings: Settings) -> Result:
    """Where a judge or a problem broke, its last words can name a workload although the row lists none."""
    broke = result.status.machine_fault and Code.SECRET_WORKLOADS not in result.notices
    if broke and settings.for_problem(result.problem).workloads is not None:
        result = result.with_notices([Notice(Code.SECRET_WORKLOADS, "its workloads are secret")])
    return without_secrets(result)
