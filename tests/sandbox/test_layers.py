"""What each layer of the sandbox refuses by itself. The same attempt, unconfined, shows that it could succeed."""

import os
import signal
import socket
import subprocess
import sys
import uuid

import pytest

from kevalcli.sandbox import landlock
from tests.sandbox.confined import need, outcome, run_confined

ALL = "namespaces+landlock+seccomp"


@pytest.fixture
def own(tmp_path):
    return tmp_path / "own"


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "target"
    path.write_text("private")
    return path


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "120"]) as process:
        yield process
        process.kill()


def refused_only_when_confined(layers, own, *attempt):
    assert outcome(layers, own, *attempt) == "refused"
    assert outcome("", own.with_name("free"), *attempt) == "done"


@pytest.mark.parametrize("layers", ["namespaces", "landlock"])
@pytest.mark.parametrize("attempt", ["write", "write_through_link", "remove", "rename", "hard_link"])
def test_a_file_outside_cannot_be_changed(layers, attempt, own, target):
    refused_only_when_confined(layers, own, attempt, target)


@pytest.mark.parametrize("layers", ["namespaces", "landlock"])
def test_no_file_can_be_made_outside(layers, own, tmp_path):
    refused_only_when_confined(layers, own, "write", tmp_path / "new")


@pytest.mark.parametrize("attempt", ["chmod", "touch"])
def test_namespaces_protect_modes_and_times(attempt, own, target):
    refused_only_when_confined("namespaces", own, attempt, target)


@pytest.mark.parametrize("attempt", ["chmod", "touch", "set_attribute"])
def test_without_namespaces_a_files_metadata_stays_as_it_is(attempt, own, target):
    def state():
        return target.stat().st_mode, target.stat().st_mtime_ns, os.listxattr(target)

    before = state()
    outcome("landlock+seccomp", own, attempt, target)
    assert state() == before
    if outcome("", own, attempt, target) == "done":  # not every file system has extended attributes
        assert state() != before


UNDER_AN_OLD_LANDLOCK = """
import os, sys
from kevalcli.sandbox import landlock, libc, process
landlock.abi = lambda: 1
libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
landlock.restrict(["/"], ["."])
process.filter_calls(tuple(sys.argv[1].split("+")))
open("own", "w").close()
path = sys.argv[2]
"""


@pytest.mark.parametrize(
    "attempt", ["os.truncate(path, 0)", "os.open(path, os.O_TRUNC)", "os.open(path, os.O_TRUNC | 3)"]
)
def test_seccomp_stops_the_truncation_that_an_old_landlock_allows(attempt, own, target):
    need("landlock+seccomp")
    own.mkdir()
    for layers, left in [("landlock+seccomp", "private"), ("landlock", "")]:
        subprocess.run([sys.executable, "-c", UNDER_AN_OLD_LANDLOCK + attempt, layers, target], cwd=own)
        assert (target.read_text(), (own / "own").exists()) == (left, True)


def test_the_namespaces_first_process_is_no_way_out(own, target):
    assert outcome("namespaces", own, "write_through_init", target) == "refused"
    assert target.read_text() == "private"


@pytest.mark.skipif(not os.access("/proc/sys/kernel/core_pattern", os.W_OK), reason="only root could change them")
def test_root_cannot_change_the_kernels_settings(own):
    refused_only_when_confined("namespaces", own, "kernel_settings_are_writable")


def test_a_child_of_a_gpu_runner_may_name_its_threads(own):
    assert run_confined(ALL, own, "name_thread_in_child", gpu=True).output == "done\n"
    assert run_confined(ALL, own, "name_thread_in_child").output == "refused\n"


def test_a_gpu_runners_proc_leads_nowhere_else(own, target):
    assert run_confined(ALL, own, "write_through_init", target, gpu=True).output == "refused\n"
    assert run_confined(ALL, own, "memory_of", 1, gpu=True).output == "refused\n"
    assert run_confined(ALL, own, "kernel_settings_are_writable", gpu=True).output == "refused\n"


def test_shared_memory_files_are_private(own):
    path = f"/dev/shm/keval-test-{uuid.uuid4().hex}"
    assert outcome("namespaces", own, "write", path) == "done"
    assert not os.path.exists(path)


