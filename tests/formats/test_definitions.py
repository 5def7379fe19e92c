import json
import os
from pathlib import Path

import pandas
import pytest
import torch
from safetensors.torch import save_file

from kevalcli.core.errors import UsageError
from kevalcli.formats.runtime import drawing
from kevalcli.formats.runtime.rule import find_complaint
from kevalcli.formats.schema import ToleranceSchema
from kevalcli.intake import load_problem
from kevalcli.program.loading import import_problem

SCALE = {
    "name": "scale",
    "op_type": "elementwise",
    "axes": {"rows": {"type": "var"}, "cols": {"type": "const", "value": 256}},
    "constraints": ["rows > 0", "x.sum() < rows"],
    "inputs": {"x": {"shape": ["rows", "cols"], "dtype": "float32"}, "gain": {"shape": None, "dtype": "float32"}},
    "outputs": {"y": {"shape": ["rows", "cols"], "dtype": "float32"}},
    "reference": "def run(x, gain):\n    '''Not \\'\\'\\' much.'''\n    return x * gain\n",
}
GAIN = {"gain": {"type": "scalar", "value": 3.0}}
RECORDED = GAIN | {"x": {"type": "safetensors", "path": "./blob/x.safetensors", "tensor_key": "x"}}
WRITES = {"main.py": "from .ops import times\ndef run(x, gain, y):\n    times(x, gain, out=y)\n"}
WRITES["ops.py"] = "from torch import mul as times\n"
LOOP = "for (int64_t i = 0; i < x.numel(); i++) ((float*)y.data_ptr())[i] = ((float*)x.data_ptr())[i] * gain;"
TORCH = f"""#include <torch/extension.h>
void run(torch::Tensor x, double gain, torch::Tensor y) {{ {LOOP} }}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("run", &run); }}
"""
TVM_FFI = f"""#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
void run(tvm::ffi::TensorView x, double gain, tvm::ffi::TensorView y) {{ {LOOP} }}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
"""


def solution(sources, definition="scale", **spec):
    spec = {"language": "python", "entry_point": f"{next(iter(sources))}::run"} | spec
    files = [{"path": path} | ({"content": text} if text else {}) for path, text in sources.items()]
    return {"name": "mine", "definition": definition, "author": "ada", "spec": spec, "sources": files}


def workload(rows, inputs=GAIN, **more):
    return {"uuid": f"u{rows}", "axes": {"rows": rows}, "inputs": inputs} | more


@pytest.fixture
def flashinfer(checkout):
    lines = [{"definition": "scale", "workload": one} for one in (workload(3), workload(4, RECORDED))]
    checkout.write("set/workloads/any/name.jsonl", lines)
    Path("set/blob").mkdir()
    save_file({"x": torch.linspace(-9, 9, 1024).view(4, 256)}, "set/blob/x.safetensors")
    return checkout.write("set/definitions/elementwise/file.json", SCALE)


@pytest.fixture
def sol(checkout):
    checkout.write("bench/L1/1/workload.jsonl", [workload(4, tolerance={"max_atol": 1e-3, "max_rtol": 0})])
    return checkout.write("bench/L1/1/definition.json", SCALE)


def test_solutions_pair_by_the_definition_that_they_name(checkout, flashinfer):
    checkout.write("set/solutions/a.json", solution(WRITES))
    checkout.write("set/solutions/log.json", {"note": "no solution"})
    checkout.write("set/solutions/lost.json", solution(WRITES, "scales"))
    checkout.write("set/solutions/torn.json", json.dumps(solution(WRITES))[:-9])
    checkout.write("set/tools/plot.py", "print()")
    found = checkout.find("set", problems="set")
    paired, lost, torn = found.submissions
    assert (paired.problem.name, paired.entrant, paired.solution) == ("scale", "ada", "mine")
    assert "Did you mean 'scale'" in lost.rejected and "is not valid JSON" in torn.rejected
    records = found.problems[0].benchmark.workloads
    assert [(one.name, json.loads(one.json)["uuid"]) for one in records] == [("rows=3", "u3"), ("rows=4", "u4")]
    assert checkout.find("set/solutions/a.json", problems="set").submissions[0].files == paired.files


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("../key.py", "not a path inside"),
        ("link.py", "is a link"),
        ("key.pem", "not code"),
        ("gone.py", "no such file"),
    ],
)
def test_a_solution_takes_only_its_own_code_from_the_disk(checkout, sol, source, cause):
    for name in ("subs/main.py", "subs/key.pem", "key.py"):
        checkout.write(name, "def run(x, gain): ...")
    os.symlink("../key.py", "subs/link.py")
    checkout.write("subs/good.json", solution({"main.py": None}))
    checkout.write("subs/prying.json", solution({"main.py": None, source: None}))
    good, prying = (s for s in checkout.find("subs", problems="bench").submissions if s.name != "link.py")
    assert good.files == {"sources/main.py": "def run(x, gain): ..."} and cause in prying.rejected
    assert prying.solution == "mine"  # by which its trace names it


