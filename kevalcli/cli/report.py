"""`keval report`."""

from pathlib import Path
from typing import Any

import click

from kevalcli.cli import choosing


@click.command("report")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    help="The file to write.  [report.html]",
)
@click.option("--title", default="Kernel leaderboard", help="The page's heading.  [Kernel leaderboard]")
@click.option(
    "--no-sources", is_flag=True, help="Leave out what submissions wrote or printed, and the workloads' names."
)
@choosing.options
@choosing.min_own_share
def command(output: Path, title: str, no_sources: bool, min_own_share: float, **choices: Any) -> None:
    """Write a leaderboard as one HTML file that works offline.

    \b
    Example:
      keval report results/team-a results/team-b --output leaderboard.html
    """
    from kevalcli.report.html.page import page
    from kevalcli.report.output import PAGE, opened
    from kevalcli.report.units import plural

    field = choosing.field_of(**choices)
    field.require_rows()
    with opened(output, PAGE) as file:
        for piece in page(field, title, with_sources=not no_sources, min_own_share=min_own_share):
            file.write(piece.encode())
    click.echo(f"Wrote {output}: {plural(field.size, 'submission')}", err=True)
