"""Triton's kernels are compiled before the GPU is free."""

import io
import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from kevalcli.core.settings import Settings
from kevalcli.engine import prebuild
from kevalcli.engine.forks import Forks
from kevalcli.intake import load_problem, load_submission
from kevalcli.ipc import handle
from tests.judge.sources import function_problem

pytest.importorskip("triton")
pytestmark = pytest.mark.slow

PROBLEM = function_problem("x * 2", "torch.rand(4096)")
TUNED = """
import torch, triton, triton.language as tl

triton.knobs.compilation.listener = lambda cache_hit, **_: print("found" if cache_hit else "compiled")

@triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=[], cache_results=True)
@triton.jit
def twice(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

def kernel(x):
    y = torch.empty_like(x)
    with torch.cuda.device(0):
        twice[lambda meta: (len(x) // meta["BLOCK"],)](x, y)
    return y
"""
AGAIN = """
import sys
from kevalcli.intake import load_problem, load_submission
from kevalcli.ipc.messages import DryRun, Load
from kevalcli.runner import dry_run, triton_cache
import triton

triton_cache.identify_triton_by_version()
triton_cache.unpack(sys.stdin.buffer.read())
load = Load.of(load_submission(sys.argv[1], load_problem(sys.argv[2])), (), {})
dry_run.dry_run(DryRun(load, "9.0", with_triton=True), lambda reply: None)
"""


@pytest.fixture(scope="module")
def forks():
    with Forks([handle.MAIN_MODULE]) as forks:
        yield forks


@pytest.fixture
def build(forks, tmp_path):
    def run(source, arch="9.0", **settings):
        submission = load_submission(source, load_problem(PROBLEM))
        return prebuild.Prebuilder(forks, tmp_path / "cache", arch, []).build(
            submission, replace(Settings(), **settings)
        )

    return run


def files(prebuilt, suffix):
    with zipfile.ZipFile(io.BytesIO(prebuilt.triton_cache)) as archive:
        return [archive.read(name).decode(errors="replace") for name in archive.namelist() if name.endswith(suffix)]


def test_another_process_finds_every_config_compiled_and_none_chosen(build, tmp_path):
    prebuilt = build(TUNED)
    assert prebuilt.log.split() == ["compiled"] * 2 and not files(prebuilt, ".autotune.json")
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "elsewhere")}
    command = [sys.executable, "-c", AGAIN, TUNED, PROBLEM]
    done = subprocess.run(command, input=prebuilt.triton_cache, cwd=tmp_path, env=environment, capture_output=True)
    assert done.stdout.split() == [b"found"] * 2, done.stderr.decode()


def test_a_second_build_compiles_nothing_unless_the_precision_differs(build):
    first, second, other = build(TUNED), build(TUNED), build(TUNED, precision="bf16")
    assert (second.triton_cache, second.log) == (first.triton_cache, "")
    assert ["bf16" in ir for ir in (*files(first, ".ttir"), *files(other, ".ttir"))] == [False, False, True, True]


def test_what_was_compiled_before_a_failure_is_kept(build):
    prebuilt = build(TUNED.replace("return y", "return y * y.sum().item()"))
    assert prebuilt.compiled and len(files(prebuilt, ".cubin")) == 2


def test_a_compile_that_outlasts_the_timeout_needs_no_gpu_for_its_row(build, monkeypatch):
    monkeypatch.setattr(prebuild, "_EXTRA_COMPILE_S", 4)
    unrolled = "for step in tl.static_range(10**7):\n        tl.store(y + at + step, 2 * tl.load(x + at))"
    row = build(TUNED.replace("tl.store(y + at, 2 * tl.load(x + at))", unrolled), timeout=5).decided_row(gpu=True)
    assert row.status == "timeout" and "Triton was still compiling its kernels after 9 s" in row.reason


def test_compiles_may_outlast_the_dry_runs_own_limit(build, monkeypatch):
    monkeypatch.setattr(prebuild, "_DRY_RUN_S", 4)
    slow = "import time\ntriton.knobs.compilation.listener = lambda **_: time.sleep(2.5)\n"
    assert len(files(build(TUNED + slow), ".cubin")) == 2


def test_a_wait_outside_a_compile_is_left_to_the_judge(build, monkeypatch):
    monkeypatch.setattr(prebuild, "_DRY_RUN_S", 4)
    assert build(TUNED.replace("return y", "__import__('time').sleep(99)")).decided_row(gpu=True) is None


def test_a_kernel_that_does_not_compile_is_left_to_the_judge(build):
    prebuilt = build(TUNED.replace("tl.load", "tl.fetch"))
    assert prebuilt.status == "ok" and prebuilt.decided_row(gpu=True) is None


def test_nothing_is_compiled_for_the_cpu(build):
    assert build(TUNED, arch=None).triton_cache == b""


def test_a_runner_times_each_config_briefly(evaluate):
    source = """
        from triton.backends.nvidia.driver import CudaDriver
        print(CudaDriver.get_benchmarker(None).keywords)
        def kernel(x):
            return x * 2
    """
    assert "{'warmup': 5, 'rep': 20}" in evaluate(source, PROBLEM, no_timing=True).log


@pytest.mark.gpu
def test_the_runner_compiles_nothing(evaluate_gpu):
    result = evaluate_gpu(TUNED, PROBLEM, no_timing=True)
    assert result.correct and set(result.log.split()) == {"found"}, (result.reason, result.log)
