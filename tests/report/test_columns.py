import re
from pathlib import Path

from kevalcli.core.columns import COLUMNS
from kevalcli.core.status import Status

PAGE = Path(__file__).parents[2] / "docs" / "columns.md"


def described(text):
    return [name for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for name in re.findall(r"`(\w+)`", cell)]


def test_the_docs_describe_each_column_and_status_once():
    columns, statuses = PAGE.read_text().split("## Statuses")
    assert sorted(described(columns)) == sorted(COLUMNS)
    assert described(statuses) == list(Status)
