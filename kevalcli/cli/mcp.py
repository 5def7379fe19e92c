"""`keval mcp`."""

import contextlib
import importlib.util
import signal
from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options
from kevalcli.core.errors import UsageError

_TIMEOUT_S = 60.0
"""Agents give up on a call after about 100 s, and should hear of a hang before that."""


@click.command("mcp")
@click.option("--problem", metavar="FILE", type=click.Path(), help="The problem that the agent works on.")
@click.option("--problems", metavar="DIR", type=click.Path(), help="A folder of problems, from which it chooses.")
@options.packages
@options.config
@click.option("--out", metavar="DIR", type=click.Path(), help="Where submit_kernel saves.  [results-mcp]")
@click.option("--entrant", default="agent", metavar="NAME", help="Whose rows they are.  [agent]")
@click.option("--timeout", type=float, metavar="S", help="Seconds to run one kernel.  [60]")
@options.judging
def command(config: Path | None, entrant: str, **flags: Any) -> None:
    """Serve the tools for an agent that writes kernels.

    It speaks MCP on standard input and output, so the agent's client starts it.

    \b
    Examples:
      keval mcp --problem reference_problems/softmax.py
      keval mcp --problems reference_problems/
    """
    from kevalcli.serve.problems import Problems

    if importlib.util.find_spec("mcp") is None:
        raise UsageError("`keval mcp` needs the MCP SDK. Install it with: pip install 'mcp>=2.3,<3'")
    settings = options.settings_from(config, flags, timeout=_TIMEOUT_S, out="results-mcp", problems="")
    if settings.problem is None and not settings.problems:
        raise UsageError("name what the agent works on: keval mcp --problem FILE, or --problems DIR")
    problems = Problems(settings)

    from kevalcli.serve.mcp.tools import Tools

    with contextlib.closing(Tools(problems, settings, entrant, lambda text: click.echo(text, err=True))) as tools:
        from kevalcli.serve.mcp.server import serve  # the SDK takes a second to import, in which the judges start

        # The SDK reads its input in a thread that no exception interrupts. keval's processes end with this one.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        serve(tools, problems.all[0].name if settings.problem else None)
