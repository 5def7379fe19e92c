"""Which compilers a build would use, and their versions."""

import os
import shutil
import subprocess


def find_cxx() -> str | None:
    return shutil.which(os.environ.get("CXX", "c++"))


def find_nvcc() -> str | None:
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return shutil.which(os.path.join(home, "bin", "nvcc"))
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def compiler_versions() -> dict[str, str]:
    """Of "c++" and "nvcc", where they are installed. It takes a few milliseconds."""
    found = {"c++": find_cxx(), "nvcc": find_nvcc()}
    return {name: version_of(program) for name, program in found.items() if program}


def version_of(program: str) -> str:
    lines = output_of(program, "--version").splitlines() or ["unknown"]
    return next((line for line in lines if ", release " in line), lines[0])


def output_of(*argv: str) -> str:
    """What a trusted program prints, or why it cannot start."""
    try:
        done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False)
    except OSError as error:
        return str(error)
    return done.stdout
