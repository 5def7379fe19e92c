import pytest

from kevalcli.build import toolchain
from kevalcli.build.builder import Builder
from kevalcli.build.request import BuildRequest
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.judge.checks.own_kernels import OwnKernels, check_own_kernels
from kevalcli.judge.measure.cost import Cost

NATIVE = """
#include <cub/device/device_scan.cuh>
// __global__ void commented(float* x) \\
   __global__ void continued(float* x)
const char *why = "the cutlass path has a Kernel2", *where = "http://x"; __global__ void after_a_url(float* x) {}
template <int N> __global__ void __launch_bounds__(256, (2)) reduce_kernel(float* x) {}
namespace { __global__ void hidden(float* x) {} }
extern "C" __global__ void plain(float* x) {}
#define KERNEL(op) __global__ void op##_kernel(float* x) {}
KERNEL(pasted)
void launch(float* x, size_t size) {
    reduce_kernel<4><<<1, 1>>>(x);
    hidden<<<1, 1>>>(x);
    cub::DeviceScan::InclusiveSum(x, size, x, x, 1);
}
"""
PYTHON = "@triton.autotune(configs=[])\n@triton.jit\ndef add(x): ...\n"


@pytest.mark.slow
def test_own_kernels_are_those_in_its_library(cache_dir):
    if toolchain.load(cache_dir).cuda is None:
        pytest.skip("needs nvcc and a CUDA build of torch")
    request = BuildRequest(files={"cuda.cu": NATIVE}, units=("cuda.cu",), cuda=True, cuda_cflags=("-O3",))
    build = Build(request, Builder(cache_dir, arch="9.0").build(request))
    own = OwnKernels(Submission(name="s.py", source=PYTHON, problem=None), [build], frozenset({"triton"}))
    assert (own.declared, own.jitted) == ({"after_a_url", "reduce_kernel", "hidden", "plain"}, {"add"})
    names = {
        "void reduce_kernel<4>(float*)": "reduce_kernel",
        "(anonymous namespace)::hidden(float*)": "hidden",
        "after_a_url(float*)": "after_a_url",
        "pasted_kernel(float*)": "pasted_kernel",
        "plain": "plain",
        "hidden": "hidden",
        "add": "add",
        "void cub::detail::DeviceScanKernel<int>(int*)": "DeviceScanKernel",
        "void at::native::reduce_kernel<512, 1>(at::native::ReduceOp<float>)": None,
        "void cutlass::Kernel2<cutlass_80_simt_sgemm>(Params)": None,
        "commented(float*)": None,
        "sm90_xmma_gemm_f32f32_tf32f32": None,
    }
    assert {symbol: own.launched_as(symbol) for symbol in names} == names, build.outcome.log


@pytest.mark.parametrize(("call", "name"), [("cupy.RawKernel", "twice"), ("print", None)])
def test_a_cupy_kernel_is_one_that_it_names_to_cupy(call, name):
    source = f"{call}('extern \"C\" __global__ void twice() {{}}', 'twice')"
    own = OwnKernels(Submission(name="s.py", source=source, problem=None), [], frozenset({"cupy"}))
    assert (own.launched_as("twice"), own.launched_as("cupy_multiply"), own.any_code) == (name, None, bool(name))


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("@triton.jit(\n" + "    # why\n" * 20 + ")\ndef add(x): ...", {"add"}),
        (f"write_and_import({PYTHON!r})", {"add"}),
        ('"""To do, as in\n@triton.jit\ndef add(x): ...\n"""', set()),
    ],
    ids=["a long decorator", "source as text", "prose"],
)
def test_jitted_functions_are_read_from_the_syntax(source, names):
    assert OwnKernels(Submission(name="s.py", source=source, problem=None), [], frozenset({"triton"})).jitted == names


def test_a_demand_for_own_kernels_is_not_met_without_a_profile():
    submission = Submission(name="s.py", source=PYTHON, problem=None)
    own, cost = OwnKernels(submission, [], frozenset({"triton"})), Cost(no_launches="lost")
    settings, notices = Settings(require_own_kernels=True), []
    with pytest.raises(Fault, match=r"no profile shows that its own kernels ran \(lost\)"):
        check_own_kernels(own, cost, settings, True, notices)
    check_own_kernels(own, cost, settings, False, notices)
    assert notices == [
        ("not_measured", "not measured: whether its own code did the work (no GPU)"),
        ("no_own_kernels", "its kernels need a GPU, so torch calls did the work"),
    ]


@pytest.mark.parametrize(
    ("backend", "on_gpu", "cost", "codes"),
    [
        ("triton", True, Cost(no_launches="lost"), ["own_kernels_unknown"]),
        ("triton", True, Cost(), []),
        ("triton", False, Cost(no_launches="no GPU"), ["no_own_kernels"]),
        ("numba", False, Cost(no_launches="no GPU"), []),
    ],
    ids=["a lost profile", "not timed", "a GPU's kernel on the CPU", "a CPU's kernel"],
)
def test_a_kernel_is_not_credited_for_being_defined(backend, on_gpu, cost, codes):
    submission = Submission(name="s.py", source=f"@{backend}.jit\ndef add(x): ...", problem=None)
    notices = []
    check_own_kernels(OwnKernels(submission, [], frozenset({backend})), cost, Settings(), on_gpu, notices)
    assert [notice.code for notice in notices] == codes


@pytest.mark.parametrize(
    ("backend", "decorator", "symbol"),
    [
        ("helion", "helion.kernel(static_shapes=True)", "_helion_add"),
        ("tilelang", "T.prim_func", "add_kernel"),
        ("cutlass", "cute.kernel", "kernel_cutlass_add_0"),
    ],
)
def test_a_kernel_is_known_under_its_backends_name_for_it(backend, decorator, symbol):
    source = f"@{decorator}\ndef add(x): ..."
    own = OwnKernels(Submission(name="s.py", source=source, problem=None), [], frozenset({backend}))
    assert (own.any_code, own.launched_as(symbol), own.launched_as("vectorized_add")) == (True, "add", None)
