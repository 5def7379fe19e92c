"""A script that makes a row's failing call again, in one plain process that a debugger or a sanitizer can follow."""

import ast
import textwrap
from collections.abc import Sequence
from pathlib import Path

from kevalcli.authoring.definitions import assigned, is_import, sorted_imports, template, written
from kevalcli.authoring.excerpts import excerpt
from kevalcli.core.errors import UsageError
from kevalcli.core.machine import CPU_PREFIX
from kevalcli.core.result import Result
from kevalcli.core.sections import FailingCall
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.report.output import OutputKind
from kevalcli.report.text import one_line

_FIRST_LINE = "# Written by `keval repro`."
SCRIPT = OutputKind("repro script", _FIRST_LINE.encode())

_BORROWED = {
    "kevalcli.build.toolchain": ("cuda_home", "link_wheel_libraries", "wheel_includes"),
    "kevalcli.core.compilers": ("find_nvcc",),
    "kevalcli.ipc.tensors": ("Labelled", "as_bits", "flatten", "title"),
    "kevalcli.judge.checks.updates": ("BLOCK", "CLEAR", "MOST_OFF"),
    "kevalcli.judge.compare.tensors": ("scale_of",),
    "kevalcli.judge.compare.tolerance": ("for_probe", "scaled"),
    "kevalcli.judge.problem.allocations": ("OnesForEmpty",),
    "kevalcli.judge.problem.domains": ("read_domains",),
    "kevalcli.judge.problem.inputs": ("CHANGES", "Call", "changed", "derive", "is_continuous", "trial_calls"),
    "kevalcli.judge.problem.own_check": ("takes_outputs",),
    "kevalcli.judge.problem.patterns": ("row_axes",),
    "kevalcli.judge.problem.seeds": ("without_own_seeds",),
    "kevalcli.judge.problem.variations": ("is_narrow",),
    "kevalcli.program.calling": ("on_aliases",),
    "kevalcli.program.loading": (
        *("arguments_from", "as_size", "assigned_names", "axes_for", "import_problem", "reference_factory"),
    ),
    "kevalcli.program.models": ("construct", "init_arguments", "is_arithmetic", "place"),
}


def script(
    result: Result, problem: Problem, settings: Settings, *, source: str, path: Path | None, packages: Sequence[Path]
) -> str:
    """`source` is the text that was judged. The script runs the file at `path` instead, for as long as that exists."""
    call, drawing = _failing_call(result, problem, settings)
    weights = (
        f"seed={call.weights_seed}, precision={call.precision!r}, "
        f"random_norms={call.random_norms}, on_device={call.weights_on_device}"
    )
    tolerances = f"atol={settings.atol}, rtol={settings.rtol}, scaled_atol={settings.scaled_atol}"
    values = {
        "SUBMISSION": repr(str(path or "")),
        "PACKAGE_FOLDERS": repr(sorted({str(folder.parent) for folder in packages})),
        "DEVICE": repr("cpu" if result.device.startswith(CPU_PREFIX) else "cuda"),
        "AXES": repr(call.axes),
        "SIZES": repr(call.sizes),
        "BACKWARD": repr(result.backward),
        "INPUTS_ON_DEVICE": repr(call.inputs_on_device),
        "SEEDS_ITSELF": repr(call.seeds_itself),
        "IS_PROBE": repr(bool(call.change or result.failed_probes)),
        "TRIALS": repr((settings.seed, 0 if call.change or result.failed_probes else settings.trials - 1)),
        "EARLIER_CALLS": repr(call.earlier_calls),
        "EARLIER_WORKLOADS": repr([(one.sizes, one.axes, one.precision) for one in call.earlier_workloads]),
        "WEIGHTS": f"types.SimpleNamespace({weights})",
        "TOLERANCES": f"types.SimpleNamespace({tolerances})",
    }
    own = template("repro")
    statements = ast.parse(own).body
    imports, borrowed = excerpt(_BORROWED, [name for s in statements if (name := getattr(s, "name", ""))])
    imports |= {"from __future__ import annotations", *(ast.unparse(s) for s in statements if is_import(s))}
    parts = [
        _header(result) + "\n\n" + sorted_imports(imports),
        "\n".join(f"{name} = {value}" for name, value in values.items()),
        written([s for s in statements if not is_import(s)], own),
        f"# keval's own code for finding CUDA and for drawing inputs and weights, and its tolerances.\n{borrowed}",
        f"CALL = {drawing}",
        f"PROBLEM = types.SimpleNamespace(name={problem.name!r}, path={problem.path!r})\n"
        f"PROBLEM.source = {_text(problem.source)}",
        f"JUDGED_SOURCE = {_text(source)}",
        'if __name__ == "__main__":\n    sys.exit(main())\n',
    ]
    return "\n\n\n".join(parts)


def _header(result: Result) -> str:
    about = (
        f"It repeats the call on which {one_line(result.submission)} was {result.status}: {one_line(result.reason)}",
        "It needs torch and numpy, and exits with 1 while the submission is wrong. It runs the submission's file as it "
        "is now, with no sandbox. Near the tolerance keval is more lenient: it also tries an exact reference.",
    )
    paragraphs = (textwrap.fill(text, 110, initial_indent="# ", subsequent_indent="# ") for text in about)
    return "\n#\n".join((_FIRST_LINE, *paragraphs))


def _failing_call(result: Result, problem: Problem, settings: Settings) -> tuple[FailingCall, str]:
    """With the expression for its `Call`. A row that records none, as in format 1, follows from the run's seed."""
    if call := result.failing_call:
        return call, f"Call({call.seed}, {call.change!r}, only={call.only}, length={call.length})"
    if result.workloads or settings.workloads or assigned(problem.source, "WORKLOADS"):
        raise UsageError(f"no call of {one_line(result.submission)} failed. `keval show` says what happened to it.")
    seed = settings.seed
    call = FailingCall(
        seed=seed,
        weights_seed=seed,
        sizes={name: repr(size) for name, size in settings.sizes.items()},
        precision=settings.precision,
        inputs_on_device=settings.inputs_on == "device",
    )
    number = (result.trials_passed or 0) % (result.trials or 1) + 1
    probes = (
        f"(Call(derive(derive({seed}, 'probes'), name), name) for name in {result.failed_probes} if name in CHANGES)"
    )
    trial = f"trial_calls({seed}, {number})[-1]"
    return call, f"next({probes}, {trial})" if result.failed_probes else trial


def _text(source: str) -> str:
    """A string literal with a line for each of its lines."""
    return "(\n" + "".join(f"    {line!r}\n" for line in source.splitlines(keepends=True) or [""]) + ")"
