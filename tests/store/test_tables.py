import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kevalcli.core.columns import COLUMNS
from kevalcli.core.status import Status
from kevalcli.store import read_run, write_csv, write_parquet
from kevalcli.store.tables import write_typed
from tests.store.rows import evaluate, row, submission, table, writer

A = submission("a")


def test_csv_spells_booleans_lists_and_absence(tmp_path):
    write_csv(
        [row(A, robust=False, failed_probes=("signed", "a;b"), time_ms=0.1, max_abs_err=-0.0)], tmp_path / "results.csv"
    )
    (line,) = table(tmp_path)
    assert tuple(line) == COLUMNS
    assert (line["status"], line["correct"], line["robust"], line["compiled"]) == ("ok", "true", "false", "")
    assert (line["failed_probes"], line["time_ms"], line["speedup"]) == ("signed;a,b", "0.1", "")
    assert line["max_abs_err"] == "-0.0"


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\uff1d1"])
def test_csv_holds_no_formula(tmp_path, formula):
    write_csv([row(A, Status.CRASHED, reason=formula, warnings=("fine", formula))], tmp_path / "results.csv")
    (line,) = table(tmp_path)
    assert (line["reason"], line["warnings"]) == (f"'{formula}", f"fine;'{formula}")


def test_csv_holds_no_formula_for_a_spreadsheet_that_splits_at_semicolons(tmp_path):
    write_csv([row(A, Status.CRASHED, reason='a;=1+1;"@A1"; b')], tmp_path / "results.csv")
    assert table(tmp_path)[0]["reason"] == """a;'=1+1;'"@A1"; b"""


def test_csv_holds_no_control_character_and_no_huge_cell(tmp_path):
    write_csv(
        [row(A, Status.CRASHED, reason="\x1b[2J\r\n\0\u202eé", warnings=("x" * 200_000,))], tmp_path / "results.csv"
    )
    (line,) = table(tmp_path)
    assert line["reason"] == r"\x1b[2J\r\n\x00\u202eé"
    assert len(line["warnings"]) < 32_767


def test_an_export_to_a_pipe_leaves_the_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_csv([], tmp_path / "pipe")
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


@pytest.mark.parametrize("count", [7, 8, 9, 70])
def test_parquet_keeps_each_value_in_its_row(tmp_path, count):
    names = ("robust", "launches", "time_ms", "reason")
    values = [
        ((None, True, False)[i % 3], i if i % 2 else None, i / 3 if i % 5 else None, "é" * i) for i in range(count)
    ]
    write_typed([row(A, **dict(zip(names, each, strict=True))) for each in values], {}, tmp_path / "t.parquet")
    assert [
        tuple(line.values()) for line in pq.read_table(tmp_path / "t.parquet", columns=list(names)).to_pylist()
    ] == values


def test_parquet_carries_the_provenance(tmp_path):
    evaluate(tmp_path, [A], trials=7)
    write_parquet(read_run(tmp_path), tmp_path / "new" / "export.parquet")
    for path in (tmp_path / "results.parquet", tmp_path / "new" / "export.parquet"):
        provenance = json.loads(pq.read_schema(path).metadata[b"keval"])
        assert (provenance["settings"]["trials"], provenance["machine"]["device"]) == (7, "Test GPU")
        assert (provenance["format_version"], provenance["problems"][0]["name"]) == (1, "relu")
