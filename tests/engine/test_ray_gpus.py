"""Which GPU a judge takes, on a real Ray node that is told that it has two."""

import importlib
import os
import secrets
import tempfile

import pytest

ray = pytest.importorskip("ray", reason="needs the ray extra")
loopback_only = importlib.import_module("kevalcli.engine.cluster.connection").loopback_only
JudgeActor = importlib.import_module("kevalcli.engine.cluster.worker").JudgeActor


def test_each_judge_takes_its_own_gpu_where_ray_hides_none(monkeypatch):
    monkeypatch.setenv("RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder, loopback_only():
        monkeypatch.setenv("RAY_TMPDIR", folder)
        ray.init("local", num_cpus=1, num_gpus=2, include_dashboard=False)
        try:
            judges = [ray.remote(JudgeActor).options(num_gpus=1, num_cpus=0).remote(True, 0, 1) for _ in range(2)]
            seen = ray.get(
                [judge.__ray_call__.remote(lambda _: os.environ["CUDA_VISIBLE_DEVICES"]) for judge in judges]
            )
        finally:
            ray.shutdown()
    assert sorted(seen) == ["4", "6"]
