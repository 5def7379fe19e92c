"""The supervisor: limits, and that nothing outlives a confined command."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kevalcli import sandbox
from kevalcli.sandbox.command import OUTPUT_BYTES
from kevalcli.sandbox.tree import MAX_PROCESSES, MAX_THREADS
from tests.sandbox.confined import ATTEMPTS, command, eventually, is_held, need, run_confined

MEGABYTE = 1 << 20
with_and_without_namespaces = pytest.mark.parametrize("layers", ["namespaces", ""], ids=["namespaces", "none"])


@pytest.fixture
def lock(tmp_path):
    path = tmp_path / "lock"
    path.touch()
    return path


def run(tmp_path, script, timeout=100):
    return sandbox.run(
        ["sh", "-c", script], cwd=tmp_path, policy=sandbox.SandboxPolicy(write=[tmp_path]), timeout=timeout
    )


def test_the_exit_code_and_both_streams_come_back(tmp_path):
    finished = run(tmp_path, "echo out; echo err >&2; exit 7")
    assert (finished.returncode, finished.output, finished.timed_out) == (7, "out\nerr\n", False)


def test_a_signal_is_reported_as_one(tmp_path):
    assert run(tmp_path, "kill -SEGV $$").returncode == -signal.SIGSEGV


def test_a_missing_program_is_named(tmp_path):
    finished = sandbox.run(
        ["no-such-compiler"], cwd=tmp_path, policy=sandbox.SandboxPolicy(write=[tmp_path]), timeout=100
    )
    assert finished.returncode == 127
    assert "no-such-compiler" in finished.output


def test_a_hang_that_ignores_signals_is_ended(tmp_path):
    finished = run(tmp_path, "trap '' TERM INT; sleep 120", timeout=0.3)
    assert (finished.timed_out, finished.returncode) == (True, -signal.SIGKILL)


def test_a_flood_keeps_its_start_and_its_end(tmp_path):
    output = run(tmp_path, f"echo first; head -c {5 * OUTPUT_BYTES} /dev/zero; echo last").output
    assert output.startswith("first\n") and output.endswith("last\n")
    assert f"[{4 * OUTPUT_BYTES + 11:,} bytes cut]" in output
    assert len(output) < OUTPUT_BYTES + 100


@with_and_without_namespaces
def test_a_daemon_ends_with_the_command(layers, tmp_path, lock):
    assert run_confined(layers, tmp_path, "daemon", lock, 0).output == "done\n"
    assert not is_held(lock)


@pytest.mark.parametrize("how", ["its_group_is_killed", "all_are_terminated"])
@with_and_without_namespaces
def test_nothing_outlives_the_owner(layers, how, tmp_path, lock):
    scratch = tmp_path / "scratch"
    script = (
        "import sys; from pathlib import Path; from tests.sandbox.confined import run_confined;"
        "run_confined(sys.argv[1], Path(sys.argv[2]), 'daemon', sys.argv[3], 120, scratch=sys.argv[4])"
    )
    need(layers)
    argv = [sys.executable, "-c", script, layers, tmp_path, lock, scratch]
    with subprocess.Popen(argv, cwd=ATTEMPTS.parents[2], start_new_session=True) as owner:
        assert eventually((tmp_path / "started").exists)
        assert is_held(lock) and scratch.exists()
        if how == "all_are_terminated":
            time.sleep(0.1)
            (supervisor,) = Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split()
            os.kill(int(supervisor), signal.SIGTERM)
        os.killpg(owner.pid, signal.SIGKILL if how == "its_group_is_killed" else signal.SIGTERM)
    assert eventually(lambda: not is_held(lock) and not scratch.exists())


@with_and_without_namespaces
def test_scratch_is_removed_however_it_was_left(layers, tmp_path):
    scratch = tmp_path / "scratch"
    finished = run_confined(layers, tmp_path / "own", "litter", scratch, scratch=str(scratch))
    left = scratch.exists()
    subprocess.run(["rm", "-rf", scratch])  # pytest's own clean-up cannot remove folders this deep
    assert (finished.returncode, finished.output, left) == (0, "done\n", False)


@pytest.mark.parametrize(
    "attempt",
    [("hog", 120), ("hog", 30, 4), ("hog", 30, 4, "hidden"), ("hog_without_first_thread", 120)],
    ids=["alone", "spread_over_children", "undumpable", "without_first_thread"],
)
@with_and_without_namespaces
def test_a_memory_hog_is_ended(layers, attempt, tmp_path):
    finished = run_confined(layers, tmp_path, *attempt, memory_limit=100 * MEGABYTE)
    assert (finished.out_of_memory, finished.timed_out) == (True, False)


@pytest.mark.parametrize("forks", [1, 5])
def test_memory_that_forks_share_counts_once(forks, tmp_path):
    finished = run_confined("", tmp_path, "share_with_forks", 50, forks, memory_limit=100 * MEGABYTE)
    assert (finished.out_of_memory, finished.output) == (False, "done\n")


@pytest.mark.parametrize("attempt", [("many_processes", MAX_PROCESSES + 1), ("many_threads", MAX_THREADS + 1)])
def test_a_swarm_is_ended(attempt, tmp_path):
    finished = run_confined("", tmp_path, *attempt, memory_limit=4096 * MEGABYTE)
    assert (finished.returncode, finished.timed_out, finished.out_of_memory) == (-signal.SIGKILL, False, False)


def test_a_command_gets_no_secret_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2")
    monkeypatch.setenv("TZ", "Pacific/Apia")
    output = run(tmp_path, "env").output
    assert "hunter2" not in output
    assert "TZ=Pacific/Apia" in output and f"HOME={tmp_path}" in output


def test_a_command_reads_only_what_its_policy_adds(tmp_path):
    need("landlock")
    for name in ("own", "allowed", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    policy = sandbox.SandboxPolicy(read=[ATTEMPTS, tmp_path / "allowed"], write=[tmp_path / "own"])

    def attempt(what, name):
        argv = command(what, tmp_path / name / "file")
        return sandbox.run(argv, cwd=tmp_path / "own", policy=policy, timeout=100).output.strip()

    assert [attempt("read", name) for name in ("own", "allowed", "other")] == ["done", "done", "refused"]
    assert [attempt("write", name) for name in ("own", "allowed", "other")] == ["done", "refused", "refused"]
