import os
import shutil
from pathlib import Path

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.intake import load_problem, load_problems, load_submission

PROBLEM = "class Model:\n    pass\n"


def test_files_pair_by_folder_and_then_by_stem(project):
    project.write("subs/softmax/relu.py", "subs/relu/my kernel.py", "subs/relu.py", "subs/Cafe\u0301/zoë.PY")
    assert project.rows("subs") == [
        ("Cafe\u0301/zoë.PY", "café", "zoë", None),
        ("relu.py", "relu", "subs", None),
        ("relu/my kernel.py", "relu", "my kernel", None),
        ("softmax/relu.py", "softmax", "relu", None),
    ]


def test_every_kernelbench_layout_pairs_and_sorts_by_number(project):
    project.write("run/level_1_problem_19_sample_3_kernel.py", "run/level_1_problem_2_kernel.py")
    project.write("run/generated/level_2/problem_2.py")
    assert project.rows("run", problems="kb") == [
        ("level_1_problem_2_kernel.py", "2_Matmul", "run", None),
        ("level_1_problem_19_sample_3_kernel.py", "19_ReLU", "run", 3),
        ("generated/level_2/problem_2.py", "2_Conv", "run", None),
    ]


def test_a_number_pairs_across_levels_only_where_the_problems_have_none(project):
    project.write("run/level_2_problem_19_kernel.py")
    assert "has no level 2, problem 19" in project.find("run", problems="kb/level1").submissions[0].rejected
    shutil.copytree("kb/level1", "flat")
    (paired,) = project.find("run", problems="flat").submissions
    assert paired.problem.name == "19_ReLU" and "number alone" in paired.notices[0].text


def test_one_problem_takes_every_file_and_needs_no_problems_folder(project):
    shutil.rmtree("reference_problems")
    project.write("tries/first.py", "tries/level_2_problem_2_kernel.py")
    project.write("tries/task.py", content=PROBLEM)
    assert [row[:2] for row in project.rows("tries", problem="tries/task.py")] == [
        ("first.py", "task"),
        ("level_2_problem_2_kernel.py", "task"),
    ]
    assert project.rows("tries/first.py", problem="tries/task.py") == [("first.py", "task", "first", None)]


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("subs/relu/fast.py", {}),
        ("subs/relu/fast.py", {"problem": "reference_problems/relu.py"}),
        ("subs/relu.py", {}),
        ("subs/level_1/problem_2.py", {"problems": "kb"}),
        ("subs/level1/19_ReLU.py", {"problems": "kb"}),
        ("subs/level1/19_ReLU/fast.py", {"problems": "kb"}),
    ],
)
def test_a_file_is_the_same_alone_and_in_any_of_its_folders(project, file, flags):
    project.write(file)
    whole = project.find("subs", **flags).submissions
    assert (whole[0].origin, whole[0].name) == tuple(file.split("/", 1))
    for path in (file, *Path(file).parents[:-1]):
        assert project.find(path, **flags).submissions == whole


def test_paths_of_one_name_are_told_apart_in_any_order_and_from_anywhere(project, monkeypatch):
    project.write("a/out/relu.py", "b/out/relu.py", "c/relu.py")
    found = project.find("a/out", "b/out", "c").submissions
    assert [(s.origin, s.entrant) for s in found] == [("a/out", "a/out"), ("b/out", "b/out"), ("c", "c")]
    monkeypatch.chdir("c")
    assert project.find(".", "../b/out/", "../a/out", problems="../reference_problems").submissions == found


def test_overlapping_paths_give_one_row_a_file(project):
    project.write("subs/relu/a.py")
    assert project.rows("subs/relu/a.py", "subs/relu", "subs", "./subs") == [("relu/a.py", "relu", "a", None)]


def test_litter_problems_and_run_folders_are_not_submissions(project):
    shutil.rmtree("kb")
    project.write("relu/a.py", "relu/notes.txt", "relu/._a.py", "relu/__init__.py", "__MACOSX/relu/a.py", ".git/x.py")
    project.write("env/pyvenv.cfg", "env/bin/x.py", "results/run.json", "results/results.jsonl", "results/sources/1.py")
    assert [row[0] for row in project.rows(".")] == ["relu/a.py"]


def test_submissions_under_the_problems_folder_are_not_problems(project):
    project.write("reference_problems/subs/relu/a.py", content=PROBLEM)
    project.write("reference_problems/helpers.py", content="def call(problem):\n    return problem.get_inputs()\n")
    assert [problem.name for problem in project.find("reference_problems/subs").problems] == ["café", "relu", "softmax"]


