"""The stock route, and what every route returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from kevalcli.build.commands import Commands
from kevalcli.build.request import BuildRequest
from kevalcli.build.workspace import Workspace

LIBRARY = "keval-library.so"


@dataclass(frozen=True)
class Compilation:
    route: str
    log: str
    library: bytes | None = None
    reason: str = ""


def object_names(request: BuildRequest) -> dict[str, str]:
    return {unit: f"keval-{index}.o" for index, unit in enumerate(request.units)}


def stock(commands: Commands, workspace: Workspace, suspects: Sequence[str] = ()) -> Compilation:
    """The commands that torch would run. Sources that are likely to fail go first, to spare compiling the others."""
    objects = object_names(commands.request)
    first = sorted(suspects, key=commands.request.is_cuda_unit)  # g++ gets through torch's headers faster than nvcc.
    batches = [*([unit] for unit in first), [unit for unit in objects if unit not in first]]
    steps = [[[*commands.compiler(unit), "-c", unit, "-o", objects[unit]] for unit in batch] for batch in batches]
    log = ""
    for step in (*steps, [commands.linker(list(objects.values()), LIBRARY)]):
        results = workspace.run(*step)
        log += "".join(result.output for result in results)
        if any(result.returncode for result in results):
            return Compilation("stock", log)
    return Compilation("stock", log, workspace.read(LIBRARY))
