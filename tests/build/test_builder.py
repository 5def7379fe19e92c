import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kevalcli.build import cache
from kevalcli.build.builder import Builder
from kevalcli.build.commands import arch_flags
from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest
from kevalcli.core.errors import UsageError
from kevalcli.sandbox import policy

ENDLESS = "constexpr int spin() { while (true) {} return 0; }\nconstexpr int never = spin();"
NO_LIMITS = ("-fconstexpr-loop-limit=2147483647", "-fconstexpr-ops-limit=999999999999")


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def stock(own_cache):
    return Builder(own_cache, arch=None, route="stock")


def test_equal_requests_at_once_build_once(stock, plain):
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(stock.build, [plain("int once;")] * 4))
    assert sorted(outcome.cached for outcome in outcomes) == [False, True, True, True]
    assert len({(outcome.library, outcome.seconds) for outcome in outcomes}) == 1


def test_the_key_follows_sources_flags_and_route(stock, builder, plain):
    outcomes = [stock.build(request) for request in (plain(), plain("int b;"), plain(cflags=("-O1",)))]
    assert len({outcome.key for outcome in (*outcomes, builder.build(plain()))}) == 4


@pytest.mark.parametrize(
    ("source", "options", "cached"),
    [
        ("int x = y;", {}, True),
        ('int x = y; const char* quoted = "Killed: No such file or directory";', {}, True),
        ("#include <not_installed.h>", {}, False),
        ("int x;", {"ldflags": ("-lnot_installed",)}, False),
        ("int x;", {"cflags": ("-wrapper", "/bin/sh,-c,kill${IFS}-SEGV${IFS}$$")}, False),
    ],
    ids=["error", "error_beside_a_tools_words", "no_header", "no_library", "compiler_dies"],
)
def test_a_failure_is_cached_unless_the_machine_could_mend_it(source, options, cached, stock, plain):
    outcomes = [stock.build(plain(source, **options)) for _ in range(2)]
    assert [(outcome.status, outcome.cached) for outcome in outcomes] == [("failed", False), ("failed", cached)]


def test_the_key_follows_the_headers_that_the_compiler_may_read_and_no_others(stock, plain, tmp_path, monkeypatch):
    def keys():
        folders = [(str(tmp_path / name),) for name in ("installed", "private")]
        return [stock.build(plain("#include <mine.h>", include_dirs=one)).key for one in folders]

    roots = (*policy._always_readable(), tmp_path / "installed")
    monkeypatch.setattr(policy, "_always_readable", lambda: roots)
    found = []
    for text in ("int one;", "int two;"):
        for name in ("installed", "private"):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "mine.h").write_text(text)
        found.append(keys())
    assert [before == after for before, after in zip(*found, strict=True)] == [False, True]


def test_a_source_cannot_blame_the_machine(stock, plain):
    assert stock.build(plain("#error No space left on device")).status == "failed"


def test_a_failure_on_a_full_disk_is_the_machines_whatever_the_compiler_says(stock, plain, monkeypatch):
    monkeypatch.setattr("kevalcli.build.workspace._LOW_DISK_BYTES", 1 << 62)
    assert stock.build(plain("#error in other words")).status == "machine_error"


@pytest.mark.parametrize("part", ["library.so", "record.json"])
def test_a_damaged_entry_is_built_again(stock, plain, part):
    library = Path(stock.build(plain()).library)
    library.with_name(part).write_bytes(b"{}")
    again = stock.build(plain())
    assert (again.status, again.cached) == ("built", False)
    assert library.read_bytes().startswith(b"\x7fELF")


def test_a_timeout_is_not_cached(own_cache, plain):
    hasty = Builder(own_cache, arch=None, route="stock", timeout=0.3)
    outcomes = [hasty.build(plain(ENDLESS, cflags=NO_LIMITS)) for _ in range(2)]
    assert [(outcome.status, outcome.cached) for outcome in outcomes] == [("timeout", False)] * 2


