import os
from pathlib import Path

from kevalcli.intake import load_submission
from kevalcli.intake.companions import MAX_FILES


def files(project):
    return {s.entrant: sorted(s.files) for s in project.find("subs").submissions}


def test_a_submission_gets_what_is_named_after_it_or_in_it(project):
    project.write("subs/relu/a.py", "subs/relu/a_b.py")
    project.write("subs/relu/c.py", content="load(sources=[here / 'my kernel.cu'], extra_include_paths=['include'])")
    project.write("subs/relu/my kernel.cu", content='#include "common.cuh"')
    project.write("subs/relu/a.cu", "subs/relu/a/ops.h", "subs/relu/a_b_kernel.cu", "subs/relu/common.cuh")
    project.write("subs/relu/include/deep/x.h", "subs/relu/unused.cu", "subs/relu/a.txt")
    expected = {
        "a": ["a.cu", "a/ops.h"],
        "a_b": ["a_b_kernel.cu"],
        "c": ["common.cuh", "include/deep/x.h", "my kernel.cu"],
    }
    assert files(project) == expected
    for found in project.find("subs").submissions:
        assert load_submission(Path("subs") / found.name, found.problem).files == found.files


def test_naming_another_submissions_file_does_not_get_it(project):
    project.write("subs/relu/alice.py", "subs/relu/alice.cu", "subs/relu/alice/fast.cuh")
    project.write("subs/relu/nested/relu.py", "subs/relu/nested/secret.cu")
    project.write("subs/relu/eve.py", content="['alice.cu', 'alice/fast.cuh', 'nested/secret.cu', 'alice', '*.cu']")
    os.symlink("alice.cu", "subs/relu/eve.cu")
    (eve,) = project.find("subs", entrants="eve").submissions
    assert eve.files == {}
    assert "named after the submission 'alice.py'" in eve.notices[0].text
    assert "is a link" in eve.notices[-1].text


def test_a_submission_alone_in_its_folder_may_compute_its_file_names(project):
    project.write("subs/relu/a.py", content="here.rglob('*.cu')")
    project.write("subs/softmax/b.py", "subs/relu/one.cu", "subs/relu/src/two.cu", "subs/softmax/unrelated.c")
    assert files(project) == {"a": ["one.cu", "src/two.cu"], "b": []}


def test_too_many_files_are_refused(project):
    project.write("subs/relu/a.py", *(f"subs/relu/a/{i}.h" for i in range(MAX_FILES + 1)))
    assert "more than 256 files" in project.find("subs").submissions[0].rejected
