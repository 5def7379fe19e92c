import pytest
from msgspec.structs import replace

from kevalcli.core.sources import Benchmark, Problem, Submission
from kevalcli.report.compare import caveats
from kevalcli.report.field import Field
from kevalcli.report.selection import Selection
from tests.report.made_up import failed, kernelbench, passed, write_run
from tests.report.scored import notes_of, workloads
from tests.store.rows import MACHINE, RELU, evaluate, submission


def test_a_run_that_is_named_twice_counts_once(tmp_path):
    evaluate(tmp_path, [submission("a")])
    field = Field.read([tmp_path, tmp_path / "results.csv"])
    assert [result.entrant for result in field.results()] == ["a"]
    assert notes_of(field) == []


def test_unlike_software_and_problems_are_named(tmp_path):
    evaluate(tmp_path / "1", [submission("a")])
    newer = replace(MACHINE, driver="590.2", versions=MACHINE.versions | {"triton": "3.5.0"})
    evaluate(tmp_path / "2", [submission("b", replace(RELU, source="# larger\n"))], machine=newer)
    field = Field.read([tmp_path / "1", tmp_path / "2"])
    assert notes_of(field) == [
        "These runs differ in the version of: driver, triton.",
        "These runs differ in the source of a problem: relu.",
    ]
    assert caveats(*field.runs) == [
        "The runs also differ in: driver 580.1 -> 590.2; triton None -> 3.5.0; the source or data of relu."
    ]


def field_of(folder, *runs, shards=False):
    return Field.read(
        [
            write_run(folder / f"run{index}", rows, shard=f"{index}/{len(runs)}" if shards else None)
            for index, rows in enumerate(runs, 1)
        ]
    )


FIRST, SECOND = passed(**kernelbench(1)), passed(**kernelbench(2))
FIRST_AGAIN = passed(**kernelbench(1) | {"name": "level_1/problem_1.py", "sample": None})


def test_one_sample_in_two_runs_makes_two_entrants_whatever_its_file_is_called(tmp_path):
    field = field_of(tmp_path, [FIRST], [FIRST_AGAIN])
    assert ([result.entrant for result in field.results()], notes_of(field)) == (["model (run1)", "model (run2)"], [])


def test_joining_runs_into_one_entrant_is_said_unless_they_are_shards(tmp_path):
    (note,) = notes_of(field_of(tmp_path / "whole", [FIRST], [SECOND]))
    assert note.startswith("Taken for one entrant across several runs: model.")
    assert notes_of(field_of(tmp_path / "shards", [FIRST], [SECOND], shards=True)) == []


def test_files_that_share_a_sample_are_named_and_do_not_split_shards(tmp_path):
    field = field_of(tmp_path, [FIRST, SECOND], [FIRST_AGAIN], shards=True)
    (note,) = notes_of(field)
    assert {result.entrant for result in field.results()} == {"model"}
    assert f"1 file ({max(FIRST.submission, FIRST_AGAIN.submission)})" in note


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"backward": True, "workloads": workloads({"n=1": 2.0})}, "with and without the backward pass"),
        ({"workloads": workloads({"n=2": 2.0})}, "different workloads"),
    ],
)
def test_rows_that_did_different_work_are_not_ranked_in_silence(tmp_path, other, said):
    alike = [passed(f"relu/{name}.py", workloads=workloads({"n=1": 2.0})) for name in "ab"]
    assert notes_of(field_of(tmp_path / "alike", [*alike, failed("relu/c.py")])) == []
    (note,) = notes_of(field_of(tmp_path / "unlike", [*alike, passed("relu/c.py", **other)]))
    assert said in note and note.endswith(": relu.")


@pytest.mark.parametrize(
    "layout",
    ["{}/level_1_problem_1.py", "all/{}/made/level_1/problem_1.py", "level1/{}/1_Op.py", "1_Op/{}/kernel.py"],
)
def test_two_models_folders_are_two_entrants(tmp_path, layout):
    rows = [passed(**kernelbench(1, entrant="runs") | {"name": layout.format(model)}) for model in ("ada", "bob")]
    run = write_run(tmp_path, rows)

    def entrants(group_by):
        field = Field.read([run], Selection(group_by=group_by))
        return [result.entrant for result in field.results()], [note[:31] for note in notes_of(field)]

    assert entrants(None) == (["runs/ada", "runs/bob"], ["Split into an entrant for each "])
    assert entrants("folder") == (["ada", "bob"], [])
    assert entrants("entrant") == (["runs", "runs"], ["Left out of fast_p and geomean:"])


def test_an_entrants_folders_of_different_problems_stay_together(tmp_path):
    rows = [passed(**kernelbench(n) | {"name": f"part{n}/level_1_problem_{n}.py"}) for n in (1, 2)]
    assert {result.entrant for result in field_of(tmp_path, rows).results()} == {"model"}


def test_the_folders_of_a_benchmarks_task_are_no_entrants(tmp_path):
    files = []
    for side, name in (("forward", "lin"), ("backward", "lin_backward")):
        problem = Problem(name=name, source="", benchmark=Benchmark(format="robust-kbench", name=name))
        for origin, folder in (("ada", "lin"), ("all", "bob/Lin"), ("all", "cy/lin")):
            files.append(Submission(name=f"{folder}/{side}/kernel.py", source="", problem=problem, origin=origin))
    evaluate(tmp_path, files)
    chosen = Field.read([tmp_path], Selection(group_by="folder")).chosen
    assert [file.entrant for file in chosen.files] == ["ada", "bob", "cy"] * 2
