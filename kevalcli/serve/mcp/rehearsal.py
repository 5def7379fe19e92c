"""Submissions that a server gives itself at its start, so that the agent's first ones find everything warm."""

import secrets

REFERENCE_ITSELF = "class ModelNew(Model):\n    pass\n"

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


def unbuilt_cuda() -> str:
    """A process's first build loads the index of torch's headers, which a hit in the cache would not."""
    source = f"// {secrets.token_hex(8)}{_CUDA}"
    build = f"load_inline('rehearsal', 'torch::Tensor run(torch::Tensor x);', {source!r}, functions=['run'])"
    return f"from torch.utils.cpp_extension import load_inline\n{build}\n{REFERENCE_ITSELF}"
