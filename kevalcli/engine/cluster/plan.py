"""What to ask of Ray: a judge for each GPU or CPU slot, and cores left over for builds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.device.tuning import CORES_FOR_A_GPU
from kevalcli.engine.in_flight import IN_FLIGHT


class Placement(NamedTuple):
    """A judge's place. Ray finds one for a GPU's judge; a CPU slot is a share of one node's cores."""

    node: str = ""
    slot: int = 0


class Plan(NamedTuple):
    gpu: bool
    placements: list[Placement]
    judge_cpus: float
    build_cpus: float
    builders: int


def plan(nodes: Sequence[Mapping[str, Any]], settings: Settings) -> Plan:
    """`nodes` is what `ray.nodes()` returns."""
    if settings.device.startswith("cuda:"):
        raise UsageError(f"--device {settings.device}: Ray chooses the GPUs. Use --device cuda with --ray")
    alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    cpus = {node: resources["CPU"] for node, resources in alive.items() if resources.get("CPU")}
    gpus = {node: int(alive[node]["GPU"]) for node in cpus if alive[node].get("GPU", 0) >= 1}
    if not cpus:
        raise UsageError("no node of the Ray cluster offers a CPU. Start its workers first")
    if settings.device == "cuda" and not gpus:
        raise UsageError("--device cuda: no node of the Ray cluster offers a GPU. Start one, or use --device cpu")
    gpu = bool(gpus) and settings.device != "cpu"
    judges = gpus if gpu else dict.fromkeys(cpus, settings.cpu_slots)
    placements = [
        Placement() if gpu else Placement(node, slot) for node, count in judges.items() for slot in range(count)
    ]
    # Judges hold their CPUs for the whole run, so they take at most half of a node's: builds would wait for ever.
    judge_cpus = _grantable(min(CORES_FOR_A_GPU if gpu else 1, *(cpus[n] / 2 / count for n, count in judges.items())))
    build_cpus = _grantable(min(1, min(cpus.values()) / 2))
    spare = int((sum(cpus.values()) - judge_cpus * len(placements)) / build_cpus)
    return Plan(gpu, placements, judge_cpus, build_cpus, min(settings.jobs or max(1, spare), IN_FLIGHT))


def _grantable(cpus: float) -> float:
    """Ray grants fractions only below 1, and to four places."""
    return math.floor(cpus) if cpus >= 1 else math.floor(cpus * 10_000) / 10_000
