"""The same seed gives the same inputs, whichever way a problem draws them."""

import contextlib
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kevalcli.core.settings import Settings
from kevalcli.device.base import Device
from kevalcli.judge.problem.drawing import InputGenerator
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.workloads import Workload


class Host:
    torch_device, _generators, seed = torch.device("cpu"), (torch.default_generator,), Device.seed


@pytest.mark.parametrize("seeds_itself", [False, True])
def test_a_draw_that_fails_on_the_device_starts_again_from_its_seed(seeds_itself):
    tries = itertools.count()

    def get_inputs():
        drawn = torch.from_numpy(np.random.rand(4))
        if next(tries) == 0:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return [drawn]

    generator = InputGenerator(
        SimpleNamespace(get_inputs=get_inputs), Workload(), Settings(), Host(), lambda _: contextlib.nullcontext()
    )
    first, again, other = (generator.draw(Call(seed), seeds_itself).inputs[0] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert not generator.draws_on_device(Call(1))
