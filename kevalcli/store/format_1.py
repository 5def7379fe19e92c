"""Run folders of format 1, read as format 2. A row keeps the status that it was given."""

import re
from typing import Any

from kevalcli.core.notices import Code
from kevalcli.core.status import FailureKind

# Format 1 had only the sentences. No keval writes it any more, so these lists are complete. The first match counts.
_CODES = (
    (r"not measured: .*\(it does not fit in memory\)$", Code.LOW_MEMORY),
    (r"not measured: ", Code.NOT_MEASURED),
    (r"device memory ran short|this is a second try", Code.LOW_MEMORY),
    (r"markdown fences|no-break spaces|every line was indented|the file is not valid UTF-8", Code.CLEANED),
    (r"paired with |an earlier row of the table", Code.PAIRING),
    (r"its ModelNew is just the reference", Code.IS_REFERENCE),
    (r"it borrows from", Code.BORROWS),
    (r"it caught its own failed build", Code.CAUGHT_BUILD),
    (r"weak problem: ", Code.WEAK_PROBLEM),
    (r"it writes to its input", Code.WRITES_INPUT),
    (r"one input gave outputs", Code.UNSTEADY_OUTPUT),
    (r"compute-sanitizer: ", Code.SANITIZER),
    (r"it is only torch calls|none of its own kernels ran|its own kernels take", Code.NO_OWN_KERNELS),
    (r"built and never launched", Code.IDLE_KERNELS),
    (r"its time is noisy", Code.NOISY),
    (r"the time is the judge's lower bound", Code.CLOCK),
    (r"it is faster than the floor", Code.BELOW_FLOOR),
    (r"bound by Python or launches", Code.HOST_BOUND),
    (r".* while (it|the reference) was timed$", Code.DISTURBED),
    (r".* was left out: it ", Code.FILE_LEFT_OUT),
)
_KINDS = (
    ("runtime_error", r"ModuleNotFoundError", FailureKind.MISSING_MODULE),
    ("runtime_error", r"ImportError|AttributeError: module", FailureKind.MISSING_API),
    ("runtime_error|crashed", r"illegal memory access|misaligned address", FailureKind.ILLEGAL_ACCESS),
    ("incorrect", r"output\S* has shape |returned .*, expected ", FailureKind.WRONG_SHAPE),
    ("incorrect", r"output\S* has dtype ", FailureKind.WRONG_DTYPE),
    ("incorrect", r"^passed the trials, but ", FailureKind.FAILED_PROBE),
    ("incorrect", r"these settings demand its own kernels$", FailureKind.NO_OWN_KERNELS),
    ("invalid|compile_error", r"SyntaxError|IndentationError|TabError", FailureKind.SYNTAX_ERROR),
)
_THEN_IN_EFFECT = {"allow_fragile": True, "optional_backends": ["triton", "tilelang", "cutlass"]}


def migrate_row(values: dict[str, Any]) -> dict[str, Any]:
    codes = [_code(str(text)) for text in values.get("warnings", ())]
    return {"notices": codes, "failure_kind": _kind(values)} | values


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """With the settings that came later at the values that describe how keval behaved without them."""
    return _THEN_IN_EFFECT | {"allow_unconfined": not settings.get("require_sandbox")} | settings


def _code(warning: str) -> Code:
    return next((code for pattern, code in _CODES if re.match(pattern, warning, re.DOTALL)), Code.OTHER)


def _kind(values: dict[str, Any]) -> FailureKind:
    """`NONE` leaves it to the row, which takes its status's usual kind."""
    status, reason = str(values.get("status")), str(values.get("reason"))
    matches = (
        kind for statuses, pattern, kind in _KINDS if re.fullmatch(statuses, status) and re.search(pattern, reason)
    )
    return next(matches, FailureKind.NONE)
