"""Options that several commands share. Each is a setting's name, and is None unless it was given."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from kevalcli.core.settings import Settings

_Command = TypeVar("_Command", bound=Callable[..., Any])


class _Setting(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from kevalcli.core.settings import Settings

        record, default = super().get_help_record(ctx), getattr(Settings(), str(self.name))
        shown = ("on" if default else "off") if isinstance(default, bool) else str(default).removesuffix(".0")
        return record and (record[0], f"{record[1]}  [{shown}]")


def setting(*flags: str, **attributes: Any) -> Callable[[_Command], _Command]:
    """An option whose help ends with the default of the setting of that name."""
    return click.option(*flags, cls=_Setting, **attributes)


def _sizes(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    sizes: dict[str, Any] = {}
    for name, _, text in (item.partition("=") for item in given):
        try:
            numbers = [int(part) for part in text.strip("()[], ").split(",")]
        except ValueError:
            raise click.BadParameter(f"{name!r} needs whole numbers, as in rows=8 or shape=3,224,224") from None
        sizes[name.strip()] = numbers if "," in text else numbers[0]
    return sizes or None


paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(path_type=Path))
problems = setting("--problems", metavar="DIR|TABLE", type=click.Path(), help="The problems.")
problem = click.option("--problem", metavar="FILE", type=click.Path(), help="One problem for all submissions.")
packages = click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="DIR",
    type=click.Path(),
    help="A package that submissions may import.",
)
allow_unconfined = click.option(
    "--allow-unconfined",
    is_flag=True,
    default=None,
    help="Run even where submissions could reach your files or the network.",
)
config = click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="YAML settings. Flags win.")
device = click.option(
    "--device",
    metavar="auto|cpu|cuda|cuda:0,1",
    shell_complete=lambda context, parameter, typed: [
        name for name in ("auto", "cpu", "cuda") if name.startswith(typed)
    ],
    help="auto is the first GPU, or else the CPU.",
)
trials = setting("--trials", type=int, metavar="N", help="Seeded trials.")
seed = setting("--seed", type=int, metavar="N", help="Of the weights and the trials.")
atol = click.option("--atol", type=float, help="Absolute tolerance, obeyed exactly.  [by dtype and scale]")
rtol = click.option("--rtol", type=float, help="Relative tolerance.  [by dtype]")
precision = click.option(
    "--precision", type=click.Choice(["fp32", "fp16", "bf16"]), help="Cast floating inputs and weights."
)
sizes = click.option(
    "--size",
    "sizes",
    multiple=True,
    metavar="NAME=N",
    callback=_sizes,
    help="Set one of the problem's sizes: rows=8, or shape=3,224,224.",
)
route = click.option("--route", type=click.Choice(["auto", "stock"]), help="stock builds exactly as PyTorch does.")
jobs = click.option("--jobs", type=int, metavar="N", help="Builds at a time.  [by the number of cores]")
build_timeout = setting("--build-timeout", type=float, metavar="S", help="Seconds to compile one file.")
ray = click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: an address, auto or local.")
max_slowdown = click.option(
    "--max-slowdown", type=float, metavar="X", help="End a file whose call takes X times as long as the reference's."
)


def flag(name: str, description: str) -> Callable[[_Command], _Command]:
    return click.option(name, is_flag=True, default=None, help=description)


_JUDGING = (
    device,
    trials,
    seed,
    atol,
    rtol,
    precision,
    sizes,
    build_timeout,
    max_slowdown,
    route,
    jobs,
    setting("--cpu-slots", type=int, metavar="N", help="Judges that share the cores on the CPU."),
    flag("--no-timing", "Only check."),
    setting("--time-budget", type=float, metavar="S", help="Budget for each side's timed calls."),
    setting("--energy/--no-energy", default=None, help="Measure energy."),
    setting("--probes/--no-probes", default=None, help="After a pass, try other inputs and weights."),
    flag("--shape-probes", "Also try other shapes and strides."),
    flag("--strict", "A failed probe ends a file as incorrect, before it is measured."),
    flag("--allow-fragile", "A row that fails a probe stays ok."),
    flag("--backward", "Also check and time the gradients."),
    click.option(
        "--optional-backend",
        "optional_backends",
        multiple=True,
        metavar="NAME",
        help="Skip files that need this missing backend.",
    ),
    flag("--require-full-precision", "Fail a pass whose arithmetic is coarser than the problem's dtype."),
    setting("--races/--no-races", default=None, help="Search for races and out-of-bounds accesses."),
    flag("--sanitize", "Run compute-sanitizer on the submission's kernels."),
    flag("--counters", "Say what limits each kernel, from Nsight Compute's counters."),
    flag("--require-own-kernels", "Fail a file whose own kernels do not run."),
    flag("--compile-baseline", "Also time the reference under torch.compile."),
    flag("--require-sandbox", "Refuse to run where the sandbox is incomplete."),
    allow_unconfined,
)


def judging(command: _Command) -> _Command:
    """How files are built, checked and measured, in every command that gives verdicts."""
    for option in reversed(_JUDGING):
        command = option(command)
    return command


def settings_from(config: Path | None, flags: dict[str, Any], **defaults: Any) -> "Settings":
    from kevalcli.intake import load_settings

    given = {name: list(v) if isinstance(v, tuple) else v for name, v in flags.items() if v is not None and v != ()}
    return load_settings(config, given, **defaults)
