"""The manual's shell examples run, and do what their pages say."""

import json
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from kevalcli.build.toolchain import find_tool
from kevalcli.store import load_run
from tests.docs.pages import PAGES, blocks, shell_lines
from tests.docs.reader import Reader, environment, is_typed
from tests.engine.kernels import wait_until

SOFTMAX = {"softmax/torch.py": "ok", "softmax/wrong_tail.py": "incorrect"}
NEED_A_CHECKOUT = {page for page, path in PAGES.items() if path.parent.name == "formats"}
"""tests/formats evaluates small benchmarks of each of these forms."""


def statuses(run):
    return {row.submission: row.status for row in load_run(run).results}


@pytest.mark.parametrize("page", [p for p in PAGES if any(map(is_typed, shell_lines(p))) and p not in NEED_A_CHECKOUT])
def test_each_command_succeeds(follow, page):
    """The reader checks each exit code. A fault in keval can also hide in a row, which leaves that at 0."""
    said = follow(page).said
    assert [line for line, output in said if re.search("Traceback|(internal|problem)_error", output)] == []


def test_the_readmes_project_has_a_right_and_a_fragile_file(follow):
    assert statuses(follow("README").folder / "results") == {
        "softsign/cuda.py": "skipped",
        "softsign/torch.py": "ok",
        "softsign/triton.py": "skipped",
        "softsign/wrong_fragile.py": "fragile",
    }


@pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")
def test_each_version_of_the_tutorials_kernel_compiles(follow):
    lines = (follow("tutorial").folder / "results/results.jsonl").read_text().splitlines()
    assert [(row["status"], row["compiled"]) for row in map(json.loads, lines)] == [("skipped", True)] * 4


@pytest.mark.gpu
def test_the_tutorial_goes_from_wrong_to_fast(tmp_path_factory, tmp_path):
    def verdicts(outputs):
        return [found[1] for output in outputs if (found := re.search(r"^  mine\.py +(\w+)", output, re.MULTILINE))]

    reader = Reader(tmp_path, environment(tmp_path_factory.mktemp("programs"), gpu=True)).follow("tutorial")
    shown = verdicts(blocks("tutorial", ""))
    assert verdicts(reader.outputs("keval eval")) == shown == ["incorrect", "fragile", "ok", "ok"]


def test_a_wrong_file_is_explained(follow):
    reader = follow("checking")
    assert statuses(reader.folder / "results") == SOFTMAX
    assert "elements differ, all in the last" in reader.output("keval show")


def test_the_example_problem_is_sound_and_its_submission_robust(follow):
    reader = follow("problems")
    (row,) = load_run(reader.folder / "results").results
    assert (row.problem, row.entrant, row.status, row.robust) == ("scaled_norm", "fused", "ok", True)
    assert "scaled_norm  no weakness" in reader.output("keval audit")


def test_merged_shards_hold_each_row(follow):
    reader = follow("clusters")
    assert statuses(reader.folder / "results") == SOFTMAX
    assert sum(len(statuses(shard)) for shard in reader.folder.glob("shards/*")) == len(SOFTMAX)
    assert "warning" not in reader.output("keval merge")


def test_a_model_is_scored_for_a_paper(follow):
    folder = follow("scoring").folder
    assert r"my\_run" in (folder / "table.tex").read_text()
    assert (folder / "fast_p.pdf").read_bytes().startswith(b"%PDF")
    (sample,) = json.loads((folder / "eval_results.json").read_text())["19"]
    assert sample["correctness"] and sample["runtime"] > 0


def test_a_competition_refuses_torch_calls_and_publishes_no_workload(follow):
    folder = follow("competition").folder
    (row,) = [row for row in load_run(folder / "results").results if row.entrant == "torch"]
    assert row.failure_kind == "no_own_kernels"
    assert "3000017" in (folder / "results/workloads.csv").read_text()
    assert not re.search("3,?000,?017", (folder / "board.html").read_text())


def test_the_workflows_steps_fail_a_wrong_file_and_leave_their_reports(follow, tmp_path):
    shutil.copytree(follow("ci").folder, tmp_path, dirs_exist_ok=True)
    shutil.copytree(follow("ci").folder, tmp_path / "base")
    (tmp_path / "submissions/softsign/torch.py").write_text("def kernel(x):\n    return x\n")
    reader = Reader(tmp_path, follow("ci").env | {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"})
    (workflow,) = map(yaml.safe_load, blocks("ci", "yaml"))
    for line in (step.get("run", "") for step in workflow["jobs"]["gate"]["steps"]):
        reader.type(line, exit_code=int(line.startswith("keval gate")))
    assert "::error file=submissions/softsign/torch.py" in reader.output("keval gate")
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 1
    assert "softsign/torch.py" in (tmp_path / "summary.md").read_text()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_trainers_service_rewards_a_pass_and_not_a_failure(env, tmp_path):
    pytest.importorskip("fastapi", reason="needs the serve extra")
    init, serve, request = shell_lines("training")
    (reader := Reader(tmp_path, env)).type(init)
    with open(log := tmp_path / "log", "w") as stderr:
        server = subprocess.Popen([*shlex.split(serve), "--port", "0"], cwd=reader.folder, env=env, stderr=stderr)
    try:
        wait_until(lambda: "http://" in log.read_text() or server.poll() is not None)
        request = request.replace("localhost:8000", re.search(r"http://\S+", log.read_text())[0])
        wrong = request.replace("x.abs()", "x.square()")
        answers = [json.loads(subprocess.check_output([*shlex.split(line), "-s"])) for line in (wrong, request)]
    finally:
        server.terminate()
        server.wait()
    assert [(answer["status"], answer["reward"]) for answer in answers] == [("incorrect", 0), ("ok", 1)]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_workflow():
    linted = subprocess.run(["actionlint", "-"], input=blocks("ci", "yaml")[0], text=True, capture_output=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_bash_completes_a_command(env):
    (setup,) = [line for line in shell_lines("commands") if "_KEVAL_COMPLETE" in line]
    press_tab = "COMP_WORDS=(keval doc) COMP_CWORD=1; hook=($(complete -p keval)); ${hook[-2]} keval; echo $COMPREPLY"
    assert subprocess.check_output(["bash", "-c", f"{setup}\n{press_tab}"], env=env, text=True) == "doctor\n"
