"""Causes that show only when the reference runs in another way: ties, eval mode, and arithmetic with fewer bits."""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch

from kevalcli.core.status import FailureKind
from kevalcli.ipc.tensors import Value, is_written
from kevalcli.judge.checks.rounding import differs_only_in_ties
from kevalcli.judge.checks.updates import is_unchanged
from kevalcli.judge.compare import tolerance
from kevalcli.judge.compare.explain import IF_FREE
from kevalcli.judge.compare.tensors import alike, scale_of, subset_of
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.variations import NO_TF32, Coarse, Variation
from kevalcli.program.models import depends_on_mode

REDUCED = {"tf32": "TF32", "fp16": "fp16 (or TF32, which has as many bits)", "bf16": "bf16", "fp32": "fp32"}
REMEDIES = {
    "tf32": 'Pass input_precision="ieee" to tl.dot, and leave TF32 off elsewhere',
    "fp16": "Keep operands and intermediate values in fp32, with TF32 off",
    "bf16": "Keep operands and intermediate values in fp32",
    "fp32": "Keep operands, constants and sums in fp64",
}

_SIMULATIONS = (
    ("tf32", Coarse(10, truncates=True)),
    *(
        (name, Coarse(bits, reach=reach))
        for reach in ("operands", "results", "inputs")
        for name, bits in (("fp16", 10), ("bf16", 7))
    ),
)
_SUBSET = 1 << 16
_LEAST_FOR_STATISTICS = 16
_LIKENESS_WHEN_QUANTISED = 0.8
"""Fewer bits move values across the boundaries between codes, which is somewhat like not quantising at all."""
_CERTAIN_LIKENESS = 0.95
"""Above it, no further precision is tried."""
_LEAST_CORRELATION, _BY_CHANCE, _ALWAYS_CORRELATED = 0.25, 4, 0.9
"""Two errors are alike above the first plus that many standard errors, and above the last however few they are."""
_SLOPES = (0.3, 3)
"""And only where one is between these multiples of the other."""
_SAME = 0.05
"""Two results are the same where they are this share of an error apart."""
_FEW_VALUES, _MOST_STORAGE_ERROR = 4, 0.02
"""16 bits may hold so few distinct values by chance. Rounding to them loses less than this share."""
_FULL_EPS, _MOST_ROUNDING = 2**-20, 2**-3
"""An output with an epsilon above the first has no bits to lose. An error above the second is no rounding."""
_MOST = 0.5
"""The share of elements from which errors count as having one sign, or as reaching most."""
_ROUGH = 0.5
"""Errors are unrelated where those of near values differ by this share of their size."""
_ROUNDING_SIZES = {"fp32": (2**-34, 2**-19), "fp16": (2**-14, 2**-10.5), "bf16": (2**-10.5, 2**-7)}
"""The errors, as a share of an output's typical size, that a few roundings in each dtype give."""


def joined(reason: str, cause: str) -> str:
    return f"{reason}{'' if reason.endswith('?') else '.'} {cause}" if cause else reason


def deeper_cause(
    got: list[Value], expected: list[Value], index: int, call: Call, reference: Reference
) -> tuple[str, FailureKind] | None:
    """Why the output at `index` is wrong, where another run of the reference shows that.

    A probe can be the first to show a lack of bits, as where the trials' output is all zeros.
    """
    with reference.device.memory.if_it_fits():
        if tolerance.holds_codes(got[index]):
            if not call.change and differs_only_in_ties(got[index], expected[index], index, call, reference):
                return f"It only breaks ties in another way. {IF_FREE}", FailureKind.WRONG_VALUES
        elif not (call.change or is_written(got[index].path)) and _matches_eval_mode(
            got, expected, index, call, reference
        ):
            return "It matches the reference in eval mode, but models run in training mode", FailureKind.WRONG_VALUES
        elif is_written(got[index].path) and is_unchanged(got[index], call, reference):
            return "It is unchanged", FailureKind.WRONG_VALUES
        elif cause := _low_precision(got, expected, index, call, reference):
            return f"{cause}, or set atol and rtol to allow it", FailureKind.LOW_PRECISION
    return None


def reduced_precision(
    got: Sequence[Value], expected: Sequence[Value], errors: Mapping[int, float], call: Call, reference: Reference
) -> str:
    """The precision whose rounding errors an fp32 result has, if any. `errors` holds the outputs' mean errors.

    An error's size proves nothing, since a long sum or a fast intrinsic has one too. But rounding is a function of
    the values, so the reference with its operands rounded has the same error, element for element.
    """
    suspects = {}
    for i, error in errors.items():
        if i < len(got) and (left := got[i].tensor) is not None and left.dtype == torch.float32 and left.numel():
            subset = _subset(expected[i])
            if error > tolerance.eps(got[i]) * float(subset.nan_to_num(0, 0, 0).abs().median()):
                suspects[i] = _subset(got[i]), subset
    if not suspects:
        return ""
    if stored := next(filter(None, (_stored_in(*pair) for pair in suspects.values())), ""):
        return stored
    full = reference.varied(call, NO_TF32) if reference.device.has_tf32 else expected
    if full is None or not alike(full, expected):
        return ""
    bases = {i: _subset(full[i]) for i in suspects}
    del full
    best, found = _LIKENESS_WHEN_QUANTISED * reference.traits.rounds, ""
    for name, run in _simulated(expected, call, reference):
        for i, (left, right) in suspects.items():
            if (score := _likeness(left, _subset(run[i]), right, bases[i])) > best:
                best, found = score, name
        if best > _CERTAIN_LIKENESS:
            break
    return found


