"""Whether the layers of the sandbox that a machine offers are enough to run submissions.

Landlock and seccomp together keep a submission from the user's files and from the network, with any version of
Landlock. Namespaces add to that, and replace neither: they hide no file, and no socket in the file system.
"""

from collections.abc import Sequence

from kevalcli.core.errors import KevalError
from kevalcli.core.settings import RunOptions
from kevalcli.sandbox.command import missing_layers


def holes(missing: Sequence[str]) -> list[str]:
    """What a submission could do to the user where these layers are missing."""
    found = []
    if "landlock" in missing:
        found.append("read and change your files" if "namespaces" in missing else "read your files")
    if "seccomp" in missing:
        found.append("reach the network" if "namespaces" in missing else "reach local services through their sockets")
    return found


def check_sandbox(settings: RunOptions, missing: Sequence[str] | None = None) -> str:
    """Raises `KevalError` unless submissions may run. Returns a warning if they may only by `allow_unconfined`.

    `missing` is a `Machine.sandbox_missing`, and by default this machine's.
    """
    missing = missing_layers() if missing is None else missing
    lack = f"this kernel or container does not offer {' or '.join(missing)}"
    if missing and settings.require_sandbox:
        raise KevalError(f"--require-sandbox: {lack}. See `keval doctor`")
    if not (open_to := holes(missing)):
        return ""
    danger = f"{lack}, so a submission could {', and '.join(open_to)}"
    if not settings.allow_unconfined:
        raise KevalError(f"{danger}. `keval doctor` says how to mend that. For code you trust, pass --allow-unconfined")
    return f"The sandbox is incomplete: {danger}."
