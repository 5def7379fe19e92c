import pytest

from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.judge.checks.ownership import OwnKernels, check_ownership
from kevalcli.judge.measure.cost import Cost

NATIVE = """
#include <cub/cub.cuh>
// __global__ void commented(float* x)
template <int N> __global__ void __launch_bounds__(256, (2)) reduce_kernel(float* x) {}
"""
PYTHON = "@triton.autotune(configs=[])\n@triton.jit\ndef add(x): ...\n"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("void reduce_kernel<4>(float*)", "reduce_kernel"),
        ("void (anonymous namespace)::reduce_kernel<c10::Half>(float*)", "reduce_kernel"),
        ("void at::native::reduce_kernel<512, 1>(at::native::ReduceOp<float>)", None),
        ("add", "add"),
        ("void cub::DeviceScanKernel<int>(int*)", "DeviceScanKernel"),
        ("sm90_xmma_gemm_f32f32_tf32f32", None),
    ],
)
def test_own_kernels_are_those_that_it_gave_to_a_compiler(symbol, name):
    build = Build(BuildRequest(files={"cuda.cu": NATIVE}, units=("cuda.cu",)), BuildOutcome("key", "built"))
    own = OwnKernels(Submission(name="s.py", source=PYTHON, problem=None), [build], frozenset({"triton"}))
    assert (own.compiled, own.jitted) == ({"reduce_kernel"}, {"add"})
    assert own.launched_as(symbol) == name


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
        check_ownership(own, cost, settings, True, notices)
    check_ownership(own, cost, settings, False, notices)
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
    check_ownership(OwnKernels(submission, [], frozenset({backend})), cost, Settings(), on_gpu, notices)
    assert [notice.code for notice in notices] == codes
