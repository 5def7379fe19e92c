import os
import stat

import pytest

from kevalcli.cli import export, gate, report
from kevalcli.core.errors import UsageError
from kevalcli.report import output
from tests.report.made_up import invoke, kernelbench, passed, write_run

WAYS = {
    **{
        name: (export.command, "--format", name, "--output")
        for name in ("csv", "parquet", "json", "junit", "markdown", "kernelbench")
    },
    "baseline": (export.command, "--format", "kernelbench", "--baseline-output"),
    "report": (report.command, "--output"),
    "gate": (gate.command, "--junit"),
    "summary": (gate.command, "--summary"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    row = passed(**kernelbench(1), samples_ms=(1.0,), ref_samples_ms=(2.0,), log="printed")
    return write_run(tmp_path_factory.mktemp("run"), [row])


def write(way, run, path):
    command, *flags = WAYS[way]
    return invoke(command, run, *flags, path)


@pytest.mark.parametrize("way", WAYS)
def test_no_command_writes_over_a_users_file_or_a_runs_own(way, run, tmp_path):
    mine = tmp_path / "kernel.py"
    mine.write_text("class ModelNew: ...\n")
    (tmp_path / "soft.md").symlink_to(mine)
    (tmp_path / "hard.md").hardlink_to(mine)
    (tmp_path / "table.csv").symlink_to(run / "results.csv")
    (tmp_path / "folder").symlink_to(run)
    own = [path for path in run.rglob("[!.]*") if path.is_file()]
    for path in (*tmp_path.glob("*.*"), tmp_path / "folder/results.parquet", *own):
        before = path.read_bytes()
        with pytest.raises(UsageError, match="Choose another"):
            write(way, run, path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("way", WAYS)
def test_an_earlier_output_is_replaced_and_stays_private(way, run, tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    (tmp_path / "link").symlink_to(path)
    for target in (path, path, tmp_path / "link"):
        os.utime(path, (0, 0))
        write(way, run, target)
        assert path.stat().st_mtime > 0
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"summary"}))
def test_an_output_that_was_edited_is_never_lost(way, run, tmp_path):
    write(way, run, path := tmp_path / "mine")
    edited = path.read_bytes() + b"my own notes"
    path.write_bytes(edited)
    with pytest.raises(UsageError, match="Choose another"):
        write(way, run, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [edited]

    if way not in ("parquet", "baseline"):  # which are refused, since they cannot be told from a stranger's
        write(way, run, path.rename(tmp_path / "from_another_machine"))
        assert (tmp_path / "from_another_machine.1.bak").read_bytes() == edited


def test_an_output_of_another_kind_and_kernelbenchs_own_files_are_kept(tmp_path):
    theirs = {
        output.CSV: '<?xml version="1.0"?>\n<testsuites name="keval">',
        output.KERNELBENCH: '{"1": [{"sample_id": 0, "metadata": {}}]}',
        output.BASELINE: '{"level1": {"1_Op.py": {"mean": 1.0, "num_trials": 100, "device": "cuda"}}}',
        output.PAGE: "<!doctype html><title>Notes</title><p>We use <code>keval export</code>.",
        output.PARQUET: "PAR1 and no more",
    }
    for kind, text in theirs.items():
        (tmp_path / "file").write_text(text)
        with pytest.raises(UsageError, match=kind.name):
            output.write_text(tmp_path / "file", "new", kind)


def test_a_summary_joins_what_other_steps_wrote(tmp_path, monkeypatch):
    path = tmp_path / "step_summary_1"
    path.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    output.append_text(path, "later\n")
    assert path.read_text() == "earlier\nlater\n"
