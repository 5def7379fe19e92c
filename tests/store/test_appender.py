from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.store import Appender, load_run
from tests.store.rows import MACHINE, MATMUL, RELU, row, submission, table

A, B, C = submission("a"), submission("b"), submission("c", MATMUL)


def add(out, *submissions, status=Status.OK, **settings):
    appender = Appender(out, Settings(**settings), MACHINE)
    for item in submissions:
        appender.append(item, row(item, status))
    return appender


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("kevalcli.store.appender._SMALL_BYTES", 0)


def test_a_small_run_has_its_tables_after_each_row_and_its_rows_after_a_restart(tmp_path):
    add(tmp_path, A, status=Status.INCORRECT)
    add(tmp_path, replace(A, source="# mended\n"), C)
    assert [(line["submission"], line["status"]) for line in table(tmp_path)] == [(C.name, "ok"), (A.name, "ok")]
    assert {problem.name for problem in load_run(tmp_path).problems} == {"relu", "matmul"}


def test_a_row_of_a_large_run_reads_and_rewrites_nothing(tmp_path, large, monkeypatch):
    add(tmp_path, A).close()
    servers = [add(tmp_path, B), add(tmp_path, C)]
    many = [submission(f"s{i:02}") for i in range(20)]
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        for name in ("folder.read_manifest", "folder.write_manifest", "folder.load", "journal.read_journal"):
            patch.setattr(f"kevalcli.store.{name}", None)
        list(pool.map(lambda i: servers[i % 2].append(many[i], row(many[i])), range(20)))
    assert len(load_run(tmp_path).results) == 23  # As after a kill.
    assert not (tmp_path / "results.csv").exists()
    servers[0].close()
    assert len(table(tmp_path)) == 23


@pytest.mark.parametrize(
    "change", [{"problem": replace(RELU, source="edited")}, {"per_problem": {"relu": {"seed": 1}}}]
)
def test_rows_of_another_version_of_a_problem_are_outdated(tmp_path, large, change):
    add(tmp_path, A, C)
    settings = {name: value for name, value in change.items() if name != "problem"}
    add(tmp_path, replace(B, problem=change.get("problem", RELU)), **settings)
    assert [result.notices for result in load_run(tmp_path).results] == [(), (Code.OUTDATED,), ()]


def test_a_damaged_line_that_run_json_does_not_know_is_a_lost_row(tmp_path, large):
    add(tmp_path, A, B)
    journal = tmp_path / "results.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b"{", b"?", 1))
    run = load_run(tmp_path)
    assert (run.damaged, run.lost_rows, len(run.results)) == ((1,), True, 1)


@pytest.mark.parametrize("earlier", [(), (A,)], ids=["foreign", "edited"])
def test_a_folder_with_a_users_table_is_refused_at_the_start(tmp_path, earlier):
    add(tmp_path, *earlier)
    (tmp_path / "results.csv").write_text("mine")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(UsageError, match=r"results\.csv was not written by keval"):
        add(tmp_path)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("earlier", [(), (A,)], ids=["foreign", "edited"])
def test_a_table_that_a_user_saves_meanwhile_is_kept_and_costs_no_row(tmp_path, caplog, earlier):
    server = add(tmp_path, *earlier)
    (mine := tmp_path / "results.csv").write_text("mine")
    for item in (A, B, C):
        server.append(item, row(item))
    server.close()
    assert len(load_run(tmp_path).results) == 3 and mine.read_text() == "mine"
    assert caplog.text.count("Move it") == 1
    mine.unlink()
    server.close()
    assert len(table(tmp_path)) == 3