def test_each_unusable_file_gets_a_row_that_says_why(project):
    project.write("subs/relu/empty.py", content=" \n")
    project.write("subs/relu/binary.py", content=b"\x7fELF\0\xff")
    project.write("subs/relu/huge.py", content="#" * (2**20 + 1))
    project.write("subs/relu/broken.py", "secret.key", content="def (")
    project.write("subs/rleu/lost.py", os.fsdecode(b"subs/relu/latin\xe9.py"))
    os.mkfifo("subs/relu/pipe.py")
    os.symlink("gone.py", "subs/relu/dangling.py")
    os.symlink("../../secret.key", "subs/relu/link.py")
    os.symlink("..", "subs/relu/loop")
    found = project.find("subs")
    reasons = {Path(s.name.replace("\\", "")).stem: s.rejected for s in found.submissions}
    assert (reasons.pop("broken"), reasons.pop("latinxe9")) == ("", "")
    expected = {
        "empty": "is empty",
        "binary": "not UTF-8 text",
        "huge": "limit of 1 MiB",
        "lost": "Did you mean 'relu'?",
        "pipe": "not a regular file",
        "dangling": "No such file",
        "link": "is a link",
    }
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reason for name, reason in reasons.items())
    assert found.submissions[-1].problem is None
    assert "loop is a link to a folder" in found.notes[0]


def test_run_folders_under_one_path_earn_a_note(project):
    project.write("runs/a/level_1_problem_2_kernel.py", "runs/b/level_1_problem_2_kernel.py")
    assert "take each folder for an entrant" in project.find("runs", problems="kb").notes[0]
    assert project.find("runs/a", "runs/b", problems="kb").notes == []


@pytest.mark.parametrize(
    ("path", "flags", "message"),
    [
        ("nowhere", {}, "nowhere does not exist"),
        ("docs", {}, "no submission found in docs"),
        ("docs/table.xlsx", {}, "CSV or Parquet"),
        ("subs", {"problems": "nowhere"}, "Give --problems"),
        ("subs", {"problems": "docs"}, "no problem in docs"),
        ("subs", {"problem": "kb"}, "Use --problems"),
        ("subs", {"problem": "nowhere.py"}, "nowhere.py cannot be read"),
        ("subs", {"per_problem": {"sofmax": {}}}, "no problem named 'sofmax'. Did you mean 'softmax'"),
        ("subs", {"problems": "kb", "per_problem": {"L1/19": {}}}, "Did you mean '19_ReLU'"),
        ("subs", {"problem": "kb/level1/19_ReLU.py", "per_problem": {"nothing": {}}}, "no problem named"),
        ("subs", {"only": "rlu"}, "matches no problem.*'relu'"),
        ("subs", {"only": "softmax"}, "no submission is left"),
        ("subs", {"levels": 3, "problems": "kb"}, "levels are 1, 2"),
        ("subs", {"levels": 2, "only": "19", "problems": "kb"}, "Drop one filter"),
        ("subs", {"entrants": "alise"}, "Did you mean 'alice'"),
        ("subs", {"shard": "3/2"}, "I from 1 to N"),
    ],
)
def test_a_mistake_is_named(project, path, flags, message):
    project.write("subs/relu/alice.py", "docs/table.xlsx")
    with pytest.raises(UsageError, match=message):
        project.find(path, **flags)


def test_a_projects_config_still_serves_with_one_problem(project):
    project.write("a.py")
    assert len(project.rows("a.py", problem="reference_problems/relu.py", per_problem={"softmax": {"seed": 1}})) == 1


@pytest.mark.parametrize(
    ("flags", "problems"),
    [
        ({}, ["2_Matmul", "19_ReLU", "2_Conv"]),
        ({"levels": [1]}, ["2_Matmul", "19_ReLU"]),
        ({"only": [2]}, ["2_Matmul", "2_Conv"]),
        ({"only": "L2/2,*relu"}, ["19_ReLU", "2_Conv"]),
        ({"only": ["level1/1-10"]}, ["2_Matmul"]),
        ({"only": ["level_2_problem_2", "2_Matmul.py"]}, ["2_Matmul", "2_Conv"]),
    ],
)
def test_filters_narrow_the_problem_set_and_the_files(project, flags, problems):
    project.write("run/level_1_problem_2_kernel.py", "run/level_2_problem_2_kernel.py")
    found = project.find("run", problems="kb", **flags)
    assert [problem.name for problem in found.problems] == problems
    assert [s.problem.name for s in found.submissions] == [name for name in problems if name != "19_ReLU"]


