"""Run folders as keval 0.1.0 wrote them, in format 1, and as format 2 was first written. Never write them anew."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from kevalcli.cli.main import main
from kevalcli.core.notices import Code
from kevalcli.core.status import FailureKind
from kevalcli.store import load_run
from kevalcli.store.format_1 import migrate_row
from tests.store.rows import evaluate, saved, table

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copytree(SAMPLES / "format_1", tmp_path / "results"))


def test_format_1_is_read_whole_with_its_own_statuses():
    run = load_run(SAMPLES / "format_1")
    fragile, right, shape, wrong = run.results
    assert (fragile.status, fragile.correct, fragile.robust) == ("ok", True, False)
    assert right.notices == (Code.CLEANED, Code.NO_OWN_KERNELS, Code.NOISY, Code.NOT_MEASURED)
    assert (right.speedup, bool(right.samples_ms)) == (0.9376239898093428, True)
    assert (run.log(right), "clamp" in run.source(right)) == ("loaded\n", True)
    assert (shape.failure_kind, wrong.failure_kind) == (FailureKind.WRONG_SHAPE, FailureKind.WRONG_VALUES)
    assert wrong.detail.startswith("The worst elements")
    assert (run.settings.trials, run.settings.allow_fragile, run.settings.allow_unconfined) == (3, True, True)
    assert (run.settings.optional_backends, run.settings.backward) == (["triton", "tilelang", "cutlass"], False)


def test_the_warnings_that_programs_act_on_get_their_codes():
    codes = {
        "its ModelNew is just the reference": Code.IS_REFERENCE,
        "not measured: the signed probe (it does not fit in memory)": Code.LOW_MEMORY,
        "weak problem: its output is constant": Code.WEAK_PROBLEM,
        "the GPU was throttled while the reference was timed": Code.DISTURBED,
        "'k.cu' was left out: it is a link, which could lead to anyone's file": Code.FILE_LEFT_OUT,
    }
    assert migrate_row({"warnings": list(codes)})["notices"] == list(codes.values())


@pytest.mark.parametrize("sample", ["format_1", "format_2"])
@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("show {run} relu/right.py --log", 0, "loaded"),
        ("score {run}", 0, "fragile"),
        ("gate {run}", 1, "relu/wrong.py"),
        ("compare {run} {run}", 0, "relu"),
        ("export {run} --format json", 0, "The worst elements"),
        ("export {run} --format csv", 0, "wrong_values"),
        ("report {run} -o {out}", 0, "4 submissions"),
        ("merge {run} --out {out}", 0, "Rows: 4"),
    ],
)
def test_every_command_opens_it(tmp_path, sample, command, code, said):
    arguments = [word.format(run=SAMPLES / sample, out=tmp_path / "out") for word in command.split()]
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, said in result.output) == (code, True), result.output
    if command.startswith("merge"):
        assert load_run(tmp_path / "out").results == load_run(SAMPLES / sample).results


def test_notes_in_a_table_of_format_1_are_not_lost(old):
    edited = (old / "results.csv").read_text() + "my own note\n"
    (old / "results.csv").write_text(edited)
    for _ in range(2):
        evaluate(old, [saved(old.parent, "right")])
    assert [path.read_text() for path in old.glob("*.bak")] == [edited]


def test_eval_goes_on_in_format_1(old):
    right, fragile, _ = (saved(old.parent, name) for name in ("right", "fragile", "wrong"))
    assert evaluate(old, [right]) == [right.name]
    rows = {line["entrant"]: (line["status"], "outdated" in line["notices"]) for line in table(old)}
    assert rows == {"fragile": ("ok", True), "right": ("ok", False), "wrong": ("incorrect", True)}
    assert evaluate(old, [right, fragile]) == [fragile.name]
