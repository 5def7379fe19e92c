"""Which of a submission's texts its author wrote, as against keval, its benchmark or a `--package`."""

import os
from collections.abc import Sequence

from kevalcli.core.sources import SOLUTION_FOLDER, Submission


def own_files(submission: Submission, packages: Sequence[str]) -> dict[str, str]:
    """By the author's names for them, with the main file first. Empty where its source is all there is."""
    written = submission.written()
    files = {
        name if written else name.removeprefix(f"{SOLUTION_FOLDER}/"): text
        for name, text in submission.files.items()
        if name not in submission.provided and not any(_is_in(name, package) for package in packages)
    }
    if not files and written == submission.source:
        return {}
    return ({os.path.basename(submission.name): written} if written else {}) | files


def _is_in(name: str, given: str) -> bool:
    """`given` is a package's folder, or the root of a project that holds packages."""
    top, slash, inner = name.partition("/")
    places = [name, f"src/{name}", *([inner] if top == os.path.basename(os.path.abspath(given)) else [])]
    return bool(slash) and any(os.path.isfile(os.path.join(given, place)) for place in places)
