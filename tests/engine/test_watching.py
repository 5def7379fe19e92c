import os
import signal
import subprocess
import sys

from kevalcli.store import load_run
from tests.engine.kernels import wait_until

PROBLEM = """\
import torch
from pathlib import Path

FACTOR = float(Path(__file__).with_name("factor.txt").read_text())

def reference(x):
    return x * FACTOR

def get_inputs():
    return [torch.randn(64)]
"""


def test_each_save_that_matters_gets_one_verdict(tmp_path):
    def save(name, text):
        """As editors do it: a new file takes the place of the old."""
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.with_suffix(".tmp").write_text(text)
        os.replace(path.with_suffix(".tmp"), path)

    def verdicts():
        return [line.split()[2] for line in log.read_text().splitlines() if "mine.py  " in line]

    save("problems/scale.py", PROBLEM)
    save("problems/factor.txt", "2")
    save("lib/__init__.py", "def scale(x): return x * 3")
    save("tries/helper.py", "from lib import scale")
    save("tries/mine.py", "from helper import scale as kernel")
    argv = [sys.executable, "-m", "kevalcli", "eval", "tries/mine.py", "--problem", "problems/scale.py", "--watch"]
    argv += ["--package", "lib", "--device", "cpu", "--no-timing", "--no-probes", "--timeout", "3600"]
    steps = [
        ("lib/__init__.py", "def scale(x): return x * 2", "ok"),
        ("tries/helper.py", "def scale(x): return x * 4", "incorrect"),
        ("problems/factor.txt", "4", "ok"),
        ("problems/scale.py", PROBLEM.replace("x * FACTOR", "-x"), "incorrect"),
        ("tries/mine.py", "import time\ndef kernel(x): time.sleep(3600)", None),
        ("tries/mine.py", "def kernel(x): return -x", "ok"),
    ]
    expected, run = ["incorrect"], tmp_path / "results/run.json"
    with open(log := tmp_path / "tries/log", "w") as out:  # what it prints must not set it off again
        process = subprocess.Popen(argv, cwd=tmp_path, stdout=out, stderr=out)
    try:
        for name, text, status in [*steps, ("tries/notes.txt", "", None)]:
            wait_until(lambda expected=expected: len(verdicts()) >= len(expected) or process.poll() is not None)
            assert verdicts() == expected, log.read_text()

            before = run.read_text()
            save(name, text)
            wait_until(lambda before=before: run.read_text() != before)
            expected += [status] if status else []
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 130
    finally:
        process.kill()
    assert verdicts() == expected and "Since the last attempt: incorrect -> ok." in log.read_text()
    assert [row.status for row in load_run(tmp_path / "results").results] == ["ok"]
