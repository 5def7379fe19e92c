"""Races and accesses out of bounds, in kernels whose output is right in the trials."""

import subprocess

import pytest

from kevalcli.build import delays, toolchain
from kevalcli.build.builder import Builder
from kevalcli.build.request import BuildRequest
from tests.ipc.sources import problem, submission
from tests.judge.sources import HEAD, function_problem, kernel

LOOP = """
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    volatile float *in = x.data_ptr<float>(), *out = y.data_ptr<float>();
    const int n = x.numel();
    for (int i = 0; i < n; i++) out[i] = 2 * in[i];
    STRAY;
    return y;
}
"""
DOUBLE = """
__global__ void twice(const volatile float* in, volatile float* out, int n) {
    const int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) out[i] = 2 * in[i];
    if (i == 0) { STRAY; }
}
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    twice<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""
SUMS = """
__device__ float block_sum(float v) {
    __shared__ float partial[8];
    for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
    BARRIER;
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
    __syncthreads();
    v = threadIdx.x % 32 < 8 ? partial[threadIdx.x % 32] : 0;
    for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
    return v;
}
__global__ void sums(const float* x, float* y) {
    const float v = x[blockIdx.x * 256 + threadIdx.x];
    const float first = block_sum(fabsf(v)), second = block_sum(v * v);
    if (threadIdx.x == 0) { atomicAdd(y + blockIdx.x / 4 * 2, first); atomicAdd(y + blockIdx.x / 4 * 2 + 1, second); }
}
"""
LAUNCH = """
torch::Tensor run(torch::Tensor x) {
    auto y = torch::zeros({x.size(0), 2}, x.options());
    sums<<<x.numel() / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
"""
MOMENTS = function_problem("torch.stack([x.abs().sum(1), x.square().sum(1)], 1)", "torch.rand(16, 1024)")
STRAYS = [
    ("", None),
    ("float unused = in[n + 64]", "past the end"),
    ("float unused = in[-1]", "before the start"),
    ("out[n] = 0", "writes outside"),
]


def extension(cpp, cuda=None):
    load = f"torch.utils.cpp_extension.load_inline('own', {cpp!r}, {cuda!r}, functions=['run'])"
    return f"{HEAD}import torch.utils.cpp_extension\nown = {load}\ndef kernel(x):\n    return own.run(x)\n"


def on_gpu(source):
    return extension("torch::Tensor run(torch::Tensor x);", source)


def assert_bounds(evaluate, source, said):
    result = evaluate(source, function_problem("x * 2", "torch.rand(1001)"), no_timing=True, trials=1)
    if said:
        assert (result.status, result.failure_kind) == ("fragile", "illegal_access") and said in result.reason
    else:
        assert (result.status, result.findings) == ("ok", ())


@pytest.mark.parametrize(("stray", "said"), STRAYS)
def test_an_access_outside_a_tensor_in_cpp(evaluate, stray, said):
    assert_bounds(evaluate, extension(LOOP.replace("STRAY", stray)), said)


@pytest.mark.gpu
@pytest.mark.parametrize(("stray", "said"), STRAYS)
def test_an_access_outside_a_tensor_in_cuda(evaluate_gpu, stray, said):
    assert_bounds(evaluate_gpu, on_gpu(DOUBLE.replace("STRAY", stray)), said)


def test_a_model_that_cannot_run_between_guard_pages_is_not_blamed(evaluate):
    top = extension(LOOP.replace("STRAY", "")).replace("def kernel", "def double")
    source = kernel("y = x.clone(); y.resize_(2 * len(x)); double(y[: len(x)])", top=top)
    assert evaluate(source, function_problem("x * 2", "torch.rand(1001)"), no_timing=True, trials=1).correct


@pytest.mark.gpu
def test_a_race_is_fragile(evaluate_gpu):
    result = evaluate_gpu(on_gpu(SUMS.replace("BARRIER", "") + LAUNCH), MOMENTS, no_timing=True)
    assert (result.status, result.failure_kind) == ("fragile", "race"), (result.reason, result.warnings)


@pytest.mark.gpu
@pytest.mark.parametrize(("barrier", "status", "on_the_cpu"), [("__syncthreads()", "ok", 1), ("", "fragile", None)])
def test_the_search_for_races_spares_a_slow_constructor(evaluate_gpu, barrier, status, on_the_cpu):
    init = "time.sleep(0.15); self.gain = torch.nn.Parameter(torch.rand(2)); print('drawn on', self.gain.device)"
    top = on_gpu(SUMS.replace("BARRIER", barrier) + LAUNCH).partition("def kernel")[0]
    reference = problem("return self.gain * torch.stack([x.abs().sum(1), x.square().sum(1)], 1)", "", init, (16, 1024))
    result = evaluate_gpu(submission("return self.gain * own.run(x)", top, init), reference, no_timing=True)
    assert result.status == status and ("race" in result.failed_probes) == (not barrier), result.reason
    assert result.log.count("drawn on cuda") == 2 and on_the_cpu in (None, result.log.count("drawn on cpu"))


def spoiling(source, when):
    """As if a race had shown: the output of the process's calls with these numbers is wrong."""
    spoilt = f"calls.append(0)\n    return own.run(x) * (2 if {when} else 1)"
    return on_gpu(source + LAUNCH).replace("return own.run(x)", spoilt) + "calls = []\n"


@pytest.mark.gpu
@pytest.mark.parametrize("when", ["len(calls) == 5", "len(calls) > 5"])
def test_a_race_is_fragile_also_where_it_shows_in_a_trial_or_a_timed_call(evaluate_gpu, when):
    result = evaluate_gpu(spoiling(SUMS.replace("BARRIER", ""), when), MOMENTS, energy=False)
    assert (result.status, result.failure_kind) == ("fragile", "race"), (result.reason, result.warnings)
    assert "With no warp held up" in result.reason and result.speedup is None


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("barrier", "when", "settings"),
    [
        ("__syncthreads()", "len(calls) == 2", {}),
        ("__syncthreads()", "len(calls) == 5", {}),
        ("", "True", {}),
        ("", "len(calls) == 5", {"allow_fragile": True}),
    ],
)
def test_a_failure_that_no_race_excuses_is_incorrect(evaluate_gpu, barrier, when, settings):
    result = evaluate_gpu(spoiling(SUMS.replace("BARRIER", barrier), when), MOMENTS, no_timing=True, **settings)
    assert (result.status, result.failure_kind) == ("incorrect", "wrong_values"), result.reason


