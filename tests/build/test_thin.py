"""What the thin route decides by itself, and what it must leave to the real headers."""

import pytest
import torch

from kevalcli.build import toolchain
from kevalcli.build.builder import Builder
from kevalcli.build.commands import Commands, arch_flags
from kevalcli.build.messages import headline
from kevalcli.build.request import BuildRequest
from kevalcli.build.thin.prepare import Gap, shared
from kevalcli.build.thin.route import thin
from kevalcli.build.workspace import Workspace

HOST = "#include <torch/extension.h>\n"
DEVICE = "#include <torch/types.h>\n"

REJECTED = {
    "undeclared name": ("main.cpp", HOST + "int f() { return stride; }", "'stride' was not declared"),
    "no such function": ("main.cpp", HOST + "auto f() { return torch::zeroes({1}); }", "'zeroes' is not a member"),
    "two modules": ("main.cpp", HOST + "PYBIND11_MODULE(a, m) {}\nPYBIND11_MODULE(a, m) {}", "redefinition"),
    "clash with libc": ("main.cpp", HOST + "int pause;", "redeclared as different kind"),
    "clash with torch": ("main.cpp", HOST + "using namespace at;\nint sum;\nint f() { return sum; }", "ambiguous"),
    "header not included": ("cuda.cu", DEVICE + "auto s = at::cuda::getCurrentCUDAStream();", "has no member"),
    "syntax": ("cuda.cu", DEVICE + "__global__ void k(float* x) { x[0] = 1 x[1] = 2; }", 'expected a ";"'),
    "wrong pointer": (
        "cuda.cu",
        DEVICE + "__global__ void k(int*);\nvoid f(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<float>()); }",
        "incompatible",
    ),
    "shared memory": (
        "cuda.cu",
        DEVICE + "__global__ void k(float* x) { __shared__ float s[99999]; s[threadIdx.x] = *x; *x = s[(int)*x]; }",
        "too much shared data",
    ),
}

LEFT_TO_STOCK = {
    "ambiguous through its argument": (
        HOST + "torch::Tensor relu(const torch::Tensor& x);\nauto f(torch::Tensor x) { return relu(x); }",
        (),
        "ambiguous",
    ),
    "wrong arguments": (HOST + "auto f(torch::Tensor x) { return x.size(1, 2); }", (), "not enough"),
    "macro before the header": ("#define N 4\n" + HOST, (), "the macro N"),
    "macro in a flag": (HOST, ("-DNDEBUG",), "the macro NDEBUG"),
    "flag": (HOST, ("-fno-exceptions",), "-fno-exceptions"),
    "header": ("#include <torch/script.h>\n", (), "<torch/script.h>"),
    "class binding": (HOST + 'struct A {};\nPYBIND11_MODULE(a, m) { py::class_<A>(m, "A"); }', (), "class_"),
    "unbound type": (HOST + 'void f(at::Layout) {}\nPYBIND11_MODULE(a, m) { m.def("f", f); }', (), "defines _ZN5keval"),
    "openmp": (HOST + "void f() { at::parallel_for(0, 9, 1, [](long, long) {}); }", ("-fopenmp",), "parallel_for"),
}


def request_for(name, text, flags=()):
    return BuildRequest(files={name: text}, units=(name,), cuda=name.endswith(".cu"), cflags=flags)


@pytest.fixture
def thin_only(cache_dir, arch, tmp_path):
    def attempt(request):
        tools = toolchain.load(cache_dir)
        workspace = Workspace(tmp_path, timeout=600, read=[cache_dir / "toolchains"], hidden=())
        workspace.write(request.files)
        return thin(Commands(tools, request, arch_flags(request, arch)), shared(cache_dir, tools), workspace, print)

    return attempt


@pytest.mark.parametrize("case", REJECTED)
def test_an_error_that_no_header_can_mend_is_final(thin_only, has_cuda, case):
    name, text, message = REJECTED[case]
    if name.endswith(".cu") and not has_cuda:
        pytest.skip("needs nvcc")
    attempt = thin_only(request_for(name, text))
    assert attempt.library is None
    assert message in headline(attempt.log)


@pytest.mark.slow
@pytest.mark.parametrize("case", REJECTED)
def test_stock_rejects_those_too(cache_dir, arch, needs_cuda, case):
    assert Builder(cache_dir, arch=arch, route="stock").build(request_for(*REJECTED[case][:2])).status == "failed"


@pytest.mark.parametrize("case", LEFT_TO_STOCK)
def test_doubt_is_left_to_the_real_headers(thin_only, case):
    text, flags, reason = LEFT_TO_STOCK[case]
    with pytest.raises(Gap, match=reason):
        thin_only(request_for("main.cpp", text, flags))


def test_a_fallback_builds_and_says_why(builder, plain):
    outcome = builder.build(plain(cflags=("-fno-exceptions",)))
    assert (outcome.status, outcome.route) == ("built", "stock")
    assert "-fno-exceptions" in outcome.reason


def test_a_wide_slice_covers_what_a_narrow_one_cuts(builder, standing_in, tmp_path):
    source = "torch::Tensor twice(torch::Tensor x) { return torch::cat({x, x}); }"
    with standing_in(builder.build, tmp_path) as (extension, seen):
        module = extension.load_inline("wide", source, functions=["twice"])
    assert module.twice(torch.arange(2)).tolist() == [0, 1, 0, 1]
    assert seen[0][1].route == "thin"


def test_lineinfo_reaches_the_device_code(cache_dir, arch, needs_cuda):
    request = request_for("cuda.cu", "__global__ void k(float* x) { *x = 1; }")
    plain, with_lines = (Builder(cache_dir, arch=arch, lineinfo=wanted).build(request) for wanted in (False, True))
    assert plain.key != with_lines.key
    with open(plain.library, "rb") as first, open(with_lines.library, "rb") as second:
        assert (b"debug_line" in first.read(), b"debug_line" in second.read()) == (False, True)


def test_an_error_in_one_source_spares_the_fallback_for_another(thin_only):
    files = {"a.cpp": "#include <torch/script.h>\n", "b.cpp": HOST + "int x = nowhere;"}
    assert "nowhere" in thin_only(BuildRequest(files=files, units=tuple(files))).log
