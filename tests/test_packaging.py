"""keval as it is installed: in an environment of its own, outside the checkout."""

import ast
import csv
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import tomli

from kevalcli.build.toolchain import find_tool
from kevalcli.sandbox.policy import import_path

ROOT = Path(__file__).parents[1]
PROJECT = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGE_FILES = [path for path in (ROOT / "kevalcli").rglob("*") if path.is_file() and "__pycache__" not in path.parts]


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("hatchling", reason="needs the dev extra")
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    return built


def install(source, folder):
    """Install `source` and run `keval init`. Returns the project, and a function that runs keval in it.

    The environment borrows torch and the other libraries through a .pth file. Python does not follow the .pth files
    in a folder that is borrowed so, which keeps an editable install of the checkout out.
    """
    home, project = folder / "venv", folder / "project"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": home}))
    (packages / "borrowed.pth").write_text("\n".join(import_path()))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env["KEVAL_CACHE_DIR"] = str(folder / "cache")
    alone = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile")
    run(home / "bin/python", "-m", "pip", "install", *alone, source, cwd=folder, env=env)
    found = run(
        home / "bin/python", "-c", "import kevalcli, sys; print(kevalcli.__file__, *sys.path)", cwd=folder, env=env
    )
    assert found.startswith(str(packages)) and str(ROOT) not in found.split()
    run(home / "bin/keval", "init", project, cwd=folder, env=env)
    return project, lambda *words: run(home / "bin/keval", *words, cwd=project, env=env)


def rows(project):
    with open(project / "results/results.csv") as table:
        return {row["submission"]: row for row in csv.DictReader(table)}


def test_the_wheel_holds_each_file_of_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(ROOT).as_posix() for path in PACKAGE_FILES}


def test_each_library_that_the_package_imports_is_declared():
    def normal(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    extras = PROJECT["optional-dependencies"]
    optional = (requirement for name in ("mcp", "ray", "serve", "triton") for requirement in extras[name])
    declared = set(map(normal, (*PROJECT["dependencies"], *optional)))
    imported = set()
    for path in (path for path in PACKAGE_FILES if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = importlib.metadata.packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"kevalcli"}
    assert {name for name in foreign if not declared & set(map(normal, providers.get(name, [name])))} == set()


def test_nothing_tells_users_to_install_keval_by_name():
    """It is not on PyPI, where anyone could take the name."""
    texts = (ROOT / "README.md", *ROOT.glob("docs/*.md"), *PACKAGE_FILES)
    assert [path for path in texts if re.search(rb"pip install (-\S+ )*\W*keval", path.read_bytes())] == []


def test_the_wheel_evaluates_and_reports_outside_the_checkout(wheel, tmp_path):
    project, keval = install(wheel, tmp_path)
    keval("eval", "submissions/softsign/torch.py", "--device", "cpu", "--no-timing", "--no-probes")
    assert rows(project)["softsign/torch.py"]["status"] == "ok"
    assert "<script" in keval("report", "results", "--output", "-")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_builds_by_the_thin_route_from_an_empty_cache(source, wheel, tmp_path):
    """The install from git is of the last commit."""
    if source == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git and a clone")
    project, keval = install(wheel if source == "wheel" else f"git+{ROOT.as_uri()}", tmp_path)
    shutil.copy(ROOT / "reference_problems/smooth_l1.py", project / "reference_problems")
    shutil.copy(ROOT / "submissions/smooth_l1/cpp.py", project / "submissions/smooth_l1.py")
    keval("eval", "submissions/", "--config", "keval.yaml", "--device", "cpu", "--no-timing")
    cpp, cuda = rows(project)["smooth_l1.py"], rows(project)["softsign/cuda.py"]
    assert (cpp["status"], cpp["build_route"]) == ("ok", "thin")
    assert (cuda["status"], cuda["build_route"]) == ("skipped", "thin" if find_tool("nvcc") else "")
