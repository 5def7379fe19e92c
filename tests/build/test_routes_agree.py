"""One extension, built by both routes, must hold the same device code and behave alike."""

import warnings
from pathlib import Path

import pytest
import torch

from kevalcli.build.builder import Builder
from kevalcli.build.device_code import disassemble

SOURCES = Path(__file__).with_name("sources")
X = torch.linspace(-2, 3, 12).reshape(3, 4)

CALLS = {
    "positional": lambda m: m.scale(X, 3.0),
    "default": lambda m: m.scale(X),
    "keywords": lambda m: m.scale(factor=4, x=X),
    "parameter": lambda m: m.scale(torch.nn.Parameter(X)),
    "unknown keyword": lambda m: m.scale(X, size=1),
    "too many": lambda m: m.scale(X, 1, 2),
    "not a tensor": lambda m: m.scale([1.0]),
    "none for a tensor": lambda m: m.scale(None),
    "wrong dtype": lambda m: m.scale(X.double()),
    "overloads of var": lambda m: m.variances(X),
    "factories": lambda m: m.factories(X),
    "arithmetic": lambda m: m.arithmetic(X),
    "indexing": lambda m: m.indexed(X),
    "optional": lambda m: m.add_bias(X, X),
    "no optional": lambda m: m.add_bias(X, None) is X,
    "shape": lambda m: m.reshaped(X, (2, -1)),
    "torch.Size": lambda m: m.reshaped(X, torch.Size([12])),
    "bad shape": lambda m: m.reshaped(X, [5]),
    "TensorList": lambda m: m.counted([X, X]),
    "vector": lambda m: m.total(range(5)),
    "vector of floats": lambda m: m.total([1.5]),
    "half": lambda m: m.dispatched_sum(X.half()),
    "bfloat16": lambda m: m.dispatched_sum(X.bfloat16()),
    "not dispatched": lambda m: m.dispatched_sum(X.int()),
    "check passes": lambda m: m.checked(X[0]),
    "check fails": lambda m: m.checked(X),
    "scalars": lambda m: m.scalars(True, 2, 1, "é"),
    "tensors for scalars": lambda m: m.scalars(torch.tensor(3), torch.tensor(0.5), False, ""),
    "float for int": lambda m: m.scalars(1.0, 2.0, True, ""),
    "int overflow": lambda m: m.scalars(2**40, 2.0, True, ""),
    "abs": lambda m: m.magnitude(-1.5),
    "overload without conversion": lambda m: (m.kind(1), m.kind(1.0)),
    "docstring": lambda m: m.__doc__,
    **{f"error {how}": lambda m, how=how: m.fails(how) for how in range(3)},
    **{f"wrapped error {how}": lambda m, how=how: m.fails_wrapped(how) for how in range(4)},
}


@pytest.fixture(scope="module")
def built(cache_dir, arch, has_cuda, standing_in, tmp_path_factory):
    results = {}
    for route in ("auto", "stock"):
        builder = Builder(cache_dir, arch=arch, route=route, timeout=1800)
        with standing_in(builder.build, tmp_path_factory.mktemp(route)) as (extension, seen):
            sources = [str(SOURCES / name) for name in ("host.cpp", "device.cu")[: 1 + has_cuda]]
            flags = {"extra_cflags": ["-DWITH_KERNELS"], "extra_ldflags": ["-lcublas"]} if has_cuda else {}
            results[route] = extension.load("checks", sources, extra_cuda_cflags=["", "-O3"], **flags), seen[0][1]
    return results


def observe(call, module):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            seen = repr(call(module))
        except TypeError:
            seen = TypeError  # pybind11's own text lists the signatures.
        except Exception as error:
            seen = type(error), str(error).splitlines()[0]
    return seen, [str(warning.message) for warning in caught]


def test_each_route_was_taken(built):
    assert [(outcome.route, outcome.reason) for _, outcome in built.values()] == [("thin", ""), ("stock", "")]
    assert built["auto"][0] is not built["stock"][0]


@pytest.mark.parametrize("name", CALLS)
def test_calls_behave_alike(built, name):
    assert observe(CALLS[name], built["auto"][0]) == observe(CALLS[name], built["stock"][0])


def test_the_shared_behaviour_is_the_right_one(built):
    module = built["auto"][0]
    assert torch.equal(module.scale(X), X * 2)
    assert module.magnitude(-1.5) == 1.5
    with pytest.raises(RuntimeError, match=r"wanted one dimension, got \[3, 4\] of Float on cpu"):
        module.checked(X)
    with pytest.raises(IndexError, match="bad index"):
        module.fails_wrapped(1)


def test_device_code_is_identical(built, needs_cuda):
    thin, stock = ({kernel.name: kernel for kernel in disassemble(outcome.library)} for _, outcome in built.values())
    assert sum("_kernel" in name for name in thin) == 7
    assert all(kernel.registers and "EXIT" in kernel.sass for kernel in thin.values())
    assert thin == stock


@pytest.mark.gpu
def test_kernels_give_equal_outputs_on_the_current_stream(built):
    (thin, _), (stock, _) = built.values()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(65, 300, device="cuda")
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            assert torch.equal(thin.smooth_relu(x.to(dtype)), stock.smooth_relu(x.to(dtype)))
        assert torch.equal(thin.row_sum(x.half()), stock.row_sum(x.half()))
        assert torch.equal(thin.gram(x), stock.gram(x))
        torch.testing.assert_close(thin.row_sum(x), x.sum(1), atol=1e-3, rtol=1e-3)
