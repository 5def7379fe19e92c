"""Whose fault a failed build is, with real compilers that do not fit."""

import shutil

import pytest

from kevalcli.build import self_check
from kevalcli.build.builder import Builder
from kevalcli.build.request import BuildRequest


def cuda(text="__global__ void k() {}", **fields):
    return BuildRequest(files={"k.cu": text}, units=("k.cu",), cuda=True, **fields)


def test_an_nvcc_that_does_not_know_the_gpu_is_the_machines_fault(cache_dir, needs_cuda):
    builder = Builder(cache_dir, arch="99.0", route="stock")
    for outcome in (builder.build(cuda()), builder.build(cuda())):
        assert (outcome.status, outcome.cached) == ("unavailable", False)
        assert "compute_990" in outcome.reason and "CUDA_HOME" in outcome.reason


def test_an_nvcc_that_refuses_the_host_compiler_is_the_machines_fault(tmp_path, monkeypatch, needs_cuda, arch):
    future = tmp_path / "g++"
    future.write_text(f'#!/bin/sh\nexec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n')
    future.chmod(0o755)
    monkeypatch.setenv("CC", str(future))
    monkeypatch.setattr(
        "kevalcli.sandbox.SandboxPolicy.readable", lambda self: ["/"]
    )  # the usual list predates this CC
    outcome = Builder(tmp_path / "cache", arch=arch, route="stock").build(cuda())
    assert outcome.status == "unavailable"
    assert "unsupported GNU version" in outcome.reason


@pytest.mark.parametrize(
    "request_",
    [cuda("#error -- unsupported GNU version! gcc versions later than 8"), cuda(cuda_cflags=("-arch=compute_990",))],
    ids=["text", "flag"],
)
def test_a_submission_cannot_pass_its_error_off_as_the_machines(request_, cache_dir, needs_cuda, arch):
    assert Builder(cache_dir, arch=arch, route="stock").build(request_).status == "failed"


def test_an_nvcc_newer_than_the_driver_is_the_machines_fault(builder, needs_cuda, monkeypatch):
    monkeypatch.setattr(self_check, "_driver_cuda", lambda: 10)
    outcome = builder.build(cuda())
    assert (outcome.status, "too new for its driver" in outcome.reason) == ("unavailable", True)
