"""`keval build`."""

from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options
from kevalcli.core.errors import UsageError


@click.command("build")
@options.paths
@click.option("--arch", metavar="9.0", help="The compute capability to build for.  [the GPU's, or 9.0]")
@options.route
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a file.")
@options.problems
@options.problem
@options.packages
@options.config
@options.jobs
@options.build_timeout
@options.allow_unconfined
def command(paths: tuple[Path, ...], arch: str | None, as_json: bool, config: Path | None, **flags: Any) -> None:
    """Compile submissions into the cache. It needs no GPU.

    \b
    Example:
      keval build submissions/ --arch 9.0
    """
    import json
    import re

    from kevalcli.device.inventory import visible_gpus
    from kevalcli.engine.building import build_all
    from kevalcli.engine.workers import hidden_paths_and_packages
    from kevalcli.intake import discover
    from kevalcli.report.text import one_line

    if arch is not None and not re.fullmatch(r"\d{1,2}\.\da?", arch):
        raise UsageError(f"--arch {arch}: expected a compute capability, such as 8.0 or 9.0")
    settings = options.settings_from(config, flags)
    arch = arch or next((gpu.arch for gpu in visible_gpus()[0]), None)
    found = discover(paths, settings, need_problems=False)
    compiled = 0
    hidden = [*found.paths, *hidden_paths_and_packages(settings)]
    for built in build_all(found.submissions, found.settings, arch, hidden, lambda text: click.echo(text, err=True)):
        compiled += built.compiled
        if as_json:
            click.echo(json.dumps(built._asdict()))
        else:
            how = f"{built.route}, {built.seconds:.1f} s" if built.route else "nothing to build" * built.compiled
            words = (built.submission, "compiled" if built.compiled else "FAILED", how, built.reason)
            click.echo("  ".join(one_line(word, 300) for word in words if word))
    click.echo(f"{compiled} of {len(found.submissions)} compiled.", err=True)