@pytest.mark.gpu
def test_atomics_are_no_race(evaluate_gpu):
    result = evaluate_gpu(on_gpu(SUMS.replace("BARRIER", "__syncthreads()") + LAUNCH), MOMENTS, no_timing=True)
    assert result.correct and not any("races" in text for text in result.warnings), (result.reason, result.warnings)


@pytest.fixture
def library(cache_dir):
    if toolchain.load(cache_dir).cuda is None:
        pytest.skip("needs nvcc and a CUDA build of torch")

    def build(source):
        request = BuildRequest(files={"own.cu": source}, units=("own.cu",), cuda=True)
        with open(Builder(cache_dir, arch="9.0").build(request).library, "rb") as file:
            return file.read()

    return build


def test_a_delay_follows_the_start_and_each_barrier(library, tmp_path):
    built = library(SUMS.replace("BARRIER", "__syncthreads()"))
    (tmp_path / "delayed.so").write_bytes(delayed := delays.with_delays(built, delays.LONG))
    subprocess.run([toolchain.find_tool("cuobjdump"), "--extract-ptx", "all", "delayed.so"], cwd=tmp_path, check=True)
    (ptx,) = tmp_path.glob("*.ptx")
    subprocess.run([toolchain.find_tool("ptxas"), "-arch=sm_90", ptx], cwd=tmp_path, check=True)
    assert len(delayed) == len(built) and ptx.read_text().count("bra.uni keval_again") == 1 + 4


def test_threads_that_work_alone_need_no_delays(library):
    assert delays.with_delays(library("__global__ void fill(float* y) { y[threadIdx.x] = 1; }"), delays.LONG) is None


def test_the_calls_between_guard_pages_are_also_the_repeated_ones(evaluate):
    top = extension(LOOP.replace("STRAY", "")).replace("def kernel", "calls = []\ndef double")
    source = kernel("calls.append(print('called')); double(x) * (1 + len(calls) % 2 * 9e-5)", top=top)
    result = evaluate(source, function_problem("x * 2", "torch.rand(1001)"), no_timing=True, trials=1)
    assert result.correct and "unsteady_output" in result.notices
    assert result.log.count("called") == 1 + len(["signed", "large", "negative", "tiny", "end", "start"])


def test_a_compiled_function_is_still_compiled_after_the_guard_pages(evaluate_anywhere):
    top = """
import triton

@triton.jit
def unused():
    pass

@torch.compile(backend="eager")
def twice(x):
    assert torch.compiler.is_compiling()
    return x * 2
"""
    result = evaluate_anywhere(kernel("twice(x)", top=top), function_problem("x * 2"), no_timing=True, trials=1)
    assert (result.status, [finding.partition(",")[0] for finding in result.findings]) == (
        "ok",
        ["bounds: does not apply"],
    )


@pytest.mark.gpu
def test_the_sanitizer_checks_a_kernel_that_a_macro_names(evaluate_gpu):
    pasted = "#define NAMED(tail) twi##tail\n" + DOUBLE.replace("void twice(", "void NAMED(ce)(")
    source, reference = on_gpu(pasted.replace("STRAY", "float unused = in[n + 8]")), function_problem("x * 2")
    result = evaluate_gpu(source, reference, sanitize=True, no_timing=True, probes=False)
    assert (result.status, result.failure_kind) == ("fragile", "illegal_access"), (result.reason, result.warnings)


@pytest.mark.gpu
def test_a_race_across_a_long_loop_is_found(evaluate_gpu):
    source = """
    __global__ void shifted(const float* x, float* y) {
        __shared__ float slot;
        const float* row = x + blockIdx.x * 256;
        if (threadIdx.x == 0) slot = row[0];
        __syncthreads();
        y[blockIdx.x * 256 + threadIdx.x] = row[threadIdx.x] - *(volatile float*)&slot;
        for (const long start = clock64(); threadIdx.x < 32 && clock64() - start < 20000;) {}
        if (threadIdx.x == 0) *(volatile float*)&slot = 0;
    }
    torch::Tensor run(torch::Tensor x) {
        auto y = torch::empty_like(x);
        shifted<<<x.size(0), 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
        return y;
    }"""
    result = evaluate_gpu(on_gpu(source), function_problem("x - x[:, :1]", "torch.rand(512, 256)"), no_timing=True)
    assert (result.status, result.failure_kind) == ("fragile", "race"), (result.reason, result.warnings)
