"""Compiler output, cut to its errors and mapped to the lines of the submission's own file."""

import difflib
import re
from pathlib import PurePosixPath

from kevalcli.build.diagnostics import errors
from kevalcli.build.gather import LOCAL
from kevalcli.build.request import BuildRequest

MAX_ERRORS = 5
_MAX_LINE = 300


def headline(log: str) -> str:
    found = errors(log)
    return _cut(found[0].text if found else (log.strip().splitlines() or ["the compiler failed silently"])[-1])


def explain(log: str, request: BuildRequest, source: str, filename: str) -> str:
    """The first line is a reason that stands alone. Each error is followed by the line that it is about."""
    found = errors(log)
    if not found:
        return "\n".join([headline(log), *map(_cut, log.strip().splitlines()[-10:-1])])
    lines = []
    for error in found[:MAX_ERRORS]:
        places = ((_own_file(request, file), line) for file, line in ((error.file, error.line), *error.origins))
        file, line = next(((file, line) for file, line in places if file), (None, 0))
        if file is None:
            where = f"{PurePosixPath(error.file).name}:{error.line}: " if error.file else ""
            lines.append(_cut(where + error.text))
            continue
        mapped = source_line(request, source, file, line)
        where = f"{filename}:{mapped}" if mapped else f"{file.removeprefix(f'{LOCAL}/')}:{line}"
        lines.append(_cut(f"{where}: {error.text}"))
        lines += [_cut(f"    {text.strip()}") for text in request.files[file].split("\n")[line - 1 : line]]
        lines += [_cut(f"    {detail}") for detail in error.details]
    if len(found) > MAX_ERRORS:
        lines.append(f"and {len(found) - MAX_ERRORS} more")
    return "\n".join(lines)


def source_line(request: BuildRequest, source: str, file: str, line: int) -> int | None:
    """The line of the Python `source` that became `line` of the compiled `file`, or None if it holds no such line."""
    name = _own_file(request, file)
    if name is None:
        return None
    compiled = [_essence(text) for text in request.files[name].split("\n")]
    written = [_essence(text) for text in source.split("\n")]
    if not 0 < line <= len(compiled) or not compiled[line - 1]:
        return None
    wanted = compiled[line - 1]
    candidates = [index for index, text in enumerate(written) if text == wanted]
    # The first line of a string shares its line with Python, and an f-string's fields have changed.
    candidates = candidates or [index for index, text in enumerate(written) if len(wanted) > 8 and wanted in text]
    if not candidates and not wanted.startswith(("m.def(", "PYBIND11_MODULE", "#include")):
        templates = [text for text in written if "{" in text and len(text) <= _MAX_LINE]
        close = difflib.get_close_matches(wanted[:_MAX_LINE], templates[:2000], n=1, cutoff=0.7)
        candidates = [index for index, text in enumerate(written) if text in close]

    def agreement(index: int) -> float:
        offsets = (n for n in range(-30, 31) if 0 <= line - 1 + n < len(compiled) and 0 <= index + n < len(written))
        return sum(1 / (1 + abs(n)) for n in offsets if compiled[line - 1 + n] == written[index + n])

    return max(candidates[:2000], key=agreement) + 1 if candidates else None


def _own_file(request: BuildRequest, file: str) -> str | None:
    """Tools print a file with its whole path, or with none."""
    names = sorted(request.files, key=len, reverse=True)
    whole = (name for name in names if f"/{file}".endswith(f"/{name}"))
    return next(whole, None) or next((name for name in names if name.endswith(f"/{file}")), None)


def _essence(line: str) -> str:
    """A line without what Python's strings change: escapes, doubled braces and indentation."""
    return re.sub(r"([{}])\1+", r"\1", re.sub(r"\\n|[\s\\]", "", line))


def _cut(line: str) -> str:
    return line if len(line) <= _MAX_LINE else f"{line[: _MAX_LINE - 3]}..."
