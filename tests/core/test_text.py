import pytest

from kevalcli.core.text import told_apart


@pytest.mark.parametrize(
    ("names", "unique"),
    [
        (["a", "b", "a", "a"], ["a", "b", "a #2", "a #3"]),
        (["a", "a", "a #2"], ["a", "a #3", "a #2"]),
        (["a #2", "a", "a #2", "a"], ["a #2", "a", "a #2 #2", "a #3"]),
    ],
)
def test_a_number_never_makes_a_name_that_is_taken(names, unique):
    assert told_apart(names) == unique
