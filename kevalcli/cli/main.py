"""The command group, and the exit codes."""

import gc
import importlib
import signal
from typing import Any

import click

from kevalcli.core.errors import KevalError
from kevalcli.core.version import __version__

_COMMANDS = (
    *("init", "new", "eval", "show", "repro", "build", "audit"),
    *("score", "gate", "compare", "export", "report", "merge"),
    *("mcp", "serve", "doctor", "cache"),
)
_INTERRUPTED = 130
_GC_OBJECTS = 20_000
"""At Python's default, the collector walks a large run's rows so often that it takes a sixth of a command's time."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"kevalcli.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click suggests only among commands that are already imported."""
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            import difflib

            for nearest in difflib.get_close_matches(args[0], _COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        gc.set_threshold(_GC_OBJECTS)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except (KevalError, OSError) as error:
            from kevalcli.report.text import plain

            click.echo(f"Error: {plain(str(error))}", err=True)
            ctx.exit(getattr(error, "exit_code", KevalError.exit_code))
        except Exception:  # Python's own exit code, 1, would read as a failed gate
            import traceback

            traceback.print_exc()
            ctx.exit(KevalError.exit_code)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="keval")
def main() -> None:
    """Build, check and measure GPU kernel submissions.

    \b
    Example:
      keval init my-kernels && cd my-kernels
      keval eval submissions/ --config keval.yaml

    \b
    Exit codes: 0 finished, whatever the verdicts; 1 a gate failed; 2 wrong usage;
    3 keval or the machine failed; 130 interrupted.
    """
