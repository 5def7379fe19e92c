"""Inputs that a workload keeps in safetensors files."""

import os
from pathlib import Path

import safetensors
import torch

from kevalcli.formats.runtime import Unsupported
from kevalcli.formats.schema import Input
from kevalcli.formats.text import Unreadable, refuse_lfs_pointer


def load_recorded(given: Input, definition_file: Path) -> torch.Tensor:
    path = _located(Path(given.path), definition_file)
    try:
        with path.open("rb") as file:
            refuse_lfs_pointer(file.read(64))
        with safetensors.safe_open(path, framework="pt") as tensors:
            tensor: torch.Tensor = tensors.get_tensor(given.tensor_key)
    except Unreadable as error:
        raise Unsupported(f"the tensor file {given.path} {error}") from None
    except safetensors.SafetensorError as error:
        raise Unsupported(f"the tensor file {given.path} cannot be read: {error}") from None
    return tensor


def _located(name: Path, definition_file: Path) -> Path:
    """A path starts at the data set's root. SOL-ExecBench's lead into a copy of flashinfer-bench's data set."""
    candidates = [folder / name for folder in definition_file.parents]
    if elsewhere := os.environ.get("FLASHINFER_TRACE_DIR"):
        candidates += [Path(elsewhere, *name.parts[start:]) for start in range(len(name.parts))]
    if found := next((path for path in candidates if path.is_file()), None):
        return found
    raise Unsupported(f"the tensor file {name} is missing. Put it in the data set, or set FLASHINFER_TRACE_DIR")
