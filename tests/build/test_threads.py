import contextlib
import functools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from kevalcli.build import toolchain
from kevalcli.build.commands import Commands
from kevalcli.build.request import BuildRequest
from kevalcli.build.thin.node import Node
from kevalcli.build.thin.prepare import HOST, CompilerPass, Gap, Preparation
from kevalcli.build.thin.unit import Unit

SOURCE = "#include <torch/extension.h>\ntorch::Tensor f(torch::Tensor x) { return torch::empty_like(x); }"


def test_builds_that_start_together_get_the_slice_that_one_alone_gets(cache_dir, monkeypatch):
    for member in vars(Node).values():
        if isinstance(member, functools.cached_property):  # as it is from Python 3.12
            monkeypatch.setattr(member, "lock", contextlib.nullcontext(), raising=False)
    tools = toolchain.load(cache_dir)
    commands = Commands(tools, BuildRequest(files={"main.cpp": SOURCE}, units=("main.cpp",)))

    def slices(count):
        unit = Unit("main.cpp", commands, Preparation(cache_dir, tools), lambda _: None)
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda _: hash(str(unit.thin_headers(wide=False))), range(count)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert slices(4) == 4 * slices(1)
    finally:
        sys.setswitchinterval(interval)


def test_a_build_does_not_wait_while_another_architecture_is_prepared(cache_dir):
    prepared, begun, may_end = Preparation(cache_dir, toolchain.load(cache_dir)), threading.Event(), threading.Event()
    known = prepared.lookups([HOST], lambda _: None)
    with ThreadPoolExecutor(2) as pool:
        other = pool.submit(prepared.lookups, [CompilerPass(True, "11")], lambda _: (begun.set(), may_end.wait()))
        try:
            assert begun.wait(600)
            assert pool.submit(prepared.lookups, [HOST], lambda _: None).result(60) == known
        finally:
            may_end.set()
    assert isinstance(other.exception(), Gap)
