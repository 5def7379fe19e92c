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
