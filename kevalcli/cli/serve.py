"""`keval serve`."""

import contextlib
import importlib.util
import os
from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options
from kevalcli.cli.options import switch
from kevalcli.core.errors import UsageError


@click.command("serve")
@options.problems
@options.problem
@options.packages
@options.config
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Any other needs KEVAL_TOKEN.  [127.0.0.1]")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), metavar="N", help="0 takes a free one.  [8000]")
@click.option("--queue", default=256, type=click.IntRange(1), metavar="N", help="Unfinished sources at most.  [256]")
@click.option("--max-body-mb", default=8, type=click.IntRange(1), metavar="N", help="The largest request.  [8]")
@click.option("--out", metavar="DIR", type=click.Path(), help="The run folder.  [results-serve]")
@click.option("--entrant", default="service", metavar="NAME", help="Whose rows they are.  [service]")
@options.device
@options.trials
@options.seed
@options.atol
@options.rtol
@options.precision
@options.setting("--timeout", type=float, metavar="S", help="Seconds to run one kernel.")
@options.build_timeout
@options.max_slowdown
@options.jobs
@options.setting("--cpu-slots", type=int, metavar="N", help="Judges that share the cores on the CPU.")
@switch("--no-timing", "Only check.")
@click.option("--time-budget", type=float, metavar="S", help="Budget for each side's timed calls.  [0.5]")
@options.setting("--energy/--no-energy", default=None, help="Measure energy.")
@options.setting("--probes/--no-probes", default=None, help="After a pass, try other inputs and weights.")
@switch("--strict", "A failed probe makes the kernel incorrect, before it is timed.")
@switch("--backward", "Also check and time the gradients.")
@switch("--counters", "Put Nsight Compute's counters in the feedback.")
@switch("--require-own-kernels", "Fail a file whose own kernels do not run.")
@switch("--require-sandbox", "Refuse to run where confinement is incomplete.")
@options.allow_unconfined
@click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: an address, auto or local.")
def command(
    config: Path | None, host: str, port: int, queue: int, max_body_mb: int, entrant: str, **flags: Any
) -> None:
    """Serve rewards to a trainer over HTTP.

    POST /v1/evaluate takes `problem` and `kernel_code`, and /docs describes the rest.
    SIGTERM or Ctrl-C finishes what was accepted, and a second one stops at once.

    \b
    Example:
      keval serve --problems reference_problems/
    """
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise UsageError(
            "`keval serve` needs its extra. Install it with: pip install fastapi uvicorn prometheus-client"
        )

    from kevalcli.engine.engine import Engine
    from kevalcli.engine.workers import private_paths
    from kevalcli.report.text import one_line
    from kevalcli.report.units import plural
    from kevalcli.serve.http.server import listen, serve
    from kevalcli.serve.http.service import Service
    from kevalcli.serve.problems import Problems

    def note(text: str) -> None:
        click.echo(one_line(text), err=True)

    token = os.environ.pop("KEVAL_TOKEN", "").strip()  # no process that keval starts inherits it
    settings = options.settings_from(config, flags, out="results-serve")
    with listen(host, port, token) as listener:
        problems = Problems(settings)
        with (
            Engine(settings, private_paths(settings), note, max_pending=queue) as engine,
            contextlib.closing(Service(engine, problems, entrant)) as service,
        ):
            engine.start()
            address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            note(f"Serving {plural(len(problems.all), 'problem')} on {engine.machine.device} at http://{address}")
            serve(service, listener, token, max_body_mb << 20)
