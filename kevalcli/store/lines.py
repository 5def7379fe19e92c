"""A line of results.jsonl: a stamp, then the fields of a Result that are not at their defaults."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import msgspec

from kevalcli.core.errors import KevalError
from kevalcli.core.notices import Code
from kevalcli.core.result import FOR_RESUMING, Outcome, Result
from kevalcli.core.status import FailureKind
from kevalcli.store.format_1 import migrate_row
from kevalcli.store.manifest import FORMAT_VERSION, Entry, ProblemInfo
from kevalcli.store.plain import to_plain

DAMAGE = (ValueError, TypeError, RecursionError, msgspec.MsgspecError)
"""What decoding a damaged line raises."""

_DETAILS: dict[str, Any] = {"detail": "", "samples_ms": (), "ref_samples_ms": (), "kernels": (), "ref_kernels": ()}
_ROW_DETAILS: dict[str, Any] = _DETAILS | {"stages_s": {}}


class Added(msgspec.Struct, frozen=True):
    """A submission that joined the run after run.json was written, as a server's do."""

    entry: Entry
    problem: ProblemInfo | None


class Stamp(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a line holds besides its row."""

    key: str
    command: int
    format: int = 1
    """Of this line. The file only grows, so it can hold lines of several formats."""
    source_file: str = ""
    own_files: dict[str, str] = {}
    """Where each file that the author wrote is kept, by its name. Empty where `source_file` is just that."""
    log_file: str = ""
    depends_on: dict[str, str] = {}
    """The files, modules and compilers that the row depends on beyond its key, each with a hash or a version."""
    added: Added | None = None


decode_stamp = msgspec.json.Decoder(Stamp).decode
_decode_result = msgspec.json.Decoder(Result, strict=False).decode  # Not strict, so that "inf" is a float again.
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encode(stamp: Stamp, result: Result) -> bytes:
    try:
        values = to_plain(msgspec.structs.replace(stamp, format=FORMAT_VERSION)) | to_plain(_without_defaults(result))
        # These two come first: they are how a torn line is known for keval's.
        line = msgspec.json.encode({"key": stamp.key, "command": stamp.command} | values) + b"\n"
        _decode_result(line)  # A line that no reader accepts would be a row lost.
    except (TypeError, msgspec.MsgspecError) as error:
        raise KevalError(f"the row of {result.submission} cannot be stored: {error}. This is a bug in keval.") from None
    return line


def decode_row(line: bytes, stamp: Stamp, *, details: bool = True) -> Result:
    """Without `details`, the samples, kernels and long texts are dropped. They are most of a row's size."""
    result = _decode(line, stamp)
    # In place, since nobody has seen the row yet, and a copy takes longer than reading it did.
    for outcome in (result, *result.workloads):
        if details:  # msgspec leaves a default to the class, where `vars` does not find it.
            values = {name: getattr(outcome, name) for name in outcome.__dataclass_fields__}
            vars(outcome).clear()
            vars(outcome).update(values)
        else:
            vars(outcome).update(_ROW_DETAILS if outcome is result else _DETAILS)
    return result


def with_details(result: Result, whole: Result) -> Result:
    """`result`, with what `decode_row` dropped taken from `whole`."""
    return dataclasses.replace(result, **{name: getattr(whole, name) for name in (*_ROW_DETAILS, "workloads")})


def restamped(line: bytes, command: int) -> bytes:
    """The line as another run's command would have written it. Fields that this keval does not know stay."""
    parts: dict[str, Any] = _decode_parts(line) | {"command": command}
    parts.pop("added", None)
    return msgspec.json.encode(parts) + b"\n"


def _decode(line: bytes, stamp: Stamp) -> Result:
    if stamp.format == 1:
        return msgspec.convert(migrate_row(msgspec.json.decode(line)), Result, strict=False)
    try:
        return _decode_result(line)
    except msgspec.ValidationError:
        return msgspec.convert(_with_known_codes(msgspec.json.decode(line)), Result, strict=False)


def _with_known_codes(values: Any) -> dict[str, Any]:
    """A later keval may add notices and kinds of failure without a new format."""
    known = dict(values)
    known["notices"] = [code if code in set(Code) else Code.OTHER for code in known.get("notices", ())]
    if known.get("failure_kind") not in set(FailureKind):
        known.pop("failure_kind", None)
    return known | {"workloads": list(map(_with_known_codes, known.get("workloads", ())))}


def _without_defaults(outcome: Outcome) -> dict[str, Any]:
    values = dict(_set_fields(outcome))
    if "workloads" in values:
        values["workloads"] = list(map(_without_defaults, values["workloads"]))
    return values


def _set_fields(outcome: Outcome) -> Iterable[tuple[str, Any]]:
    for field in dataclasses.fields(outcome):
        value = getattr(outcome, field.name)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        # The log has a file of its own, and what it depends on is in the stamp, without this machine's paths.
        if field.name not in ("log", *FOR_RESUMING) and value != default:
            yield field.name, value