def coarse_variations(precision: str) -> list[Variation]:
    """The ways in which a kernel may use this precision. cuBLAS rounds to TF32 as a cast to fp16 does."""
    names = (precision, "fp16") if precision == "tf32" else (precision,)
    return [NO_TF32._replace(coarse=coarse) for name, coarse in _SIMULATIONS if name in names]


def _simulated(expected: Sequence[Value], call: Call, reference: Reference) -> Iterator[tuple[str, list[Value]]]:
    for name, coarse in _SIMULATIONS:
        if coarse.reach != "operands" or reference.traits.multiplies:
            run = reference.varied(call, NO_TF32._replace(coarse=coarse))
            if run is not None and alike(run, expected):
                yield name, run
            del run


def _likeness(got: torch.Tensor, simulated: torch.Tensor, default: torch.Tensor, base: torch.Tensor) -> float:
    """The correlation of two errors, or 0 where it could be chance, or where the reference has that error itself."""
    rows = torch.stack([got - base, simulated - base, default - base, base])
    rows = rows[:, rows.isfinite().all(0)]
    count = rows.shape[1]
    if count < _LEAST_FOR_STATISTICS:
        own, theirs, usual = rows[:3]
        is_same = (own - theirs).norm() < _SAME * theirs.norm()
        return float(is_same and theirs.norm() > tolerance.NOISE_MARGIN * usual.norm())
    rows /= rows[3].abs() + rows[3].abs().median() + 1e-30  # or a few large elements would decide
    if rows[3].any():  # truncation shrinks all values, and so does a wrong gain
        rows[:3] -= (rows[:3] @ rows[3] / rows[3].square().sum())[:, None] * rows[3]
    own, theirs, usual = rows[:3]
    if not own.any() or theirs.norm() <= tolerance.NOISE_MARGIN * usual.norm():
        return 0.0
    correlation, slope = float(own @ theirs / own.norm() / theirs.norm()), float(own @ theirs / theirs.square().sum())
    least = min(_ALWAYS_CORRELATED, _LEAST_CORRELATION + _BY_CHANCE / math.sqrt(count))
    return correlation if correlation > least and _SLOPES[0] < slope < _SLOPES[1] else 0.0


def _stored_in(got: torch.Tensor, expected: torch.Tensor) -> str:
    """The 16-bit dtype that holds every value of the output, if it does not hold the expected ones."""
    for name, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        held, lost = got.to(dtype).double(), expected.to(dtype).double() != expected
        is_rounded = torch.equal(held.nan_to_num(), got.nan_to_num()) and got[lost].unique().numel() > _FEW_VALUES
        error = (got - expected)[lost].nan_to_num().norm()
        if is_rounded and error < _MOST_STORAGE_ERROR * expected[lost].nan_to_num().norm():
            return name
    return ""


def _low_precision(got: list[Value], expected: list[Value], index: int, call: Call, reference: Reference) -> str:
    left, right = _subset(got[index]), _subset(expected[index])
    left, right = left[right.isfinite()], right[right.isfinite()]
    if tolerance.eps(got[index]) > _FULL_EPS or not left.numel() or not left.isfinite().all():
        return ""
    share = ((left - right).abs() / (right.abs() + scale_of(right, _SUBSET).rms)).nan_to_num(nan=0, posinf=math.inf)
    if share.max() > _MOST_ROUNDING:
        return ""
    if name := reduced_precision(got, expected, {index: math.inf}, call, reference):
        return f"Its errors are those of {REDUCED[name]}. {REMEDIES[name]}"
    # Rounding errors have both signs and reach most elements, unlike those of a wrong constant.
    signs = torch.stack([(left - right).sign(), ((left - right) * right).sign()]).nan_to_num()
    if left.numel() < _LEAST_FOR_STATISTICS or signs.mean(1).abs().max() > _MOST or signs[0].abs().mean() < _MOST:
        return ""
    if reference.traits.rounds or not _is_rough(left - right, right):  # its own quantising has such errors too
        return ""
    size = float(share.square().mean().sqrt())
    for name, (low, high) in _ROUNDING_SIZES.items():
        if low <= size < high and low > 2 * tolerance.eps(got[index]):
            return f"Its errors have the size of rounding to {REDUCED[name]}. {REMEDIES[name]}"
    return ""


def _is_rough(error: torch.Tensor, expected: torch.Tensor) -> bool:
    """Whether near values have unrelated errors. Those of another formula, such as GELU by tanh, are related."""
    ordered = error[expected.argsort()].nan_to_num(0, 0, 0)
    return bool(ordered.diff().abs().median() > _ROUGH * ordered.abs().median())


def _matches_eval_mode(got: list[Value], expected: list[Value], index: int, call: Call, reference: Reference) -> bool:
    may_depend = depends_on_mode(reference.model) or (
        reference.behaviour.random and isinstance(reference.model, torch.nn.Module)
    )
    run = reference.varied(call, Variation(eval_mode=True)) if may_depend else None
    if run is None or not alike(run, expected):
        return False
    own = _subset(got[index])
    return bool((own - _subset(run[index])).norm() < _SAME * (own - _subset(expected[index])).norm())


def _subset(value: Value) -> torch.Tensor:
    assert value.tensor is not None
    return subset_of(value.tensor, _SUBSET).double().cpu()
