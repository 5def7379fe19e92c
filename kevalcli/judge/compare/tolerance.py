"""How close is close enough."""

import torch

from kevalcli.core.settings import InputOptions
from kevalcli.ipc.tensors import Value
from kevalcli.judge.compare.dtypes import is_code
from kevalcli.judge.compare.tensors import Tolerance

NOISE_MARGIN = 4
"""Another order of the same arithmetic may be this many times further from exact than the reference is."""
_LOOSEST_SHARE = 0.1
_HALF_DEFAULT = 1e-2
_DEFAULTS = {4: 1e-4, 8: 1e-10}
"""By the bytes of a dtype. One rounding to fp32 is 3e-8, and must not pass for fp64."""
_SHARES = {4: 5e-3, 8: 1e-9}
"""The most that atol may be, as a share of an output's typical size."""
_HALF_SHARE = 5e-2
"""Likewise for 16 bits and fewer."""
_HALF_PROBE_FACTOR, _PROBE_FACTOR = 4, 10
"""A probe's rtol, as a multiple of a trial's."""
_HALF_ROUNDINGS, _ROUNDINGS = 4, 256
"""By how many two runs on one input may differ."""


def plain(value: Value, settings: InputOptions) -> Tolerance:
    """KernelBench's tolerance for this output's dtype, unless one was set. Integers must match exactly."""
    if not is_inexact(value):
        return Tolerance(0, 0)
    return _chosen(_DEFAULTS.get(_dtype(value).itemsize, _HALF_DEFAULT), settings)


def for_16_bits(settings: InputOptions) -> Tolerance:
    """For what is computed from such inputs, whatever its own dtype."""
    return _chosen(_HALF_DEFAULT, settings)


def _chosen(default: float, settings: InputOptions) -> Tolerance:
    atol, rtol = (default if chosen is None else chosen for chosen in (settings.atol, settings.rtol))
    return Tolerance(atol, rtol)


def scaled(value: Value, rms: float, settings: InputOptions) -> Tolerance:
    """The plain tolerance, with atol kept to a small share of the output's typical size."""
    tolerance = plain(value, settings)
    if settings.atol is not None or not settings.scaled_atol or not is_inexact(value):
        return tolerance
    if holds_codes(value):
        return Tolerance(0, settings.rtol or 0)
    if not rms:
        return tolerance
    share = _SHARES.get(_dtype(value).itemsize, _HALF_SHARE)
    return tolerance._replace(atol=min(tolerance.atol, max(share * rms, 2 * _spacing_at_zero(value))))


def above_noise(scaled: Tolerance, limit: Tolerance, noise: float, rms: float) -> Tolerance:
    """Loosen a scaled atol, up to `limit`, to what the reference's own rounding needs."""
    if not scaled.atol:
        return scaled
    only_noise = rms <= NOISE_MARGIN * noise  # the true output is zero, so it has no scale to follow
    return limit if only_noise else scaled._replace(atol=min(limit.atol, max(scaled.atol, NOISE_MARGIN * noise)))


def for_probe(value: Value, rms: float, usual_rms: float, settings: InputOptions) -> Tolerance:
    """A probe looks for wrong formulas, not for rounding, so it is looser, and follows the probe's own output."""
    if holds_codes(value):
        return scaled(value, rms, settings)
    usual = scaled(value, usual_rms, settings)
    rtol = usual.rtol * (_HALF_PROBE_FACTOR if _is_half(value) else _PROBE_FACTOR)
    if not rms or not usual_rms:
        return Tolerance(plain(value, settings).atol, rtol)
    # Terms of the usual size, such as the 1 in 1 + erf(x), still round as before when the inputs are tiny.
    rounding = 2 * eps(value) * usual_rms + 2 * _spacing_at_zero(value)
    return Tolerance(max(rms * max(rtol, min(2 * usual.atol / usual_rms, _LOOSEST_SHARE)), rounding), rtol)


def above_probe_noise(value: Value, allowed: Tolerance, noise: float, rms: float, settings: InputOptions) -> Tolerance:
    only_noise = rms <= NOISE_MARGIN * noise
    return allowed._replace(atol=max(allowed.atol, NOISE_MARGIN * noise, plain(value, settings).atol * only_noise))


def rounding(value: Value, rms: float) -> Tolerance:
    """What two runs on one input may differ by, given that atomics add in any order."""
    if holds_codes(value):
        return Tolerance(0, 0)
    size = eps(value) * (_HALF_ROUNDINGS if _is_half(value) else _ROUNDINGS)
    return Tolerance(size * rms, size)


def holds_codes(value: Value) -> bool:
    return value.tensor is None or is_code(value.tensor.dtype)


def eps(value: Value) -> float:
    return torch.finfo(_dtype(value)).eps


def _dtype(value: Value) -> torch.dtype:
    assert value.tensor is not None
    return torch.float32 if value.kind == "float" else value.tensor.dtype.to_real()


def is_inexact(value: Value) -> bool:
    return value.tensor is not None and (value.tensor.is_floating_point() or value.tensor.is_complex())


def is_double(value: Value) -> bool:
    return is_inexact(value) and _dtype(value).itemsize == 8


def _is_half(value: Value) -> bool:
    return _dtype(value).itemsize <= 2


def _spacing_at_zero(value: Value) -> float:
    info = torch.finfo(_dtype(value))
    return info.smallest_normal * info.eps
