"""The generated reference is current, and says what the code does."""

import re

import pytest
import yaml

import kevalcli
from kevalcli.core.columns import COLUMNS
from kevalcli.core.notices import Code
from kevalcli.core.settings import NAMES, PROBLEM_NAMES, Settings
from kevalcli.core.status import FailureKind, Status
from tests.docs.pages import PAGES
from tools import reference


def test_the_generated_files_are_current():
    stale = [path.name for path, text in reference.current_texts().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_each_setting_is_listed_once_with_its_default():
    def listed(text):
        return re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", text, re.MULTILINE)

    text = PAGES["settings"].read_text()
    assert sorted(name for name, _ in listed(text)) == sorted(NAMES)
    assert Settings.parse({name: yaml.safe_load(default) for name, default in listed(text)}) == Settings()
    assert {name for name, _ in listed(text.partition("## For the whole run")[0])} == set(PROBLEM_NAMES)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("columns", [*COLUMNS, *Status, *filter(None, FailureKind)]),
        ("notices", list(Code)),
        ("python", sorted(set(kevalcli.__all__) - {"__version__"})),
    ],
)
def test_each_name_can_be_looked_up(page, names):
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGES[page].read_text())] == []
