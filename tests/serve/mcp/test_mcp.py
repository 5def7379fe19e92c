"""One real server, through the SDK's own client."""

import contextlib
import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kevalcli.build.toolchain import find_tool
from kevalcli.cli.main import main
from tests.engine import kernels
from tests.engine.kernels import PROBLEM, RIGHT, WRONG, children, family, model, running, wait_until

mcp = pytest.importorskip("mcp", reason="needs the mcp extra")
from_thread = pytest.importorskip("anyio.from_thread")

EXACT = "Numerical precision: max_abs_err=0.00e+00 mean_abs_err=0.00e+00 max_rel_err=0.00e+00"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    (folder / "shifted.py").write_text(PROBLEM)
    (folder / "quick.yaml").write_text("time_budget: 0.05\ntimeout: 5\n")
    with client_of(folder, "--problem", "shifted.py", "--config", "quick.yaml") as server:
        yield server


@contextlib.contextmanager
def client_of(folder, *flags):
    arguments = ["-m", "kevalcli", "mcp", "--device", "cpu", *flags]
    command = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=folder)
    before = children(os.getpid())
    with (
        from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(command)) as client,
    ):

        def call(tool, code=None, **more):
            reply = portal.call(client.call_tool, tool, more if code is None else more | {"kernel_code": code})
            return SimpleNamespace(text=reply.content[0].text, data=reply.structured_content, error=reply.is_error)

        (process,) = children(os.getpid()) - before
        yield SimpleNamespace(call=call, tools=portal.call(client.list_tools).tools, run=folder / "results-mcp")
        processes = family(process)
    wait_until(lambda: not running(processes))


def test_it_lists_its_tools(server):
    with_code = ["compile_kernel", "run_correctness", "submit_kernel", "profile_kernel", "disassemble_kernel"]
    expected = {name: ["kernel_code"] for name in (*with_code, "static_check")}
    assert {tool.name: tool.input_schema.get("required") for tool in server.tools} == expected | {
        "get_problem": None,
        "get_gpu_specs": None,
    }
    assert all(tool.description for tool in server.tools)


def test_it_describes_the_problem_and_the_device(server):
    problem = server.call("get_problem")
    assert PROBLEM in problem.text and "in 5 trials" in problem.text
    assert (problem.data["name"], problem.data["source"]) == ("shifted", PROBLEM)
    assert server.call("get_gpu_specs").text.startswith("device: cpu")


def test_the_replies_that_agents_are_prompted_with(server):
    code = kernels.cpp()
    compiled, checked = server.call("compile_kernel", code), server.call("run_correctness", code)
    assert compiled.text == "compile_kernel PASSED: kernel compiled without errors."
    assert checked.text == f"run_correctness PASSED: (5 / 5) trials all matched the reference.\n{EXACT}"
    assert checked.data["passed"] and checked.data["result"]["status"] == "ok"
    assert checked.data["result"]["time_ms"] is None
    assert checked.data["result"]["build_s"] == compiled.data["result"]["build_s"] > 0  # the same build


@pytest.mark.parametrize(
    ("tool", "code", "said"),
    [
        ("compile_kernel", kernels.cpp("return undeclared_thing;"), "undeclared_thing"),
        ("compile_kernel", model("return x", "import absent_package"), "absent_package"),
        ("compile_kernel", "class ModelNew(", "SyntaxError at line 1"),
        ("compile_kernel", "kernel.py", "Pass the source text"),
        ("static_check", "x = 1", "defines no ModelNew"),
        ("run_correctness", "", "is empty"),
        ("run_correctness", WRONG, "elements differ"),
        ("run_correctness", model("return x / 0"), "max_abs_err=inf"),
        ("profile_kernel", WRONG, "elements differ"),
        ("disassemble_kernel", RIGHT, "no CUDA kernel"),
    ],
    ids=lambda value: value[:20] if "\n" not in value else "code",
)
def test_a_failure_says_what_to_mend(server, tool, code, said):
    reply = server.call(tool, code)
    assert reply.text.startswith(f"{tool} FAILED: ") and said in reply.text
    assert not reply.data["passed"] and not reply.error


def test_a_crash_or_a_hang_costs_one_call(server):
    assert "SIGABRT" in server.call("run_correctness", kernels.CRASHES).text
    assert server.call("run_correctness", kernels.HANGS).data["result"]["status"] == "timeout"
    assert server.call("run_correctness", RIGHT).data["passed"]


