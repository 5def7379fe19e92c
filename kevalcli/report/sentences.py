"""A result's columns as labelled sentences, for `keval show` and the HTML report."""

import statistics

from kevalcli.core.result import Result
from kevalcli.report import rows
from kevalcli.report.units import count, duration, energy, percent, plural, quantity, ratio, ratio_range

_MATCHED = {
    "default": "the reference as PyTorch runs it",
    "exact": "the reference run exactly",
    "check": "the problem's own check",
}


def sentences(r: Result) -> list[tuple[str, str]]:
    """Only those with something measured."""
    return [(label, text) for label, text in by_label(r).items() if text]


def by_label(r: Result) -> dict[str, str]:
    labelled = {**_who(r), **_verdict(r), **_time(r), **_cost(r)}
    return {label: ", ".join(filter(None, parts)) for label, parts in labelled.items()}


def _say(template: str, *values: object) -> str:
    return "" if None in values or "" in values else template.format(*values)


def _who(r: Result) -> dict[str, list[str]]:
    return {
        "problem": [rows.problem_name(r.problem, r.level) if r.problem else ""],
        "entrant": [r.entrant, _say("sample {}", r.sample), _say("from {}", r.origin)],
        "device": [r.device, r.precision, _say("TF32 {}", r.tf32)],
        "passes": ["forward and backward"] if r.backward else [],
        "workloads": [rows.about_workloads(r)],
    }


def _verdict(r: Result) -> dict[str, list[str]]:
    def probes(passed: bool | None, failed: tuple[str, ...]) -> list[str]:
        skipped = any(each.robust is None and not each.correct for each in r.workloads)
        passes = "all passed on the workloads that match" if skipped else "all passed"
        return [] if passed is None else [passes if passed else f"failed {', '.join(failed)}"]

    return {
        "failure": [r.failure_kind],
        "trials": [
            _say("{} of {} passed", r.trials_passed, r.trials),
            _say("matching {}", _MATCHED.get(r.matched, r.matched)),
            _say("secret seed {}", r.secret_seed),
        ],
        "error": [
            _say("max {:.3g}", r.max_abs_err),
            _say("mean {:.3g}", r.mean_abs_err),
            _say("max relative {:.3g}", r.max_rel_err),
        ],
        "tolerance": [_say("atol {:.3g}", r.atol), _say("rtol {:.3g}", r.rtol)],
        "probes": probes(r.robust, r.failed_probes),
        "other shapes": probes(r.general, r.failed_shape_probes),
        "sanitizer": [] if r.sanitizer_findings is None else [plural(r.sanitizer_findings, "finding")],
    }


def _time(r: Result) -> dict[str, list[str]]:
    return {
        "time": [
            duration(r.time_ms),
            _say("95% interval {} to {}", duration(r.time_low_ms), duration(r.time_high_ms)),
            _say("reference {}", duration(r.ref_time_ms)),
        ],
        "speedup": [
            ratio(r.speedup),
            "the geometric mean" if r.speedup and sum(bool(w.speedup) for w in r.workloads) > 1 else "",
            _say("95% interval {}", ratio_range(r.speedup_low, r.speedup_high)),
            rows.at_reduced_precision(r),
        ],
        "torch.compile": [duration(r.compile_time_ms), _say("speedup over it {}", ratio(r.compile_speedup))],
        "floor": [duration(r.floor_ms), _closeness(r.floor_ms, r.time_ms)],
        "each call": [
            _say("{} in kernels", duration(r.kernel_ms)),
            _say("{} on the host", duration(r.host_ms)),
            _say("{} of GPU time in its own kernels", percent(r.own_kernel_share)),
        ],
        "call times": _call_times(r.samples_ms),
        "timed calls": [
            _say("less {} each for keval's own steps", duration(r.clock_resolution_ms)),
            _say("input seed {}", r.timing_seed),
        ],
    }


def _closeness(floor_ms: float | None, time_ms: float | None) -> str:
    if not floor_ms or not time_ms:
        return ""
    if time_ms < floor_ms:
        return "which this submission beats"
    return f"so it runs at {percent(floor_ms / time_ms)} of the device's limit"


def _call_times(call_times: tuple[float, ...]) -> list[str]:
    if not call_times:
        return []
    figures = {"min": min(call_times), "mean": statistics.fmean(call_times), "max": max(call_times)}
    return [count(len(call_times)), *(f"{name} {duration(value)}" for name, value in figures.items())]


def _cost(r: Result) -> dict[str, list[str]]:
    stages = sorted(r.stages_s.items(), key=lambda stage: -stage[1])
    return {
        "launches": [
            count(r.launches),
            _say("reference {}", count(r.ref_launches)),
            _say("copies {}", r.copies),
            _say("memsets {}", r.memsets),
        ],
        "energy": [_say("{} a call", energy(r.energy_mj)), _say("reference {}", energy(r.ref_energy_mj))],
        "power": [
            quantity(r.power_w, "W"),
            _say("reference {}", quantity(r.ref_power_w, "W")),
            _say("idle {}", quantity(r.idle_power_w, "W")),
            _say("averaged over {}", quantity(r.energy_window_s, "s")),
        ],
        "peak memory": [quantity(r.peak_memory_mb, "MB"), _say("reference {}", quantity(r.ref_peak_memory_mb, "MB"))],
        "build": [quantity(r.build_s, "s"), _say("{} route", r.build_route)] if r.build_s or r.build_route else [],
        "evaluation": [quantity(r.eval_s, "s"), *(f"{name} {seconds:.2f} s" for name, seconds in stages)],
    }
