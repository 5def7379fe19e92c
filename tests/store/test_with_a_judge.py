"""The run folder under the real commands, with a real judge."""

import subprocess
import sys

from tests.store.rows import table

PROBLEM = """
import pathlib
import torch

FACTOR = float((pathlib.Path(__file__).parents[1] / "".join(reversed("rotcaf"))).read_text())

def reference(x):
    return x * FACTOR

def get_inputs():
    return [torch.randn(16)]
"""


def test_one_file_in_a_larger_run_and_then_data_at_a_computed_path_changes(tmp_path):
    files = {
        "reference_problems/scale.py": PROBLEM,
        "factor": "2",
        "submissions/scale/twice.py": "def kernel(x):\n    return x + x\n",
        "submissions/scale/thrice.py": "def kernel(x):\n    return x + x + x\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def keval(*arguments):
        return subprocess.run([sys.executable, "-m", "kevalcli", *arguments], cwd=tmp_path, capture_output=True)

    def evaluate(path, gate_names):
        done = keval("eval", path, "--device", "cpu", "--no-timing", "--no-probes", "--gate")
        assert done.returncode == 1 and gate_names in done.stderr.partition(b"The gate failed:")[2], done.stderr
        return {line["entrant"]: f"{line['status']} {line['notices']}" for line in table(tmp_path / "results")}

    first = evaluate("submissions", b"thrice.py: incorrect")
    assert (first["twice"].split()[0], first["thrice"].split()[0]) == ("ok", "incorrect")
    assert evaluate("submissions/scale/twice.py", b"thrice.py: incorrect") == first
    assert len((tmp_path / "results/results.jsonl").read_text().splitlines()) == 2
    assert keval("gate", "results").returncode == 1

    (tmp_path / "factor").write_text("3")
    after = evaluate("submissions/scale/thrice.py", b"twice.py: its row is from other")
    assert after["thrice"].startswith("ok") and "outdated" in after["twice"]
    assert keval("gate", "results").returncode == 1

    (tmp_path / "submissions/scale/twice.py").write_text("def kernel(x):\n    return x\n")
    assert evaluate("submissions/scale/thrice.py", b"twice.py: has no row").keys() == {"thrice"}


SCALES_BY_A_HEADER = """
from torch.utils.cpp_extension import load_inline

SOURCE = "#include <scaling/scaling.h>\\ntorch::Tensor run(torch::Tensor x) { return x * FACTOR; }"
kernel = load_inline("scale", SOURCE, functions=["run"]).run
"""


def test_a_header_that_is_installed_or_changed_outdates_the_build_and_the_row(tmp_path, monkeypatch):
    (tmp_path / "factor").write_text("2")
    (tmp_path / "reference_problems").mkdir()
    (tmp_path / "reference_problems/scale.py").write_text(PROBLEM)
    (tmp_path / "scale.py").write_text(SCALES_BY_A_HEADER)
    (headers := tmp_path / "installed/scaling").mkdir(parents=True)
    monkeypatch.setenv("CPATH", str(headers.parent))

    def evaluate():
        command = [sys.executable, "-m", "kevalcli", "eval", "scale.py", "--device", "cpu", "--no-timing"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        (row,) = table(tmp_path / "results")
        return row["status"], len((tmp_path / "results/results.jsonl").read_text().splitlines())

    assert evaluate() == ("compile_error", 1)
    (headers / "scaling.h").write_text('#include "factor.h"')
    (headers / "factor.h").write_text("#define FACTOR 2")
    assert evaluate() == evaluate() == ("ok", 2)
    (headers / "factor.h").write_text("#define FACTOR 3")
    assert evaluate() == ("incorrect", 3)
