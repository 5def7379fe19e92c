"""Submissions that a server gives itself at its start, so that the agent's first ones find everything warm."""

import secrets

from kevalcli.core.sources import Problem, Submission
from kevalcli.intake import entry_point_names

_CUDA = """
#include <torch/extension.h>
#include <cuda_runtime.h>
__global__ void fill(float* out) { out[threadIdx.x] = 1; }
torch::Tensor run(torch::Tensor x) {
    TORCH_CHECK(x.is_cuda(), "needs a GPU");
    auto out = torch::zeros({32}, x.options());
    fill<<<1, 32>>>(out.data_ptr<float>());
    return out;
}
"""


def reference_itself(problem: Problem, prelude: str = "") -> Submission:
    """It borrows the problem's own code, so it needs no adapter where that is another benchmark's."""
    source = (
        "class ModelNew(Model):\n    pass\n" if entry_point_names(problem)[0] == "ModelNew" else "kernel = reference\n"
    )
    return Submission(name="reference_itself.py", source=prelude + source, problem=problem)


def unbuilt_cuda() -> str:
    """A build that no cache holds. A process's first build loads the index of torch's headers."""
    source = f"// {secrets.token_hex(8)}{_CUDA}"
    build = f"load_inline('warm_up', 'torch::Tensor run(torch::Tensor x);', {source!r}, functions=['run'])"
    return f"from torch.utils.cpp_extension import load_inline\n{build}\n"
