"""`keval audit`."""

from pathlib import Path
from typing import Any

import click

from kevalcli.cli import options


@click.command("audit")
@click.argument("paths", nargs=-1, required=True, metavar="PROBLEM...", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a problem.")
@options.config
@options.device
@options.atol
@options.rtol
@options.precision
def command(paths: tuple[Path, ...], as_json: bool, config: Path | None, **flags: Any) -> None:
    """Say what a pass on each problem would prove. PROBLEM is a file or a folder.

    It finds outputs that zeros or a constant match, and references that are random, stateful, not finite, or
    further from exact than the tolerance.

    \b
    Example:
      keval audit reference_problems/
    """
    import msgspec

    from kevalcli.engine.auditing import audit_all
    from kevalcli.intake import load_problems
    from kevalcli.report.text import one_line

    settings = options.settings_from(config, flags)
    problems, weak, broken = load_problems(paths), 0, 0
    width = max(len(one_line(problem.name)) for problem in problems)
    for problem, audited in audit_all(problems, settings):
        weak, broken = weak + bool(audited.weaknesses), broken + bool(audited.error)
        if as_json:
            record = {"problem": problem.name, "level": problem.level, "weaknesses": audited.weaknesses}
            click.echo(msgspec.json.encode(record | {"error": audited.error}))
            continue
        lines = [f"{one.kind}: {one.text}" for one in audited.weaknesses]
        for line in lines or [f"problem_error: {audited.error}" if audited.error else "no weakness"]:
            click.echo(f"{one_line(problem.name):<{width}}  {one_line(line)}")
    click.echo(f"{len(problems)} audited: {weak} with weaknesses, {broken} that could not run.", err=True)