def test_entrants_and_shards_leave_the_problem_set_whole(project):
    project.write("subs/relu/gpt_a.py", "subs/relu/bob.py", "subs/softmax/gpt_b.py")
    shards = [project.find("subs", entrants="gpt*", shard=f"{i}/3") for i in (1, 2, 3)]
    assert [[s.entrant for s in shard.submissions] for shard in shards] == [["gpt_a"], ["gpt_b"], []]
    assert {len(shard.problems) for shard in shards} == {3}


def test_problems_of_one_name_are_told_apart_by_folder(project):
    project.write("sets/small/relu.py", "sets/large/relu.py", content=PROBLEM)
    project.write("subs/small/relu/a.py", "subs/relu/b.py")
    assert [p.name for p in load_problems([Path("sets"), Path("sets/small/relu.py")])] == ["large/relu", "small/relu"]
    paired, ambiguous = project.find("subs", problems="sets").submissions
    assert paired.problem.name == "small/relu"
    assert "fits several problems" in ambiguous.rejected


def test_the_loaders_take_paths_and_text(project):
    problem = load_problem(Path("kb/level1/19_ReLU.py"))
    assert (problem.name, problem.level, problem.number) == ("19_ReLU", 1, 19)
    assert Path(problem.path).is_absolute()
    assert load_problem(PROBLEM).source == PROBLEM
    project.write("mine.py")
    assert (
        load_submission(Path("mine.py"), problem).source
        == load_submission("class ModelNew:\n    pass\n", problem).source
    )
    for attempt, message in [
        (lambda: load_problem("kb/level1/19_ReLU.py"), "Pass Path"),
        (lambda: load_submission(Path("gone.py"), problem), "does not exist"),
        (lambda: load_problem("x = 1"), "not a problem"),
    ]:
        with pytest.raises(UsageError, match=message):
            attempt()


def test_a_name_before_a_path_is_its_entrant(project):
    project.write("l1/level_1_problem_2_kernel.py", "l2/level_2_problem_2_kernel.py", "t=0.7/level_1/problem_19.py")
    project.write("log.jsonl", content='{"problem": "L1/19", "kernel_code": "ModelNew = Model"}')
    found = project.find("gemma=l1", f"gemma={Path('l2').absolute()}", "t=0.7", "org/x=log.jsonl", problems="kb")
    assert {(s.origin, s.entrant) for s in found.submissions} == {
        *(("l1", "gemma"), ("l2", "gemma"), ("t=0.7", "t=0.7"), ("log.jsonl", "org/x"))
    }
    assert found.paths == [Path("l1"), Path("l2").absolute(), Path("t=0.7"), Path("log.jsonl")]
    assert project.rows("warm=t=0.7", problems="kb")[0][2] == "warm"


@pytest.mark.parametrize(
    ("paths", "said"),
    [
        (["a=absent"], "neither a=absent nor absent exists"),
        (["=run"], "=run does not exist"),
        (["a=run", "b=./run"], "given twice"),
        (["parts.parquet"], "is a folder, not a table"),
    ],
)
def test_a_path_that_cannot_be_meant_is_refused(project, paths, said):
    project.write("run/relu.py", "parts.parquet/part-0.parquet")
    with pytest.raises(UsageError, match=said):
        project.find(*paths)


@pytest.mark.parametrize(
    ("only", "names"),
    [("L1/19_ReLU", ["19_ReLU"]), ("level2/2_Conv.py", ["2_Conv"]), ("L1/*", ["2_Matmul", "19_ReLU"])],
)
def test_only_takes_a_problems_name_after_its_level(project, only, names):
    project.write("run/level_1/problem_19.py", "run/level_2/problem_2.py")
    assert [problem.name for problem in project.find("run", problems="kb", only=[only]).problems] == names


def test_a_run_is_judged_at_the_precision_that_it_states(project):
    project.write("half/level_1/problem_2.py", "full/level_2_problem_2_kernel.py", "plain/level_1/problem_2.py")
    project.write("half/generation_config.yaml", content="precision: fp16\nsubset: !!python/tuple [null, null]\n")
    project.write("full/generation_config.yaml", content="precision: fp32\n")
    for path in ("half", "half/level_1/problem_2.py"):
        assert project.find(path, problems="kb").settings.precision == "fp16"
    both = project.find("half", "full", problems="kb").settings
    assert [both.for_problem(name).precision for name in ("2_Matmul", "2_Conv")] == ["fp16", None]
    given = project.find("half", problems="kb", precision="bf16")
    assert given.settings.precision == "bf16" and "generated for fp16" in given.notes[0]
    with pytest.raises(UsageError, match=r"half/.* is for fp16 and plain/.* for fp32"):
        project.find("half", "plain", problems="kb")
