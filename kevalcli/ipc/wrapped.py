"""A runner in a new Python under a tool such as compute-sanitizer.

Such a tool attaches through a socket, which the seccomp filter forbids. So the tool runs in the runner's namespaces and
under its Landlock rules, but unfiltered, and the runner installs the filter itself before it loads the submission.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from kevalcli.ipc.python import python_module
from kevalcli.sandbox import landlock, libc
from kevalcli.sandbox.policy import PACKAGE
from kevalcli.sandbox.process import Sandbox, filter_calls


def unfiltered(sandbox: Sandbox) -> Sandbox:
    return sandbox._replace(layers=tuple(layer for layer in sandbox.layers if layer != "seccomp"))


def execute(wrapper: Sequence[str], module: str, layers: Sequence[str], fds: Sequence[int]) -> NoReturn:
    # The package's parent folder may be unreadable here, so the new Python finds it through a link.
    os.mkdir(".python")
    os.symlink(PACKAGE, ".python/kevalcli")
    os.environ["PYTHONPATH"] = os.pathsep.join([os.path.abspath(".python"), os.environ["PYTHONPATH"]])
    for fd in fds:
        os.set_inheritable(fd, True)
    os.execv(wrapper[0], [*wrapper, *python_module(__name__), module, "+".join(layers), *map(str, fds)])


def _run(module: str, layers: tuple[str, ...], commands_fd: int, builds_fd: int) -> None:
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    if "landlock" in layers:
        # A layer that takes no file away, but keeps the tool's memory out of reach. It binds only this thread and
        # later ones, so it comes before torch's import starts any.
        landlock.restrict(read=(), write=["/"], scoped=False)
    importlib.import_module(module).main(commands_fd, builds_fd, before_loading=lambda: filter_calls(layers))


if __name__ == "__main__":
    _run(sys.argv[1], tuple(sys.argv[2].split("+")), *map(int, sys.argv[3:]))
