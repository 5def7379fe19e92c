"""Each case runs in a fork, since torch's globals are the whole process's."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from kevalcli.device import torch_globals

SETTINGS = [
    "pass",
    "torch.backends.cudnn.allow_tf32 = False",
    "torch.backends.cuda.matmul.allow_tf32 = True",
    "torch.set_float32_matmul_precision('medium')",
    "torch.backends.fp32_precision = 'tf32'",
    "torch.backends.fp32_precision = 'ieee'",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    "torch.backends.cuda.enable_flash_sdp(False)",
]


def state():
    backends = torch.backends
    older = (torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32)
    return (*older, backends.fp32_precision, backends.cuda.flash_sdp_enabled(), torch_globals.tf32_in_use())


def observe(setting):
    """What holds at first, under the problem, with TF32 off and on, under the problem again, and after it."""
    first, restore = state(), torch_globals.restorer()
    exec(setting)
    seen = [torch_globals.tf32_in_use()]
    for allowed in (False, True):
        with torch_globals.tf32(allowed):
            seen.append(torch_globals.tf32_in_use())
    seen.append(torch_globals.tf32_in_use())
    restore()
    return first, seen, state()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("setting", SETTINGS)
def test_tf32_can_be_switched_and_everything_put_back(setting):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        first, (own, off, on, own_again), last = pool.submit(observe, setting).result()
    assert (off, on, own_again) == ("off", "cudnn+matmul", own)
    assert last == first
