"""What a row depends on of the machine that judged it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kevalcli.core.machine import Machine


def environment(machine: Machine) -> dict[str, str | None]:
    return {"device": machine.device, "driver": machine.driver, **machine.versions}


def unlike(machines: Sequence[Machine]) -> list[str]:
    """The parts of `environment` in which they differ. A library that only some of them have is one."""
    environments = [environment(machine) for machine in machines]
    names = dict.fromkeys(name for values in environments for name in values)
    return [name for name in names if len({values.get(name) for values in environments}) > 1]


def joined(machines: Sequence[Machine]) -> Machine:
    """One record that is true of a cluster's nodes, in whatever order they answered."""

    def listed(values: Iterable[str | None]) -> str:
        return " + ".join(sorted({value or "none" for value in values}))

    first = min(machines, key=lambda machine: machine.device)
    missing = tuple(sorted({layers for machine in machines for layers in machine.sandbox_missing}))
    libraries = sorted({name for machine in machines for name in machine.versions})
    compilers = sorted({name for machine in machines for name in machine.compilers})
    return replace(
        first,
        device=listed(machine.device for machine in machines),
        driver=first.driver and listed(machine.driver for machine in machines),
        versions={name: listed(machine.versions.get(name) for machine in machines) for name in libraries},
        compilers={name: listed(machine.compilers.get(name) for machine in machines) for name in compilers},
        sandbox=tuple(layers for layers in first.sandbox if layers not in missing),
        sandbox_missing=missing,
    )
