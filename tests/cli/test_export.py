import json
from xml.etree import ElementTree

import pandas
import pyarrow.parquet
import pytest

from kevalcli.cli.export import command
from kevalcli.core.columns import COLUMNS
from kevalcli.core.errors import UsageError
from kevalcli.core.status import Status
from tests.report.made_up import DEVICE, failed, invoke, kernelbench, passed, write_run
from tests.report.scored import fragile, workloads


@pytest.fixture
def run(tmp_path):
    results = [
        passed(**kernelbench(1), samples_ms=(1.0,), ref_samples_ms=(2.0,), log="said"),
        failed(**kernelbench(2), max_abs_err=float("inf")),
        failed(**kernelbench(3), status=Status.SKIPPED),
        failed(**kernelbench(1, level=2, entrant="other")),
    ]
    return write_run(tmp_path / "run", results)


def test_csv_is_the_runs_own_table(run):
    assert invoke(command, run, "--format", "csv").output == (run / "results.csv").read_text()


def test_parquet_keeps_its_provenance_under_a_filter(run, tmp_path):
    path = tmp_path / "new" / "one.parquet"
    invoke(command, run, "--format", "parquet", "--output", path, "--entrant", "other")
    table = pandas.read_parquet(path)
    assert tuple(table.columns) == COLUMNS and list(table.level) == [2]
    assert json.loads(pyarrow.parquet.read_schema(path).metadata[b"keval"])["machine"]["device"] == DEVICE


def test_json_is_strict_and_has_every_field(run):
    document = json.loads(invoke(command, run, "--format", "json").output, parse_constant=pytest.fail)
    first, second, *_ = document["results"]
    assert set(COLUMNS) < set(second) and second["time_ms"] is None
    assert (first["samples_ms"], first["log"], document["run"]["settings"]["seed"]) == ([1.0], "said", 42)


def test_junit_and_markdown(run):
    suite = ElementTree.fromstring(invoke(command, run, "--format", "junit").stdout_bytes).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert "| ok | 1.00 ms | 2.00x | 1.98-2.02 |" in invoke(command, run, "--format", "markdown").output


def test_kernelbench_writes_both_files_and_owns_up_to_the_machines_faults(run, tmp_path):
    baseline = tmp_path / "baseline.json"
    result = invoke(command, run, "--format", "kernelbench", "--level", 1, "--baseline-output", baseline)
    assert list(json.loads(result.stdout)) == ["1", "2", "3"]
    assert json.loads(baseline.read_text())["level1"]["1_Op.py"]["mean"] == 2.0
    assert "machine's fault" in result.stderr


def test_a_link_is_written_through(run, tmp_path):
    (tmp_path / "real.csv").touch()
    (tmp_path / "link.csv").symlink_to("real.csv")
    invoke(command, run, "--format", "csv", "--output", tmp_path / "link.csv")
    assert (tmp_path / "real.csv").read_text().startswith("submission,")


def test_an_unfinished_run_is_exported_with_a_warning(tmp_path):
    result = invoke(command, write_run(tmp_path, [passed()], missing=[failed()]), "--format", "json")
    assert len(json.loads(result.stdout)["results"]) == 1 and "unfinished" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "csv", "--entrant", "nobody"], "have: model, other"),
        (["--format", "parquet"], "--output"),
        (["--format", "csv", "--baseline-output", "b.json"], "--format kernelbench"),
        (["--format", "kernelbench"], "--level among: 1, 2"),
        (["--format", "json", "--output", "run.json"], "would destroy it"),
        (["--format", "json", "--output", "results.csv/inside.json"], "cannot write"),
    ],
)
def test_a_wrong_request_names_the_way_out(run, monkeypatch, flags, message):
    monkeypatch.chdir(run)
    with pytest.raises(UsageError, match=message):
        invoke(command, run, *flags)


@pytest.mark.parametrize(
    ("flags", "count"),
    [(["--level", 1, "--level", 2], 4), (["--entrant", "model", "--entrant", "other"], 4), (["--entrant", "m*"], 3)],
)
def test_filters_can_be_repeated_and_take_globs(run, flags, count):
    assert len(json.loads(invoke(command, run, "--format", "json", *flags).output)["results"]) == count


def test_two_files_cannot_go_to_one_place(run, tmp_path):
    with pytest.raises(UsageError, match="name one file"):
        invoke(command, run, "--format", "kernelbench", "-o", tmp_path / "a", "--baseline-output", tmp_path / "a")


@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        ("csv", ",fragile,fails on signed inputs,true,false,"),
        ("json", '"status":"fragile","correct":false'),
        ("junit", '<failure type="fragile"'),
        ("markdown", "| fragile |"),
        ("kernelbench", '"correctness": false'),
    ],
)
def test_a_fragile_row_is_a_failure(tmp_path, kind, failure):
    assert failure in invoke(command, write_run(tmp_path, [fragile(**kernelbench(1))]), "--format", kind).stdout


@pytest.mark.parametrize("kind", ["json", "junit", "markdown", "kernelbench", "csv --by-workload"])
def test_workloads_are_carried(tmp_path, kind):
    run = write_run(tmp_path, [passed(**kernelbench(1), workloads=workloads({"rows=7": 1.0, "rows=4096": 4.0}))])
    assert "rows=4096" in invoke(command, run, "--format", *kind.split()).stdout


def test_several_runs_make_one_export(run, tmp_path):
    again = write_run(tmp_path / "again", [passed(**kernelbench(1)), passed(**kernelbench(2))])
    for _ in range(2):
        invoke(command, run, again, "--format", "json", "--only", "L1/1", "-o", tmp_path / "both.json")
    document = json.loads((tmp_path / "both.json").read_text())
    assert [row["entrant"] for row in document["results"]] == ["model (run)", "model (again)"]
    assert len(document["runs"]) == 2


@pytest.mark.parametrize("kind", ["csv", "parquet", "json", "junit", "markdown", "kernelbench"])
def test_an_export_replaces_only_an_earlier_one(run, tmp_path, kind):
    for _ in range(2):
        invoke(command, run, "--format", kind, "--level", 1, "-o", tmp_path / "out")
    (tmp_path / "kernel.py").write_text("class ModelNew: ...")
    with pytest.raises(UsageError, match="did not write it"):
        invoke(command, run, "--format", kind, "--level", 1, "-o", tmp_path / "kernel.py")
