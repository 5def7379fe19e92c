"""`keval new`."""

import shlex
from pathlib import Path

import click

from kevalcli.cli import options
from kevalcli.core.errors import KevalError, UsageError

_PROBLEMS = "reference_problems"


@click.command("new")
@click.argument("problem")
@click.option("--backend", type=click.Choice(["triton", "cuda"]), default="triton", help="Its language.  [triton]")
@click.option("--backward", is_flag=True, help="Give the kernel a backward pass too.")
@options.problems
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [submissions/PROBLEM/BACKEND.py]",
)
def command(problem: str, backend: str, backward: bool, problems: str | None, output: Path | None) -> None:
    """Write a submission to start from.

    It has the problem's signature and layers and one small kernel, and it passes. PROBLEM is a problem's name, its
    file, or an id such as L1/19. A file that exists is never replaced.

    \b
    Example:
      keval new softmax --backend cuda
    """
    from kevalcli.authoring.skeleton import skeleton
    from kevalcli.intake import load_problem, load_problems
    from kevalcli.intake.naming import parse_ids
    from kevalcli.intake.problems import Catalogue

    if problem.endswith(".py"):
        chosen = load_problem(Path(problem))
    else:
        folder = Path(problems or _PROBLEMS)
        if not folder.exists():
            raise UsageError(f"there is no folder {folder}. Give the problem's file, or its folder with --problems.")
        catalogue = Catalogue(load_problems([folder]), str(folder))
        ids = parse_ids(problem)
        by_id = catalogue.numbered(ids.level, ids.numbers.start) if ids and len(ids.numbers) == 1 else None
        found = catalogue.named(problem) or by_id
        if not found or not found.problem:
            raise UsageError(
                found.why_not if found else f"{folder} has no problem {problem!r}.{catalogue.hint(problem)}"
            )
        chosen = found.problem

    target = output or Path("submissions", Path(chosen.name).name, f"{backend}.py")
    text = skeleton(chosen, backend, backward)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise UsageError(f"{error.filename} already exists. Name another file with --output.") from None
    except OSError as error:
        raise KevalError(f"cannot write {target}: {error.strerror}") from None

    words = ["keval", "eval", click.format_filename(target)]
    if problems and not (chosen.benchmark or str(chosen.path).endswith(".py")):  # it is a row of a table
        words += ["--problems", problems]
    elif output or problems or problem.endswith(".py"):
        words += ["--problem", problem if problem.endswith(".py") else str(chosen.path)]
    click.echo(f"wrote {words[2]}\n\nNext:\n  {shlex.join(words + ['--backward'] * backward)}")
