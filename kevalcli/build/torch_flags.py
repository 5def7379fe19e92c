"""A script that asks the installed torch which commands it would run, and writes them to a JSON file.

It runs in a process of its own, so that the builder never imports torch. Usage: torch_flags.py FOLDER
"""

import contextlib
import importlib
import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

NAME = "KEVAL_NAME"
FLAGS = "-KEVAL_FLAGS"
ARCH_FLAGS = "-KEVAL_ARCH_FLAGS"
INCLUDES = "/KEVAL_INCLUDES"


class _Written(Exception):
    """The ninja file exists, which is all that is wanted."""


def _stop(*args: object, **kwargs: object) -> None:
    raise _Written


def _flags(extension: Any, folder: Path, cuda: bool) -> dict[str, list[str]]:
    """torch's flags, with markers where the submission's own go."""
    folder.mkdir()
    extension.JIT_EXTENSION_VERSIONER.entries.clear()
    with contextlib.suppress(_Written):
        extension.load_inline(
            NAME,
            "",
            cuda_sources=" " if cuda else None,
            extra_cflags=[FLAGS],
            extra_cuda_cflags=[FLAGS],
            extra_ldflags=[FLAGS],
            extra_include_paths=[INCLUDES],
            build_directory=str(folder),
        )
    variables = dict(re.findall(r"^(\w+) = (.*)$", (folder / "build.ninja").read_text(), re.MULTILINE))
    return {name: shlex.split(variables.get(name, "")) for name in ("cflags", "cuda_cflags", "ldflags")}


def main(folder: Path) -> None:
    torch: Any = importlib.import_module("torch")
    extension: Any = importlib.import_module("torch.utils.cpp_extension")
    extension._run_ninja_build = _stop
    extension.verify_ninja_availability = extension.remove_extension_h_precompiler_headers = lambda: None
    extension._get_cuda_arch_flags = lambda flags=None: [ARCH_FLAGS]
    answer = {
        "version": f"{torch.__version__} {torch.version.git_version}",
        "cuda_version": torch.version.cuda,
        "host": _flags(extension, folder / "host", cuda=False),
        "cuda": _flags(extension, folder / "cuda", cuda=True) if extension.CUDA_HOME else None,
    }
    (folder / "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).resolve().parent)]
    main(Path(sys.argv[1]))
