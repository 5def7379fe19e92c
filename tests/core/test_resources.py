"""Limits as containers and batch systems set them, in made-up cgroup trees."""

import os

import pytest

from kevalcli.core import resources

V2 = "1 2 0:3 {root} {tree} rw shared:9 - cgroup2 cgroup2 rw"
V1 = "1 2 0:3 {root} {tree}/m rw - cgroup cgroup rw,memory\n1 2 0:4 {root} {tree}/c rw - cgroup cgroup rw,cpu,cpuacct"
V1_FILES = {"m/{}memory.limit_in_bytes": "4096", "c/{}cpu.cfs_quota_us": "250000", "c/{}cpu.cfs_period_us": "100000"}
SET_UPS = {
    "v2_container": (V2, "/", "0::/", {"memory.max": "4096", "cpu.max": "200000 100000"}),
    "v2_step_of_a_job": (
        V2,
        "/",
        "0::/job/step",
        {"job/memory.max": "4096", "job/cpu.max": "2 1", "job/step/memory.max": "max", "job/step/cpu.max": "max 1"},
    ),
    "v1_step_of_a_job": (
        V1,
        "/",
        "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/",
        {name.format("job/"): text for name, text in V1_FILES.items()}
        | {"c/cpu.cfs_quota_us": "-1", "c/cpu.cfs_period_us": "100000"},
    ),
    "v1_container": (
        V1,
        "/docker/abc",
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        {name.format(""): text for name, text in V1_FILES.items()},
    ),
}


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))


@pytest.mark.parametrize("name", SET_UPS)
def test_the_lowest_limit_around_the_process_counts(name, tmp_path):
    mounts, root, cgroup, files = SET_UPS[name]
    for path, text in (files | {"cgroup": cgroup, "mountinfo": mounts.format(root=root, tree=tmp_path)}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    assert (resources.usable_cores(), resources.usable_memory()) == (2, 4096)


def test_without_cgroups_the_machine_is_the_limit():
    assert resources.usable_cores() == 64
    assert resources.usable_memory() > 1 << 28
