import ctypes
import runpy
import subprocess

import pytest
import torch

from kevalcli.build import standin
from kevalcli.build.outcome import BuildOutcome


@pytest.fixture
def unbuilt(tmp_path_factory):
    """In place of a build: a library that has only the init function."""

    def build(request):
        path = tmp_path_factory.mktemp("library") / "library.so"
        source = f"void PyInit_{request.name}() {{}}"
        subprocess.run(["g++", "-shared", "-xc", "-", "-o", path], input=source, text=True, check=True)
        return BuildOutcome("0" * 64, "built", library=str(path))

    return build


def test_one_name_serves_two_sources(builder, standing_in, tmp_path):
    with standing_in(builder.build, tmp_path) as (extension, seen):
        first, second, again = (
            extension.load_inline("same", f"int number() {{ return {number}; }}", functions="number", extra_cflags=[""])
            for number in (1, 2, 1)
        )
    assert (first.number(), second.number(), again is first, len(seen)) == (1, 2, True, 2)
    assert first.__name__ == "same"


def test_a_source_may_spell_out_its_name(builder, standing_in, tmp_path):
    source = 'PYBIND11_MODULE(spelled, m) { m.def("f", [] { return 7; }); }'
    with standing_in(builder.build, tmp_path) as (extension, _):
        assert extension.load_inline("spelled", source).f() == 7
        with pytest.raises(ImportError, match="PyInit_other"):
            extension.load_inline("other", source)


def test_a_declaration_without_a_definition_is_a_failed_build(builder, standing_in, tmp_path):
    with standing_in(builder.build, tmp_path) as (extension, _), pytest.raises(ImportError) as caught:
        extension.load_inline("hollow", "torch::Tensor missing(torch::Tensor x);", functions=["missing"])
    assert isinstance(caught.value, standin.BuildFailed)
    assert caught.value.outcome.status == "failed"
    assert "undefined symbol: missing(at::Tensor)" in caught.value.outcome.log


def test_a_compile_error_is_a_runtime_error(builder, standing_in, tmp_path):
    with standing_in(builder.build, tmp_path) as (extension, _), pytest.raises(RuntimeError, match="nowhere") as caught:
        extension.load_inline("broken", "", functions=["nowhere"])
    assert caught.value.outcome.status == "failed"


def test_a_library_that_is_no_module_is_loaded_for_its_effects(builder, standing_in, tmp_path):
    source = 'extern "C" int answer() { return 42; }'
    with standing_in(builder.build, tmp_path) as (extension, _):
        path = extension.load_inline("effects", source, is_python_module=False, no_implicit_headers=True)
    assert path in torch.ops.loaded_libraries


def test_load_takes_local_headers_along(builder, standing_in, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/value.h").write_text(
        "#include <torch/extension.h>\ninline auto value() { return torch::ones(2); }"
    )
    (tmp_path / "op.cpp").write_text(
        '#include <value.h>\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", value); }'
    )
    with standing_in(builder.build, tmp_path) as (extension, seen):
        assert extension.load("op", "op.cpp", extra_include_paths=["include"]).f().tolist() == [1, 1]
    assert seen[0][1].route == "thin"


PACKAGE = {
    "mylib/ops/norm.py": """
from pathlib import Path
from torch.utils.cpp_extension import load
csrc = Path(__file__).parent / ".." / "csrc"
flags = [f"-O2 -isystem {csrc / '../../vendor'}", "-include", str(csrc / "config.h")]
path = load("norm", [str(csrc / "bind.cpp"), str(csrc / "gpu" / SOURCE)], flags, flags,
            extra_include_paths=[str(csrc / "include")], is_python_module=False)
""",
    "mylib/csrc/bind.cpp": '#include <mylib/api.h>\nextern "C" int total() { return sum(); }',
    **dict.fromkeys(
        ["mylib/csrc/gpu/sum.cpp", "mylib/csrc/gpu/sum.cu"],
        '#include "../common.h"\n#include <vendored.h>\nint sum() { return CONFIG + COMMON + VENDORED; }',
    ),
    "mylib/csrc/include/mylib/api.h": "int sum();",
    "mylib/csrc/common.h": "#define COMMON 20",
    "mylib/csrc/config.h": "#define CONFIG 100",
    "vendor/vendored.h": "#define VENDORED 3",
}


@pytest.mark.parametrize("source", ["sum.cpp", "sum.cu"])
def test_a_packages_sources_build_once_wherever_it_lies(source, builder, standing_in, tmp_path, has_cuda):
    if source.endswith(".cu") and not has_cuda:
        pytest.skip("needs nvcc and a CUDA build of torch")
    outcomes = []
    for scratch in (tmp_path / "first", tmp_path / "second"):
        for name, text in PACKAGE.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_text(text)
        with standing_in(builder.build, scratch) as (_, seen):
            path = runpy.run_path(str(scratch / "mylib/ops/norm.py"), {"SOURCE": source})["path"]
        assert ctypes.CDLL(path).total() == 123
        outcomes.append(seen[0][1])
    assert outcomes[0].key == outcomes[1].key and outcomes[1].cached


def test_requests_hold_neither_the_folder_nor_the_name(unbuilt, standing_in, tmp_path):
    requests = []
    for name, header in (("a", "1"), ("b", "1"), ("c", "2")):
        scratch = tmp_path / name
        scratch.mkdir()
        (scratch / "k.h").write_text(header)
        (scratch / "unused.h").write_text(name)
        with standing_in(unbuilt, scratch, standin.install_dry) as (extension, seen):
            extension.load_inline(name, '#include "k.h"', "// device", extra_cflags=[f"-I{scratch}"], use_pch=True)
        requests.append(seen[0][0])
    assert requests[0] == requests[1] != requests[2]
    assert requests[0].cuda


def test_a_name_that_the_source_uses_is_kept(unbuilt, standing_in, tmp_path):
    with standing_in(unbuilt, tmp_path, standin.install_dry) as (extension, seen):
        module = extension.load_inline("ops", "TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) {}")
    assert seen[0][0].name == "ops"
    assert module.anything(1, key=2) is None


def test_wrong_arguments_fail_as_in_torch(unbuilt, standing_in, tmp_path):
    with standing_in(unbuilt, tmp_path, standin.install_dry) as (extension, seen):
        with pytest.raises(TypeError, match="cuda_source"):
            extension.load_inline("x", "", cuda_source="")
        with pytest.raises(ValueError, match="list or dict"):
            extension.load_inline("x", "", functions=("f",))
        with pytest.raises(FileNotFoundError):
            extension.load("x", ["absent.cpp"])
    assert not seen
