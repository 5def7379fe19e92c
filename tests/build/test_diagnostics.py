import pytest

from kevalcli.build.diagnostics import ErrorCode, errors
from kevalcli.build.request import BuildRequest

CODES = {
    "undeclared": ("int f() { return stride; }", ErrorCode.UNDECLARED, "stride"),
    "no_member": ("struct A {}; int f(A a) { return a.size; }", ErrorCode.NO_MEMBER, "size"),
    "not_in_a_namespace": ("namespace n {} int f() { return n::size; }", ErrorCode.NO_MEMBER, "size"),
    "punctuation": ("void f(int* x) { x[0] = 1 x[1] = 2; }", ErrorCode.PUNCTUATION, ""),
    "conversion": ("void g(int*); void f(float* x) { g(x); }", ErrorCode.CONVERSION, ""),
    "incomplete": ("struct A; int size = sizeof(A);", ErrorCode.INCOMPLETE_TYPE, ""),
    "no_header": ("#include <absent.h>", ErrorCode.NO_HEADER, "absent.h"),
}


@pytest.mark.parametrize("unit", ["main.cpp", pytest.param("cuda.cu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CODES)
def test_both_compilers_errors_get_their_code(builder, has_cuda, case, unit):
    source, code, name = CODES[case]
    if (cuda := unit.endswith(".cu")) and not has_cuda:
        pytest.skip("needs nvcc")
    first = errors(builder.build(BuildRequest(files={unit: source}, units=(unit,), cuda=cuda)).log)[0]
    assert (code in first.codes, first.name, first.line) == (True, name, 1), first


def test_the_types_that_nvcc_lists_below_an_error_count_too():
    log = 'cuda.cu(3): error: no instance of function "f" matches the argument list\n    argument types are: ({}, int)'
    assert errors(log.format("{...}"))[0].codes == {ErrorCode.LOOK_UP}
    assert not errors(log.format("int"))[0].codes


def test_a_function_in_two_sources_is_an_error_of_the_linkers_that_recurs(builder):
    files = dict.fromkeys(("a.cpp", "b.cpp"), "int twice() { return 2; }")
    outcome = builder.build(BuildRequest(files=files, units=tuple(files)))
    (error,) = errors(outcome.log)
    assert (outcome.route, error.codes, error.recurs) == ("thin", {ErrorCode.DEFINED_TWICE}, True)


@pytest.mark.parametrize(
    ("line", "recurs"),
    [
        ("ptxas error   : Entry function 'k' uses too much shared data (0x40000 bytes, 0xc000 max)", True),
        ("ptxas /tmp/cuda.ptx, line 30; error   : Unknown modifier '.x'", True),
        ("ptxas fatal   : Memory allocation failure", False),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", False),
        ("cuda.cu(7): catastrophic error: out of memory", False),
    ],
)
def test_only_what_the_source_causes_is_known_to_recur(line, recurs):
    assert [error.recurs for error in errors(line)] == [recurs]
