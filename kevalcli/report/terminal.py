"""The one way that text reaches a terminal or a CI log."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from kevalcli.core.result import Outcome
from kevalcli.core.status import Status
from kevalcli.report.rows import is_fragile_pass
from kevalcli.report.text import one_line, plain


def emit(console: Console, lines: Iterable[Text]) -> None:
    """Print finished lines. Nothing is wrapped again, so no line can start with text that was not checked here."""
    segments: list[Segment] = []
    encoding = console.encoding
    for line in lines:
        # GitHub's runner obeys a line that starts with "::", after any indent.
        if line.plain.lstrip().startswith("::"):
            line = Text("\\") + line
        line.rstrip()
        # Rendering takes seconds for a large run, and is only needed for styles.
        parts = Text.assemble(line).render(console, end="\n") if console.color_system else [Segment(f"{line.plain}\n")]
        segments += [
            Segment(text.encode(encoding, "backslashreplace").decode(encoding), style) for text, style, _ in parts
        ]
    console.print(Segments(segments), crop=False, end="")


def paragraph(
    text: str, width: int, style: str = "", *, first: str = "", rest: str = "", max_lines: int | None = None
) -> list[Text]:
    text = one_line(text, 4000)
    if len(first + text) <= width:
        return [Text(first + text, style)] if text else []
    lines = textwrap.wrap(
        text,
        max(width, len(first) + 20),
        initial_indent=first,
        subsequent_indent=rest,
        max_lines=max_lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )
    return [Text(line, style) for line in lines]


def block(text: str, indent: str = "  ") -> list[Text]:
    """Preformatted text, such as a compiler's, whose carets must stay under their columns."""
    return [Text(indent + line.expandtabs()) for line in plain(text).rstrip().split("\n")]


def grid(console: Console, header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Iterator[Text]:
    """A name and its figures on each line. A name that does not fit stays whole, on the line above its figures."""
    table = [[Text(title, "bold") for title in header]]
    table += [[cell if isinstance(cell, Text) else Text(one_line(cell)) for cell in row] for row in rows]
    longest, *widths = (max(cell.cell_len for cell in column) for column in zip(*table, strict=True))
    room = min(longest, max(console.width - sum(width + 2 for width in widths), len(header[0])))
    for name, *cells in table:
        if name.cell_len > room:
            yield from map(Text, chop_cells(name.plain, console.width))
            name = Text()
        line = Text.assemble(name, " " * (room - name.cell_len))
        for cell, width in zip(cells, widths, strict=True):
            line.append(" " * (width + 2 - cell.cell_len)).append(cell)
        yield line


def status_style(result: Outcome) -> str:
    if result.correct:
        return "yellow" if is_fragile_pass(result) else "green"
    if result.status is Status.FRAGILE:
        return "magenta"
    return "cyan" if result.status.machine_fault else "red"
