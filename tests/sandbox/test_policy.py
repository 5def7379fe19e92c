"""Which folders stay readable."""

import sys
from pathlib import Path

import pytest

from kevalcli.sandbox import policy
from kevalcli.sandbox.policy import SandboxPolicy, import_path


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A folder that is always readable, as /usr is, with a project and a home inside it."""
    for name in ("lib", "src/app/submissions", "src/app/results", "src/tool", "home/me/venv", "home/me/.ssh"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home/me"))
    monkeypatch.setattr(policy, "_always_readable", lambda: (tmp_path, tmp_path / "home/me/venv"))
    return tmp_path


def can_read(rules, path):
    return any(path.resolve().is_relative_to(Path(root).resolve()) for root in rules.readable())


def test_hidden_folders_are_cut_out_of_a_readable_one(system):
    rules = SandboxPolicy(hidden=[system / "src/app/submissions", system / "src/app/results"])
    assert can_read(rules, system / "lib") and can_read(rules, system / "src/tool")
    assert not can_read(rules, system / "src/app/submissions") and not can_read(rules, system / "src/app/results")


def test_home_is_hidden_but_for_the_python_in_it(system):
    assert can_read(SandboxPolicy(), system / "home/me/venv")
    assert not can_read(SandboxPolicy(), system / "home/me/.ssh")


def test_a_link_does_not_bring_a_hidden_folder_back(system):
    (system / "src/latest").symlink_to(system / "src/app/results")
    assert not can_read(SandboxPolicy(hidden=[system / "src/app/results"]), system / "src/app/results")


def test_a_home_at_the_root_does_not_hide_the_system(system, monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert can_read(SandboxPolicy(), system / "lib")


def test_the_working_folder_is_not_taken_for_a_library(tmp_path, monkeypatch):
    for name in ("project", "library"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", ["", str(tmp_path / "project"), str(tmp_path / "library")])
    assert import_path() == [str(tmp_path / "library")]


@pytest.mark.parametrize("installed", [False, True])
def test_the_packages_own_folder_is_a_library_only_where_pip_filled_it(tmp_path, monkeypatch, installed):
    (tmp_path / ("kevalcli-1.0.dist-info" if installed else "submissions")).mkdir()
    monkeypatch.setattr(policy, "PACKAGE", tmp_path / "kevalcli")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert import_path() == [str(tmp_path)] * installed
