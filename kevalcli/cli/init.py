"""`keval init`."""

import os
import shlex
from pathlib import Path

import click

from kevalcli.core.errors import KevalError, UsageError

STARTER = Path(__file__).with_name("starter")


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write a small project to start from.

    DIR, by default the current folder, gets three problems, right and wrong submissions, a package of Triton
    kernels and a config. If any of those files exists, nothing is written.

    \b
    Example:
      keval init my-kernels
      cd my-kernels
      keval eval submissions/ --config keval.yaml
    """
    templates = {folder / path.relative_to(STARTER).with_suffix(""): path for path in sorted(STARTER.rglob("*.tmpl"))}
    for target in templates:
        _check_free(target)
    for target, template in templates.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                file.write(template.read_bytes())
        except OSError as error:
            raise KevalError(f"cannot write {target}: {error.strerror}") from None
        click.echo(f"wrote {click.format_filename(target)}")
    click.echo("\nNext:")
    if not folder.samefile("."):
        click.echo(f"  cd {shlex.quote(click.format_filename(folder))}")
    click.echo("  keval eval submissions/ --config keval.yaml")


def _check_free(target: Path) -> None:
    advice = "Nothing was written. Give a new folder, such as `keval init my-kernels`."
    if os.path.lexists(target):
        raise UsageError(f"{target} already exists. {advice}")
    for parent in target.parents:
        if os.path.lexists(parent) and not os.path.isdir(parent):
            raise UsageError(f"{parent} is not a folder. {advice}")
