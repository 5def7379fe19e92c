"""Which figures a row holds. How accurate they are is shown by benchmarks/calibrate.py."""

import itertools
import statistics

import pytest

from tests.judge.sources import HEAD, problem, submission

SQUARE = problem("x * x", sizes="rows, cols = 512, 512")
CUDA = (
    HEAD
    + '''
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void square(const float* x, float* y) {
    __shared__ float tile[256];
    const int i = blockIdx.x * 256 + threadIdx.x;
    tile[255 - threadIdx.x] = x[blockIdx.x * 256 + 255 - threadIdx.x];
    BARRIER
    y[i] = x[i] * x[i] + (tile[threadIdx.x] == -7.0f);
}
__global__ void unused(float* y) { y[0] = 0; }
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    square<<<x.numel() / 256, THREADS>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
"""
ext = load_inline("square", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"])

class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
'''
)


def cuda(barrier="__syncthreads();", threads="256"):
    return CUDA.replace("BARRIER", barrier).replace("THREADS", threads)


def test_a_timed_row(evaluate_anywhere):
    result = evaluate_anywhere(submission("(x * 2) * (x / 2)"), SQUARE, energy=False, probes=False)
    low, median, _ = statistics.quantiles(result.samples_ms)
    averaged = not result.device.startswith("cpu")  # a median of means can lie a little below that of single calls
    assert result.time_ms >= (low if averaged else median) - 1e-6
    assert result.speedup == pytest.approx(result.ref_time_ms / result.time_ms)
    assert result.speedup_low < result.speedup < result.speedup_high
    assert result.time_low_ms < result.time_ms < result.time_high_ms
    assert (result.peak_memory_mb, result.ref_peak_memory_mb) == (pytest.approx(3, abs=0.01), 1)
    assert result.floor_ms > 0 and result.clock_resolution_ms > 0 and len(result.timing_seed) == 16


def test_inputs_that_no_plain_matrix_product_takes_still_have_a_floor(evaluate_anywhere):
    forward, inputs = "x.float() @ x.float()", "torch.rand(64, 64).to(torch.float8_e8m0fnu)"
    result = evaluate_anywhere(submission(forward), problem(forward, inputs), energy=False, probes=False)
    assert result.status == "ok" and result.floor_ms > 0, result.reason


def test_what_the_cpu_cannot_measure_is_empty_with_the_reason(evaluate):
    result = evaluate(submission("x.square()"), SQUARE, probes=False)
    assert (result.launches, result.energy_mj, result.kernel_ms) == (None, None, None)
    assert "not measured: launches and energy (no GPU)" in result.warnings


def test_cuda_is_compiled_and_then_skipped_on_the_cpu(evaluate):
    result = evaluate(cuda(), SQUARE)
    if "nvcc" in result.reason:
        pytest.skip(result.reason)
    assert (result.status, result.compiled) == ("skipped", True) and result.build_s > 0


@pytest.mark.gpu
def test_a_cuda_kernel_fills_every_measured_column(evaluate_gpu):
    result = evaluate_gpu(cuda(), SQUARE)
    assert (result.launches, result.ref_launches, result.copies, result.own_kernel_share) == (1, 1, 0, 1)
    assert min(result.energy_mj, result.ref_energy_mj, result.kernel_ms, result.power_w, result.idle_power_w) > 0
    assert result.kernels[0].name.startswith("square") and result.tf32 == "cudnn"
    assert "built and never launched: unused" in result.warnings


@pytest.mark.gpu
def test_copies_and_memsets_are_counted_apart(evaluate_gpu):
    result = evaluate_gpu(submission("x.clone().mul_(x)"), SQUARE, energy=False, probes=False)
    assert (result.launches, result.copies, result.memsets) == (1, 1, 0)


@pytest.mark.gpu
def test_an_unchecked_launch_is_named(evaluate_gpu):
    assert "A launch failed unchecked: invalid" in evaluate_gpu(cuda(threads="4096"), SQUARE).reason