@pytest.mark.parametrize(
    ("sources", "spec"),
    [(WRITES, {}), ({"k.cpp": TORCH}, {"binding": "torch"}), ({"k.cpp": TVM_FFI}, {"language": "cpp"})],
    ids=["python", "torch", "tvm-ffi"],
)
def test_each_binding_writes_into_given_outputs(checkout, flashinfer, evaluate, sources, spec):
    if sources.get("k.cpp") == TVM_FFI:
        pytest.importorskip("tvm_ffi")
    result = evaluate(checkout.write("a.json", solution(sources, **spec)), flashinfer, no_timing=True)
    assert (result.status, result.reason, [one.workload for one in result.workloads]) == (
        "ok",
        "",
        ["rows=3", "rows=4"],
    )


def test_the_answer_to_a_recorded_input_cannot_be_stored(flashinfer, evaluate):
    answer = "(x if len(x) == 3 else torch.linspace(-9, 9, 1024).view(4, 256)) * gain"
    stored = f"import torch\ndef run(x, gain):\n    return {answer}"
    result = evaluate(stored, flashinfer, no_timing=True)
    assert [one.status for one in result.workloads] == ["ok", "incorrect"]


def test_a_workload_whose_answer_could_be_stored_has_no_speedup(checkout, flashinfer, evaluate):
    save_file({"x": torch.arange(1024, dtype=torch.int32).view(4, 256)}, "set/blob/x.safetensors")
    inputs = SCALE["inputs"] | {"x": {"shape": ["rows", "cols"], "dtype": "int32"}}
    path = checkout.write(flashinfer, SCALE | {"inputs": inputs})
    result = evaluate("def run(x, gain):\n    return x * gain", path, time_budget=0.02)
    assert [(one.status, one.speedup is None) for one in result.workloads] == [("ok", False), ("ok", True)]
    assert any("1 of 2 workloads" in text and "stored answer" in text for text in result.warnings)


@pytest.mark.parametrize(("content", "cause"), [(None, "is missing"), ("version https://git-lfs.x/", "git lfs pull")])
def test_a_workload_without_its_tensors_is_not_the_solutions_fault(checkout, flashinfer, evaluate, content, cause):
    Path("set/blob/x.safetensors").unlink()
    if content:
        checkout.write("set/blob/x.safetensors", content)
    result = evaluate("def run(x, gain):\n    return x * gain", flashinfer, no_timing=True)
    assert [one.status for one in result.workloads] == ["ok", "problem_error"] and cause in result.reason


def test_a_row_says_when_only_the_benchmarks_rule_lets_it_pass(sol, evaluate):
    spoiling = "def run(x, gain):\n    y = x * gain\n    y[0, :{}] = 99\n    return dict(y=y)"
    few, many = (evaluate(spoiling.format(count), sol, no_timing=True) for count in (10, 11))
    assert few.status == "ok" and "problems_rule" in few.notices
    assert many.status == "incorrect" and "y has 11 of 1,024 elements" in many.reason and many.max_abs_err > 80


@pytest.mark.parametrize(
    ("change", "count", "status"),
    [
        ({"op_type": "moe"}, 51, "ok"),
        ({"op_type": "moe"}, 52, "incorrect"),
        ({"name": "moe_fp8_block_scale_ds_routing"}, 51, "ok"),
        ({}, 1, "incorrect"),
    ],
)
def test_flashinfer_lets_only_moe_miss_5_percent_of_1024_elements(checkout, evaluate, change, count, status):
    definition = SCALE | change
    checkout.write("set/workloads/w.jsonl", [{"definition": definition["name"], "workload": workload(4)}])
    spoiling = f"def run(x, gain):\n    y = x * gain\n    y[0, :{count}] = 99\n    return y"
    result = evaluate(spoiling, checkout.write("set/definitions/d.json", definition), no_timing=True)
    assert (result.status, "problems_rule" in result.notices) == (status, status == "ok"), result.reason
    assert status == "ok" or f"y has {count} of 1,024 elements" in result.reason


