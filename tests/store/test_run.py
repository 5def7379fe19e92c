import json
import shutil
from pathlib import Path

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.store import load_run
from tests.store.rows import evaluate, submission, writer

SAMPLE = Path(__file__).parent / "samples/format_2"


@pytest.fixture
def sample(tmp_path):
    return Path(shutil.copytree(SAMPLE, tmp_path / "run"))


def edit(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))


def test_a_later_keval_may_add_fields_within_the_format(sample):
    edit(sample / "run.json", lambda values: values["settings"].update(new=1, per_problem={"relu": {"new": 2}}))
    journal = sample / "results.jsonl"
    journal.write_text(journal.read_text().replace('"status"', '"new":[1],"status"').replace('"cleaned"', '"unheard"'))
    run = load_run(sample)
    assert [row.warnings for row in run.results] == [row.warnings for row in load_run(SAMPLE).results]
    assert Code.OTHER in run.results[1].notices
    assert run.settings.for_problem("relu").trials == 3


def test_a_newer_format_is_refused_and_left_untouched(sample):
    edit(sample / "run.json", lambda values: values.update(format_version=3, keval_version="7.0", submissions="new"))
    before = {path: path.read_bytes() for path in sample.rglob("*.*")}
    for attempt in (load_run, lambda path: writer(path, [])):
        with pytest.raises(UsageError, match=r"keval 7\.0 in format 3.*Upgrade"):
            attempt(sample)
    assert {path: path.read_bytes() for path in sample.rglob("*.*")} == before


def test_the_advice_for_a_damaged_manifest_works(tmp_path):
    evaluate(tmp_path, [submission("a")])
    (tmp_path / "run.json").write_text('{"format_ver')
    with pytest.raises(UsageError, match="delete that one file"):
        load_run(tmp_path)
    (tmp_path / "run.json").unlink()
    assert evaluate(tmp_path, [submission("a")]) == []


def test_a_strangers_folder_cannot_name_files_outside_it(sample):
    (sample.parent / "secret").write_text("secret")
    (source,) = (path for path in (sample / "sources").iterdir() if "clamp" in path.read_text())
    source.unlink()
    source.symlink_to(sample.parent / "secret")
    journal = sample / "results.jsonl"
    (log,) = (sample / "logs").iterdir()
    journal.write_text(journal.read_text().replace(f"logs/{log.name}", "../secret"))
    run = load_run(sample)
    assert (run.source(run.results[1]), run.log(run.results[1])) == ("", "")


def test_a_wrong_path_gets_directions(sample):
    assert load_run(sample / "results.csv").path == sample
    with pytest.raises(UsageError, match=r"Did you mean .*run\?"):
        load_run(sample.parent)
    with pytest.raises(UsageError, match="does not exist"):
        load_run(sample / "nothing")


@pytest.mark.parametrize(
    "damage", [lambda line: b"\0\xff junk", lambda line: b"[]", lambda line: line.replace(b'"ok"', b'"fine"')]
)
def test_a_damaged_line_is_named_and_costs_its_own_row_only(tmp_path, caplog, damage):
    submissions = [submission(name) for name in "abc"]
    evaluate(tmp_path, submissions)
    first, second, last = (tmp_path / "results.jsonl").read_bytes().splitlines()
    (tmp_path / "results.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([first, damage(second), b"", last]))
    assert [entry.name for entry in load_run(tmp_path).missing] == ["relu/b.py"]
    assert "results.jsonl has lines that cannot be read (2)" in caplog.text
    assert evaluate(tmp_path, submissions) == ["relu/b.py"]
    assert len(load_run(tmp_path).results) == 3


def test_details_can_stay_on_disk_until_they_are_asked_for():
    run = load_run(SAMPLE, details=False)
    assert not any(row.samples_ms or row.detail for row in run.results)
    assert list(run.each_whole()) == load_run(SAMPLE).results
    assert run.whole(run.results[1]).samples_ms


def test_a_line_leaves_out_what_is_at_its_default(tmp_path):
    evaluate(tmp_path, [submission("a")])
    assert json.loads((tmp_path / "results.jsonl").read_text()).keys() == {
        *("key", "command", "format", "source_file", "log_file"),
        *("submission", "origin", "problem", "entrant", "status", "correct"),
    }
