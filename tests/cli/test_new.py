import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kevalcli.cli.new import command
from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.intake import discover
from tests.report.made_up import invoke

LAYERS = """
from __future__ import annotations
import torch, math
from torch import nn

GAINS = [2.0]; UNUSED = 7
GAINS.append(math.pi)

def twice(x):
    return x * GAINS[0]

class Model(nn.Module):
    def __init__(self, features):
        super(Model, self).__init__()
        self.linear = nn.Linear(features, 3)  # größer

    def forward(self, x: Tensor, flip):
        if flip == "é": return -x
        return twice(self.linear(x)), x.argmax(
            dim=1
        ) * GAINS[1]

def get_inputs():
    return [torch.rand(5, 4), ""]

def get_init_inputs():
    return [4]
"""
FUNCTION = """
import torch
WORKLOADS = [{"count": 1500}]
def get_inputs(count):
    return [torch.rand(count)]
def reference(x):
    return x.square()
"""
AGREES = """
import runpy, torch
problem, new = runpy.run_path("reference_problems/layers.py"), runpy.run_path("submissions/layers/triton.py")
outputs = []
for model in problem["Model"], new["ModelNew"]:
    torch.manual_seed(0)
    outputs.append(model(4)(*problem["get_inputs"]()))
torch.testing.assert_close(*outputs)

x = torch.rand(1500, requires_grad=True)
runpy.run_path("submissions/square/triton.py")["kernel"](x).sum().backward()
torch.testing.assert_close(x.grad, 2 * x)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("reference_problems").mkdir()
    Path("reference_problems/layers.py").write_text(LAYERS)
    Path("reference_problems/square.py").write_text(FUNCTION)


def test_a_triton_start_computes_what_the_problem_does():
    pytest.importorskip("triton")
    assert invoke(command, "layers").output.endswith("keval eval submissions/layers/triton.py\n")
    invoke(command, "reference_problems/square.py", "--backward")
    subprocess.run([sys.executable, "-c", AGREES], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)
    text = Path("submissions/layers/triton.py").read_text()
    assert "# größer" in text and "UNUSED" not in text and "get_inputs" not in text


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "triton"])
@pytest.mark.parametrize(("problem", "flags"), [("layers", []), ("square", ["--backward"])])
def test_it_passes_as_it_is(evaluate_gpu, problem, flags, backend):
    invoke(command, problem, "--backend", backend, *flags)
    paths = Path(f"submissions/{problem}/{backend}.py"), Path(f"reference_problems/{problem}.py")
    assert evaluate_gpu(*paths, no_timing=True, backward=bool(flags)).reason == ""


def test_a_file_that_exists_is_kept():
    Path("mine.py").write_text("mine")
    with pytest.raises(UsageError, match=r"mine\.py already exists"):
        invoke(command, "layers", "--output", "mine.py")
    assert Path("mine.py").read_text() == "mine"


def test_an_unknown_problem_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'layers'"):
        invoke(command, "layer")


def test_a_problem_is_found_by_its_id_in_a_table():
    rows = [{"code": FUNCTION, "level": level, "name": f"19_Op{level}", "problem_id": 19} for level in (1, 2)]
    Path("set.jsonl").write_text("\n".join(map(json.dumps, rows)))
    said = invoke(command, "L2/19", "--problems", "set.jsonl").output
    assert said.endswith("keval eval submissions/19_Op2/triton.py --problems set.jsonl\n")
    (written,) = discover([Path("submissions/19_Op2/triton.py")], Settings(problems="set.jsonl")).submissions
    assert (written.problem.level, written.rejected) == (2, "")
    with pytest.raises(UsageError, match="several problems"):
        invoke(command, "19", "--problems", "set.jsonl")
