import ast
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kevalcli.core.sources import Problem
from kevalcli.intake import inspect_source, load_submission

PROBLEM = Problem(name="relu", source="")
CODE = 'class ModelNew:\n    name = "café"\n'


def from_bytes(folder, data):
    (folder / "a.py").write_bytes(data)
    return load_submission(Path(folder / "a.py"), PROBLEM)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, newline):
    loaded = from_bytes(tmp_path, CODE.replace("\n", newline).encode(encoding))
    assert (loaded.source, loaded.notices, loaded.rejected) == (CODE, (), "")


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("# -*- coding: latin-1 -*-\n", "latin-1"),
        ("#!/usr/bin/env python\r\n# coding=cp850\r\n", "cp850"),
    ],
)
def test_declared_text_means_the_same_once_it_is_saved_as_utf8(tmp_path, header, encoding):
    loaded = from_bytes(tmp_path, (header + CODE).encode(encoding))
    assert ast.parse(loaded.source.encode()).body[0].body[0].value.value == "café"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CODE.encode("cp1252"), "Save it as UTF-8"),
        (f"\n\n{CODE}".encode("cp1252"), "not UTF-8 text at line 4"),
        (CODE.encode("utf-16"), "Save it as UTF-8"),
        ("x = 1".encode("utf-16-le"), "UTF-16"),
        (b"# coding: klingon\n", "unknown encoding: klingon"),
        (b"# coding: zlib\n", "not ZLIB text"),
        (b"# coding: punycode\n", "declares punycode"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(tmp_path, data, cause):
    assert cause in from_bytes(tmp_path, data).rejected


@pytest.mark.parametrize(
    "reply",
    [
        f"Here it is:\n\n```python\n{CODE}```\n\nIt's fast.",
        f"Here it is: ```python\n{CODE}```",
        f"~~~py\n{CODE}~~~",
        f"```python\n{CODE}",
        f"{CODE}```\nThat's all.",
        f"```\n{CODE.rstrip()}```",
        f"<think>\nLet's see.\n</think>\n{CODE}",
        f"<think>\nLet's see.</think>{CODE}",
        f"<think>\n```python\n{CODE}```\n</think>\nSee above.",
        "1. Save this:\n   ```python\n" + "".join(f"   {line}\n" for line in CODE.splitlines()) + "   ```",
        f"A draft:\n```python\nclass ModelNew:\n    slow = 1\n```\nBetter:\n```python\n{CODE}```",
        f"```cpp\nint main() {{}}\n```\n```python\n{CODE}```\nUse it:\n```python\nprint(ModelNew())\n```",
        f"```python\n{CODE}```\nUse it:\n```python\nfrom mine import ModelNew\nModelNew()\n```",
        f"```python\n{CODE}```\nOr, cut off:\n```python\nclass ModelNew:\n    name = (",
    ],
)
def test_the_code_of_a_reply_stays_on_its_lines(reply):
    loaded = load_submission(reply, PROBLEM)
    assert loaded.source.strip() == CODE.strip()
    assert loaded.source.count("\n") == reply.count("\n")
    assert "café" in reply.split("\n")[loaded.source.split("\n").index('    name = "café"')]
    assert "fences" in loaded.notices[0].text


@pytest.mark.parametrize(
    "code",
    [
        f"import math\n{CODE}PI = math.pi",
        "class ModelNew: pass",
        f"FORM = '<answer>a</answer>'  # or <code>a</code>\n{CODE}END = 'Say: <code>'",
        f'"""Say\n<answer>a</answer>\n"""\n{CODE}FORM = """\n<code>```python\n``` </code>\n"""',
    ],
    ids=["plain", "one line", "tags in strings", "tags in long strings"],
)
@pytest.mark.parametrize(
    "reply",
    [
        "<answer>\n```python\n{}\n```</answer>",
        "<answer>```python\n{}\n```</answer>",
        "<answer>\n```python\n{}\n``` </answer>",
        "<answer>\n```python\n{}```</answer>\nDone",
        "<answer>{}</answer>",
        "<code>{}</code>",
        "<answer>{}</answer> That's all: its error is < 1e-6.",
        "<answer><code>{}</code></answer>Done.\nRun it.",
        "<answer>\n```python\n{}```</answer> Done",
        "```python\nclass ModelNew: draft\n```\nBetter:\n<code>{}</code>, as `ModelNew` shows.",
        "Here's mine: <answer> <code>{}</code></answer>\nDone",
        "<think>\nclass ModelNew: draft\n</think><answer>{}</answer>",
        "```python\nclass ModelNew: draft\n```\nBetter:\n<code>{}\n</code> That's all.",
    ],
)
def test_tags_may_share_a_line_with_a_fence_or_with_code(reply, code):
    before, after = ("\n" * part.count("\n") for part in reply.split("{}"))
    assert load_submission(reply.format(code), PROBLEM).source == before + code + after


def test_prose_may_follow_a_closing_tag_that_nothing_opened():
    assert load_submission(f"{CODE.rstrip()}</answer> It is fast.", PROBLEM).source == CODE.rstrip()


@pytest.mark.parametrize("line", ["END = '</answer> or so'", "n = 1  # <code>n</code> counts"])
def test_words_after_a_tag_within_the_code_are_kept(line):
    code = f"{CODE}{line}\nlast = 1"
    assert load_submission(f"```python\n{code}", PROBLEM).source == f"\n{code}"


def test_a_reply_may_import_its_entry():
    code = "from mylib import Fast as ModelNew"
    reply = f"```python\n{code}\n```\nThen:\n```python\nprint(ModelNew(), 'is ready to be called on a batch')\n```"
    assert load_submission(reply, PROBLEM).source.strip() == code


@pytest.mark.parametrize("end", ["<|im_end|>", " </s>\n", "<|eot_id|>\n<pad><pad>", "<\uff5cend\u2581of\uff5c>"])
@pytest.mark.parametrize("reply", ["```python\n{}\n```", "```python\n{}```", "<answer>\n{}\n</answer>", "{}"])
def test_an_end_token_is_removed_but_not_from_the_code(reply, end):
    code = f"{CODE}STOP = '<|im_end|>'"
    loaded = load_submission(reply.format(code) + end, PROBLEM)
    assert loaded.source.strip() == code and "end token" in loaded.notices[0].text


def test_earlier_blocks_are_kept_where_the_last_needs_them():
    blocks = ["import math", "unused = 1 / 0", "SCALE = math.pi", "class ModelNew:\n    scale = SCALE"]
    source = load_submission("".join(f"Next:\n```python\n{block}\n```\n" for block in blocks), PROBLEM).source
    assert [line for line in source.split("\n") if line] == "\n".join(blocks).replace(blocks[1] + "\n", "").split("\n")


def test_a_fence_in_a_docstring_is_not_a_fence():
    code = f'"""Use:\n```python\nModelNew()\n```\n"""\n{CODE}'
    loaded = load_submission(code, PROBLEM)
    assert (loaded.source, loaded.notices) == (code, ())
    assert load_submission(f"Look:\n```python\n{code}```", PROBLEM).source.strip() == code.strip()


def test_a_syntax_error_in_a_reply_has_the_files_line_number():
    loaded = load_submission("It's here:\n\n```python\nclass ModelNew:\n    x = = 1\n```", PROBLEM)
    assert not loaded.rejected and "at line 5" in inspect_source(loaded).syntax_error


def test_a_draft_in_the_reasoning_does_not_stand_in_for_a_broken_answer():
    reply = f"<think>\n```python\n{CODE}```\n</think>\n```python\nclass ModelNew:\n    x = = 1\n```"
    assert "at line 9" in inspect_source(load_submission(reply, PROBLEM)).syntax_error


@pytest.mark.parametrize("text", [CODE.replace(" ", "\xa0"), "".join(f"  {line}\n" for line in CODE.splitlines())])
def test_pasted_code_is_mended_with_a_warning(text):
    loaded = load_submission(text, PROBLEM)
    assert loaded.source == CODE and len(loaded.notices) == 1


@pytest.mark.parametrize("text", ["", "a\0", "'\ud800'", "é" * 600_000], ids=["empty", "nul", "surrogate", "large"])
def test_text_meets_the_limits_of_a_file(text):
    assert load_submission(text, PROBLEM).rejected.startswith("the source is")


pieces = [
    "```",
    "```python",
    "~~~",
    "</think>",
    "<answer>",
    "</answer>",
    "\n",
    "\n",
    "\n",
    " ",
    "x = 1",
    "class ModelNew: y",
    '"""',
    "\xa0",
    "(",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(pieces), min_size=1, max_size=25).map("".join).filter(str.strip))
def test_cleaning_never_moves_or_invents_a_line(text):
    source = load_submission(text, PROBLEM).source
    for before, after in zip(text.split("\n"), source.split("\n"), strict=True):
        assert after.replace("\xa0", " ") in before.replace("\xa0", " ")
