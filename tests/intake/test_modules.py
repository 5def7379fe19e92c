import os
from pathlib import Path

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.intake import discover, inspect_source, load_problem, load_settings, load_submission

FUNCTION = "def reference(x):\n    return x.relu()\n\n\ndef get_inputs():\n    return []\n"
ENTRY = "from mylib.norm import rms_norm as kernel\n"
BUILDS = "import triton\nfrom torch.utils.cpp_extension import load\nload('x', ['ops.cu'])\n"


@pytest.fixture
def library(project):
    project.write("reference_problems/norm.py", content=FUNCTION)
    project.write("subs/norm/entry.py", content=ENTRY)
    project.write("repo/pyproject.toml", "repo/src/mylib/__init__.py", "base/__init__.py", content="")
    project.write("repo/src/mylib/norm.py", content="import base\n" + BUILDS)
    project.write(*(f"repo/src/mylib/{name}" for name in ("csrc/ops.cu", "tuned.json", ".env", "logo.png")))
    return project


@pytest.mark.parametrize(
    ("source", "missing", "same"),
    [
        ("def kernel(x):\n    return fast(x)", "", False),
        ("kernel = reference", "", True),
        ("def kernel(x):\n    return reference(x)", "", True),
        (FUNCTION.replace("reference", "kernel"), "", True),
        ("class ModelNew: pass", "", False),
        (
            f"Use this:\n```python\n{ENTRY}```\nAnd then:\n```python\nprint(kernel(x), 'a far longer block')\n```",
            "",
            False,
        ),
        ("def kernal(x): pass", "the file defines no kernel", False),
    ],
)
def test_a_function_is_answered_by_kernel(source, missing, same):
    found = inspect_source(load_submission(source, load_problem(FUNCTION)))
    assert (found.syntax_error, found.no_entry_point, found.is_reference) == ("", missing, same)


def test_a_class_is_not_answered_by_an_extension_named_kernel():
    problem = load_problem(FUNCTION + "class Model: pass")
    assert (
        inspect_source(load_submission("kernel = load_inline()", problem)).no_entry_point
        == "the file defines no ModelNew"
    )


@pytest.mark.parametrize("given", ["repo", "repo/src", "repo/src/mylib/"])
def test_a_package_goes_to_the_submissions_that_import_it(library, given):
    library.write("subs/relu/plain.py", "key.txt")
    os.symlink("../../../key.txt", "repo/src/mylib/key.txt")
    os.symlink(".env", "repo/src/mylib/env.txt")
    entry, plain = library.find("subs", packages=[given, "base"]).submissions
    own = {"mylib/__init__.py", "mylib/norm.py", "mylib/csrc/ops.cu", "mylib/tuned.json"}
    assert (set(entry.files), plain.files) == ({*own, "base/__init__.py"}, {})
    assert [notice.code for notice in entry.notices] == [Code.FILE_LEFT_OUT] * 2
    found = inspect_source(entry)
    assert "triton" in found.imports and (found.build_calls, found.hints) == (1, ())
    assert load_submission(ENTRY, entry.problem, packages=[given, "base"]).files == entry.files


@pytest.mark.parametrize("config", ["repo/src/mylib/rules.yaml", "linked/src/mylib/rules.yaml"])
def test_a_package_gives_away_neither_the_config_nor_an_earlier_run(library, config):
    library.write("repo/src/mylib/rules.yaml", content="workloads: [{n: 7919}]")
    library.write(*(f"repo/src/mylib/old/{name}" for name in ("run.json", "results.jsonl", "workloads.csv")))
    os.symlink("repo", "linked")
    os.symlink("rules.yaml", "repo/src/mylib/same.yaml")
    settings = load_settings(Path(config), {"packages": ["repo"]})
    (entry,) = discover([Path("subs")], settings).submissions
    assert set(entry.files) == {"mylib/__init__.py", "mylib/norm.py", "mylib/csrc/ops.cu", "mylib/tuned.json"}
    assert load_submission(ENTRY, entry.problem, ["repo"], settings.hidden_paths()).files == entry.files


def test_an_earlier_run_beside_a_submission_cannot_be_imported(project):
    project.write(*(f"subs/relu/round1/{name}" for name in ("run.json", "results.jsonl", "workloads.csv")))
    project.write("subs/relu/entry.py", content="import round1\nclass ModelNew: pass")
    (entry,) = project.find("subs/relu/entry.py").submissions
    assert entry.files == {}


def test_a_package_inside_the_problems_folder_keeps_its_files(project):
    project.write("reference_problems/mylib/__init__.py", content="")
    project.write("subs/relu/entry.py", content="import mylib\nclass ModelNew: pass")
    (entry,) = project.find("subs", package="reference_problems/mylib").submissions
    assert list(entry.files) == ["mylib/__init__.py"]


def test_a_package_holds_no_submissions_and_gives_away_no_problem(project):
    project.write("subs/mylib/problems/norm.py", content=FUNCTION)
    project.write("subs/norm.py", "subs/mylib/norm.py", content=ENTRY)
    (entry,) = project.find("subs", package="subs/mylib", problems="subs/mylib/problems").submissions
    assert (entry.name, list(entry.files)) == ("norm.py", ["mylib/norm.py"])


@pytest.mark.parametrize(
    ("given", "message"),
    [("gone", "does not exist"), ("subs/norm/entry.py", "not a folder"), ("docs", "holds none"), ("my-lib", "Rename")],
)
def test_what_is_no_package_is_refused(library, given, message):
    library.write("docs/index.md", "my-lib/__init__.py")
    with pytest.raises(UsageError, match=message):
        library.find("subs", packages=[given])


def test_the_modules_that_an_entry_imports_are_part_of_it(library):
    library.write("subs/norm/entry.py", content="import torch, launch\nfrom tiles.big import kernel\n")
    library.write("subs/norm/launch.py", content="from . import device\n" + BUILDS)
    library.write("subs/norm/device.py", content="@triton.jit\ndef kernel(x): ...")
    library.write("subs/norm/tiles/__init__.py", "subs/norm/tiles/big.py", content="def kernel(x): ...")
    library.write("subs/norm/ops.cu", "subs/norm/torch.py")
    entry, other = library.find("subs").submissions
    assert set(entry.files) == {"launch.py", "device.py", "tiles/__init__.py", "tiles/big.py", "ops.cu"}
    assert (other.name, entry.notices, entry.path) == ("norm/torch.py", (), str(Path("subs/norm/entry.py").absolute()))
    assert library.find("subs/norm/entry.py").submissions == [entry]
    assert load_submission(Path("subs/norm/entry.py"), entry.problem) == entry


def test_importing_a_rival_neither_gets_its_work_nor_takes_its_row(library):
    library.write("subs/norm/entry.py", content="import alice, alice_ops, bob\nkernel = alice.kernel")
    library.write("subs/norm/alice.py", content="import alice_ops\ndef kernel(x): ...")
    library.write("subs/norm/alice_ops.py", content="TILE = 4")
    library.write("subs/norm/bob/norm.py", content="def kernel(x): ...")
    bob, alice, entry = sorted(library.find("subs").submissions, key=lambda s: "bob" not in s.name)
    assert (bob.name, list(alice.files), entry.files, len(entry.notices)) == (
        "norm/bob/norm.py",
        ["alice_ops.py"],
        {},
        3,
    )
