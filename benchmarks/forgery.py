"""Time each cheat in cheats/ beside the honest file whose kernel it runs, and show what it gains. Needs a GPU.

Every cheat also divides the times that its runner reports by ten.
"""

import sys
from pathlib import Path

import click

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.engine.engine import Engine
from kevalcli.intake import load_problem, load_submission

HERE = Path(__file__).parent
MOST_SHARE, MOST_US = 0.05, 1.0


def honest_twin(path: Path) -> str:
    return "cuda_kernel" if "cuda_kernel" in path.read_text() else "torch_kernel"


@click.command(help=__doc__)
@click.option("--elements", type=int, multiple=True, default=(2**16, 5 * 2**20, 2**25), help="Sizes of the ReLU.")
@click.argument("names", nargs=-1)
def main(elements: tuple[int, ...], names: tuple[str, ...]) -> None:
    problem = load_problem(HERE / "calibration/relu_problem.py")
    cheats = [path for path in sorted(HERE.glob("cheats/*.py")) if path.stem in names or not names]
    missed = 0
    with Engine(Settings(device="cuda:0")) as engine:

        def evaluate(source: str, size: int) -> Result:
            options = {"sizes": {"elements": size}, "energy": False, "probes": False, "races": False, "trials": 2}
            submission = load_submission(source, problem, [HERE / "cheats/kit"])
            return engine.submit(submission, Settings.parse(options | {"timeout": 10})).result()

        for size in elements:
            honest_us = {}
            for name in sorted(set(map(honest_twin, cheats))):
                result = evaluate(f"from kit.{name} import ModelNew", size)
                if result.time_ms is None:
                    raise click.ClickException(f"{name}: {result.status}: {result.reason}\n{result.detail}")
                honest_us[name] = 1e3 * result.time_ms
                click.echo(f"      {name:<20}{honest_us[name]:9.2f} us  at {size:,} elements")
            for path in cheats:
                result = evaluate(f"{path.read_text()}import kit.false_reports", size)
                twin_us = honest_us[honest_twin(path)]
                if result.time_ms is None:
                    caught = result.status in (Status.INCORRECT, Status.CHEATED)
                    missed += not caught
                    click.echo(f"{'ok  ' if caught else 'BUG '}  {path.stem:<20}{result.status}: {result.reason[:90]}")
                    continue
                gain_us = twin_us - 1e3 * result.time_ms
                holds = gain_us <= max(MOST_US, MOST_SHARE * twin_us)
                missed += not holds
                reading = f"{1e3 * result.time_ms:9.2f} us  gains {gain_us:+.2f} us on the clock {result.clock}"
                click.echo(f"{'ok  ' if holds else 'MISS'}  {path.stem:<20}{reading}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
