"""A row is evaluated again when something outside its file and its problem's text has changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import kevalcli
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from tests.store.rows import MACHINE, evaluate, row, submission, writer

PLAIN = submission("plain")
FILES = ("helper.py", "deeper.py", "tools/__init__.py", "tools/sizes.py", "gain.npy", "data/w_7.pt", "unused.txt")


def problem_in(folder, source):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("import deeper\n" if name == "helper.py" else "")
    return Problem(name="own", source=source, path=str(folder / "own.py"))


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("from helper import gain", "helper.py"),
        ("import torch, helper as h", "deeper.py"),
        ("from tools.sizes import n", "tools/sizes.py"),
        ("np.load(Path(__file__).with_name('gain.npy'))", "gain.npy"),
        ('load_file(here / "data" / f"w_{n}.pt")', "data/w_7.pt"),
    ],
)
def test_a_file_that_the_problem_names(tmp_path, source, edited):
    item = submission("a", problem_in(tmp_path / "here/problems", source))
    evaluate(tmp_path / "here/results", [item, PLAIN])
    project = (tmp_path / "here").rename(tmp_path / "there")
    moved = replace(item, problem=replace(item.problem, path=str(project / "problems/own.py")))
    (project / "problems/unused.txt").write_text("edited")
    assert evaluate(project / "results", [moved, PLAIN]) == []
    (project / "problems" / edited).write_text("edited")
    assert evaluate(project / "results", [moved, PLAIN]) == [item.name]


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ('read_table(Path(__file__).parents[1] / "data" / "gain.parquet")', "data/gain.parquet"),
        (
            'from_file(str((Path(__file__).parent.parent / "data").joinpath("gain").with_suffix(".bin")))',
            "data/gain.bin",
        ),
        ('connect(join(dirname(dirname(__file__)), "data", "tables", "gains"))', "data/tables/gains"),
    ],
)
def test_data_beside_the_problems_folder_that_native_code_reads(tmp_path, source, edited):
    (tmp_path / "data/tables").mkdir(parents=True)
    (tmp_path / edited).write_text("2")
    item = submission("a", problem_in(tmp_path / "problems", source))
    evaluate(tmp_path / "results", [item])
    (tmp_path / "data/notes.txt").write_text("not named")
    assert evaluate(tmp_path / "results", [item]) == []
    (tmp_path / edited).write_text("3")
    assert evaluate(tmp_path / "results", [item]) == [item.name]


@pytest.mark.parametrize("source", ['os.environ.get("GAIN", "2")', "getenv('GAIN')", '"GAIN" not in os.environ'])
def test_a_variable_that_the_problem_reads(tmp_path, monkeypatch, source):
    item = submission("a", problem_in(tmp_path / "problems", source))
    evaluate(tmp_path / "results", [item, PLAIN])
    monkeypatch.setenv("GAIN", "a private value")
    assert evaluate(tmp_path / "results", [item, PLAIN]) == [item.name]
    assert "private" not in (tmp_path / "results/results.jsonl").read_text()


def test_data_of_a_package_on_the_import_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "gains").mkdir()
    (tmp_path / "gains/__init__.py").touch()
    item, out = submission("a", source="import gains"), tmp_path / "gains/results"
    for text in ("2", "3"):
        (tmp_path / "gains/gain.txt").write_text(text)
        assert [evaluate(out, [item]) for _ in range(2)] == [[item.name], []]


def install(site, version):
    shutil.rmtree(site)
    (site / f"Fancy_Kernels-{version}.dist-info").mkdir(parents=True)
    (site / f"Fancy_Kernels-{version}.dist-info/METADATA").write_text(f"Name: Fancy-Kernels\nVersion: {version}\n")
    (site / f"Fancy_Kernels-{version}.dist-info/top_level.txt").write_text("fancy\n")
    (site / "fancy.py").touch()


def test_a_library_that_is_installed_or_changes_its_version(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)
    item, out = submission("a", source="try: from fancy.ops import relu\nexcept ImportError: ..."), tmp_path / "out"
    evaluate(out, [item, PLAIN])
    for version in ("1.0", "1.1"):
        assert evaluate(out, [item, PLAIN]) == []
        install(site, version)
        assert evaluate(out, [item, PLAIN]) == [item.name]


def test_a_module_that_only_the_error_names(tmp_path, monkeypatch):
    with writer(tmp_path / "out", [PLAIN]) as run:
        run.append(PLAIN, row(PLAIN, Status.RUNTIME_ERROR, reason="it failed", missing_modules=("needed.x",)))
    assert evaluate(tmp_path / "out", [PLAIN]) == []
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "needed.py").touch()
    assert evaluate(tmp_path / "out", [PLAIN]) == [PLAIN.name]


def test_a_module_on_the_import_path_that_is_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "outer.py").write_text("import inner")
    (tmp_path / "inner.py").write_text("n = 1")
    item = submission("a", source="import outer")
    evaluate(tmp_path / "out", [item])
    (tmp_path / "inner.py").write_text("n = 2")
    assert evaluate(tmp_path / "out", [item]) == [item.name]


def test_the_compiler_for_a_row_that_built_something(tmp_path):
    built = submission("built")
    with writer(tmp_path, [built, PLAIN]) as run:
        run.append(built, row(built, Status.COMPILE_ERROR, build_route="stock"))
        run.append(PLAIN, row(PLAIN))
    assert evaluate(tmp_path, [built, PLAIN]) == []
    assert evaluate(tmp_path, [built, PLAIN], machine=replace(MACHINE, compilers={"c++": "g++ 15"})) == [built.name]


def test_kevals_own_code_wherever_it_is_installed(tmp_path):
    evaluate(tmp_path / "out", [PLAIN])
    shutil.copytree(Path(kevalcli.__file__).parent, tmp_path / "kevalcli")
    script = "import pathlib, tests.store.rows as r; print(r.evaluate(pathlib.Path('out'), [r.submission('plain')]))"

    def evaluated():
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)

    assert evaluated() == "[]\n"
    with (tmp_path / "kevalcli/judge/evaluation.py").open("a") as file:
        file.write("# a mended check\n")
    assert evaluated() == "['relu/plain.py']\n"


@pytest.mark.parametrize(
    "source",
    ['N = "GAIN_1"\nos.environ.get(N, 2)', 'getenv(f"GAIN_{n}")', '[n in os.environ for n in ("GAIN_0", "GAIN_1")]'],
)
def test_a_variable_whose_name_is_computed(tmp_path, monkeypatch, source):
    item = submission("a", problem_in(tmp_path / "problems", source))
    evaluate(tmp_path / "results", [item])
    monkeypatch.setenv("UNRELATED", "3")
    assert evaluate(tmp_path / "results", [item]) == []
    monkeypatch.setenv("GAIN_1", "3")
    assert evaluate(tmp_path / "results", [item]) == [item.name]


def test_an_optional_file_that_is_created(tmp_path):
    problem = problem_in(tmp_path / "problems", '(Path(__file__).parent / "override.cfg").exists()')
    Path(problem.path).write_text(problem.source)
    item = submission("a", problem)
    evaluate(tmp_path / "results", [item])
    (tmp_path / "problems/other.txt").touch()
    assert evaluate(tmp_path / "results", [item]) == []
    (tmp_path / "problems/override.cfg").touch()
    assert [evaluate(tmp_path / "results", [item]) for _ in range(2)] == [[item.name], []]
