"""`keval cache`."""

import click

from kevalcli.core.errors import KevalError


@click.group("cache", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Warm, size and prune the build cache. KEVAL_CACHE_DIR moves it.

    \b
    Example:
      keval cache warm
    """
    if context.invoked_subcommand is None:
        context.invoke(size)


@command.command()
def size() -> None:
    """Say where the cache is and how large.

    \b
    Example:
      keval cache size
    """
    from kevalcli.build import cache
    from kevalcli.core.paths import cache_dir

    usage = cache.usage(cache_dir())
    builds = f"{usage.entries:,} builds, {_mb(usage.entry_bytes)} of at most {_mb(cache.limit_bytes())}"
    click.echo(f"{cache_dir()}: {builds}; {_mb(usage.prepared_bytes)} prepared for the thin route")


@command.command()
def warm() -> None:
    """Do the one-time preparation now, as in an image build.

    \b
    Example:
      keval cache warm
    """
    from kevalcli.build.builder import Builder
    from kevalcli.build.toolchain import Unavailable
    from kevalcli.core.paths import cache_dir

    try:
        Builder(cache_dir(), arch=None, progress=lambda text: click.echo(text, err=True)).warm()
    except Unavailable as error:
        raise KevalError(str(error)) from error
    click.echo(f"{cache_dir()} is warm.")


@command.command()
@click.option("--max-gb", type=click.FloatRange(min=0, max=1e6), metavar="GB", help="The size to keep.  [its limit]")
def prune(max_gb: float | None) -> None:
    """Remove the builds that were used least recently.

    \b
    Example:
      keval cache prune --max-gb 1
    """
    from kevalcli.build import cache
    from kevalcli.core.paths import cache_dir

    click.echo(f"Freed {_mb(cache.prune(cache_dir(), None if max_gb is None else int(max_gb * 1e9)))}.")


@command.command()
def clear() -> None:
    """Remove all builds and what was prepared.

    \b
    Example:
      keval cache clear
    """
    from kevalcli.build import cache
    from kevalcli.core.paths import cache_dir

    click.echo(f"Freed {_mb(cache.clear(cache_dir()))}.")


def _mb(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