def test_a_killed_build_leaves_no_lock(stock, own_cache, plain):
    stock.warm()
    script = Path(__file__).with_name("sources") / "build_endlessly.py"
    with subprocess.Popen(
        [sys.executable, script, own_cache, ENDLESS, *NO_LIMITS],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    ) as child:
        while not (started := list(own_cache.glob("work/*/build/main.cpp"))) and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(signal.SIGKILL)
    hasty = Builder(own_cache, arch=None, route="stock", timeout=0.1)
    assert hasty.build(plain(ENDLESS, cflags=NO_LIMITS)).status == "timeout"
    os.utime(started[0].parents[1], (0, 0))
    cache.prune(own_cache)
    assert not started[0].exists()


def test_an_entry_travels_to_another_cache(stock, builder, cache_dir, plain):
    outcome = stock.build(plain("int traveller;"))
    blob = stock.export_build(outcome.key)
    elsewhere = Builder(cache_dir, arch=None, route="stock")
    with pytest.raises(ValueError, match="damaged"):
        elsewhere.import_build(blob[:-1] + b"\xff")
    elsewhere.import_build(blob)
    arrived = elsewhere.build(plain("int traveller;"))
    assert arrived.cached
    assert Path(arrived.library).is_relative_to(cache_dir.resolve())


@pytest.mark.parametrize("name", ["../x.cpp", "/x.cpp", "a//b.cpp", "-x.cpp", "@x.cpp", "a/./b.cpp", "x.cpp\n", ""])
def test_file_names_must_be_plain(stock, name):
    outcome = stock.build(BuildRequest(files={name: ""}, units=(name,)))
    assert (outcome.status, outcome.seconds) == ("failed", 0)
    assert "not a plain relative file name" in outcome.reason


def test_malformed_requests_are_refused(stock, plain):
    assert "cannot be parsed" in stock.build(plain(cflags=("-DX='",))).reason
    assert "MiB" in stock.build(plain(" " * (17 << 20))).reason
    assert "not among" in stock.build(BuildRequest(files={}, units=("a.cpp",))).reason


def test_a_missing_compiler_is_the_machines_lack(tmp_path, plain, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    outcome = Builder(tmp_path, arch=None).build(plain())
    assert outcome.status == "unavailable"
    assert "no-such-compiler" in outcome.reason


def test_an_unusable_cache_is_the_machines_error(tmp_path, plain):
    (tmp_path / "file").touch()
    assert Builder(tmp_path / "file", arch=None).build(plain()).status == "machine_error"


def test_pruning_keeps_the_recently_used(tmp_path, monkeypatch):
    store = cache.Cache(tmp_path)
    for age, digit in enumerate("123"):
        library = Path(store.put(BuildOutcome(digit * 64, "built"), b"x" * 10_000).library)
        os.utime(library.parent, (10_000 - age, 10_000 - age))
    store.get("3" * 64)
    monkeypatch.setenv("KEVAL_CACHE_GB", "0.000025")
    assert cache.prune(tmp_path) > 10_000
    assert [bool(store.get(digit * 64)) for digit in "123"] == [True, False, True]
    (tmp_path / "notes.txt").touch()
    cache.clear(tmp_path)
    assert (cache.usage(tmp_path).entries, (tmp_path / "notes.txt").exists()) == (0, True)
    monkeypatch.setenv("KEVAL_CACHE_GB", "plenty")
    with pytest.raises(UsageError, match="KEVAL_CACHE_GB"):
        cache.prune(tmp_path)


@pytest.mark.parametrize(
    ("fields", "targets"),
    [
        ({}, ["compute_90", "sm_90"]),
        ({"arch_list": "8.9"}, ["compute_90", "sm_90"]),
        ({"arch_list": "8.0;9.0a"}, ["sm_90a"]),
        ({"cuda_cflags": ("-arch=sm_80",)}, []),
    ],
)
def test_code_is_built_for_the_device_at_hand(plain, fields, targets):
    assert [flag.rpartition("=")[2] for flag in arch_flags(plain(cuda=True, **fields), "9.0")] == targets
