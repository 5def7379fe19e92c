"""Pausing a supervised process, with all that it starts."""

import os
import signal
import time

import pytest

from kevalcli.ipc.fork_server import Order
from kevalcli.ipc.spawn import ForkServer
from kevalcli.sandbox.process import Sandbox
from tests.sandbox.confined import eventually, need


@pytest.fixture(scope="module")
def server():
    with ForkServer([]) as started:
        yield started


@pytest.mark.parametrize("layers", ["namespaces+seccomp", "seccomp"])
def test_nothing_runs_during_a_pause(layers, server, tmp_path):
    with open(tmp_path / "marks", "ab") as marks:
        order = Order("tests.ipc.busy", Sandbox(need(layers)), {"PWD": "/"})
        child = server.spawn(order, [marks.fileno()])
        size = 0
        for _ in range(10):
            child.resume()
            assert eventually(lambda size=size: os.fstat(marks.fileno()).st_size > size), child.output.text()
            child.pause()
            size = os.fstat(marks.fileno()).st_size
            time.sleep(0.02)
            assert os.fstat(marks.fileno()).st_size == size
    assert child.end().returncode == -signal.SIGKILL
    child.resume()


def test_a_pause_does_not_lose_how_a_process_ended(server):
    child = server.spawn(Order("no_such_entry", Sandbox(), {"PWD": "/"}), [])
    assert eventually(lambda: "no_such_entry" in child.output.text())
    child.pause()
    child.resume()
    assert child.end(patience=100).returncode == 70
