import re
from pathlib import Path

import pytest
import yaml

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import NAMES, PROBLEM_NAMES, Settings

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"trails": 3}, "unknown setting 'trails'. Did you mean 'trials'?"),
        ({"trials": 0}, "trials cannot be 0"),
        ({"trials": True}, "trials cannot be True"),
        ({"atol": "nan"}, "atol cannot be 'nan'"),
        ({"precision": "fp8"}, "expected one of"),
        ({"device": "gpu"}, "cuda:0,1"),
        ({"shard": "0/4"}, "I from 1"),
        ({"per_problem": {"relu": {"jobs": 2}}}, "problem 'relu': jobs applies to the whole run"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Settings.parse(values)


def test_a_problem_has_its_own_values():
    settings = Settings.parse({"trials": 2, "out": Path("there"), "per_problem": {"relu": {"atol": "1e-3"}}})
    assert (settings.for_problem("relu").atol, settings.for_problem("relu").trials) == (1e-3, 2)
    assert (settings.for_problem("other").atol, settings.out) == (None, "there")


def test_the_fingerprint_follows_only_what_can_change_a_row():
    assert Settings(jobs=4, out="there", gate=True).fingerprint() == Settings().fingerprint()
    assert Settings(seed=1).fingerprint() != Settings().fingerprint()
    assert Settings(sizes={"a": 1, "b": 2}).fingerprint() == Settings(sizes={"b": 2, "a": 1}).fingerprint()


def documented(text):
    return re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", text, re.MULTILINE)


def test_the_manual_lists_each_setting_once_with_its_default():
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert sorted(name for name, _ in documented(text)) == sorted(NAMES)
    assert Settings.parse({name: yaml.safe_load(default) for name, default in documented(text)}) == Settings()
    assert {name for name, _ in documented(text.partition("## The run as a whole")[0])} == set(PROBLEM_NAMES)
