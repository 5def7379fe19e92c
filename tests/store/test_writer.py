import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.status import Status
from kevalcli.store import load_run, texts
from tests.store.rows import MACHINE, MATMUL, RELU, evaluate, row, submission, table, writer

A, B, C = submission("a"), submission("b"), submission("c", MATMUL)


def names(out):
    return [line["submission"] for line in table(out)]


def test_a_rerun_keeps_every_row(tmp_path):
    assert evaluate(tmp_path, [A, B, C]) == [A.name, B.name, C.name]
    with writer(tmp_path, [A, B, C], jobs=3, gate=True, out="elsewhere") as run:
        assert run.pending == []
        assert [result.submission for result in run.kept] == [C.name, A.name, B.name]
    assert names(tmp_path) == [C.name, A.name, B.name]


@pytest.mark.parametrize(
    "change", [{"source": "x"}, {"files": {"k.cu": "x"}}, {"problem": replace(RELU, source="x")}, {"rejected": "x"}]
)
def test_only_a_changed_submission_is_redone(tmp_path, change):
    evaluate(tmp_path, [A, C])
    assert evaluate(tmp_path, [replace(A, **change), C]) == [A.name]
    assert names(tmp_path) == [C.name, A.name]


@pytest.mark.parametrize(
    ("options", "redone"),
    [
        ({"trials": 9}, [A, C]),
        ({"per_problem": {"matmul": {"atol": 0.5}}}, [C]),
        ({"fresh": True}, [A, C]),
    ],
)
def test_changed_conditions_redo_what_they_touch(tmp_path, options, redone):
    evaluate(tmp_path, [A, C])
    assert evaluate(tmp_path, [A, C], **options) == [item.name for item in redone]


@pytest.mark.parametrize(
    "change",
    [
        {"device": "Other GPU"},
        {"driver": "590.2"},
        {"versions": {"torch": "2.10.0"}},
        {"versions": {"torch": "2.9.0", "triton": "3.5.0"}},
        {"sandbox_missing": ("landlock",)},
    ],
)
def test_no_row_is_reused_from_another_machine(tmp_path, change):
    evaluate(tmp_path, [A, C], machine=replace(MACHINE, **change))
    assert evaluate(tmp_path, [A]) == [A.name]
    assert evaluate(tmp_path, [A, C]) == [C.name]


def test_a_moved_project_resumes(tmp_path):
    evaluate(tmp_path / "here", [A])
    (tmp_path / "here").rename(tmp_path / "there")
    assert evaluate(tmp_path / "there", [replace(A, problem=replace(RELU, path="/there/relu.py"))]) == []


@pytest.mark.parametrize("status", Status)
def test_only_the_machines_faults_are_tried_again(tmp_path, status):
    evaluate(tmp_path, [A], status)
    assert load_run(tmp_path).results[0].status is status
    assert bool(evaluate(tmp_path, [A])) == (status in ("skipped", "problem_error", "internal_error"))


def test_an_interrupted_fresh_run_does_not_fall_back_on_old_rows(tmp_path):
    evaluate(tmp_path, [A, B])
    with pytest.raises(KeyboardInterrupt), writer(tmp_path, [A, B], fresh=True) as run:
        run.append(A, row(A, time_ms=2.0))
        raise KeyboardInterrupt
    assert names(tmp_path) == [A.name]
    assert [entry.name for entry in load_run(tmp_path).missing] == [B.name]
    assert evaluate(tmp_path, [A, B]) == [B.name]


def test_files_of_one_name_under_two_paths_keep_a_row_each(tmp_path):
    evaluate(tmp_path, [A, replace(A, origin="other", source="# other\n")])
    run = load_run(tmp_path)
    assert [run.source(result) for result in run.results] == ["# other\n", A.source]
    with pytest.raises(KevalError, match="share an origin and a name"):
        writer(tmp_path, [A, A])


def test_threads_append_at_once(tmp_path):
    many = [submission(f"s{i:02}") for i in range(40)]
    with writer(tmp_path, many[:20]) as run, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: run.append(item, row(item, log="the same log")), many))
    assert names(tmp_path) == [item.name for item in many]


def test_a_row_and_its_files_are_synced_before_append_returns(tmp_path, monkeypatch):
    synced = []
    with writer(tmp_path, [A]) as run:
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
        run.append(A, row(A, log="hello"))
        assert synced[-1] == (tmp_path / "results.jsonl").stat().st_ino
        assert {path.stat().st_ino for path in tmp_path.glob("*/*")} < set(synced)


def test_details_stay_on_disk(tmp_path):
    many = [submission(f"s{i}") for i in range(40)]
    tracemalloc.start()
    try:
        with writer(tmp_path, many) as run:
            for i, item in enumerate(many):
                run.append(item, row(item, detail=f"{i:04}" * 25_000, log=f"{i:04}" * 25_000))
            held, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
    finally:
        tracemalloc.stop()
    assert held < 1_000_000
    with writer(tmp_path, many) as run:
        assert {result.detail for result in run.kept} == {""}
    assert {len(result.detail) for result in load_run(tmp_path).results} == {100_000}


def test_a_log_is_cut_in_the_middle_and_stays_in_its_folder(tmp_path):
    hostile = replace(A, name="../../\x1b" + "é" * 400 + ".py")
    with writer(tmp_path / "run", [hostile]) as run:
        run.append(hostile, row(hostile, log="first" + "x" * 2 * texts.MAX_LOG_CHARS + "last"))
    stored = load_run(tmp_path / "run")
    log = stored.log(stored.results[0])
    assert log.startswith("first") and log.endswith("last") and "characters cut" in log
    assert len(log) <= texts.MAX_LOG_CHARS
    assert [path.parent for path in tmp_path.rglob("*.log")] == [tmp_path / "run" / "logs"]


def test_numpy_scalars_are_stored_and_nonsense_is_refused(tmp_path):
    with writer(tmp_path, [A, B]) as run:
        run.append(A, row(A, time_ms=np.float64(1.5), launches=np.int64(3), robust=np.True_))
        with pytest.raises(KevalError, match="launches"):
            run.append(B, row(B, launches="many"))
    assert [(r.time_ms, r.launches, r.robust) for r in load_run(tmp_path).results] == [(1.5, 3, True)]


def test_a_closed_or_deleted_run_takes_no_row_in_silence(tmp_path):
    with writer(tmp_path / "run", [A]) as run:
        shutil.rmtree(tmp_path / "run")
        with pytest.raises(KevalError, match="deleted"):
            run.append(A, row(A))
    with pytest.raises(KevalError, match="closed"):
        run.append(A, row(A))


def test_a_failure_to_write_the_tables_does_not_hide_the_first_error(tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt), writer(tmp_path, [A]):
        (tmp_path / "results.csv").mkdir()
        raise KeyboardInterrupt
    assert "results.csv" in caplog.text


def test_out_that_is_a_file_is_named(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(UsageError, match=r"cannot write .*out"):
        writer(tmp_path / "out", [A])
