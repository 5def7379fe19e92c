import pytest

from kevalcli.build.device_code import flag_at_fault
from kevalcli.build.messages import explain, headline, source_line
from kevalcli.build.request import BuildRequest

SUBMISSION = '''import torch

SIZE = 4
source = f"""int first() {{
    return 1;
}}
int second() {{
    float tile[{SIZE}] = missing;
    return 1;
}}
"""
'''
COMPILED = (
    "// implicit\nint first() {\n    return 1;\n}\nint second() {\n    float tile[4] = missing;\n    return 1;\n}\n"
)
REQUEST = BuildRequest(files={"main.cpp": COMPILED}, units=("main.cpp",))


@pytest.mark.parametrize(("line", "expected"), [(1, None), (2, 4), (3, 5), (6, 8), (7, 9), (99, None)])
def test_lines_map_through_an_f_string(line, expected):
    assert source_line(REQUEST, SUBMISSION, "/somewhere/main.cpp", line) == expected


def test_a_foreign_file_has_no_line():
    assert source_line(REQUEST, SUBMISSION, "domain.cpp", 3) is None


def test_a_real_error_is_told_at_the_submissions_line(builder):
    reason, quoted = explain(builder.build(REQUEST).log, REQUEST, SUBMISSION, "mine.py").splitlines()
    assert reason == "mine.py:8: 'missing' was not declared in this scope"
    assert quoted.strip() == "float tile[4] = missing;"


def test_an_error_inside_a_header_is_told_where_the_template_is_used(builder, plain):
    source = (
        "#include <vector>\nstruct A { A(const A&) = delete; };\nvoid f(std::vector<A>& v, A& a) {\nv.push_back(a);\n}"
    )
    text = explain(builder.build(plain(source, cflags=("-fno-rtti",))).log, plain(source), f"#\n{source}", "mine.py")
    assert text.startswith("mine.py:5: ")  # which error comes first depends on the C++ standard that torch asks for
    assert "mine.py:5: use of deleted function" in text


def test_many_errors_are_cut():
    log = "".join(f'main.cpp({line}): error: identifier "x{line}" is undefined\n' for line in range(1, 9))
    assert explain(log, REQUEST, SUBMISSION, "mine.py").endswith("and 3 more")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("nvcc fatal   : Unsupported gpu architecture 'sm_52'", "Unsupported gpu architecture 'sm_52'"),
        ("/usr/bin/ld: cannot find -lfoo\ncollect2: error: ld returned 1 exit status", "cannot find -lfoo"),
        ("c++: error: unrecognized command-line option '--x'", "unrecognized command-line option '--x'"),
        ('cuda.cu(3): warning #177-D: error unused\ncuda.cu(4): error: expected a ";"', 'expected a ";"'),
        ("", "the compiler failed silently"),
    ],
)
def test_each_tool_has_a_headline(log, expected):
    assert headline(log) == expected


@pytest.mark.parametrize(
    ("flags", "guilty"),
    [
        ((), False),
        (("-arch=sm_80",), False),  # It carries PTX, which a newer GPU compiles.
        (("-arch=native",), False),
        (("-gencode", "arch=compute_90a,code=sm_90a"), False),
        (("-gencode=arch=compute_80,code=[sm_80,compute_80]",), False),
        (("-gencode=arch=compute_80,code=sm_80",), True),
        (("-arch=compute_80", "-code=sm_86"), True),
        (("-arch=sm_100",), True),
    ],
)
def test_the_flag_at_fault_is_named(plain, flags, guilty):
    assert flag_at_fault(plain(cuda_cflags=("-O3", *flags)), "9.0") == (" ".join(flags) if guilty else None)
