"""A runner under a tool that attaches as compute-sanitizer does: through an abstract socket of its target's."""

import socket
import sys

import pytest
from msgspec.structs import replace

from kevalcli.core.settings import Settings
from kevalcli.intake import load_problem, load_submission
from kevalcli.ipc.handle import Runner, runner_request
from kevalcli.ipc.messages import Ack, Load, Open
from kevalcli.ipc.spawn import ForkServer
from kevalcli.sandbox.policy import SandboxPolicy
from tests.ipc.sources import AFFINE, TRY, submission
from tests.sandbox.confined import need

TOOL = """
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("")
listener.listen()
listener.set_inheritable(True)
if (target := os.fork()) == 0:
    os.execv(sys.argv[1], sys.argv[1:])
socket.socket(socket.AF_UNIX).connect(listener.getsockname())
print("attached", flush=True)
os.waitpid(target, 0)
"""
ATTEMPTS = """
import socket
attempt("connect", lambda: socket.socket(socket.AF_UNIX).connect(SERVER))
attempt("tool", lambda: open(f"/proc/{os.getppid()}/environ").read())
attempt("rename", lambda: (os.makedirs("a/b"), os.rename("a/b", "b")))
"""


@pytest.mark.parametrize("layers", ["namespaces+landlock+seccomp", "landlock+seccomp"])
def test_the_tool_attaches_and_the_submission_stays_confined(layers, tmp_path):
    path = str(tmp_path / "socket")
    source = submission(top=TRY + ATTEMPTS.replace("SERVER", repr(path)))
    request = runner_request(None, Settings(), SandboxPolicy())
    request = replace(
        request, sandbox=request.sandbox._replace(layers=need(layers)), wrapper=(sys.executable, "-S", "-c", TOOL)
    )
    with ForkServer([]) as server, socket.socket(socket.AF_UNIX) as listener, Runner(server, request) as runner:
        listener.bind(path)
        listener.listen()
        runner.ask(Open(gpu=False, cold=False), Ack)
        runner.ask(Load.of(load_submission(source, load_problem(AFFINE)), (), {}), Ack)
        runner.finish()
    assert runner.log().splitlines() == ["attached", "connect refused", "tool refused", "rename done"]
