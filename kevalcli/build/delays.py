"""A copy of a built library in which each warp waits for a random time, at its start and after each barrier.

The hardware may hold up any warp at any time, so a right kernel gives the same answer. A warp waits as a whole, which
leaves code that counts on its threads being in step as it is. The copy holds PTX alone, which the driver compiles.
"""

import re
import struct
import tempfile
from pathlib import Path

from kevalcli import sandbox
from kevalcli.build.toolchain import Unavailable, find_tool

LONG, NONE = 13, 1
"""The bits of a delay in cycles: up to about 4 µs, or in effect none, with the same instructions."""

_TIMEOUT_S = 60
_FATBIN = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00(.{8})", re.DOTALL)
"""The header of one source's device code: magic number, version, its own size, and the size of what follows."""
_COOPERATES = re.compile(r"\.shared\b|\b(?:bar|barrier|atom|red)\.")
_PLACES = re.compile(r"\.entry\b[^{;]*\{|\b(?:bar|barrier)(?:\.cta|\.cluster)?\.(?:sync|red|wait)\b[^;]*;")
# For a quarter of the time no warp waits, so that a kernel takes about five times as long at most.
# One wait in 256 is 16 times as long, for a race in which the other warps first have a long loop to finish.
_DELAY = """
{
.reg .u32 %keval_start, %keval_wait, %keval_now;
.reg .pred %keval_is;
mov.u32 %keval_start, %clock;
mov.u32 %keval_wait, %warpid;
mad.lo.u32 %keval_wait, %keval_wait, 0x9E3779B9, %keval_start;
shr.u32 %keval_now, %keval_wait, 15;
xor.b32 %keval_wait, %keval_wait, %keval_now;
mul.lo.u32 %keval_wait, %keval_wait, 0x85EBCA6B;
and.b32 %keval_now, %keval_wait, 0x7F800;
setp.eq.u32 %keval_is, %keval_now, 0;
shr.u32 %keval_wait, %keval_wait, SHIFT;
@%keval_is shl.b32 %keval_wait, %keval_wait, 4;
and.b32 %keval_now, %keval_start, 0x30000;
setp.eq.u32 %keval_is, %keval_now, 0;
selp.u32 %keval_wait, 0, %keval_wait, %keval_is;
keval_again:
mov.u32 %keval_now, %clock;
sub.u32 %keval_now, %keval_now, %keval_start;
setp.lt.u32 %keval_is, %keval_now, %keval_wait;
@%keval_is bra.uni keval_again;
}
"""


def with_delays(library: bytes, bits: int) -> bytes | None:
    """None where no threads work together. Raises `Unavailable`, with the cause, where it cannot be made."""
    changed = bytearray(library)
    for header in _FATBIN.finditer(library):
        place = slice(header.start(), header.end() + struct.unpack("<Q", header[1])[0])
        if delayed := _delayed(library[place], bits):
            if len(delayed) > len(library[place]):
                raise Unavailable("its device code leaves no room for delays")
            changed[place] = delayed.ljust(len(library[place]), b"\0")
    return None if changed == library else bytes(changed)


def _delayed(fatbin: bytes, bits: int) -> bytes | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "given.fatbin").write_bytes(fatbin)
        _run(folder, "cuobjdump", "--extract-ptx", "all", "given.fatbin")
        if not (files := sorted(folder.glob("*.ptx"))):
            raise Unavailable("its -gencode flags leave no PTX")
        images = []
        for file in files:
            ptx = file.read_text(errors="replace")
            if _COOPERATES.search(ptx) and (target := re.search(r"^\.target sm_(\w+)", ptx, re.MULTILINE)):
                delay = _DELAY.replace("SHIFT", str(32 - bits))
                file.write_text(_PLACES.sub(rf"\g<0>{delay}", ptx))
                images.append(f"--image3=kind=ptx,sm={target[1]},file={file.name}")
        if not images:
            return None
        _run(folder, "fatbinary", "--create=delayed.fatbin", "-64", "--compress-all", *images)
        return (folder / "delayed.fatbin").read_bytes()


def _run(folder: Path, name: str, *arguments: str) -> None:
    if (tool := find_tool(name)) is None:
        raise Unavailable(f"{name} is missing")
    rights = sandbox.SandboxPolicy(read=(Path(tool).resolve(),), write=(folder,))
    finished = sandbox.run([tool, *arguments], cwd=folder, policy=rights, timeout=_TIMEOUT_S)
    if finished.returncode:
        raise Unavailable(f"{name} failed: {finished.output.strip()[-200:]}")
