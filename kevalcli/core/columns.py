"""The columns of the tables, in order. A new one goes at the end, so that none moves under a user's script."""

from dataclasses import fields

from kevalcli.core.result import Outcome

COLUMNS = (
    *("submission", "problem", "entrant", "level", "sample", "device"),
    *("status", "reason", "compiled", "correct", "trials", "trials_passed", "robust", "failed_probes", "warnings"),
    *("max_abs_err", "mean_abs_err", "max_rel_err", "atol", "rtol"),
    *("time_ms", "ref_time_ms", "speedup", "speedup_low", "speedup_high", "kernel_ms", "floor_ms"),
    *("launches", "ref_launches", "energy_mj", "ref_energy_mj", "peak_memory_mb", "build_s", "build_route"),
    *("origin", "problem_number", "precision", "tf32", "matched", "general", "failed_shape_probes"),
    *("sanitizer_findings", "own_kernel_share", "time_low_ms", "time_high_ms", "host_ms", "clock_resolution_ms"),
    *("timing_seed", "compile_time_ms", "compile_speedup", "copies", "memsets", "power_w", "ref_power_w"),
    *("idle_power_w", "energy_window_s", "ref_peak_memory_mb", "eval_s"),
    *("notices", "failure_kind", "secret_seed", "backward", "reduced_speedup", "clock", "ref_host_bound"),
)
"""Of results.csv. Each is an attribute of `Result`."""

WORKLOAD_COLUMNS = ("workload", *(name for name in COLUMNS if name in {field.name for field in fields(Outcome)}))
"""What workloads.csv holds beside the names of a row. Each is an attribute of `WorkloadResult`."""
