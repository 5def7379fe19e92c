import pytest
from click.testing import CliRunner

from kevalcli.cli import gate
from kevalcli.cli.merge import command
from kevalcli.core.errors import UsageError
from kevalcli.store import load_run
from tests.store.rows import evaluate, submission, table, writer


def run(folder, *names, flags=()):
    arguments = [*(str(folder / name) for name in names), "--out", str(folder / "merged"), *flags]
    return CliRunner().invoke(command, arguments, catch_exceptions=False)


def test_shards_are_joined(tmp_path):
    evaluate(tmp_path / "1", [submission("a")], shard="1/2")
    evaluate(tmp_path / "2", [submission("b")], shard="2/2")
    result = run(tmp_path, "1", "2")
    assert result.exit_code == 0
    assert "Rows: 2" in result.output and "warning" not in result.output
    assert [line["submission"] for line in table(tmp_path / "merged")] == ["relu/a.py", "relu/b.py"]


def test_an_absent_shard_and_an_unfinished_one_are_named(tmp_path):
    evaluate(tmp_path / "1", [submission("a")], shard="1/3")
    writer(tmp_path / "3", [submission("b")], shard="3/3").close()
    with pytest.raises(UsageError, match=r"no run holds shard 2/3.*--partial"):
        run(tmp_path, "1", "3")
    assert not (tmp_path / "merged").exists()
    result = run(tmp_path, "1", "3", flags=["--partial"])
    assert "shard 2/3 is not among the runs" in result.output
    assert "without a row: 1" in result.output
    assert [entry.name for entry in load_run(tmp_path / "merged").missing] == ["relu/b.py"]


def test_help_has_an_example():
    assert "keval merge shards/* --out" in CliRunner().invoke(command, ["--help"]).output


def test_a_partial_merge_can_be_finished(tmp_path):
    evaluate(tmp_path / "1", [submission("a")], shard="1/2")
    evaluate(tmp_path / "2", [submission("b")], shard="2/2")
    run(tmp_path, "1", flags=["--partial"])
    assert "failed  shard 2/2" in CliRunner().invoke(gate.command, [str(tmp_path / "merged")]).output
    (tmp_path / "merged").rename(tmp_path / "part")
    assert "Rows: 2" in run(tmp_path, "part", "2").output
    assert CliRunner().invoke(gate.command, [str(tmp_path / "merged")]).exit_code == 0
