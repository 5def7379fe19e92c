"""Pausing a supervised process, with all that it starts."""

import signal
import time

import pytest

from kevalcli.ipc.fork_server import ForkRequest
from kevalcli.ipc.spawn import ForkServer
from kevalcli.sandbox.process import Sandbox
from tests.sandbox.confined import eventually, need


@pytest.fixture(scope="module")
def server():
    with ForkServer([]) as started:
        yield started


@pytest.mark.parametrize("layers", ["namespaces+seccomp", "seccomp"])
@pytest.mark.slow
def test_nothing_runs_during_a_pause(layers, server, tmp_path):
    (counts := tmp_path / "counts").write_bytes(seen := bytes(16))
    with open(counts, "r+b") as file:
        request = ForkRequest("tests.ipc.busy", Sandbox(need(layers)), {"PWD": "/"})
        child = server.spawn(request, [file.fileno()])
        for _ in range(10):
            child.resume()
            assert eventually(lambda seen=seen: counts.read_bytes()[8:] != seen[8:]), child.output.text()
            child.pause()
            seen = counts.read_bytes()
            time.sleep(0.02)
            assert counts.read_bytes() == seen
    assert child.end().returncode == -signal.SIGKILL
    child.resume()


def test_a_pause_does_not_lose_how_a_process_ended(server):
    child = server.spawn(ForkRequest("no_such_entry", Sandbox(), {"PWD": "/"}), [])
    assert eventually(lambda: "no_such_entry" in child.output.text())
    child.pause()
    child.resume()
    assert child.end(patience=100).returncode == 70