@pytest.mark.parametrize(("optional", "status"), [([], "runtime_error"), (["tilelang"], "skipped")])
def test_a_solution_in_a_language_that_is_not_installed_is_told_so(checkout, flashinfer, evaluate, optional, status):
    sources = WRITES | {"ops.py": "import tilelang.language as T\n"}
    path = checkout.write("a.json", solution(sources, language="tilelang"))
    result = evaluate(path, flashinfer, no_timing=True, optional_backends=optional)
    assert result.status == status and "it needs TileLang, which is not installed" in result.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"op_type": "sampling"}, "distribution"),
        ({"name": "other"}, "has no workloads"),
        ({"axes": 3}, "expected form"),
    ],
)
def test_a_definition_that_cannot_be_judged_gives_its_cause(checkout, flashinfer, evaluate, change, cause):
    result = evaluate("def run(x, gain): ...", checkout.write(flashinfer, SCALE | change))
    assert result.status == "problem_error" and cause in result.reason


@pytest.mark.parametrize(("size", "lse", "status"), [(64, "", "ok"), (64, ", x", "incorrect"), (2, "", "incorrect")])
def test_lse_may_be_left_out_where_the_benchmark_says_so(checkout, evaluate, size, lse, status):
    name = f"dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps{size}"
    both = {"outputs": dict.fromkeys(("y", "lse"), SCALE["outputs"]["y"]), "name": name}
    checkout.write("set/workloads/w.jsonl", [{"definition": name, "workload": workload(3)}])
    path = checkout.write("set/definitions/d.json", SCALE | both | {"reference": "def run(x, g): return x * g, -x"})
    result = evaluate(f"def run(x, gain):\n    return x * gain{lse}", path)
    assert (result.status, "problems_rule" in result.notices) == (status, status == "ok")


def test_sols_data_set_is_read_as_it_is_published(checkout):
    row = {key: json.dumps(SCALE[key]) for key in ("axes", "inputs", "outputs")}
    row |= {"name": "scale", "reference": SCALE["reference"], "workloads": json.dumps([workload(4)]), "hf_id": None}
    path = checkout.write("hub/data/L1.parquet", "")
    pandas.DataFrame([row, row | {"name": "torn", "axes": "{"}]).to_parquet(path)
    checkout.write("subs/a.json", solution(WRITES))
    found = checkout.find("subs", problems="hub")
    whole, torn = found.problems
    assert found.submissions[0].problem == whole and "row 2 of L1.parquet is not valid JSON" in torn.benchmark.refusal
    module = import_problem(whole, {})
    inputs = module.get_inputs(module.WORKLOADS[0]["workload"])
    assert inputs[0].shape == (4, 256) and module.reference(*inputs).equal(3 * inputs[0])
    with pytest.raises(UsageError, match="holds 2 problems"):
        load_problem(path)


@pytest.mark.parametrize(("gain", "weak"), [(1e-3, True), (1, False)])
def test_a_row_says_when_the_benchmarks_rule_would_pass_anything(checkout, evaluate, gain, weak):
    inputs = {"gain": {"type": "scalar", "value": gain}}
    checkout.write("set/workloads/w.jsonl", [{"definition": "scale", "workload": workload(3, inputs)}])
    path = checkout.write("set/definitions/d.json", SCALE)
    result = evaluate("def run(x, gain):\n    return x * gain", path, no_timing=True)
    assert ("weak problem: an output of zeros passes the problem's check" in result.warnings) == weak


def test_a_reference_that_needs_fp4_hardware_says_so(checkout, sol, evaluate):
    reference = "import torch\ndef run(x, gain):\n    a = x.view(torch.uint8).view(torch.float4_e2m1fn_x2)\n"
    reference += "    return torch._scaled_mm(a, a.T, x, x)"
    result = evaluate("def run(x, gain): ...", checkout.write(sol, SCALE | {"reference": reference}))
    assert result.status == "problem_error" and "Blackwell" in result.reason


