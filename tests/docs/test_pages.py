"""What the manual names exists: links, commands and flags in its prose, and what its other shell lines need."""

import re

import tomli

from kevalcli.cli.init import STARTER
from tests.cli.lines import split
from tests.docs.pages import EACH_PAGE, PAGES, ROOT, named_files, shell_lines


def anchors(path):
    headings = re.findall(r"^#+ (.+)$", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@EACH_PAGE
def test_links(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page].read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = PAGES[page].parent / target if target else PAGES[page]
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_links_to_each_page():
    readme = PAGES["README"].read_text()
    pages = [path.relative_to(ROOT) for path in PAGES.values() if path.parent.name != "formats"]
    assert [page.stem for page in pages if f"({page}" not in readme] == ["README"]


def test_the_readmes_kernel_is_the_one_that_init_writes():
    ((name, text),) = named_files("README").items()
    assert (STARTER / f"{name}.tmpl").read_text() == text


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", PAGES["architecture"].read_text())
    assert len(paths) > 20
    assert [path for path in paths if not any((folder / path).exists() for folder in (ROOT, ROOT / "kevalcli"))] == []


@EACH_PAGE
def test_commands_in_prose(page):
    for quoted in re.findall(r"`keval\s([^`]+)`", PAGES[page].read_text()):
        command, words = split(quoted.split())
        known = {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, quoted


@EACH_PAGE
def test_make_targets_scripts_and_extras(page):
    text = "\n".join([*shell_lines(page), *re.findall(r"`([^`\n]+)`", PAGES[page].read_text())])
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
    scripts = set(re.findall(r"^python (\S+\.py)", text, re.MULTILINE)) - {"repro.py"}
    assert [script for script in scripts if not (ROOT / script).is_file()] == []
    extras = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for names in re.findall(r'"\.\[([\w,]+)\]"', text) for name in names.split(",")} <= set(extras)
