"""Which cards keval picks or refuses, with NVML's answers made up: no test machine has these set-ups."""

import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pynvml
import pytest
from click.testing import CliRunner

from kevalcli.cli import doctor
from kevalcli.core.errors import KevalError
from kevalcli.device import cards, inventory
from kevalcli.device.torch_build import TorchBuild, installed_torch

TORCH = TorchBuild("2.11.0", "13.0", (("sm", 80, ""), ("sm", 90, "")))
UUIDS = [f"GPU-{uuid.UUID(bytes=bytes([17 * card]) * 16)}" for card in range(3)]


def failing(code):
    def call(*_):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture(autouse=True)
def nvml(monkeypatch, tmp_path):
    """Three cards, of which the first is another job's. Returns a function that changes NVML's answers."""

    def answer(**answers):
        for name, function in answers.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)

    answer(
        Init=lambda: None,
        SystemGetDriverVersion=lambda: "580.1",
        SystemGetCudaDriverVersion_v2=lambda: 13000,
        DeviceGetCount=lambda: 3,
        DeviceGetHandleByIndex=lambda index: index or failing(pynvml.NVML_ERROR_NO_PERMISSION)(),
        DeviceGetPciInfo=lambda card: SimpleNamespace(busId=f"0{card}"),
        DeviceGetUUID=lambda card: UUIDS[card],
        DeviceGetName=lambda card: "a card",
        DeviceGetCudaComputeCapability=lambda card: (9, 0),
        DeviceGetMemoryInfo=lambda card: SimpleNamespace(total=80 << 30),
        DeviceGetMigMode=failing(pynvml.NVML_ERROR_NOT_SUPPORTED),
    )
    monkeypatch.setattr(cards, "installed_torch", lambda: TORCH)
    monkeypatch.setattr(cards, "DEV", tmp_path)
    monkeypatch.setattr(cards, "PCI", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    return answer


def picked(device):
    return [UUIDS.index(slot.uuid) if slot.is_gpu else "cpu" for slot in inventory.find_slots(device)]


@pytest.mark.parametrize(("visible", "expected"), [("0,1", [1, 2]), ("1", [2]), ("GPU-2,0", [2, 1]), ("0,0,7,1", [1])])
def test_the_visible_cards(visible, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert picked("cuda") == expected


@pytest.mark.parametrize(
    ("answers", "torch", "cause"),
    [
        ({"Init": failing(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)}, TORCH, "restart the machine"),
        ({"DeviceGetHandleByIndex": failing(pynvml.NVML_ERROR_GPU_IS_LOST)}, TORCH, "GPU is lost"),
        ({"SystemGetCudaDriverVersion_v2": lambda: 12080}, TORCH, "too old for torch 2.11.0.*to 580"),
        ({"DeviceGetCudaComputeCapability": lambda card: (12, 0)}, TORCH, "no code for compute capability 12.0"),
        ({"DeviceGetMigMode": lambda card: [1, 1]}, TORCH, "MIG"),
        ({}, TorchBuild("2.11.0", None), "without CUDA"),
    ],
)
def test_a_card_that_cannot_be_used_is_not_replaced_by_the_cpu(answers, torch, cause, nvml, monkeypatch):
    nvml(**answers)
    monkeypatch.setattr(cards, "installed_torch", lambda: torch)
    with pytest.raises(KevalError, match=cause):
        picked("auto")
    assert picked("cpu") == ["cpu"]
    for hiding in ("", "-1"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hiding)
        assert picked("auto") == ["cpu"]


@pytest.mark.slow
def test_doctor_names_a_driver_that_is_too_old(nvml):
    nvml(SystemGetCudaDriverVersion_v2=lambda: 12080)
    lines = CliRunner().invoke(doctor.command).output.splitlines()
    assert any(line.startswith("broken   cuda:0") and "too old" in line for line in lines), lines


@pytest.mark.parametrize(
    ("files", "is_card"),
    [
        ({"nvidia0": ""}, True),
        ({"slot/vendor": "0x10de\n", "slot/class": "0x030200\n"}, True),
        ({"slot/vendor": "0x10de\n", "slot/class": "0x060400\n"}, False),
        ({"slot/vendor": "0x8086\n", "slot/class": "0x030000\n"}, False),
    ],
)
def test_a_missing_driver_is_a_fault_only_beside_a_card(files, is_card, nvml, tmp_path):
    nvml(Init=failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    (tmp_path / "slot").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    if is_card:
        with pytest.raises(KevalError, match="Install the NVIDIA driver"):
            picked("auto")
    else:
        assert picked("auto") == ["cpu"]


@pytest.mark.parametrize(("visible", "cause"), [("MIG-1234", "MIG instance"), ("5", "names none")])
def test_a_choice_that_cannot_be_met_is_refused(visible, cause, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(KevalError, match=cause):
        picked("auto")


DRIVER_WITH_THE_LAST_CARD_FIRST = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = 2 - ordinal; return 0; }
int cuDeviceGetUuid(char* uuid, int device) { memset(uuid, 17 * device, 16); return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_unlike_cards_are_numbered_as_cuda_numbers_them(nvml, tmp_path, monkeypatch):
    argv = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(argv, input=DRIVER_WITH_THE_LAST_CARD_FIRST, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    nvml(DeviceGetName=lambda card: f"model {card}", DeviceGetCudaComputeCapability=lambda card: (5 + 2 * card, 0))
    assert picked("auto") == picked("cuda:0") == [2]
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert picked("cuda:1") == [2]


@pytest.mark.parametrize(
    ("target", "arch", "runs"),
    [
        (("sm", 86, ""), "8.9", True),
        (("sm", 86, ""), "8.0", False),
        (("sm", 86, ""), "9.0", False),
        (("compute", 90, ""), "12.0", True),
        (("sm", 100, "a"), "10.3", False),
    ],
)
def test_which_cards_torchs_code_runs_on(target, arch, runs):
    assert (TorchBuild("2.11.0", "13.0", (target,)).why_unusable(arch, "580.1", 13) == "") is runs


def test_torchs_files_say_what_torch_itself_says():
    import torch

    build = installed_torch()
    assert (build.version, build.cuda) == (torch.__version__, torch.version.cuda)
    flags = torch._C._cuda_getArchFlags() if build.cuda else ""
    assert {f"{kind}_{number}{suffix}" for kind, number, suffix in build.targets} == set(flags.split())


def test_cpu_slots_keep_within_a_quota(monkeypatch):
    monkeypatch.setattr(inventory.os, "sched_getaffinity", lambda pid: set(range(64)))
    monkeypatch.setattr(inventory, "usable_cores", lambda: 4)
    first, second = (set(slot.cores) for slot in inventory.find_slots("cpu", 2))
    assert len(first) == len(second) == 2 and not first & second
