"""Read what compute-sanitizer prints."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from kevalcli.build.messages import source_line
from kevalcli.core.sources import Submission
from kevalcli.ipc.builds import Build
from kevalcli.ipc.messages import file_name
from kevalcli.judge.checks.own_kernels import TORCH_NAMESPACE

PREFIX = "========="
_RACE = "Race reported"
_WARNING = "Warning"
_CALLER = "Device Frame:"
_PLACE = re.compile(r"(?:\+0x[0-9a-f]+)? in (\S+):(\d+)")
_CLUTTER = re.compile(r" \[\d+ hazards?\]|\([^()]*\)(?=\+0x)")
_FUNCTION = re.compile(r"\bat (?:void )?([\w:]+)")
_MOST_FINDINGS = 10


class Finding(NamedTuple):
    text: str
    is_error: bool
    """Otherwise the tool only warns of it."""


def parse(printed: Sequence[str], submission: Submission, builds: Sequence[Build]) -> list[Finding]:
    """One line for each distinct finding, with the submission's own line numbers."""

    def own_line(match: re.Match[str]) -> int | None:
        mapped = (source_line(build.request, submission.source, match[1], int(match[2])) for build in builds)
        return next(filter(None, mapped), None)

    def locate(match: re.Match[str]) -> str:
        own = own_line(match)
        return f" in {file_name(submission)}:{own}" if own else f" in {PurePosixPath(match[1]).name}:{match[2]}"

    findings = []
    for heading, *lines in _reports(printed):
        if _RACE in heading:
            kernel, words = heading, [heading, *lines[:2]]
        elif lines and lines[0].startswith("at "):
            frames = [lines[0], *(line.replace(_CALLER, "at") for line in lines if line.startswith(_CALLER))]
            # A fault inside an intrinsic or a header is shown where the submission called it.
            own = (frame for frame in frames if any(map(own_line, _PLACE.finditer(frame))))
            kernel, words = frames[-1], [heading, next(own, frames[0])]
        else:
            continue
        # The tool picks kernels by a part of their name, so it may have checked one of torch's too.
        if not ((name := _FUNCTION.search(kernel)) and TORCH_NAMESPACE.search(name[1])):
            text = _PLACE.sub(locate, _CLUTTER.sub("", " ".join(words)))[:500]
            findings.append(Finding(text, is_error=not heading.startswith(_WARNING)))
    return list(dict.fromkeys(findings))[:_MOST_FINDINGS]


def _reports(printed: Sequence[str]) -> Iterator[list[str]]:
    """Each is a heading and the indented lines below it."""
    report: list[str] = []
    for line in (text.removeprefix(PREFIX) for text in printed):
        if report and not line.startswith("  "):
            yield report
            report = []
        if line.strip():
            report.append(line.strip())
    if report:
        yield report


def why_not_clean(printed: Sequence[str]) -> str:
    """Finding nothing counts only if the tool says that it found nothing: it may never have attached."""
    lines = [line.removeprefix(PREFIX).strip() for line in printed]
    complaint = next((line for line in lines if line.startswith(("Error", _WARNING, "Internal"))), "")
    return complaint or ("" if any("SUMMARY: 0 " in line for line in lines) else "the tool gave no clean summary")
