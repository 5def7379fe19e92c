"""The manual's configs and Python. tests/test_api.py runs the Python of the page on training."""

import json
import re
import subprocess
import sys

import pytest
import torch

from kevalcli.intake import load_settings
from kevalcli.judge.problem import inputs
from tests.docs.pages import PAGES, blocks, named_files
from tests.docs.project import FILES, write

CONFIGS = [(page, text) for page in PAGES for text in blocks(page, "yaml") if "runs-on:" not in text]


def test_no_python_example_is_left_unrun():
    unrun = {page for page in PAGES if set(blocks(page, "python")) - set(named_files(page).values())}
    assert unrun <= {"python", "training"}


def test_the_python_example_names_a_wrong_files_fault(env, tmp_path):
    write(tmp_path, FILES)
    said = subprocess.check_output(
        [sys.executable, "-c", *blocks("python", "python")], cwd=tmp_path, env=env, text=True
    )
    assert re.match(r"incorrect .* elements differ", said)


@pytest.mark.parametrize(("page", "text"), CONFIGS, ids=[page for page, _ in CONFIGS])
def test_a_config_loads(tmp_path, page, text):
    write(tmp_path, {"keval.yaml": text})
    assert load_settings(tmp_path / "keval.yaml", {}) != load_settings(None, {})


def test_the_architectures_probe_fits_the_table_of_changes(monkeypatch):
    (entry,) = [text for text in blocks("architecture", "") if "Change(" in text]
    monkeypatch.setattr(inputs, "CHANGES", eval(f"{{{entry}}}", vars(inputs)))
    (changed,) = inputs.changed([torch.tensor([0.5])], inputs.Call(0, "halved"), {})
    assert changed.item() == 0.25


def test_the_example_problem_takes_the_example_sizes(evaluate, tmp_path):
    problem, submission = named_files("problems").values()
    write(tmp_path, {"keval.yaml": blocks("problems", "yaml")[0]})
    sizes = load_settings(tmp_path / "keval.yaml", {}).for_problem("scaled_norm").sizes
    (features,) = re.findall(r"`features` becomes (\d+)", PAGES["problems"].read_text())
    checked = submission.replace("        return ", f"        assert x.shape == (1001, {features})\n        return ")
    assert checked != submission
    assert evaluate(checked, problem, sizes=sizes, no_timing=True, probes=False).status == "ok"


def test_the_registered_mcp_server_starts_and_has_the_listed_tools(env, tmp_path):
    mcp, anyio = (pytest.importorskip(name, reason="needs the mcp extra") for name in ("mcp", "anyio"))
    write(tmp_path, FILES)
    (registered,) = json.loads(blocks("agents", "json")[0])["mcpServers"].values()

    async def tools():
        async with mcp.Client(mcp.StdioServerParameters(**registered, env=env, cwd=tmp_path)) as client:
            return {tool.name for tool in (await client.list_tools()).tools}

    assert anyio.run(tools) == set(re.findall(r"^\| `(\w+)` \|", PAGES["agents"].read_text(), re.MULTILINE))
