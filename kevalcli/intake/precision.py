"""The precision that a KernelBench run was generated for, which its generation_config.yaml states."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.formats.text import Unreadable
from kevalcli.formats.yaml_file import read_yaml

_FILE = "generation_config.yaml"
_USUAL = "fp32"


def stated_precision(folder: Path, home: Path) -> str:
    """What the nearest run folder from `folder` up to `home` states, or ""."""
    for run in (folder, *folder.parents):
        if (run / _FILE).is_file():
            try:
                return str(read_yaml(run / _FILE, as_text=True).get("precision", "")).lower()
            except Unreadable as error:
                raise UsageError(f"{run / _FILE}, which states the run's precision, {error}.") from None
        if run == home:
            break
    return ""


def with_stated_precision(submissions: Sequence[Submission], settings: Settings) -> tuple[Settings, list[str]]:
    """The settings under which these submissions are judged, and notes that say why. A given `precision` wins."""
    if not any(submission.precision for submission in submissions):
        return settings, []
    by_problem: dict[str, dict[str, Submission]] = defaultdict(dict)
    for s in submissions:
        if s.problem:
            by_problem[s.problem.name].setdefault(s.precision, s)
    notes: list[str] = []
    chosen: dict[str, str] = {}
    for problem, stated in by_problem.items():
        if given := settings.for_problem(problem).precision:
            notes += [
                f"{s.origin} was generated for {precision}, by its {_FILE}, but is judged at {given} as you asked"
                for precision, s in stated.items()
                if precision not in ("", given)
            ]
        elif (precision := _agreed(problem, stated)) != _USUAL:
            chosen[problem] = precision
            notes.append(f"{stated[precision].origin} is judged at {precision}, as its {_FILE} states")
    if len(chosen) == len(by_problem) and len(values := set(chosen.values())) == 1:
        settings = replace(settings, precision=Settings.parse({"precision": values.pop()}).precision)
    else:
        own = {name: settings.per_problem.get(name, {}) | {"precision": value} for name, value in chosen.items()}
        settings = replace(settings, per_problem=settings.per_problem | own)
    return settings, list(dict.fromkeys(notes))


def _agreed(problem: str, stated: dict[str, Submission]) -> str:
    (precision, first), *others = {precision or _USUAL: s for precision, s in stated.items()}.items()
    if others:
        other_precision, other = others[0]
        raise UsageError(
            f"{first.origin}/{first.name} is for {precision} and {other.origin}/{other.name} for {other_precision}, "
            f"by {_FILE}, and one run judges {problem} at one precision. Give each its own --out, or give --precision."
        )
    if precision not in (_USUAL, "fp16", "bf16"):
        raise UsageError(f"the {_FILE} of {first.origin} states the unknown precision {precision!r}. Give --precision.")
    return precision
