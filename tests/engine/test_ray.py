"""A real cluster of two nodes on loopback. They share a build cache, only to prepare it once."""

import csv
import importlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from kevalcli import Evaluator, KevalError
from tests.engine import kernels
from tests.engine.kernels import PROBLEM, RIGHT, WRONG, wait_until

cluster_utils = pytest.importorskip("ray.cluster_utils", reason="needs the ray extra")
loopback_only = importlib.import_module("kevalcli.engine.cluster.connection").loopback_only


@pytest.fixture
def cluster(monkeypatch):
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder, loopback_only():
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.setenv("RAY_worker_niceness", "0")  # or a busy machine starves the judges
        ray = cluster_utils.Cluster()

        def add_node(name, **options):
            monkeypatch.setenv("NODE", name)
            return ray.add_node(num_cpus=1, **options)

        try:
            add_node("head", include_dashboard=False)
            second = add_node("second")
            monkeypatch.delenv("NODE")
            monkeypatch.setenv("KEVAL_CACHE_DIR", f"{folder}/driver")
            yield SimpleNamespace(
                address=ray.address, folder=Path(folder), kill=lambda: ray.remove_node(second, allow_graceful=False)
            )
        finally:
            ray.shutdown()


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as deaf, loopback_only():
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(KevalError, match=f"nothing answers at {address}"):
            Evaluator(ray=address)


def test_a_node_killed_midway_still_leaves_one_right_row_a_file(cluster, tmp_path):
    marks, out = tmp_path / "marks", tmp_path / "out"
    marks.mkdir()
    # The problem is trusted, so it can say which node has it, and hold the second one in the middle of a task.
    gate = f"""
import os, pathlib, time
node = os.environ.get("NODE")
if node:
    pathlib.Path({str(marks)!r}, node).touch()
while node and (node == "second" or not os.path.exists({str(marks / "second")!r})):
    time.sleep(0.05)
"""
    (tmp_path / "problem.py").write_text(PROBLEM + gate)
    files = {
        "right.py": (RIGHT, "ok"),
        "wrong.py": (WRONG, "incorrect"),
        "crashes.py": (kernels.CRASHES, "crashed"),
        "built.py": (kernels.cpp(), "ok"),
        "typo.py": (kernels.cpp("return undeclared_thing;"), "compile_error"),
        "path.py": (kernels.model("return (x - 0.5).relu()", f"assert {str(tmp_path)!r} not in os.sys.path"), "ok"),
    }
    (tmp_path / "files").mkdir()
    for name, (source, _) in files.items():
        (tmp_path / "files" / name).write_text(source)
    command = [sys.executable, "-m", "kevalcli", "eval", "files", "--problem", "problem.py", "--out", "out"]
    command += ["--ray", cluster.address, "--device", "cpu", "--no-timing", "--no-probes"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            wait_until(lambda: run.poll() is not None or len(os.listdir(marks)) == 2)
            cluster.kill()
            printed = run.communicate(timeout=300)[0]
        finally:
            run.kill()
    assert run.returncode == 0, printed
    assert "its work moves on" in printed
    with open(out / "results.csv") as table:
        rows = sorted((row["submission"], row["status"]) for row in csv.DictReader(table))
    assert rows == sorted((name, status) for name, (_, status) in files.items())
    assert (out / "results.jsonl").read_text().count("\n") == len(files)
    assert not (cluster.folder / "driver/builds").exists()


def test_joining_a_cluster_leaves_sigterm_to_the_caller(cluster):
    script = f"""
import os, signal, time
from kevalcli.engine.cluster.connection import connected
signal.signal(signal.SIGTERM, lambda *_: os._exit(42))
with connected({cluster.address!r}):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 42
