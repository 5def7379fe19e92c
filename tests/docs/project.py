"""A small project with the files that the manual's examples name."""

from tests.docs.pages import ROOT
from tests.engine import kernels

SOFTMAX = (ROOT / "reference_problems/softmax.py").read_text().replace("rows = 2000", "rows = 200")
FILES = {
    "reference_problems/softmax.py": SOFTMAX,
    "submissions/softmax/torch.py": SOFTMAX.replace("class Model(", "class ModelNew("),
    "submissions/softmax/wrong_tail.py": (ROOT / "submissions/softmax/wrong_tail.py").read_text(),
    "KernelBench/level1/19_ReLU.py": kernels.PROBLEM,
    "runs/my_run/level_1_problem_19_sample_0_kernel.py": kernels.cpp(),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
