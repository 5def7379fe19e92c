"""`keval doctor`."""

from collections.abc import Iterator
from typing import Literal

import click

_Check = tuple[str, Literal["ok", "missing", "broken"], str]

_COLOURS = {"ok": "green", "missing": "yellow", "broken": "red"}
_LAYERS = {
    "namespaces": (
        "hides other processes and the network, and mounts files read-only",
        "optional. Allow unprivileged user namespaces; for Docker, see docs/install.md",
    ),
    "landlock": ("limits which files can be read and written", "needs Linux 5.13 with landlock in lsm=, and Docker 23"),
    "seccomp": ("refuses sockets and tracing", "needs seccomp filters, on x86-64 or 64-bit Arm"),
}
_TOOLS = {
    "cuobjdump": "there is no disassembly. It comes with the CUDA toolkit",
    "compute-sanitizer": "--sanitize does nothing. It comes with the CUDA toolkit",
}
_PACKAGES = {
    "triton": "Triton submissions cannot run. pip install triton",
    "tilelang": "TileLang submissions cannot run. pip install tilelang",
    "nvidia-cutlass-dsl": "CuTe DSL submissions cannot run. pip install nvidia-cutlass-dsl",
    "mcp": "there is no `keval mcp`. Install keval with its extra [mcp]",
    "fastapi": "there is no `keval serve`. Install keval with its extra [serve]",
    "ray": "there is no --ray. Install keval with its extra [ray]",
}


@click.command("doctor")
def command() -> None:
    """Say what this machine can do, and how to get the rest.

    \b
    Example:
      keval doctor
    """
    for check in (_installation, _gpus, _compilers, _counters, _extras, _sandbox):
        for name, state, text in check():
            click.echo(f"{click.style(f'{state:<7}', fg=_COLOURS[state])}  {name:<19}{text}")


def _installation() -> Iterator[_Check]:
    import platform

    from kevalcli.core.paths import cache_dir
    from kevalcli.core.resources import usable_cores, usable_memory
    from kevalcli.core.version import __version__
    from kevalcli.device.inventory import package_version

    yield "keval", "ok", f"{__version__} on Python {platform.python_version()}, cache in {cache_dir()}"
    yield _present("torch", package_version("torch"), "nothing can run. pip install torch")
    yield "host", "ok", f"usable cores: {usable_cores()}, usable memory: {usable_memory() / 2**30:.1f} GiB"


def _gpus() -> Iterator[_Check]:
    from kevalcli.device.cards import NoGpu, UnusableGpu, visible_cards
    from kevalcli.device.nvml import Meter, driver_version

    try:
        cards = visible_cards()
    except NoGpu as error:
        yield "GPU", "missing", f"{error}: torch and C++ run on the CPU; CUDA is compiled, then skipped"
        return
    except UnusableGpu as error:
        yield "GPU", "broken", str(error)
        return
    for index, card in enumerate(cards):
        if card.why_unusable:
            yield f"cuda:{index}", "broken", f"{card.name}: {card.why_unusable}"
            continue
        facts = f"{card.name}, {card.memory_gb} GiB, compute capability {card.arch}, driver {driver_version()}"
        yield f"cuda:{index}", "ok", facts
        meter = Meter(card.uuid)
        if meter.is_exclusive():
            yield "compute mode", "broken", "keval's processes share the card, so it needs the default compute mode"
        try:
            meter.energy_mj()
            yield "energy", "ok", "NVML's counter"
        except OSError as error:
            yield "energy", "missing", str(error)


def _compilers() -> Iterator[_Check]:
    """Each is tried on a small source, since one that is installed may not fit the others."""
    from kevalcli.build.builder import Builder
    from kevalcli.build.toolchain import Unavailable, python_headers
    from kevalcli.core.compilers import compiler_versions
    from kevalcli.core.paths import cache_dir
    from kevalcli.device.inventory import visible_gpus

    without = {
        "c++": "C++ and CUDA submissions are skipped. Install g++",
        "nvcc": "CUDA submissions are skipped. Install the CUDA toolkit of torch's CUDA version, or set CUDA_HOME",
    }
    versions = compiler_versions()
    for name, remedy in without.items():
        try:
            for arch in {gpu.arch for gpu in visible_gpus()[0]} or {None} if name in versions else ():
                Builder(cache_dir(), arch=arch).check(cuda=name == "nvcc")
            yield _present(name, versions.get(name), remedy)
        except (Unavailable, OSError) as error:
            yield name, "broken", str(error)
    remedy = "C++ and CUDA submissions are skipped. Install Python's headers, such as python3-dev"
    yield _present("Python.h", python_headers(), remedy)


def _counters() -> Iterator[_Check]:
    from kevalcli.build.toolchain import find_tool
    from kevalcli.device.cards import counters_are_restricted
    from kevalcli.judge.checks.counter_reports import NOT_INSTALLED, NOT_PERMITTED

    if (program := find_tool("ncu")) and counters_are_restricted():
        yield "ncu", "missing", f"--counters does nothing: {NOT_PERMITTED}"
    else:
        yield _present("ncu", program, f"--counters does nothing: {NOT_INSTALLED}")


def _extras() -> Iterator[_Check]:
    from kevalcli.build.toolchain import find_tool
    from kevalcli.device.inventory import package_version

    yield from (_present(name, find_tool(name), remedy) for name, remedy in _TOOLS.items())
    yield from (_present(name, package_version(name), remedy) for name, remedy in _PACKAGES.items())


def _sandbox() -> Iterator[_Check]:
    from kevalcli.sandbox.command import missing_layers
    from kevalcli.sandbox.holes import holes

    missing = missing_layers()
    yield from (_present(name, name not in missing and does, remedy) for name, (does, remedy) in _LAYERS.items())
    if open_to := ", and ".join(holes(missing)):
        yield "sandbox", "broken", f"a submission could {open_to}, so keval runs none without --allow-unconfined"
    else:
        yield "sandbox", "ok", "submissions cannot reach your files or the network"


def _present(name: str, found: object, remedy: str) -> _Check:
    return (name, "ok", str(found)) if found else (name, "missing", remedy)
