"""A package of Triton kernels with its own backward pass, gated against its earlier run over 13 workloads."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "submissions/rms_norm_training"
LAUNCH = "        kernels.forward[(rows,)]"
EDITS = {
    "comment": ("norm.py", "EPS = 1e-5", "EPS = 1e-5  # as in the reference"),
    "tail": ("kernels.py", "values * scale * gains, mask=inside", "values * scale * gains, mask=col < cols // 16 * 16"),
    "gradient": ("kernels.py", "grad_gain += upstream * normed", "grad_gain = upstream * normed"),
    "slowdown": ("norm.py", LAUNCH, f"        for _ in range(4 if cols == 4096 else 1):\n    {LAUNCH}"),
}


def keval(folder, *arguments):
    command = [sys.executable, "-m", "kevalcli", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, text=True, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return done


def write_project(folder, edit=None):
    shutil.copytree(EXAMPLE / "normlib", folder / "normlib")
    (folder / "submissions/rms_norm_training").mkdir(parents=True)
    shutil.copy(EXAMPLE / "triton.py", folder / "submissions/rms_norm_training")
    if edit:
        name, before, after = EDITS[edit]
        path = folder / "normlib" / name
        assert before in path.read_text()
        path.write_text(path.read_text().replace(before, after))


def evaluate(folder, edit=None):
    write_project(folder, edit)
    flags = ["--package", "normlib", "--backward", "--device", "cuda:0", "--no-energy", "--time-budget", 0.1]
    keval(folder, "eval", "submissions", "--problems", ROOT / "reference_problems", *flags)
    return folder / "results"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return evaluate(tmp_path_factory.mktemp("baseline"))


@pytest.mark.parametrize(
    ("edit", "shapes", "cause"),
    [
        (None, (), ""),
        ("comment", (), ""),
        ("tail", ("cols=1000", "cols=1001"), "incorrect"),
        ("gradient", ("rows=2048", "rows=4096"), "gradient"),
        ("slowdown", ("cols=4096",), "slower"),
    ],
)
def test_the_gate_names_the_workloads_that_an_edit_harmed(tmp_path, baseline, edit, shapes, cause):
    gate = keval(tmp_path, "gate", evaluate(tmp_path, edit), "--baseline", baseline, "--junit", "junit.xml")
    cases = {c.get("name"): c.find("failure") for c in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")}
    failures = {name: failure.get("message") for name, failure in cases.items() if failure is not None}
    assert len(cases) == 13 and gate.returncode == bool(shapes), gate.stdout
    assert set(failures) == {name for name in cases if any(shape in name for shape in shapes)}, gate.stdout
    assert all(cause in message for message in failures.values())
