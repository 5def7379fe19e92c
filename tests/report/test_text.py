from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kevalcli.report.annotations import annotations
from kevalcli.report.gate import Rules, check
from kevalcli.report.junit import junit
from kevalcli.report.markdown import gate_markdown, results_markdown
from kevalcli.report.text import clip, plain
from tests.report.made_up import HOSTILE, failed

PIECES = [*"`|\\<>&*_[]()#%:,\n\r\t \x00\x1b\x85\ud800\uffffa", "::", "##[", "]]>", "<b>", "```"]
texts = st.lists(st.sampled_from(PIECES)).map("".join) | st.text()
seeded = settings(derandomize=True, deadline=None, database=None)


def row(text):
    return failed(f"{text}/a{text}.py", reason=f"x{text}", detail=text, warnings=(text,), device=text)


@seeded
@given(texts)
@example(HOSTILE)
def test_junit_stays_well_formed(text):
    root = ElementTree.fromstring(junit(check([row(text)], Rules())).encode())
    assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure", "system-out"]


@seeded
@given(texts)
@example(HOSTILE)
def test_markdown_keeps_it_in_code_spans_of_one_row(text):
    checks = check([row(text)], Rules())
    for document, columns in ((results_markdown([row(text)], text), 8), (gate_markdown(checks, text, [text]), 9)):
        tokens = MarkdownIt("commonmark").enable("table").parse(document)
        assert sum(token.type == "td_open" for token in tokens) == columns
        last_cell = [token for token in tokens if token.type == "inline"][-1]
        assert [child.type for child in last_cell.children] == ["code_inline"]
        inline = {child.type for token in tokens for child in token.children or ()}
        assert inline <= {"text", "code_inline", "strong_open", "strong_close"}
        assert not {"html_block", "fence"} & {token.type for token in tokens}


@seeded
@given(texts)
@example(HOSTILE)
def test_an_annotation_is_one_command(text):
    (line,) = annotations(check([row(text)], Rules()))
    assert len(line.splitlines()) == 1 and "##[" not in line
    _, head, message = line.split("::", 2)
    assert head.startswith("error title=") and "," not in head
    assert message.startswith("incorrect: x")


def test_controls_are_spelled_out_and_colours_dropped():
    assert plain("\x1b[01;31m\x1b[Kerror\x1b[m\r\n\tbell\x07 \x1b[2J é") == "error\n\tbell\\x07 \\x1b[2J é"


def test_a_long_text_keeps_both_ends():
    assert clip("ab" + "x" * 100 + "yz", 4) == "ab\n[100 characters left out]\nyz"
    assert clip("abcd", 4) == "abcd"
