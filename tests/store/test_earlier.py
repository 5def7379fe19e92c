"""Evaluating some files into a folder that holds a larger run."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from kevalcli.core.status import Status
from kevalcli.store import load_run
from tests.store.rows import MATMUL, evaluate, saved, submission, table, writer


@pytest.fixture
def project(tmp_path):
    """A run in which relu/good.py passes and matmul/bad.py fails."""
    (tmp_path / "matmul.py").write_text(MATMUL.source)
    good = saved(tmp_path, "good")
    bad = saved(tmp_path, "bad", problem=replace(MATMUL, path=str(tmp_path / "matmul.py")), files={"k.cu": "// k"})
    Path(bad.path).with_name("k.cu").write_text("// k")
    evaluate(tmp_path / "results", [bad], Status.INCORRECT)
    evaluate(tmp_path / "results", [good, bad])
    return tmp_path / "results", good, bad


def rows(out):
    return {line["entrant"]: f"{line['status']} {line['notices']}".strip() for line in table(out)}


@pytest.mark.parametrize("settings", [{}, {"fresh": True}, {"only": ["relu"]}, {"shard": "1/2"}])
def test_the_rows_of_unchanged_files_stay(project, settings):
    out, good, bad = project
    evaluate(out, [good], **settings)
    assert rows(out) == {"good": "ok", "bad": "incorrect"}
    assert ({problem.name for problem in load_run(out).problems}, load_run(out).settings.shard) == (
        {"relu", "matmul"},
        None,
    )
    assert evaluate(out, [good, bad]) == []


@pytest.mark.parametrize("name", ["bad.py", "k.cu"])
def test_a_changed_file_has_no_row_until_it_is_given(project, name):
    out, good, bad = project
    Path(bad.path).with_name(name).write_text("edited")
    for _ in range(2):
        with writer(out, [good]) as run:
            assert run.notes[0] == "Changed since they were judged, and without a row until given again: 1 submission."
        assert rows(out) == {"good": "ok"}
        assert [entry.name for entry in load_run(out).missing] == [bad.name]


def test_a_deleted_file_leaves_the_run(project):
    out, good, bad = project
    Path(bad.path).unlink()
    evaluate(out, [good])
    assert (rows(out), load_run(out).missing) == ({"good": "ok"}, [])


def test_a_file_that_its_folder_no_longer_counts_as_a_submission_leaves_the_run(project):
    out, good, _ = project
    for given, left in (("submissions/relu", {"good", "bad"}), ("submissions", {"good"})):
        evaluate(out, [good], paths=[out.parent / given])
        assert rows(out).keys() == left


def test_a_row_judged_under_other_conditions_stays_and_says_so(project):
    out, good, bad = project
    evaluate(out, [good], trials=9)
    assert rows(out) == {"good": "ok", "bad": "incorrect outdated"}
    evaluate(out, [good])
    assert rows(out) == {"good": "ok", "bad": "incorrect"}
    Path(bad.problem.path).write_text("edited")
    evaluate(out, [good])
    assert rows(out) == {"good": "ok", "bad": "incorrect outdated"}


def test_the_files_are_found_after_the_project_or_only_its_run_has_moved(project, tmp_path_factory):
    out, _, _ = project
    moved = Path(shutil.move(out.parent, tmp_path_factory.mktemp("moved")))
    evaluate(moved / "results", [saved(moved, "good")])
    assert rows(moved / "results") == {"good": "ok", "bad": "incorrect"}
    alone = Path(shutil.move(moved / "results", tmp_path_factory.mktemp("alone")))
    evaluate(alone, [saved(moved, "good")])
    assert rows(alone)["bad"].startswith("incorrect")


def test_a_file_given_alone_keeps_the_names_that_it_had_in_its_folder(tmp_path):
    a, b = (saved(tmp_path, name, entrant="tries", origin="tries") for name in "ab")
    evaluate(tmp_path / "results", [a, b])
    assert evaluate(tmp_path / "results", [replace(a, name="a.py", origin="relu", entrant="a")]) == []
    assert [(line["submission"], line["entrant"]) for line in table(tmp_path / "results")] == [
        (a.name, "tries"),
        (b.name, "tries"),
    ]
    evaluate(tmp_path / "results", [replace(a, entrant="chosen")])
    assert [line["entrant"] for line in table(tmp_path / "results")] == ["chosen", "tries"]


def test_a_row_leaves_the_run_when_its_table_loses_it_but_not_when_a_filter_skips_it(tmp_path):
    (tmp_path / "replies.jsonl").write_text("two rows")
    a, b = (submission(name, origin="replies.jsonl", path=str(tmp_path / "replies.jsonl")) for name in "ab")
    evaluate(tmp_path / "results", [a, b])
    evaluate(tmp_path / "results", [a], entrants=["a"])
    assert rows(tmp_path / "results") == {"a": "ok", "b": "ok"}
    (tmp_path / "replies.jsonl").write_text("one row")
    evaluate(tmp_path / "results", [a])
    assert (rows(tmp_path / "results"), load_run(tmp_path / "results").missing) == ({"a": "ok"}, [])