@pytest.mark.gpu
def test_a_failed_launch_is_an_error_even_where_the_output_matches(evaluate_gpu):
    result = evaluate_gpu(cuda(threads="4096").replace("return y;", "return x;"), problem("x + 0"))
    assert result.status == "runtime_error" and "A launch failed unchecked: invalid" in result.reason


@pytest.mark.gpu
def test_the_sanitizer_finds_a_race_at_the_submissions_own_line(evaluate_gpu):
    source = cuda(barrier="")
    result = evaluate_gpu(source, SQUARE, sanitize=True, no_timing=True, probes=False, sizes={"rows": 2})
    line = next(n for n, text in enumerate(source.splitlines(), 1) if "tile[255" in text)
    assert result.sanitizer_findings, result.warnings
    assert result.findings[0].startswith("racecheck: ") and f"submission.py:{line}" in result.findings[0]


@pytest.mark.slow
def test_torch_compile_has_columns_of_its_own(evaluate_anywhere):
    result = evaluate_anywhere(submission("x.square()"), SQUARE, compile_baseline=True, energy=False, probes=False)
    assert result.compile_speedup == pytest.approx(result.compile_time_ms / result.time_ms)


@pytest.mark.parametrize(
    ("forward", "init", "inputs"),
    [
        ("x += 1; self.table(x)", "self.table = nn.Embedding(101, 8)", "torch.randint(0, 100, (999,))"),
        ("x.unsqueeze_(1); self.conv(x)", "self.conv = nn.Conv1d(1, 2, 3)", "torch.rand(32, 64)"),
    ],
    ids=["indices", "shape"],
)
def test_a_model_that_spoils_its_inputs_never_gets_them_again(evaluate_anywhere, forward, init, inputs):
    result = evaluate_anywhere(submission(forward, init), problem(forward, inputs, init))
    assert (result.status, result.robust, result.energy_mj) == ("ok", True, None), result.reason
    assert result.speedup > 0 and result.launches == result.ref_launches


@pytest.mark.gpu
def test_tensors_too_large_to_copy_are_checked_where_they_lie(evaluate_gpu):
    large = problem("x.relu()", sizes="rows, cols = torch.cuda.mem_get_info()[1] // 15 // 4096, 1024")
    result = evaluate_gpu(submission("x.mul_(1)"), large, trials=1, energy=False)
    assert (result.status, result.failed_probes) == ("fragile", ("signed", "negative")), result.reason
    assert any("the tensors are too large" in warning for warning in result.warnings)


@pytest.mark.gpu
def test_timed_tensors_change_places_between_rounds_and_not_within_one(evaluate_gpu):
    source = submission("print('at', x.data_ptr()) or x * x")
    result = evaluate_gpu(source, problem("x * x", sizes="rows, cols = 4096, 4096"), energy=False, probes=False)
    addresses = [line for line in result.log.splitlines() if line.startswith("at ")]
    moves = sum(one != other for one, other in itertools.pairwise(addresses))
    assert len(set(addresses)) >= 3 and moves < len(addresses) / 3


@pytest.mark.parametrize("refused", [False, True])
def test_a_pass_in_bf16_is_also_timed_against_the_reference_under_autocast(evaluate, refused):
    """A reference that refuses shows, without a clock, that it runs under autocast and to which dtype."""
    refusal = "assert not torch.is_autocast_enabled('cpu'), torch.get_autocast_dtype('cpu'); " * refused
    rounded = submission("(x * x).bfloat16().float()")
    result = evaluate(rounded, problem(f"{refusal}x * x"), atol=1e-2, trials=2, probes=False)
    assert result.correct and result.speedup > 0 and "reduced_precision" in result.notices
    if refused:
        (said,) = [text for text in result.warnings if text.startswith("not measured: the reference at that precision")]
        assert result.reduced_speedup is None and "torch.bfloat16" in said
    else:
        assert result.reduced_speedup > 0 and result.reduced_speedup != result.speedup
