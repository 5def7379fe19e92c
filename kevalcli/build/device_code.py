"""What a built library holds for the GPU."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from kevalcli import sandbox
from kevalcli.build.request import BuildRequest, split_flags
from kevalcli.build.toolchain import Unavailable, find_tool

_TIMEOUT_S = 120


class Kernel(msgspec.Struct, frozen=True):
    name: str
    symbol: str
    arch: str
    registers: int
    shared_bytes: int
    stack_bytes: int
    """Local memory a thread: spilled registers, and arrays that are indexed at run time."""
    spill_stores: int
    spill_loads: int
    """The instructions that write and read that memory."""
    sass: str


def disassemble(library: str | Path) -> list[Kernel]:
    """Empty for a library without device code. Raises `Unavailable` where cuobjdump is missing."""
    cuobjdump, nvdisasm = find_tool("cuobjdump"), find_tool("nvdisasm")
    if cuobjdump is None or nvdisasm is None:
        raise Unavailable("cuobjdump or nvdisasm is missing. Install the CUDA toolkit, or Triton, which holds both")
    path = Path(library).resolve(strict=True)
    readable = (path, Path(cuobjdump).resolve(), Path(nvdisasm).resolve())

    def run(*argv: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            rights = sandbox.SandboxPolicy(read=readable, write=(Path(folder),))
            env = {"NVDISASM_PATH": str(Path(nvdisasm).parent)}
            return sandbox.run(argv, cwd=Path(folder), policy=rights, timeout=_TIMEOUT_S, env=env).output

    code = _by_function(run(cuobjdump, "--dump-sass", str(path)), r"\s*Function : (\S+)")
    resources = _by_function(run(cuobjdump, "--dump-resource-usage", str(path)), r"\s*Function (\S+):")
    symbols = [symbol for _, symbol in code]
    names = run("c++filt", "--", *symbols).splitlines() if symbols else []
    kernels = []
    for ((arch, symbol), lines), name in zip(
        code.items(), names if len(names) == len(symbols) else symbols, strict=True
    ):
        sass = _instructions(lines)
        used = dict(re.findall(r"(\w+):(\d+)", " ".join(resources.get((arch, symbol), []))))
        registers, shared, stack = (int(used.get(field, 0)) for field in ("REG", "SHARED", "STACK"))
        stores, loads = (len(re.findall(rf"\b{opcode}\b", sass)) for opcode in ("STL", "LDL"))
        kernels.append(Kernel(name, symbol, arch, registers, shared, stack, stores, loads, sass))
    return kernels


def flag_at_fault(request: BuildRequest, arch: str) -> str | None:
    """The submission's own -arch or -gencode flags, if they leave no code that a GPU of `arch` ("9.0") can run."""
    pattern = r"(?<!\S)--?(?:arch|gpu-architecture|gencode|generate-code|code|gpu-code)[= ]\S+"
    flags = re.findall(pattern, " ".join(split_flags(request.cuda_cflags)))
    device = int(re.sub(r"\D", "", arch))
    has_code = any(re.match(r"--?(gpu-)?code", flag) for flag in flags)
    for flag in flags:
        names_code = "code" in flag
        if not names_code and has_code:
            continue
        if not re.search(r"\d", flag):
            return None  # native or all
        for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", flag.rpartition("code")[2]):
            portable = (kind == "compute" or not names_code) and not suffix
            same_family = int(number) // 10 == device // 10 and (suffix != "a" or int(number) == device)
            if int(number) <= device and (portable or same_family):
                return None
    return " ".join(flags) or None


def _by_function(listing: str, heading: str) -> dict[tuple[str, str], list[str]]:
    functions: dict[tuple[str, str], list[str]] = {}
    arch, current = "", list[str]()
    for line in listing.splitlines():
        if match := re.match(r"arch = (\w+)", line):
            arch, current = match[1], []
        elif match := re.match(heading, line):
            current = functions[arch, match[1]] = []
        else:
            current.append(line)
    return functions


def _instructions(lines: Sequence[str]) -> str:
    """Addresses and instructions, without their encodings."""
    matches = (re.match(r"\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", line) for line in lines)
    return "\n".join(f"{match[1]}  {match[2]}" for match in matches if match)
