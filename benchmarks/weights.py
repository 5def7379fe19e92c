"""How long a wide layer takes to construct, as torch draws its weights and as keval draws the same ones.

An evaluation constructs a model in the judge and in each runner.
"""

import contextlib
import time

import torch

from kevalcli.core.resources import usable_cores
from kevalcli.program.filling import filling_in_parallel


def construct(side: int, way: contextlib.AbstractContextManager[None]) -> tuple[float, torch.Tensor]:
    torch.manual_seed(0)
    started = time.perf_counter()
    with torch.no_grad(), way:
        layer = torch.nn.Linear(side, side)
    return time.perf_counter() - started, layer.weight


def main() -> None:
    for side in (8192, 16384):
        plain_s, expected = construct(side, contextlib.nullcontext())
        parallel_s, weight = construct(side, filling_in_parallel())
        assert torch.equal(weight, expected)
        print(f"Linear({side}, {side}): {plain_s:.2f} s in torch, {parallel_s:.2f} s on {usable_cores()} cores")


if __name__ == "__main__":
    main()
