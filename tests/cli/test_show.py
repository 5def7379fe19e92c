import dataclasses
import json
import subprocess
import sys

import pytest

from kevalcli.cli.show import command
from kevalcli.core.counters import KernelCounters
from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.result import WorkloadResult
from kevalcli.core.sections import KernelStat
from kevalcli.core.status import Status
from tests.report.made_up import HOSTILE, assert_inert, failed, invoke, passed, write_run
from tests.report.versions import twelve


@pytest.fixture
def run(tmp_path):
    results = [
        passed(
            "relu/fast.py",
            floor_ms=0.8,
            samples_ms=(0.9, 1.0, 1.1),
            robust=False,
            failed_probes=("signed",),
            findings=("signed: 4 of 8 elements differ",),
            warnings=("not measured: energy: no NVML",),
            notices=(Code.NOT_MEASURED,),
            kernels=(KernelStat("fill", 2, 0.25), KernelStat("relu_kernel", 1, 0.75, True)),
        ),
        failed(
            "relu/typo.py", Status.COMPILE_ERROR, "no z", detail="typo.py:7: error\n    z = 1;\n    ^", log="a\n" * 9000
        ),
        failed("add/fast.py", reason=HOSTILE, detail=HOSTILE, log=HOSTILE, kernels=(KernelStat(HOSTILE, 1, 0.0),)),
    ]
    return write_run(tmp_path / "run", results, source=f"first\n{HOSTILE}")


def test_a_pass_in_full(run):
    output = " ".join(invoke(command, run, "relu/fast.py").output.split())
    for part in (
        "ok, but fragile",
        "speedup 2.00x, 95% interval 1.98-2.02",
        "80% of the device's limit",
        "signed: 4 of 8 elements differ",
        "Not measured - energy: no NVML",
        "relu_kernel own 1 750 us 75% fill library 2 250 us 25%",
    ):
        assert part in output
    assert "None" not in output


def test_a_compilers_carets_stay_in_place_and_a_long_log_is_cut(run):
    output = invoke(command, run, "typo").output
    assert "  typo.py:7: error\n      z = 1;\n      ^\n" in output
    assert "characters left out" in output and "--log" in output
    assert invoke(command, run, "typo", "--log").output.count("  a\n") == 9000


def test_text_from_a_submission_stays_text(run):
    output = invoke(command, run, "add/fast.py", "--source").output
    assert_inert(output)
    assert "    1  first" in output
    as_json = invoke(command, run, "add/fast.py", "--json").output
    assert_inert(as_json)
    assert json.loads(as_json)["log"] == HOSTILE


def test_the_files_own_path_names_its_row(run):
    assert invoke(command, run, "submissions/relu/typo.py").output.startswith("relu/typo.py  compile_error")


def test_an_unclear_name_lists_the_choices(run):
    with pytest.raises(UsageError, match=r"add/fast\.py, relu/fast\.py"):
        invoke(command, run, "fast.py")
    with pytest.raises(UsageError, match=r"Did you mean 'relu/typo\.py'"):
        invoke(command, run, "relu/tpyo.py")


def test_files_of_one_name_are_told_apart_by_origin(tmp_path):
    run = write_run(tmp_path, [passed(origin="monday"), failed("relu/a.py", origin="friday")])
    with pytest.raises(UsageError, match=r"friday/relu/a\.py, monday/relu/a\.py"):
        invoke(command, run, "relu/a.py")
    assert "incorrect" in invoke(command, run, "friday/relu/a.py").output


def test_workloads_are_listed_and_one_can_be_shown_in_full(tmp_path):
    run = write_run(tmp_path, [twelve(n3=failed(), n7=failed(reason="a NaN", detail="..X\n..X"))])
    output = " ".join(invoke(command, run, "a.py").output.split())
    assert "n2 ok 1.00 ms 2.00 ms 2.00x 1.98-2.02 n3 incorrect" in output and "n7: a NaN" in output
    assert "  ..X\n  ..X" in invoke(command, run, "a.py", "--workload", "n7").output
    with pytest.raises(UsageError, match="matches 0 workloads"):
        invoke(command, run, "a.py", "--workload", "m")


def test_hardware_counters_come_with_their_advice(tmp_path):
    figures = dict.fromkeys(("time_ms", "memory_pct", "dram_pct", "compute_pct", "occupancy_pct", "spill_pct"), 9.0)
    words = {"occupancy_limiter": "", "top_stall": "barrier", "limit": "uncoalesced", "advice": "Read along rows."}
    kernel = KernelCounters(name=HOSTILE, registers=32, coalescing_pct=12, bank_conflict_ways=None, **figures, **words)
    run = write_run(tmp_path, [passed(counters=(kernel,))])
    detail, table = invoke(command, run, "a.py").output, invoke(command, run).output
    assert "coalescing 12%" in " ".join(detail.split())
    for output in (detail, table):
        assert "Read along rows." in " ".join(output.split())
        assert_inert(output)


def test_without_a_name_it_prints_the_table(run):
    assert "3 submissions: 1 ok" in invoke(command, run).output


def test_reading_results_never_imports_torch():
    code = """
import importlib, pkgutil, sys, kevalcli.report, kevalcli.compat.export
for module in pkgutil.walk_packages(kevalcli.report.__path__, "kevalcli.report."):
    importlib.import_module(module.name)
print("kevalcli.report.html.page" in sys.modules, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"


def test_json_has_every_field_of_a_workload(tmp_path):
    run = write_run(tmp_path / "run", [twelve()])
    row = json.loads(invoke(command, run, twelve().submission, "--json").output)
    assert list(row["workloads"][0]) == [field.name for field in dataclasses.fields(WorkloadResult)]
