import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.store import load_run
from tests.store.rows import evaluate, submission, table

ROOT = Path(__file__).parents[2]


def start(*arguments):
    command = [sys.executable, "-B", "-m", "tests.store.writing_process", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


def stored(out):
    return [result.submission for result in load_run(out).results]


def test_a_run_killed_again_and_again_ends_with_one_row_a_file(tmp_path):
    moments = random.Random(0)
    shown = []
    for _ in range(5):
        with start(tmp_path, 150) as process:
            left = 150 - len(stored(tmp_path)) if shown else 150
            shown += [process.stdout.readline().strip() for _ in range(min(left, moments.randint(1, 12)))]
            process.kill()
            shown += process.stdout.read().split()
        assert process.returncode == -signal.SIGKILL
        assert set(shown) <= set(stored(tmp_path))
        assert len(stored(tmp_path)) + len(load_run(tmp_path).missing) == 150
        assert not (tmp_path / "results.csv").exists()

    with start(tmp_path, 150) as process:
        shown += process.communicate("\n")[0].split()
    assert process.returncode == 0
    assert len(shown) == len(set(shown))
    assert [line["submission"] for line in table(tmp_path)] == [f"relu/s{i:03}.py" for i in range(150)]
    assert len((tmp_path / "results.jsonl").read_bytes().splitlines()) == 150
    assert not list(tmp_path.rglob("*draft"))


def test_a_second_writer_is_refused_and_changes_nothing(tmp_path):
    with start(tmp_path, 1) as process:
        assert process.stdout.readline() == "relu/s000.py\n"
        before = (tmp_path / "run.json").read_bytes()
        with pytest.raises(UsageError, match="another keval is writing"):
            evaluate(tmp_path, [submission("other")])
        assert (tmp_path / "run.json").read_bytes() == before
        assert stored(tmp_path) == ["relu/s000.py"]
        process.communicate("\n")
    assert process.returncode == 0
    assert evaluate(tmp_path, [submission("other")]) == ["relu/other.py"]


def test_a_full_disk_loses_no_finished_row(tmp_path):
    with start(tmp_path, 30, 12_000) as process:
        output, errors = process.communicate("\n")
    assert process.returncode == 3
    assert "results.jsonl" in errors and "free some space" in errors
    assert 0 < len(output.split()) < 30
    assert stored(tmp_path) == output.split()
    assert (tmp_path / "results.jsonl").read_bytes().endswith(b"}\n")
    assert not list(tmp_path.rglob("*draft"))

    redone = evaluate(tmp_path, [submission(f"s{i:03}") for i in range(30)])
    assert output.split() + redone == [line["submission"] for line in table(tmp_path)]


def test_reading_and_writing_import_nothing_heavy(tmp_path):
    script = """
import sys, pathlib, kevalcli.intake
from tests.store.rows import evaluate, submission
print(*sorted({"torch", "pyarrow", "yaml"} & sys.modules.keys()), end="|")
evaluate(pathlib.Path(sys.argv[1]), [submission("a")])
print(*sorted({"torch", "pandas"} & sys.modules.keys()), end="")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("|", "")
