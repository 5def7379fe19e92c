"""The manual's pages, and the examples on them."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
EACH_PAGE = pytest.mark.parametrize("page", PAGES)

_BLOCK = re.compile(r"(?:^`([\w/]+\.(?:py|yaml))`(?:[^\n]|\n(?!\n))*:\n\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.M)


class Block(NamedTuple):
    file: str
    """The path with which the paragraph before it starts, if it does."""
    language: str
    text: str

    def lines(self):
        return [line for line in self.text.replace("\\\n", "").splitlines() if line.strip()]


def all_blocks(page):
    return [Block(*found) for found in _BLOCK.findall(PAGES[page].read_text())]


def blocks(page, language):
    return [block.text for block in all_blocks(page) if block.language == language]


def shell_lines(page):
    return [line for block in all_blocks(page) if block.language == "sh" for line in block.lines()]


def named_files(page):
    return {block.file: block.text for block in all_blocks(page) if block.file}
