import re
from pathlib import Path

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings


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
    assert Settings(jobs=4, out="there", gate=True).verdict_digest() == Settings().verdict_digest()
    assert Settings(seed=1).verdict_digest() != Settings().verdict_digest()
    assert Settings(sizes={"a": 1, "b": 2}).verdict_digest() == Settings(sizes={"b": 2, "a": 1}).verdict_digest()
