import json
from pathlib import Path
from textwrap import dedent

import pytest

from kevalcli.intake import discover, load_settings


class Checkout:
    def write(self, name, content):
        """Text is dedented, a list is saved as JSONL and a dict as JSON."""
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        path = Path(name).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, indent=2) if isinstance(content, dict) else dedent(content))
        return path

    def find(self, path, **flags):
        return discover([Path(path)], load_settings(None, flags))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Checkout()
