"""When flashinfer-bench and SOL-ExecBench call an output right."""

import math

import torch

from kevalcli.formats.schema import ToleranceSchema

_CHUNK = 1 << 24


def find_complaint(got: torch.Tensor, expected: torch.Tensor, tolerance: ToleranceSchema, *, is_sol: bool) -> str:
    """What is wrong with an output, or "". flashinfer-bench allows the larger of two tolerances, SOL their sum."""
    if got.dtype != expected.dtype:
        return f"is {got.dtype}, and should be {expected.dtype}"
    wrong = counted = 0
    worst, any_got, any_expected = 0.0, False, False
    for left, right in zip(got.reshape(-1).split(_CHUNK), expected.reshape(-1).split(_CHUNK), strict=True):
        left, right = left.to(right.device).float(), right.float()
        if tolerance.allow_negative_inf:
            kept = ~(left.isneginf() & right.isneginf())
            left, right = left[kept], right[kept]
        if not bool(left.isfinite().all()):
            return "holds NaN or infinity, which the benchmark never accepts"
        if not bool(right.isfinite().all()):
            return "is finite where the reference holds NaN or infinity"
        error, relative = (left - right).abs_(), right.abs().mul_(tolerance.max_rtol)
        wrong += int((error > (relative + tolerance.max_atol if is_sol else relative.clamp_(tolerance.max_atol))).sum())
        counted += error.numel()
        worst = max(worst, float(error.max()) if error.numel() else 0.0)
        any_got, any_expected = any_got or bool(left.any()), any_expected or bool(right.any())
    if is_sol and any_expected and not any_got:
        return "is all zeros"
    if counted and 1 - wrong / counted < tolerance.required_matched_ratio:
        limits = f"atol {tolerance.max_atol:g} and rtol {tolerance.max_rtol:g}"
        share = f"{100 * (1 - tolerance.required_matched_ratio):.3g}% may be"
        return f"has {wrong:,} of {counted:,} elements outside {limits}, by up to {worst:.3g}, and {share}"
    if worst > (math.inf if tolerance.max_error_cap is None else tolerance.max_error_cap):
        return f"is off by {worst:.3g}, past the max_error_cap of {tolerance.max_error_cap:g}"
    return ""
