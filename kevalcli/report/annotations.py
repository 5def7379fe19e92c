"""Checks as GitHub workflow commands, which mark the failing line in a pull request."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from kevalcli.core.result import Result
from kevalcli.report.gate import Check
from kevalcli.report.text import clip, one_line, plain

_MAX_OBJECTIONS = 20


def annotations(
    checks: Iterable[Check], root: Path | None = None, files: Mapping[tuple[str, str], Path] | None = None
) -> Iterator[str]:
    """A file is looked for under `root`, then where `files` says that it was read, then under its origin."""
    for check in checks:
        if not (check.grade.fails or any(objection.doubtful for objection in check.objections)):
            continue
        result = check.result
        properties = {**(_place(result, root, files or {}) if result else {}), "title": f"keval: {check.name}"}
        listed = ",".join(f"{name}={_escape_property(value)}" for name, value in properties.items())
        message = "\n".join(one_line(str(objection)) for objection in check.objections[:_MAX_OBJECTIONS])
        if result and result.detail and not result.correct:
            message += "\n" + plain(clip(result.detail, 2000))
        yield f"::{'error' if check.grade.fails else 'warning'} {listed}::{_escape(message)}"


def _place(result: Result, root: Path | None, files: Mapping[tuple[str, str], Path]) -> dict[str, str]:
    named = Path(result.origin, result.submission)
    read = files.get((result.origin, result.submission))
    places = [root and root / result.submission, read, named, _repository(Path.cwd()) / named]
    try:
        path = next(p for p in places if p and p.name == named.name and p.is_file()).resolve()
        place = {"file": path.relative_to(_repository(path.parent)).as_posix()}
    except (StopIteration, OSError, ValueError):
        # A row from a table of sources, or a file outside the checkout, has no place to mark.
        return {}
    name = re.escape(PurePosixPath(result.submission).name)
    text = f"{result.reason}\n{result.detail}"
    # A compiler's first message is its cause, and a traceback's last frame is.
    lines = re.findall(rf"\b{name}[:(](\d+)", text)[:1] or re.findall(rf'\b{name}", line (\d+)', text)[-1:]
    return place | {"line": lines[0]} if lines else place


def _repository(folder: Path) -> Path:
    """The root of the checkout that holds `folder`. GitHub reads paths from there, wherever a step runs."""
    for parent in (folder, *folder.parents):
        if (parent / ".git").exists():
            return parent
    # Without git, actions/checkout unpacks an archive.
    return Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape(plain(text)).replace(":", "%3A").replace(",", "%2C")
