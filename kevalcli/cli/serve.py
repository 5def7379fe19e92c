"""`keval serve`."""

import contextlib
import importlib.util
import os
from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options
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
@options.setting("--timeout", type=float, metavar="S", help="Seconds to run one kernel.")
@options.judging
@options.ray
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
    from kevalcli.engine.workers import hidden_paths_and_packages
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
            Engine(settings, hidden_paths_and_packages(settings), note, max_pending=queue) as engine,
            contextlib.closing(Service(engine, problems, entrant)) as service,
        ):
            engine.start()
            address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            note(f"Serving {plural(len(problems.all), 'problem')} on {engine.machine.device} at http://{address}")
            serve(service, listener, token, max_body_mb << 20)