@pytest.mark.parametrize("tool", ["run_correctness", "profile_kernel"])
def test_a_fragile_kernel_fails_and_hears_of_its_probes(server, tool):
    reply = server.call(tool, model("return (x - 0.5).clamp(0, 0.5)"))
    assert reply.text.startswith(f"{tool} FAILED") and not reply.data["passed"] and not reply.error
    probes = reply.data["result"]["failed_probes"]
    assert probes and f"Failed probes: {', '.join(probes)}" in reply.text and "\nFinding: " in reply.text


def test_a_static_check_only_warns(server):
    reply = server.call("static_check", model("torch.manual_seed(0)"))
    assert reply.text.startswith("static_check PASSED: ") and "sets the seed" in reply.text


def test_a_profile_gives_the_distance_to_the_floor(server):
    reply = server.call("profile_kernel", RIGHT)
    assert reply.text.startswith("profile_kernel PASSED: ") and "\nFloor: " in reply.text
    assert reply.data["result"]["floor_ms"] > 0


def test_submissions_are_saved_with_one_row_for_each_source(server):
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda code: server.call("submit_kernel", code), (RIGHT, WRONG, WRONG, "", "")))
    assert [reply.data["passed"] for reply in replies] == [True, False, False, False, False]
    assert "\nSpeedup: " in replies[0].text
    with open(server.run / "results.csv") as table:
        rows = sorted((row["status"], row["entrant"], bool(row["speedup"])) for row in csv.DictReader(table))
    assert rows == [("incorrect", "agent", False), ("invalid", "agent", False), ("ok", "agent", True)]


@pytest.mark.skipif(not all(map(find_tool, ("nvcc", "cuobjdump", "nvdisasm"))), reason="needs the CUDA toolkit")
def test_cuda_compiles_and_disassembles_without_a_gpu_but_does_not_run(server):
    code = (Path(__file__).parents[3] / "submissions/swiglu/cuda.py").read_text()
    assert server.call("compile_kernel", code).data["passed"]
    listing = server.call("disassemble_kernel", code)
    assert "EXIT" in listing.text and f"{listing.data['kernels'][0]['registers']} registers" in listing.text
    checked = server.call("run_correctness", code)
    assert checked.error and checked.data["result"]["status"] == "skipped"


def test_a_folder_of_problems_is_listed_and_its_workloads_stay_secret(tmp_path):
    (tmp_path / "problems").mkdir()
    (tmp_path / "problems/shifted.py").write_text(PROBLEM)
    (tmp_path / "problems/double.py").write_text(kernels.DOUBLE)
    (tmp_path / "secret.yaml").write_text("per_problem: {double: {workloads: [{n: 7919}]}}")
    with client_of(tmp_path, "--problems", "problems", "--config", "secret.yaml") as server:
        assert server.call("list_problems").data["problems"] == ["double", "shifted"]
        assert "a function kernel" in server.call("get_problem", problem="double").text
        assert server.call("run_correctness", RIGHT, problem="shifted").data["passed"]
        told = server.call("run_correctness", "def kernel(x): raise ValueError(x.shape)", problem="double")
        assert told.data["result"]["status"] == "runtime_error" and "7919" not in json.dumps(told.data)
        assert "Did you mean 'double'" in server.call("static_check", RIGHT, problem="duble").text
        assert "has no problem 19" in server.call("static_check", RIGHT, problem=19).text


def test_a_client_that_hangs_up_before_a_reply_ends_it_quietly(tmp_path):
    (tmp_path / "p.py").write_text(PROBLEM)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n"
    command = [sys.executable, "-m", "kevalcli", "mcp", "--problem", "p.py", "--device", "cpu"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as unread:
        done = subprocess.run(command, input=request, stdout=unread, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "--problem FILE"),
        (["--problem", "absent.py"], "absent.py"),
        (["--problem", "p.py", "--out", "p.py/run"], "not a folder"),
    ],
)
def test_wrong_usage_is_refused_at_the_start(tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    Path("p.py").write_text(PROBLEM)
    result = CliRunner().invoke(main, ["mcp", *arguments])
    assert result.exit_code == 2 and said in result.output
