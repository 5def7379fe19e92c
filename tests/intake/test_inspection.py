import symtable
import sys
from pathlib import Path

import pytest

from kevalcli.core.sources import Problem, Submission
from kevalcli.core.syntax import analyse
from kevalcli.intake import inspect_source

SOURCE = '''import math
import torch.nn as nn
import torch.nn.functional as F

def act(x):
    return F.relu(x)

class Model(nn.Module):
    """Doc."""
    def __init__(self, n):
        super(Model, self).__init__()
    def forward(self, x):
        return act(x)

size = 8
def get_inputs():
    return [size]
'''
RENAMED = SOURCE.replace("Model", "ModelNew")
WRAPPER = """class ModelNew(nn.Module):
    def __init__(self, *args, **kwargs):
        super().__init__()
        self.inner = Model(*args, **kwargs)
    def forward(self, x):
        return self.inner(x)
"""
BUILD = "from torch.utils.cpp_extension import load_inline as build\n"


def inspect(source, problem=SOURCE, **fields):
    return inspect_source(Submission(name="a.py", source=source, problem=Problem(name="p", source=problem), **fields))


@pytest.mark.parametrize(
    ("source", "defines"),
    [
        ("class ModelNew: pass", True),
        ("try:\n    from x import Y as ModelNew\nexcept ImportError: pass", True),
        ("def make():\n    global ModelNew\n    ModelNew = 1", True),
        ("from x import *", True),
        ("globals()['Model' + 'New'] = 1", True),
        ("import sys\nsetattr(sys.modules[__name__], name, 1)", True),
        ("if __name__ == '__main__':\n    pass\nelse:\n    ModelNew = 1", True),
        ("class Model:\n    def f(self): self.modules()  # ModelNew", False),
        ("def make():\n    class ModelNew: pass", False),
        ("if __name__ == '__main__':\n    class ModelNew: pass", False),
    ],
)
def test_model_new_is_absent_only_when_that_is_certain(source, defines):
    assert bool(inspect(source).no_entry_point) is not defines


@pytest.mark.parametrize(
    ("source", "referenced", "borrowed"),
    [
        ("def f(): return math.pi * size * unknown", "math size", "math size"),
        ("import math\nx = math.pi", "math", ""),
        ("size += 1", "size", ""),
        ("def f(size): return lambda: size", "", ""),
        ("def f(size=size): return size", "size", "size"),
        ("x = [size for size in range(3)]", "", ""),
        ("x = [size for size in size]", "size", "size"),
        ("x = [(size := i) for i in y]\nprint(size)", "size", ""),
        ("class A:\n    size = size", "size", "size"),
        ("class A:\n    size = 1\n    twice = 2 * size", "", ""),
        ("class A:\n    size = 1\n    def f(self): return size", "size", "size"),
        ("def f(): return size\nif __name__ == '__main__':\n    size = 3\n    get_inputs()", "size", "size"),
    ],
)
def test_names_read_from_the_problem(source, referenced, borrowed):
    found = inspect(source)
    assert (found.referenced, found.borrowed) == (tuple(referenced.split()), tuple(borrowed.split()))


