import ast
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from kevalcli.build import toolchain
from kevalcli.cli.repro import command
from kevalcli.core.errors import UsageError
from kevalcli.store import load_run
from tests.judge.sources import function_problem, problem, submission
from tests.report.made_up import invoke

FILES = {
    "reference_problems/gated.py": """
import torch
from torch import nn

DOMAINS = {"x": (-2.0, 2.0)}
width = 8
WORKLOADS = [{"rows": 4, "dtype": torch.float32}, {"rows": 7, "width": 5, "dtype": torch.float32}]

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(width))

    def forward(self, x):
        return x.relu() * self.gain

def get_inputs(rows, dtype):
    return [torch.rand(rows, width, dtype=dtype)]

def get_init_inputs():
    return [width]
""",
    "lib/__init__.py": "def gated(x, gain):\n    return x.relu() * gain\n",
}
SUBMISSION = """
import torch
from lib import gated

class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.rand(width))

    def forward(self, x):
        return {}
"""
WRONG = {
    "tail": "gated(x, self.scale) * (torch.arange(len(x)) < 4)[:, None]",
    "unsigned": "x * self.scale",
    "gradient": "gated(x, self.scale + (self.scale - self.scale.detach()))",
}
WITHOUT_KEVAL = "import runpy, sys; sys.modules['kevalcli'] = None; runpy.run_path('repro.py', run_name='__main__')"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    submissions = {f"submissions/gated/{name}.py": SUBMISSION.format(text) for name, text in WRONG.items()}
    for name, text in (FILES | submissions).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    flags = ["--package", "lib", "--backward", "--no-timing", "--device", "cpu", "--trials", "1"]
    subprocess.run([sys.executable, "-m", "kevalcli", "eval", "submissions", *flags], cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def run_script():
    return subprocess.run([sys.executable, "-c", WITHOUT_KEVAL], text=True, capture_output=True)


@pytest.mark.parametrize("name", WRONG)
def test_the_script_sees_the_very_error_that_the_judge_saw(name):
    (row,) = [row for row in load_run("results").results if name in row.submission]
    got, expected = map(float, re.search(r"got (\S+), expected ([-\d.e]+)", row.reason).groups())
    invoke(command, "results", name)
    done = run_script()
    assert done.returncode == 1, done.stderr
    greatest = float(re.search(r"Greatest absolute difference: (\S+)", done.stdout)[1])
    assert greatest == pytest.approx(abs(got - expected), rel=1e-3)


def test_no_module_in_the_script_hides_a_name_of_another():
    invoke(command, "results", "tail")
    body = ast.parse(Path("repro.py").read_text()).body
    targets = [node for s in body if isinstance(s, ast.Assign) for target in s.targets for node in ast.walk(target)]
    names = [s.name for s in body if hasattr(s, "name")]
    names += [node.id for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    assert "main" in names and [name for name, count in Counter(names).items() if count > 1] == []


def test_the_same_script_passes_once_the_file_is_mended():
    invoke(command, "results", "tail")
    path = Path("submissions/gated/tail.py")
    before = path.read_text()
    path.write_text(SUBMISSION.format("gated(x, self.scale)"))
    done = run_script()
    path.write_text(before)
    assert (done.returncode, done.stdout) == (0, "It matches on these inputs.\n")


def test_it_writes_over_nothing_else_and_needs_the_problem_as_it_was(tmp_path):
    with pytest.raises(UsageError, match="did not write it"):
        invoke(command, "results", "tail", "-o", "lib/__init__.py")
    (tmp_path / "gated.py").write_text(FILES["reference_problems/gated.py"].replace("width = 8", "width = 9"))
    with pytest.raises(UsageError, match="as it was in this run"):
        invoke(command, "results", "tail", "--problems", tmp_path)


STATE = "self.register_buffer('calls', torch.zeros(()))"
FILLED = "x.tanh().masked_fill(torch.arange(64) % 4 == 0, -1e9)"


@pytest.mark.parametrize(
    ("right", "wrong", "init"),
    [
        ("out = x * 2; x.add_(1); out", "x * 2", ""),
        ("self.norm(x)", "F.batch_norm(x, None, None, training=True)", "self.norm = nn.BatchNorm1d(64)"),
        ("self.calls += 1; x * self.calls", "self.calls += 1; x * 1", STATE),
        ("x * 2", "self.sum = getattr(self, 'sum', 0) + x * 2; self.sum", ""),
        (FILLED, FILLED.replace("tanh", "sigmoid"), ""),
    ],
    ids=["a written input", "a written buffer", "state", "state of its own", "a huge fill value"],
)
def test_it_repeats_what_is_not_in_one_calls_output(tmp_path, right, wrong, init):
    assert_fails_until_mended(tmp_path, problem(right, "torch.rand(32, 64)", init), wrong, right, init)


def test_it_tells_a_miscounted_mean_from_a_rounded_one(tmp_path):
    norm = "h = x.float(); d = h - {}; (d * (d.square().mean(1, True) + 1e-5).rsqrt()).bfloat16()"
    reference = problem("F.layer_norm(x, (776,))", "torch.randn(40, 776).bfloat16()")
    assert_fails_until_mended(tmp_path, reference, norm.format("h.sum(1, True) / 775"), norm.format("x.mean(1, True)"))


@pytest.mark.parametrize(
    ("right", "wrong", "inputs", "top"),
    [
        ("x.mul_(1 + 1e-5); None", "x[:-99].mul_(1 + 1e-5); None", "torch.rand(9999) + 1", ""),
        ("x.mean().item()", "x.float().mean().item()", "torch.rand(999, dtype=torch.float64)", ""),
        ("x.mul_(2)", "x * 3 - x.detach()", "torch.rand(99)", "BACKWARD = True"),
    ],
    ids=["a skipped tail", "a Python float", "a backward pass in place"],
)
def test_it_repeats_what_the_plain_comparison_misses(tmp_path, right, wrong, inputs, top):
    assert_fails_until_mended(tmp_path, problem(right, inputs) + top, wrong, right)


def test_a_python_float_that_the_reference_narrows_has_fp32s_tolerance(tmp_path):
    reference = problem("x.float().mean().item()", "torch.rand(999, dtype=torch.float64)")
    assert_fails_until_mended(tmp_path, reference, "x.sum().item()", "x.mean().item()")


@pytest.mark.parametrize(
    "wrong",
    [
        "self.calls += 1; x * (2 if self.calls < 8 else 3)",
        "self.calls += 1; self.last = x * 2 if self.calls < 8 else self.last; self.last.clone()",
    ],
    ids=["wrong later", "a stored output"],
)
def test_it_repeats_the_calls_before_a_timed_one(tmp_path, wrong):
    assert_fails_until_mended(tmp_path, problem("x * 2"), wrong, "x * 2", "self.calls = 0", flags=("--no-probes",))


def test_it_repeats_an_exception_after_the_trials(tmp_path):
    wrong = "self.calls += 1; x * ([2] * 8)[self.calls]"
    arguments = (problem("x * 2"), wrong, "x * 2", "self.calls = 0")
    assert_fails_until_mended(tmp_path, *arguments, flags=("--no-probes",), failure="IndexError")


def test_it_repeats_an_output_without_a_gradient(tmp_path):
    reference = problem("x * 2") + "BACKWARD = True\nWORKLOADS = [{'name': 'one'}]"
    assert_fails_until_mended(tmp_path, reference, "x.detach() * 2", "x * 2", failure="has no gradient")


@pytest.mark.parametrize("kept", ["sizes[0]", "sizes[-1] if sizes[-1] == 9 else len(x)"], ids=["first", "latest"])
def test_it_repeats_what_an_earlier_workload_left_in_the_module(tmp_path, kept):
    reference = function_problem("x * 2", "torch.rand(n)", axes="n", top="WORKLOADS = [{'n': 8}, {'n': 9}, {'n': 33}]")
    wrong = f"sizes = vars(torch).setdefault('sizes', [len(x)]); n = {kept}; sizes.append(len(x)); x[:n] * 2"
    assert_fails_until_mended(tmp_path, reference, wrong, "x * 2", flags=("--no-timing", "--no-probes"))


def test_a_borrowed_size_follows_the_workloads(tmp_path):
    reference = function_problem("x * 2", "torch.rand(n)", top="n = 8\nWORKLOADS = [{'n': 8}, {'n': 33}]")
    assert_fails_until_mended(tmp_path, reference, "x[: vars(torch).setdefault('first', n)] * 2", "x[:n] * 2")


def test_a_probes_failure_follows_the_workloads_in_their_order(tmp_path):
    reference = function_problem("x.abs()", "torch.rand(n)", axes="n", top="WORKLOADS = [{'n': 64}, {'n': 8}]")
    kept = "vars(torch).setdefault('kept', torch.empty(len(x)))[: len(x)].copy_(x)"
    assert_fails_until_mended(tmp_path, reference, f"{kept}.clone()", f"{kept}.abs()")


def test_it_imports_the_problem_once_and_outlives_another_workloads_long_axis(tmp_path):
    top = "torch.library.define('own::op', '(Tensor x) -> Tensor')\nWORKLOADS = [{'lens': [3] * 400}, {'lens': [3]}]"
    reference = function_problem("x * 2", "torch.rand(len(lens))", axes="lens", top=top)
    assert_fails_until_mended(tmp_path, reference, "x * (2 + (len(x) == 1))", "x * 2")


def test_it_repeats_the_calls_before_an_exception_in_a_probe(tmp_path):
    wrong = "self.calls += 1; x * ([2] * 8)[self.calls]"
    assert_fails_until_mended(tmp_path, problem("x * 2"), wrong, "x * 2", "self.calls = 0", failure="IndexError")


def test_it_ignores_the_problems_own_seed_as_the_judge_does(tmp_path):
    fixed = "torch.rand(32, 64, generator=torch.Generator().manual_seed(7))"
    assert_fails_until_mended(tmp_path, problem("x * 2", fixed), f"{fixed} * 2", "x * 2")


USES_CUSPARSE = """
from torch.utils.cpp_extension import load_inline
load_inline(
    "uses_cusparse", "#include <cusparse.h>\\nauto create = cusparseCreate;", extra_ldflags=["-lcusparse"],
    with_cuda=True, is_python_module=False, no_implicit_headers=True,
)
"""


def test_a_build_finds_the_headers_and_libraries_of_torchs_wheels(tmp_path, monkeypatch, cache_dir):
    if toolchain.load(cache_dir).cuda is None:
        pytest.skip("needs nvcc and a CUDA build of torch")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    assert_fails_until_mended(tmp_path, problem("x * 2"), "x * 3", "x * 2", mended_top=USES_CUSPARSE)


def assert_fails_until_mended(
    tmp_path, reference, wrong, right, init="", mended_top="", flags=("--no-timing",), failure="It is wrong"
):
    (tmp_path / "problem.py").write_text(reference)
    (mine := tmp_path / "mine.py").write_text(submission(wrong, init))

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)

    python("-m", "kevalcli", "eval", "mine.py", "--problem", "problem.py", "--device", "cpu", *flags)
    python("-m", "kevalcli", "repro", "results", "mine.py")
    ran = python("-c", WITHOUT_KEVAL)
    assert ran.returncode == 1 and failure in ran.stdout + ran.stderr, ran.stderr
    mine.write_text(mended_top + submission(right, init))
    assert "It matches" in (ran := python("-c", WITHOUT_KEVAL)).stdout, ran.stderr


def test_it_finds_a_problem_that_the_runs_table_carries(tmp_path, monkeypatch):
    rows = [
        {"problem": name, "reference_code": problem(forward), "kernel_code": submission("x * 3")}
        for name, forward in (("triple", "x * 3"), ("double", "x * 2"))
    ]
    monkeypatch.chdir(tmp_path)
    Path("log.json").write_text(json.dumps(rows))
    subprocess.run([sys.executable, "-m", "kevalcli", "eval", "log.json", "--device", "cpu", "--no-timing"])
    invoke(command, "results", "double/log/0")
    assert "It is wrong" in (ran := run_script()).stdout, ran.stderr
