"""The libraries that kernels are written with, by the names that they are imported under."""

_GPU_LANGUAGES = {"triton": "Triton", "tilelang": "TileLang", "cutlass": "CuTe DSL", "helion": "Helion"}

GPU_BACKENDS = {**_GPU_LANGUAGES, "flashinfer": "FlashInfer", "cudnn": "cuDNN frontend"}
"""Those that do nothing without a GPU, each with its name in a message."""
JIT_BACKENDS = frozenset({*_GPU_LANGUAGES, "cupy", "numba"})
"""Those that compile a decorated Python function."""
KERNEL_BACKENDS = JIT_BACKENDS | {"pycuda", "cuda", "ctypes"}
"""All that can launch a kernel which torch did not build."""