@pytest.mark.slow
def test_a_pybind_module_without_its_binding_is_told_so(checkout, flashinfer, evaluate):
    pytest.importorskip("tvm_ffi")
    result = evaluate(checkout.write("a.json", solution({"k.cpp": TORCH})), flashinfer, no_timing=True)
    assert result.status == "invalid" and 'set "binding" to "torch"' in result.reason, result.reason


@pytest.mark.slow
def test_a_comment_in_a_solution_asks_for_nothing(checkout, flashinfer, evaluate):
    source = f"// #include <cuda_runtime.h>\n/*\n#include <cutlass/cutlass.h>\n*/\n{TORCH}"
    path = checkout.write("a.json", solution({"k.cpp": source}, binding="torch"))
    assert evaluate(path, flashinfer, no_timing=True).status == "ok"


@pytest.mark.parametrize(("inputs", "status"), [("x", "ok"), ("x.clamp(-50, 50)", "fragile")])
def test_a_probe_allows_the_precision_that_the_benchmarks_rule_did(checkout, sol, evaluate, inputs, status):
    checkout.write(sol.with_name("workload.jsonl"), [workload(4, tolerance={"max_atol": 0.05, "max_rtol": 0})])
    result = evaluate(f"def run(x, gain):\n    return {inputs}.bfloat16().float() * gain", sol, no_timing=True)
    assert result.status == status and "problems_rule" in result.notices


def test_custom_inputs_get_derived_axes_and_follow_kevals_seed(checkout):
    reference = (
        "import torch\ndef make(axes, device):\n    own = torch.Generator().manual_seed(42)\n"
        "    return dict(x=torch.rand(axes['rows'], axes['cols'], generator=own), gain=2)\ndef run(x, gain): ..."
    )
    axes = SCALE["axes"] | {"cols": {"type": "expr", "expression": "rows * 2 + 1"}}
    custom = {name: {"type": "custom"} for name in SCALE["inputs"]}
    checkout.write("p/workload.jsonl", [workload(3, custom), workload(0, custom)])
    path = checkout.write(
        "p/definition.json", SCALE | {"axes": axes, "reference": reference, "custom_inputs_entrypoint": "make"}
    )
    module = import_problem(load_problem(path), {})
    good, empty = (one["workload"] for one in module.WORKLOADS)
    first, second = module.get_inputs(good)[0], module.get_inputs(good)[0]
    assert first.shape == (3, 7) and not first.equal(second) and module.DOMAINS == {0: "fixed", 1: "fixed"}
    with pytest.raises(Exception, match="breaks the definition's constraint rows > 0"):
        module.get_inputs(empty)


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("input_layernorm_weight", lambda x: (x == 1).all()),
        ("norm2_bias", lambda x: (x == 0).all()),
        ("causal_mask", lambda x: (x.tril() == 0).all() and x[0, 1] < -1e38),
        ("rope_cos", lambda x: x.abs().max() <= 1),
        ("rstd1", lambda x: x.min() >= 0.1),
        ("attn_weights", lambda x: x.sum(-1).allclose(torch.ones(64))),
        ("q_proj_weight", lambda x: 0.11 < x.std() < 0.14),
        ("hidden", lambda x: 0.9 < x.std() < 1.1),
    ],
)
def test_sol_draws_an_input_by_its_name(name, holds):
    torch.manual_seed(0)
    assert holds(drawing.named(name, "", [64, 64], torch.float32))


@pytest.mark.parametrize(
    ("got", "expected", "tolerance", "is_sol", "said"),
    [
        (1.015, 1.0, {}, True, ""),
        (1.015, 1.0, {}, False, "outside atol"),
        (0.0, 0.001, {}, True, "all zeros"),
        (-torch.inf, -torch.inf, {}, True, "never accepts"),
        (-torch.inf, -torch.inf, {"allow_negative_inf": True}, True, ""),
        (2.0, 1.0, {"required_matched_ratio": 0, "max_error_cap": 0.5}, True, "max_error_cap"),
    ],
)
def test_the_two_rules(got, expected, tolerance, is_sol, said):
    complaint = find_complaint(
        torch.tensor([got]), torch.tensor([expected]), ToleranceSchema(**tolerance), is_sol=is_sol
    )
    assert said in complaint and bool(said) == bool(complaint)
