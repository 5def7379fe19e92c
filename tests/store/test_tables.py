import json
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kevalcli
from kevalcli.core.columns import COLUMNS
from kevalcli.core.errors import UsageError
from kevalcli.core.result import WorkloadResult
from kevalcli.core.status import Status
from kevalcli.store import WORKLOADS, write_csv, write_parquet
from kevalcli.store.disk import replacing
from tests.store.rows import evaluate, row, submission, table, writer

A = submission("a")


def export(results, path):
    with replacing(path) as file:
        write_csv(results, file)


def test_csv_spells_booleans_lists_and_absence(tmp_path):
    export(
        [row(A, robust=False, failed_probes=("signed", "a;b"), time_ms=0.1, max_abs_err=-0.0)], tmp_path / "results.csv"
    )
    (line,) = table(tmp_path)
    assert tuple(line) == COLUMNS
    assert (line["status"], line["correct"], line["robust"], line["compiled"]) == ("ok", "true", "false", "")
    assert (line["failed_probes"], line["time_ms"], line["speedup"]) == ("signed;a,b", "0.1", "")
    assert line["max_abs_err"] == "-0.0"


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\uff1d1"])
def test_csv_holds_no_formula(tmp_path, formula):
    export([row(A, Status.CRASHED, reason=formula, warnings=("fine", formula))], tmp_path / "results.csv")
    (line,) = table(tmp_path)
    assert (line["reason"], line["warnings"]) == (f"'{formula}", f"fine;'{formula}")


def test_csv_holds_no_formula_for_a_spreadsheet_that_splits_at_semicolons(tmp_path):
    export([row(A, Status.CRASHED, reason='a;=1+1;"@A1"; b')], tmp_path / "results.csv")
    assert table(tmp_path)[0]["reason"] == """a;'=1+1;'"@A1"; b"""


def test_csv_holds_no_control_character_and_no_huge_cell(tmp_path):
    export(
        [row(A, Status.CRASHED, reason="\x1b[2J\r\n\0\u202e\u200f\té", warnings=("x" * 200_000,))],
        tmp_path / "results.csv",
    )
    (line,) = table(tmp_path)
    assert line["reason"] == r"\x1b[2J\r\n\x00\u202e\u200f\té"
    assert len(line["warnings"]) < 32_767


def test_an_export_to_a_pipe_leaves_the_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        export([], tmp_path / "pipe")
        assert reader.read().startswith(b"submission,problem,")
    assert (tmp_path / "pipe").is_fifo()


def test_parquet_has_the_same_types_whatever_the_rows(tmp_path):
    evaluate(tmp_path / "empty", [])
    with writer(tmp_path / "full", [A]) as run:
        run.append(A, row(A, time_ms=2, launches=10**30, timing_seed="2024-01-01", failed_probes=("a", "b")))
    empty, full = (pq.read_table(tmp_path / name / "results.parquet") for name in ("empty", "full"))
    assert empty.schema.equals(full.schema)
    assert tuple(full.column_names) == COLUMNS
    types = [full.schema.field(name).type for name in ("level", "speedup", "robust", "correct", "status", "warnings")]
    assert types == [pa.int64(), pa.float64(), pa.bool_(), pa.bool_(), pa.string(), pa.string()]
    (line,) = full.to_pylist()
    assert (line["time_ms"], line["launches"], line["speedup"]) == (2.0, None, None)
    assert (line["timing_seed"], line["failed_probes"]) == ("2024-01-01", "a;b")


def test_parquet_keeps_each_value_in_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr("kevalcli.store.tables._BATCH_ROWS", 16)
    names = ("robust", "launches", "time_ms", "reason")
    values = [((None, True, False)[i % 3], i if i % 2 else None, i / 3 if i % 5 else None, "é" * i) for i in range(70)]
    with (tmp_path / "t.parquet").open("wb") as file:
        write_parquet((row(A, **dict(zip(names, each, strict=True))) for each in values), file, {})
    assert [
        tuple(line.values()) for line in pq.read_table(tmp_path / "t.parquet", columns=list(names)).to_pylist()
    ] == values


def test_parquet_carries_the_provenance(tmp_path):
    evaluate(tmp_path, [A], trials=7)
    for path in (tmp_path / "results.parquet", tmp_path / "workloads.parquet"):
        provenance = json.loads(pq.read_schema(path).metadata[b"keval"])
        assert (provenance["settings"]["trials"], provenance["machine"]["device"]) == (7, "Test GPU")
        assert (provenance["format_version"], provenance["problems"][0]["name"]) == (2, "relu")


@pytest.fixture
def two_rows(tmp_path):
    small = WorkloadResult(workload="n=7", status=Status.OK, correct=True, launches=2, robust=True)
    large = WorkloadResult(workload="n=8", status=Status.INCORRECT, reason="a wrong tail")
    b = submission("b")
    with writer(tmp_path, [A, b]) as run:
        run.append(A, row(A, Status.INCORRECT, workloads=(small, large)))
        run.append(b, row(b, launches=3, speedup=1.5, timing_seed="007"))
    return tmp_path


def test_the_workloads_tables_have_a_row_for_each_workload(two_rows):
    typed = pq.read_table(two_rows / "workloads.parquet").to_pylist()
    assert tuple(typed[0]) == tuple(table(two_rows, "workloads")[0]) == WORKLOADS.columns
    assert WORKLOADS.columns[:6] == ("submission", "origin", "problem", "entrant", "workload", "status")
    for lines, launches in ((typed, [2, None, 3]), (table(two_rows, "workloads"), ["2", "", "3"])):
        assert [(line["submission"], line["workload"], line["status"]) for line in lines] == [
            ("relu/a.py", "n=7", "ok"),
            ("relu/a.py", "n=8", "incorrect"),
            ("relu/b.py", "default", "ok"),
        ]
        assert [line["launches"] for line in lines] == launches


def test_read_run_gives_nullable_types_also_where_a_killed_run_left_no_tables(two_rows):
    (two_rows / "results.parquet").unlink()
    frame = kevalcli.read_run(str(two_rows))
    assert tuple(frame.columns) == COLUMNS
    kinds = [str(frame[name].dtype) for name in ("launches", "speedup", "robust", "status")]
    assert kinds == ["Int64", "Float64", "boolean", "string"]
    assert (frame.launches[0] is pd.NA, frame.launches[1], frame.timing_seed[1]) == (True, 3, "007")
    assert frame.attrs["run"]["machine"]["device"] == "Test GPU"
    assert list(kevalcli.read_run(two_rows, "workloads").workload) == ["n=7", "n=8", "default"]
    with pytest.raises(UsageError, match="no table 'rows'"):
        kevalcli.read_run(two_rows, "rows")
