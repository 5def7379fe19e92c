"""A profile from which an event is missing is taken again, and given up after three."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest


def profiled(lossy_attempts):
    """The attempts made, and the kernels of each of two calls. A marker that is left out stands for a lost event."""
    import torch

    from kevalcli.device.profiler import profile

    x, mark, stream = torch.ones(64, device="cuda"), torch.ones(64, device="cuda"), torch.cuda.Stream()
    attempts = markers = 0

    def prepare():
        nonlocal attempts, markers
        attempts, markers = attempts + 1, 0
        return [lambda: x + 1, lambda: x * 2 + 1]

    def marker():
        nonlocal markers
        markers += 1
        if attempts > lossy_attempts or markers != 2:
            with torch.cuda.stream(stream):
                mark.copy_(x)  # a marker is no kernel launch

    calls = profile(prepare, marker, torch.cuda.synchronize)
    return attempts, calls and [len(call) for call in calls]


@pytest.mark.gpu
def test_a_profile_with_a_gap_is_retried_and_then_left_empty(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # the child imports this module
    # In a child, since a context in this process would count as a stranger on the GPU in later tests.
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        assert list(child.map(profiled, [0, 2, 3])) == [(1, [1, 2]), (3, [1, 2]), (3, None)]