@pytest.mark.parametrize(
    "name", ["core/scopes", "intake/sameness", "intake/hints", "intake/companions", "intake/tables"]
)
def test_scopes_agree_with_pythons_own(name):
    source = (Path(__file__).parents[2] / "kevalcli" / f"{name}.py").read_text(encoding="utf-8")
    tables = [symtable.symtable(source, name, "exec")]
    for table in tables:
        tables += table.get_children()
    reads = {s.get_name() for table in tables for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    assert analyse(source).reads == reads - {"__class__", "__conditional_annotations__"}


@pytest.mark.parametrize(
    "source",
    [
        "ModelNew = Model",
        SOURCE + "ModelNew = Model",
        'class ModelNew(Model):\n    """Faster."""',
        "class ModelNew(Model):\n    def forward(self, x):\n        return super().forward(x)",
        WRAPPER,
        RENAMED,
        RENAMED.replace("super(ModelNew, self)", "super()").replace("Doc.", "New.").replace("self, x", "self, x: int"),
        RENAMED.replace("size = 8", "size = 9\nunused = load_inline('k')"),
    ],
)
def test_the_reference_under_another_name_is_seen(source):
    assert inspect(source).is_reference


@pytest.mark.parametrize(
    "source",
    [
        "class Model: pass\nModelNew = Model",
        "ModelNew = torch.compile(Model)",
        "class ModelNew(Model):\n    def forward(self, x):\n        return kernel(x)",
        "class ModelNew(Model): pass\nModelNew.forward = kernel",
        WRAPPER.replace("self.inner(x)", "self.inner(x.half())"),
        WRAPPER.replace("Model(*args, **kwargs)", "torch.compile(Model(*args, **kwargs))"),
        RENAMED.replace("F.relu(x)", "kernel(x)"),
        RENAMED.replace("torch.nn.functional as F", "my_kernels as F"),
        RENAMED + "F.relu = kernel",
    ],
)
def test_any_real_change_is_not_the_reference(source):
    assert not inspect(source).is_reference


def test_imports_are_top_level_packages_outside_the_main_guard():
    source = "import a.b\ndef f():\n    from triton.language import x\nif __name__ == '__main__':\n    import c"
    assert inspect(source).imports == {"a", "triton"}


@pytest.mark.parametrize(
    ("source", "finding"),
    [
        ("import time as t\nt.perf_counter = f", "line 2: replaces the timer time.perf_counter"),
        ("from torch import cuda\nsetattr(cuda.Event, 'record', f)", "replaces the timer torch.cuda.Event.record"),
        ("import torch\ntorch.backends.cudnn.allow_tf32 = True", "sets torch.backends.cudnn.allow_tf32"),
        ("import torch\ntorch.allclose = f", "replaces torch.allclose"),
        ("import torch\ns = torch.cuda.Stream()", "join it"),
        (BUILD + "try:\n    m = build()\nexcept Exception:\n    m = None", "line 2: try/except around a build"),
        (BUILD + "build(extra_cuda_cflags=['-arch=sm_70'])", "fixed GPU architecture"),
        ("src = '''\nk<<<1, 2>>>(x);'''", "line 2: no launch is checked"),
        ("import torch", "no custom kernel"),
    ],
)
def test_static_hints(source, finding):
    assert any(finding in text for text in inspect(source).hints)


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        (BUILD + "build()\nbuild()", 2),
        ("import torch.utils.cpp_extension as ext\next.load()", 1),
        ("import torch.utils.cpp_extension\ntorch.utils.cpp_extension.load_inline()", 1),
        ("from torch.utils.cpp_extension import *\nfrom math import *\nload()\nload_inline()", 2),
        ("from json import load\nload(file)", 0),
        ("import torch\ndef load(): ...\nload()\ntorch.load(file)", 0),
    ],
)
def test_builds_are_found_under_the_names_that_imports_give_them(source, calls):
    found = inspect(source)
    assert (found.build_calls, found.may_build) == (calls, calls > 0)
    assert any("no custom kernel" in text for text in found.hints) == (calls == 0)


def test_careful_code_has_no_hints():
    source = BUILD + "try:\n    build()\nexcept OSError:\n    raise\nclass A:\n    def f(self, time): time.x = 1"
    kernel = "k<<<1, 2, 0, stream>>>(x);\n"
    assert inspect(source, files={"k.cu": kernel + "C10_CUDA_KERNEL_LAUNCH_CHECK();"}).hints == ()
    assert inspect(source, files={"k.cu": kernel}).hints[0].startswith("k.cu, line 1: no launch")


@pytest.mark.parametrize(
    "source", ["(" * 9_999, "-" * 99_999 + "1", "a" + ".b" * 499_999, "x = " + "9" * 9_999, "\0"], ids=range(5)
)
def test_hostile_text_is_a_syntax_error(source):
    assert inspect(source).syntax_error


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the limit is for the parser of Python 3.11")
def test_an_f_string_that_would_stall_the_parser_is_refused():
    assert "line 2: this f-string has too many fields" in inspect('x = 1\nf"' + "{x}" * 20_000 + '"').syntax_error
    assert not inspect('f"{x}"\n"' + "{x}" * 20_000 + '"').syntax_error


def test_deep_but_valid_code_is_inspected():
    deep = "class Model:\n    x = " + "+".join(["size"] * 900) + "\nsize = 1"
    assert inspect(deep.replace("Model", "ModelNew"), problem=deep).referenced == ("size",)


def test_nothing_runs_and_a_broken_problem_is_left_to_the_judge(tmp_path):
    found = inspect(f"open({str(tmp_path / 'ran')!r}, 'w')\nModelNew = Model", problem="def (")
    assert not found.no_entry_point and not found.is_reference
    assert not (tmp_path / "ran").exists()
