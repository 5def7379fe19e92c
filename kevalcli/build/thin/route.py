"""Compiles each source against its slice of torch's headers, and links the support library in."""

from collections.abc import Callable, Sequence

from kevalcli.build.commands import Commands
from kevalcli.build.diagnostics import unresolved_symbols, without_unresolved
from kevalcli.build.messages import headline
from kevalcli.build.routes import LIBRARY, Compilation, object_names
from kevalcli.build.thin import support
from kevalcli.build.thin.lookup import IN_USE
from kevalcli.build.thin.prepare import Gap, Preparation
from kevalcli.build.thin.proof import is_the_submissions, is_the_submissions_link_error, may_yield_to_a_wide_slice
from kevalcli.build.thin.unit import Unit
from kevalcli.build.workspace import Workspace, write_files


class Unproven(Gap):
    """These sources did not compile, and only the real headers can tell whose fault that is."""

    def __init__(self, log: str, units: Sequence[str]) -> None:
        super().__init__(f"the thin headers were not enough: {headline(log)}")
        self.units = units


def thin(
    commands: Commands, prepared: Preparation, workspace: Workspace, progress: Callable[[str], None]
) -> Compilation:
    """Raises `Gap` where it has no verdict that the stock route is sure to share."""
    objects = object_names(commands.request)
    units, gaps = [], []
    # The CUDA sources go first, so that on first use everything is prepared side by side.
    for name in sorted(objects, key=commands.request.is_cuda_unit, reverse=True):
        try:
            units.append(Unit(name, commands, prepared, progress))
        except Gap as gap:
            gaps.append(gap)  # An error in another source may still settle the build.
    logs: dict[str, str] = {}
    for wide in (False, True):
        argvs = []
        for unit in units:
            headers = workspace.read_only / f"{'wide' if wide else 'thin'}-{objects[unit.name]}"
            write_files(headers, unit.thin_headers(wide=wide))
            argvs.append([*unit.compiler(headers), "-c", unit.name, "-o", objects[unit.name]])
        results = workspace.run(*argvs)
        logs |= {unit.name: result.output for unit, result in zip(units, results, strict=True)}
        units = [unit for unit, result in zip(units, results, strict=True) if result.returncode]
        with IN_USE:
            proven = [logs[unit.name] for unit in units if is_the_submissions(logs[unit.name], unit)]
            may_widen = all(may_yield_to_a_wide_slice(logs[unit.name], unit) for unit in units)
        if proven:
            return Compilation("thin", "".join(proven))
        if gaps:
            raise gaps[0]
        if not units:
            return _link(commands, prepared, workspace, "".join(logs.values()))
        if not may_widen:
            break
    raise Unproven(logs[units[0].name], [unit.name for unit in units])


def _link(commands: Commands, prepared: Preparation, workspace: Workspace, log: str) -> Compilation:
    inputs = [*object_names(commands.request).values(), str(prepared.support / support.ARCHIVE)]
    options = [f"-L{prepared.support / support.STUBS}", "-Wl,--no-as-needed,--gc-sections,--exclude-libs,ALL"]
    # The stubs define nothing, so the linker lists all that the library will look for when it is loaded.
    listing = ["-Wl,-z,defs,--warn-unresolved-symbols,--no-demangle"]
    (result,) = workspace.run(commands.linker([*options, *listing, *inputs], LIBRARY))
    if result.returncode:
        lines = without_unresolved(result.output)
        if is_the_submissions_link_error(lines):
            return Compilation("thin", log + lines)
        raise Gap(f"the link failed: {headline(lines)}")
    for symbol in unresolved_symbols(result.output):
        if support.TORCH_SYMBOL.match(symbol) and symbol not in prepared.exports:
            raise Gap(f"neither torch nor the support library defines {symbol}")
    return Compilation("thin", log, workspace.read(LIBRARY))
