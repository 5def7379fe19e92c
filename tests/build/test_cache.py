import os

import pytest

from kevalcli.build import cache
from kevalcli.build.folders import work_folder
from kevalcli.build.outcome import BuildOutcome


@pytest.mark.parametrize("empty", [cache.clear, lambda folder: cache.prune(folder, 0)])
def test_only_what_keval_made_is_removed(tmp_path, empty):
    names = ["work/thesis/a.tex", "work/tmpabcd1234/b", "builds/app/record.json", "builds/notes.txt", "pruned"]
    names += [f"builds/{'a' * 64}/record.json", f"toolchains/{'b' * 16}/toolchain.json", "toolchains/gcc/bin/gcc"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    cache.Cache(tmp_path).put(BuildOutcome("1" * 64, "built"), b"library")
    abandoned = tmp_path / "work" / f"keval-{'c' * 32}"
    abandoned.mkdir()
    assert cache.usage(tmp_path).entries == 1

    with work_folder(tmp_path) as in_use:
        empty(tmp_path)
        assert in_use.is_dir()
    assert [(tmp_path / name).stat().st_mtime for name in names] == [0] * len(names)
    assert cache.usage(tmp_path).entries == 0
    assert sorted(path.name for path in (tmp_path / "work").iterdir()) == ["thesis", "tmpabcd1234"]


def test_entries_share_their_lock_files(tmp_path):
    for number in range(5):
        cache.Cache(tmp_path).put_bytes(f"{number:064x}", b"data")
    assert len(list((tmp_path / "locks").iterdir())) <= 1
    assert cache.usage(tmp_path).entries == 5
