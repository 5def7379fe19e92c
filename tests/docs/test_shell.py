"""The manual's shell examples run, and do what their pages say."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from kevalcli.store import read_run
from tests.docs.pages import PAGES, blocks, shell_lines
from tests.docs.reader import Reader, is_typed

SOFTMAX = {"softmax/torch.py": "ok", "softmax/wrong_tail.py": "incorrect"}


def statuses(run):
    return {row.submission: row.status for row in read_run(run).results}


@pytest.mark.parametrize("page", [page for page in PAGES if any("keval" in line for line in shell_lines(page))])
def test_each_command_exits_as_it_should(follow, page):
    assert list(follow(page).said) == list(dict.fromkeys(filter(is_typed, shell_lines(page))))


def test_the_readme_evaluates_a_new_project_as_init_advises(follow):
    reader = follow("README")
    assert reader.output("keval eval") is reader.said[reader.output("keval init").strip().splitlines()[-1].strip()]
    assert {row.submission: (row.status, row.robust) for row in read_run(reader.folder / "results").results} == {
        "linear_relu/torch.py": ("ok", True),
        "softsign/cuda.py": ("skipped", None),
        "softsign/torch.py": ("ok", True),
        "softsign/wrong_fragile.py": ("fragile", False),
        "squared_relu/torch.py": ("ok", True),
        **{f"squared_relu/{name}.py": ("skipped", None) for name in ("triton", "wrong_gradient", "wrong_tail")},
    }


def test_a_wrong_file_is_explained(follow):
    reader = follow("checking")
    assert statuses(reader.folder / "results") == SOFTMAX
    assert "elements differ, all in the last" in reader.output("keval show")


def test_the_example_problem_is_sound_and_its_submission_robust(follow):
    reader = follow("problems")
    (row,) = read_run(reader.folder / "results").results
    assert (row.problem, row.entrant, row.status, row.robust) == ("scaled_norm", "fused", "ok", True)
    assert "scaled_norm  no finding" in reader.output("keval audit")


@pytest.mark.parametrize("page", ["run-folder", "clusters"])
def test_merged_shards_hold_each_row(follow, page):
    reader = follow(page)
    assert statuses(reader.folder / "results") == SOFTMAX
    assert sum(len(statuses(shard)) for shard in reader.folder.glob("shards/*")) == len(SOFTMAX)
    assert "warning" not in reader.output("keval merge")


@pytest.mark.parametrize(
    ("page", "export"), [("kernelbench", "eval_results.json"), ("leaderboards", "exported/my_run/eval_results.json")]
)
def test_a_kernelbench_run_is_scored_and_exported(follow, page, export):
    reader = follow(page)
    assert "my_run" in reader.output("keval score")
    (sample,) = json.loads((reader.folder / export).read_text())["19"]
    assert sample["correctness"] and sample["runtime"] > 0


def test_the_workflows_steps_fail_a_wrong_file_and_leave_their_reports(follow):
    folder = follow("ci").folder
    shutil.copytree(folder / "submissions", folder / "base/submissions")
    reader = Reader(folder, follow("ci").env | {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"})
    (workflow,) = map(yaml.safe_load, blocks("ci", "yaml"))
    for step in workflow["jobs"]["gate"]["steps"]:
        reader.type(step.get("run", ""))
    assert "::error file=submissions/softmax/wrong_tail.py" in reader.output("keval gate")
    assert len(ElementTree.parse(folder / "results/junit.xml").findall(".//failure")) == 1
    assert all("wrong_tail.py" in (folder / name).read_text() for name in ("summary.md", "results/report.html"))


def test_bash_completes_a_command(env):
    (setup,) = [line for line in shell_lines("commands") if "_KEVAL_COMPLETE" in line]
    press_tab = "COMP_WORDS=(keval doc) COMP_CWORD=1; hook=($(complete -p keval)); ${hook[-2]} keval; echo $COMPREPLY"
    assert subprocess.check_output(["bash", "-c", f"{setup}\n{press_tab}"], env=env, text=True) == "doctor\n"
