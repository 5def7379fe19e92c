import functools

import pytest

from kevalcli.device.inventory import describe, find_slots
from tests.docs.project import FILES, write
from tests.docs.reader import Reader, environment

FROM_NOTHING = {"README", "tutorial", "ci", "competition"}
"""The pages that give a reader every file that their commands need."""


@pytest.fixture(scope="session")
def env(tmp_path_factory, cache_dir):
    return environment(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def follow(tmp_path_factory, env):
    """Follow a page, once, in a folder of its own. Returns the reader who did."""

    @functools.cache
    def follow(page):
        if page == "competition" and describe(find_slots("cpu")).sandbox_missing:
            pytest.skip("needs the whole sandbox")
        folder = tmp_path_factory.mktemp(page)
        write(folder, {} if page in FROM_NOTHING else FILES)
        return Reader(folder, env).follow(page)

    return follow
