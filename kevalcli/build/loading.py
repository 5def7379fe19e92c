"""Load a built library, or find out whether it would load."""

import contextlib
import ctypes
import importlib.util
import os
import re
import types
import warnings
from pathlib import Path


def import_library(path: Path, init_name: str, name: str) -> types.ModuleType:
    # Python calls PyInit_<last part>, while pybind11 remembers modules by their whole name, which must thus be unique.
    spec = importlib.util.spec_from_file_location(f"keval_{path.stem}.{init_name}", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.__name__ = name
    return module


def check_symbols(path: Path, init_name: str | None) -> None:
    """Raises `ImportError` if the library is at fault. Another that it needs may lack only for want of a GPU.

    A child process tries, since a library's static initialisers can abort.
    """
    read, write = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads, whose locks the child does not need
        child = os.fork()
    if child == 0:
        try:
            library = ctypes.CDLL(str(path), os.RTLD_NOW)
            if init_name is not None:
                getattr(library, f"PyInit_{init_name}")
        except (OSError, AttributeError) as error:
            os.write(write, str(error).encode()[:4000])
        finally:
            os._exit(0)
    os.close(write)
    with open(read, encoding="utf-8", errors="replace") as pipe:
        complaint = pipe.read()
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)
    if complaint.startswith(f"{path}: "):  # The loader names the file that it failed on first.
        raise ImportError(complaint)


def readable(complaint: str) -> str:
    """The loader's words, without the library's path and with C++ names as they were written."""
    demangle = importlib.import_module("torch")._C._demangle
    return re.sub(r"\b_Z\w+", lambda symbol: str(demangle(symbol[0])), re.sub(r"^\S+\.so: ", "", complaint))
