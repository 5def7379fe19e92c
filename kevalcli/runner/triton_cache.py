"""Carry what Triton compiled in a submission's dry run to its runner, so that the GPU does not wait for the compiler.

Triton looks each kernel up by its source, arguments and target. Whatever the dry run got wrong is only compiled again.
"""

import io
import json
import os
import sys
import zipfile
from pathlib import Path

from kevalcli.ipc.messages import MAX_TRITON_CACHE_BYTES

_GROUP = "__grp__"
"""The start of the name of a kernel's index, which lists its other files by their full paths."""


def identify_triton_by_version() -> None:
    """Triton would hash its 400 MB library for over half a second in each runner, though its cache is new anyway."""
    if cache := sys.modules.get("triton.runtime.cache"):
        version = sys.modules["triton"].__version__
        cache.triton_key = lambda: version  # type: ignore[attr-defined]


def pack() -> bytes:
    """As many whole entries as fit. An autotuner's choice stays behind, since nothing was timed."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry in _folder().glob("*"):
            files = [file for file in entry.glob("*") if file.is_file() and not file.name.endswith(".autotune.json")]
            if packed.tell() + sum(file.stat().st_size for file in files) < 0.9 * MAX_TRITON_CACHE_BYTES:
                for file in files:
                    archive.write(file, f"{entry.name}/{file.name}")
    return packed.getvalue()


def unpack(packed: bytes) -> None:
    folder = _folder()
    if not packed or folder.exists():  # after a first import, its libraries are mapped
        return
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder)
    for group in folder.glob(f"*/{_GROUP}*"):
        names = json.loads(group.read_bytes())["child_paths"]
        group.write_text(json.dumps({"child_paths": {name: str(group.with_name(name)) for name in names}}))


def _folder() -> Path:
    return Path(os.environ["TRITON_CACHE_DIR"])
