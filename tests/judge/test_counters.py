"""The limit that the counters name, on a GPU and in what Nsight Compute printed on one."""

from pathlib import Path

import pytest

from kevalcli.build.toolchain import find_tool
from kevalcli.core.status import Status
from kevalcli.judge.checks.counter_reports import complaint, parse
from tests.ipc.sources import AFFINE, CHECK_ONLY, problem, submission

HERE = Path(__file__).parent
LIMITS = ["bank_conflicts", "memory", "occupancy", "spills", "uncoalesced"]
DOUBLING = problem("return 2 * x", shape=(4096, 4096))
BINDING = """
void launch(torch::Tensor x, torch::Tensor y) { launch_all(x.data_ptr<float>(), y.data_ptr<float>()); }
"""
LIMITED = submission(
    "y = torch.empty_like(x)\next.launch(x, y)\nreturn y + 0",
    top="from torch.utils.cpp_extension import load_inline\n"
    f"SOURCE = {(HERE / 'limited_kernels.cu').read_text() + BINDING!r}\n"
    "ext = load_inline('limited', 'void launch(torch::Tensor, torch::Tensor);', SOURCE, functions=['launch'])",
)


@pytest.mark.gpu
@pytest.mark.skipif(not find_tool("ncu"), reason="needs Nsight Compute")
def test_each_kernels_true_limit_is_named_on_a_gpu(evaluate_gpu):
    result = evaluate_gpu(LIMITED, DOUBLING, counters=True, **CHECK_ONLY)
    assert result.status is Status.OK, result.reason
    named = {kernel.name.partition("(")[0]: kernel.limit for kernel in result.counters}
    assert named == {limit: limit for limit in LIMITS}, (result.warnings, result.log)


def test_each_kernels_true_limit_is_named_in_an_h200s_counters():
    kernels = parse(["the submission's own chatter", *(HERE / "limited_kernels.csv").read_text().splitlines()], 0.005)
    named = {kernel.name.partition("(")[0]: kernel for kernel in kernels}
    assert {name: kernel.limit for name, kernel in named.items()} == {limit: limit for limit in LIMITS}
    assert (named["uncoalesced"].coalescing_pct, named["bank_conflicts"].bank_conflict_ways) == (12.5, 32)
    assert named["occupancy"].occupancy_limiter == "shared_memory" and "shared memory" in named["occupancy"].advice


def test_each_figure_comes_from_its_own_counter():
    kernels = parse((HERE / "limited_kernels.csv").read_text().splitlines(), 0.005)
    named = {kernel.name.partition("(")[0]: kernel for kernel in kernels}
    one = named["bank_conflicts"]
    assert (one.memory_pct, one.dram_pct, one.compute_pct, one.occupancy_pct) == (85.04, 15.18, 15.15, 92.41)
    assert (one.time_ms, one.registers) == (0.158656, 16)
    assert (one.top_stall, named["memory"].top_stall) == ("short_scoreboard", "long_scoreboard")
    assert "74% of DRAM's bandwidth" in named["memory"].advice


def test_a_refusal_by_the_driver_gets_its_remedy_and_another_error_is_quoted():
    chatter, other = "the submission prints ERR_NVGPUCTRPERM", "==ERROR== Failed to prepare kernel for profiling"
    refusal = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance Counters"
    assert "NVreg_RestrictProfilingToAdminUsers=0" in complaint([chatter, other, refusal])
    assert complaint([chatter, other, "==ERROR== a later one"]) == "ncu: Failed to prepare kernel for profiling"
    assert complaint([chatter]) == ""


def test_without_counters_the_verdict_stands_and_the_row_says_why(evaluate):
    result = evaluate(submission(), AFFINE, counters=True, **CHECK_ONLY)
    assert (result.status, result.counters) == (Status.OK, ())
    assert "not measured: hardware counters (no GPU)" in result.warnings
