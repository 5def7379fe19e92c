"""The commands that start processes, run as a user runs them."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest

from kevalcli.build.toolchain import find_tool
from tests.judge.sources import HEAD, problem, submission

CPP = f"""{HEAD}
from torch.utils.cpp_extension import load_inline

SOURCE = '''
torch::Tensor run(torch::Tensor x) {{
    return x.clone();
}}
'''

class ModelNew(nn.Module):
    def forward(self, x):
        return load_inline("late", SOURCE, functions=["run"]).run(x)
"""


def keval(*words, cwd):
    return subprocess.run([sys.executable, "-m", "kevalcli", *words], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    files = {
        "reference_problems/copy.py": problem("x + 0"),
        "reference_problems/flat.py": problem("x * 0"),
        "submissions/copy/cpp.py": CPP,
        "submissions/copy/typo.py": CPP.replace("x.clone()", "y"),
        "submissions/copy/wrong.py": submission("x + 1"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_build_needs_neither_a_gpu_nor_problems(project):
    done = keval("build", ".", "--json", cwd=project / "submissions")
    lines = {line["submission"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert set(lines["copy/cpp.py"]) == {"submission", "compiled", "route", "seconds", "libraries", "reason"}
    assert lines["copy/cpp.py"]["compiled"] and Path(lines["copy/cpp.py"]["libraries"][0]).is_file()
    assert not lines["copy/typo.py"]["compiled"] and lines["copy/typo.py"]["reason"].startswith("typo.py:9: ")
    assert " builds, " in keval("cache", cwd=project).stdout


def test_eval_writes_a_row_a_file_gates_and_resumes(project):
    first = keval("eval", "submissions", "--device", "cpu", cwd=project)
    assert first.returncode == 0 and "3 submissions: 1 ok" in first.stdout
    rows = list(csv.DictReader((project / "results/results.csv").open()))
    assert {row["entrant"]: row["status"] for row in rows} == {
        "cpp": "ok",
        "typo": "compile_error",
        "wrong": "incorrect",
    }
    table = pyarrow.parquet.read_table(project / "results/results.parquet")
    assert (table.num_rows, str(table.schema.field("launches").type)) == (3, "int64")
    assert "typo.py:9" in keval("show", "results", "copy/typo.py", cwd=project).stdout

    again = keval("eval", "submissions", "--device", "cpu", "--gate", cwd=project)
    assert again.returncode == 1 and "Kept 3 rows of an earlier run" in again.stderr
    assert list(csv.DictReader((project / "results/results.csv").open())) == rows


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "does not exist"),
        (["submissions", "--trials", "0"], "trials cannot be 0"),
        (["submissions", "--device", "gpu"], "expected auto, cpu, cuda"),
        (["submissions", "--device", "cuda:99"], "--device cuda:99"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(project, words, message):
    done = keval("eval", *words, cwd=project)
    assert done.returncode == 2 and message in done.stderr


def test_audit(project):
    lines = map(json.loads, keval("audit", "reference_problems", "--json", cwd=project).stdout.splitlines())
    kinds = {line["problem"]: [weakness["kind"] for weakness in line["weaknesses"]] for line in lines}
    assert kinds == {"copy": [], "flat": ["ignores_input", "zeros_pass"]}


def test_doctor_says_how_to_get_what_is_missing(project, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    lines = keval("doctor", cwd=project).stdout.splitlines()
    assert any(line.startswith("missing  c++") and "Install g++" in line for line in lines)
    assert any(line.startswith("ok       torch") for line in lines)


@pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")
def test_doctor_and_eval_blame_an_nvcc_that_does_not_fit_the_gpu(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "99.0")
    lines = keval("doctor", cwd=project).stdout.splitlines()
    assert any(line.startswith("broken   nvcc") and "compute_990" in line for line in lines)

    (tmp_path / "cuda.py").write_text(CPP.replace("SOURCE, ", "SOURCE, '__global__ void k() {}', "))
    problem_file = project / "reference_problems/copy.py"
    keval("eval", "cuda.py", "--problem", problem_file, "--device", "cpu", "--route", "stock", cwd=tmp_path)
    (row,) = csv.DictReader((tmp_path / "results/results.csv").open())
    assert row["status"] == "skipped" and "compute_990" in row["reason"]
