"""Help, the version, shell completion, and mistyped commands."""

import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from kevalcli import __version__
from kevalcli.cli.main import main
from tests.cli.lines import calls, commands, parse

EACH_COMMAND = pytest.mark.parametrize("path", commands(), ids=lambda path: " ".join(path) or "keval")


def keval(*words, **env):
    return CliRunner().invoke(main, words, prog_name="keval", env=env)


@EACH_COMMAND
def test_help_has_an_example_that_keval_accepts(path):
    examples = [
        call
        for line in keval(*path, "--help").output.partition("Example")[2].splitlines()
        if line.startswith("    keval ")
        for call in calls(line)
    ]
    assert any(tuple(call[: len(path)]) == path for call in examples)
    for call in examples:
        parse(call)


@EACH_COMMAND
def test_help_explains_each_flag_and_cuts_no_summary_short(path):
    assert [o.name for o in commands()[path].params if isinstance(o, click.Option) and not o.help] == []
    assert "..." not in keval(*path, "--help").output.partition("\nCommands:")[2]


def test_help_imports_no_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kevalcli", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"torch", "numpy", "pyarrow", "rich"}


def test_version():
    assert keval("--version").output == f"keval, version {__version__}\n"


@pytest.mark.parametrize(("typed", "hint"), [("evl", "eval"), ("evaluate", "eval"), ("scores", "score"), ("xyz", None)])
def test_a_mistyped_command_gets_the_nearest(typed, hint):
    done = keval(typed)
    assert done.exit_code == 2
    assert done.output.endswith(f"No such command '{typed}'." + (f" Did you mean '{hint}'?\n" if hint else "\n"))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("e", ["plain,eval", "plain,export"]),
        ("cache p", ["plain,prune"]),
        ("eval --no-t", ["plain,--no-timing"]),
        ("eval --device c", ["plain,cpu", "plain,cuda"]),
        ("eval subm", ["file,subm"]),
        ("export results --format j", ["plain,json", "plain,junit"]),
        ("gate results --margin 3 --baseline ", ["file,"]),
    ],
)
def test_completion(typed, offered):
    position = str(typed.count(" ") + 1)
    done = keval(_KEVAL_COMPLETE="bash_complete", COMP_WORDS=f"keval {typed}", COMP_CWORD=position)
    assert done.output.split() == offered
