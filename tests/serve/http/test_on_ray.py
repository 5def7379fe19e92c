"""A real server whose judge runs on a Ray cluster of its own, both on loopback."""

import tempfile
from pathlib import Path

import pytest

from tests.engine.kernels import RIGHT, WRONG
from tests.serve.http.test_service import serving

pytest.importorskip("ray", reason="needs the ray extra")


def test_a_server_on_a_local_cluster_rewards_only_the_right_reply(tmp_path, monkeypatch):
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_worker_niceness", "0")  # or a busy machine starves the judges
        with serving(tmp_path, "--ray", "local") as server:
            try:
                replies = [f"Here it is.\n```python\n{code}```" for code in (RIGHT, WRONG)]
                answers = server.client.evaluate_many(["shifted"] * 2, replies)
                assert any(Path(folder).glob("ray/session_*"))
            finally:
                server.process.terminate()  # so that it stops its cluster
                server.process.wait(timeout=120)
    assert [(answer["status"], answer["reward"]) for answer in answers] == [("ok", 1), ("incorrect", 0)]
    assert server.process.returncode == 0
