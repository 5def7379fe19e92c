import stat

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.store import Appender, load_run, merge
from kevalcli.store.tables import TABLE_FILES
from tests.store.rows import MACHINE, evaluate, row, submission, table, writer

A = submission("a")
THEIRS = '{"key":"mine","command":1}\n{"key":"no line break at the end"'


def by_merge(out):
    evaluate(out.parent / "part", [A])
    merge([load_run(out.parent / "part")], out)


WAYS = {
    "eval": lambda out: evaluate(out, [A]),
    "merge": by_merge,
    "server": lambda out: Appender(out, Settings(), MACHINE).append(A, row(A)),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("in_a_run", [False, True])
def test_a_users_file_under_one_of_the_runs_names_is_refused_and_nothing_changes(tmp_path, way, in_a_run):
    for name in (*TABLE_FILES, "run.json", "results.jsonl"):
        out = tmp_path / name / "out"
        out.mkdir(parents=True)
        if in_a_run:
            evaluate(out, [A])
        (out / name).write_text(THEIRS)
        before = contents(out)
        with pytest.raises(UsageError, match=name):
            WAYS[way](out)
        assert contents(out) == before


def test_a_table_with_a_users_notes_is_theirs_now(tmp_path):
    evaluate(tmp_path, [A])
    path = tmp_path / "results.csv"
    path.write_text(path.read_text().replace(",ok,,", ",ok,ask Ada,"))
    with pytest.raises(UsageError, match="has been edited"):
        evaluate(tmp_path, [A])
    path.rename(tmp_path / "notes.csv")
    assert evaluate(tmp_path, [A]) == []


def test_a_file_that_appears_during_the_run_is_kept_too(tmp_path):
    with pytest.raises(UsageError, match=r"results\.csv"), writer(tmp_path, [A]) as run:
        run.append(A, row(A))
        (tmp_path / "results.csv").write_text("mine")
    assert ((tmp_path / "results.csv").read_text(), len(load_run(tmp_path).results)) == ("mine", 1)


def test_other_files_in_the_folder_stay_and_a_killed_draft_goes(tmp_path):
    for name in ("logs/train.log", "sources/model.py", ".notes.keval-draft", "logs/.0123456789ab.keval-draft"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    evaluate(tmp_path, [A])
    left = {path.name for path, data in contents(tmp_path).items() if data == b"mine"}
    assert left == {"train.log", "model.py", ".notes.keval-draft"}


def test_a_line_that_a_user_added_to_the_journal_is_not_cut(tmp_path):
    evaluate(tmp_path, [A])
    with (tmp_path / "results.jsonl").open("a") as file:
        file.write('{"key":"my note"}')
    evaluate(tmp_path, [A, submission("b")])
    assert '\n{"key":"my note"}\n' in (tmp_path / "results.jsonl").read_text()
    assert len(table(tmp_path)) == 2


def test_private_tables_stay_private(tmp_path):
    evaluate(tmp_path, [A])
    paths = [tmp_path / name for name in (*TABLE_FILES, "run.json")]
    for path in paths:
        path.chmod(0o600)
    evaluate(tmp_path, [A])
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