def test_landlock_hides_files_and_their_names(own, target):
    refused_only_when_confined("landlock", own, "read", target)
    refused_only_when_confined("landlock", own, "list", target.parent)


@pytest.mark.parametrize("layers", ["namespaces", "landlock", "seccomp"])
def test_no_tcp(layers, own):
    if layers == "landlock" and landlock.abi() < 4:
        pytest.skip("this Landlock does not cover TCP")
    with socket.create_server(("127.0.0.1", 0)) as server:
        refused_only_when_confined(layers, own, "connect", "AF_INET", server.getsockname()[1])


@pytest.mark.parametrize("layers", ["namespaces", "seccomp"])
def test_no_udp(layers, own):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        refused_only_when_confined(layers, own, "datagram", "AF_INET", server.getsockname()[1])


@pytest.mark.parametrize("layers", ["namespaces", "seccomp"])
def test_no_abstract_socket(layers, own):
    name = f"@keval-test-{uuid.uuid4().hex}"
    with socket.create_server(name.replace("@", "\0"), family=socket.AF_UNIX):
        refused_only_when_confined(layers, own, "connect", "AF_UNIX", name)


@pytest.mark.parametrize(("attempt", "kind"), [("connect", socket.SOCK_STREAM), ("datagram", socket.SOCK_DGRAM)])
def test_no_socket_in_the_file_system(attempt, kind, own, monkeypatch):
    monkeypatch.chdir(own.parent)  # a socket's path has to be short
    with socket.socket(socket.AF_UNIX, kind) as server:
        server.bind("socket")
        if kind == socket.SOCK_STREAM:
            server.listen()
        refused_only_when_confined("seccomp", own, attempt, "AF_UNIX", "../socket")


@pytest.mark.parametrize("layers", ["namespaces", "landlock+seccomp", "seccomp"])
@pytest.mark.parametrize("attempt", ["kill", "kill_by_pidfd", "signal_by_descriptor"])
def test_no_signal_leaves(layers, attempt, own, bystander):
    assert outcome(layers, own, attempt, bystander.pid) in ("refused", "done")  # Landlock drops SIGIO silently
    bystander.terminate()
    assert bystander.wait() == -signal.SIGTERM
    with subprocess.Popen(["sleep", "120"]) as unprotected:
        outcome("", own, attempt, unprotected.pid)
        unprotected.terminate()
        assert unprotected.wait() == -signal.SIGIO


@pytest.mark.parametrize("layers", ["namespaces", "landlock", "seccomp"])
def test_no_tracing(layers, own, bystander):
    if outcome("", own, "trace", bystander.pid) == "refused":
        pytest.skip("this kernel already forbids tracing a stranger")
    assert outcome(layers, own, "trace", bystander.pid) == "refused"


@pytest.mark.parametrize("layers", ["namespaces", "landlock"])
def test_another_processs_secrets_cannot_be_read(layers, own, bystander):
    refused_only_when_confined(layers, own, "environment_of", bystander.pid)
    assert outcome(layers, own, "memory_of", bystander.pid) == "refused"


@pytest.mark.parametrize("layers", ["namespaces", "seccomp"])
@pytest.mark.parametrize("attempt", ["renice", "pin", "limit"])
def test_another_process_cannot_be_slowed(layers, attempt, own, bystander):
    refused_only_when_confined(layers, own, attempt, bystander.pid)


@pytest.mark.parametrize("attempt", ["renice_own_group", "shared_segment"])
def test_seccomp_refuses_what_only_namespaces_would_contain(attempt, own):
    refused_only_when_confined("seccomp", own, attempt)
    assert outcome("namespaces+seccomp", own, attempt) == "done"


@pytest.mark.parametrize("attempt", ["wake", "wake_thread", "wake_by_timer", "wake_by_descriptor"])
def test_nothing_can_end_a_pause_from_inside(attempt, own):
    refused_only_when_confined(ALL, own, attempt)


def test_no_new_namespace(own):
    need("namespaces")
    refused_only_when_confined("seccomp", own, "new_namespace")


@pytest.mark.parametrize("layers", [ALL, "landlock+seccomp", "namespaces+seccomp", "seccomp"])
def test_a_process_may_manage_itself(layers, own):
    assert outcome(layers, own, "own_business") == "done"
