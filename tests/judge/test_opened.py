import compileall
import os
import sqlite3
import sys

from kevalcli.judge.problem.opened import forget_modules, recording


def test_what_a_problem_reads_is_recorded_and_libraries_and_its_own_scratch_are_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "gains_helper.py").write_text("import colorsys\n")
    compileall.compile_file(tmp_path / "gains_helper.py", quiet=1)
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/7").write_text("7")
    for _ in range(2):
        paths = set()
        with recording(paths):
            __import__("gains_helper")
            for name in os.listdir(tmp_path / "shards"):
                (tmp_path / "scratch").write_text((tmp_path / "shards" / name).read_text())
            (tmp_path / "scratch").read_text()
        assert paths == {str(tmp_path / name) for name in ("gains_helper.py", "shards", "shards/7")}
        forget_modules(paths)
    assert "gains_helper" not in sys.modules


def test_a_database_is_recorded_by_its_path(tmp_path):
    paths = set()
    with recording(paths):
        for name in (tmp_path / "a.db", f"{(tmp_path / 'b c.db').as_uri()}?mode=rwc", ":memory:", ""):
            sqlite3.connect(name, uri=True).close()
    assert paths == {str(tmp_path / "a.db"), str(tmp_path / "b c.db")}
