"""What works for KernelBench's files works for the others."""

import json
import subprocess
import sys
from contextlib import closing
from textwrap import dedent

import pytest
import torch
from safetensors.torch import save_file

from kevalcli.authoring.skeleton import skeleton
from kevalcli.build.toolchain import find_tool
from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.intake import load_problem
from kevalcli.store import load_run
from tests.formats.test_definitions import TORCH, WRITES, flashinfer, sol, solution
from tests.formats.test_gpu_mode import RIGHT, tasks
from tests.formats.test_robust_kbench import task

__all__ = ["flashinfer", "sol", "task", "tasks"]


@pytest.fixture(params=["flashinfer-bench", "gpu-mode", "robust-kbench"])
def problem(request, flashinfer, tasks, task):
    paths = {"flashinfer-bench": flashinfer, "gpu-mode": tasks[0], "robust-kbench": task / "func_forward.py"}
    return paths[request.param]


def keval(*arguments):
    return subprocess.run([sys.executable, "-m", "kevalcli", *arguments], capture_output=True, text=True)


def test_a_starting_submission_passes(problem, evaluate):
    start = skeleton(load_problem(problem), "triton", backward=False)
    assert "each_tensor(launch, " in start and "kevalcli" not in start
    result = evaluate(start.replace("each_tensor(launch, ", "each_tensor(torch.clone, "), problem, no_timing=True)
    assert (result.status, result.reason) == ("ok", "")


@pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")
def test_a_solution_for_a_b200_gets_its_instructions_only_there(checkout, sol):
    code = '__global__ void k() { asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"); }\n'
    checkout.write("subs/a.json", solution({"k.cu": code + TORCH}, target_hardware=["B200"]))
    there, elsewhere = (keval("build", "subs", "--problems", "bench", "--arch", arch) for arch in ("10.0", "9.0"))
    assert "1 of 1 compiled" in there.stdout + there.stderr and "sm_90" in elsewhere.stdout


def test_a_backward_task_has_no_start(task):
    with pytest.raises(UsageError, match="autograd"):
        skeleton(load_problem(task / "func_backward.py"), "triton", backward=False)


@pytest.mark.slow
def test_an_agent_is_told_what_to_write_and_can_hand_it_in(problem):
    pytest.importorskip("mcp")
    from kevalcli.serve.mcp.tools import Tools
    from kevalcli.serve.problems import Problems

    loaded, settings = load_problem(problem), Settings(problem=str(problem), device="cpu", out="run")
    wanted, code = {
        "flashinfer-bench": ("a function run", json.dumps(solution(WRITES))),
        "gpu-mode": ("a function custom_kernel", dedent(RIGHT)),
        "robust-kbench": ("a pybind module", "from torch import mul as forward"),
    }[loaded.benchmark.format]
    with closing(Tools(Problems(settings), settings, "agent", print)) as tools:
        told = tools.get_problem(loaded.name)
        assert wanted in told.text.partition("\n")[0] and told.data["atol"] is None
        assert tools._self_check(loaded).result().status == "ok"
        assert tools.run_correctness(loaded.name, code).text.startswith("run_correctness PASSED")


@pytest.mark.slow
def test_a_run_is_gated_scored_reported_exported_and_resumed(checkout, flashinfer):
    def seed_after_eval():
        done = keval("eval", "set/solutions", "--problems", "set", "--device", "cpu", "--time-budget", "0.02", "--gate")
        assert done.returncode == 0, done.stderr
        return load_run("results").results[0].workloads[0].secret_seed

    checkout.write("set/solutions/a.json", solution(WRITES))
    first = seed_after_eval()
    (mean, _) = json.loads(keval("score", "results", "--json").stdout)["benchmarks"]
    traces = [
        json.loads(line) for line in keval("export", "results", "--format", "flashinfer-bench").stdout.splitlines()
    ]
    assert [(one["solution"], one["workload"]["uuid"]) for one in traces] == [("mine", "u3"), ("mine", "u4")]
    speedups = [one["evaluation"]["performance"]["speedup_factor"] for one in traces]
    assert mean["value"] == pytest.approx(sum(speedups) / 2)
    assert keval("report", "results", "-o", "page.html").returncode == 0
    assert seed_after_eval() == first
    save_file({"x": torch.randn(4, 256)}, "set/blob/x.safetensors")
    assert seed_after_eval() != first
