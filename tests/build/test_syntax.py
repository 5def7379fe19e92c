"""A field taken for a function would drop out of a slice and shift its class's layout, so these are pinned."""

import pytest

from kevalcli.build.thin import syntax
from kevalcli.build.thin.mentions import Mention, mentions
from kevalcli.core.cpp import without_comments


@pytest.mark.parametrize(
    ("text", "kind", "name"),
    [
        ("alignas(T) char first[sizeof(T)];", "variable", "first"),
        ("void (*clear)(void*){nullptr};", "variable", "clear"),
        ("std::function<void(int)> callback = make();", "variable", "callback"),
        ("bool flag : 1;", "variable", "flag"),
        ("union U { int a; U() {} } value;", "variable", "value"),
        ("decltype(f(1)) result{};", "variable", "result"),
        ("A(int x) : a{x}, b(x) { g('}'); }", "function", "A"),
        ('[[nodiscard]] const char* f(List l = {}) const { return "};"; }', "function", "f"),
        ("template <int N> enable_if_t<N >= 64, bool> big(int) { return true; }", "function", "big"),
        ("bool operator<(const A& other) const;", "function", "operator"),
        ("explicit operator std::vector<int>() const { return {}; }", "function", "operator"),
        ("template <class T, class N = Null<T>> class pointer final : Base<T> { T* t; };", "class", "pointer"),
        ("typedef void (*Deleter)(void*);", "alias", "Deleter"),
        ("using c10::Half;", "alias", "Half"),
        ("enum Plain { a = 1 << 2, b };", "enum", "Plain"),
    ],
)
def test_a_declaration_is_cut_whole_and_named(text, kind, name):
    first, second = (statement.declaration for statement in syntax.statements(f"{text}\nint next;"))
    assert (first.text, first.kind, first.names[0], second.names) == (text, kind, name, ("next",))


def test_namespaces_nest():
    found = syntax.statements('namespace a::b { extern "C" { int x; } int y; } int z;')
    assert [statement.scopes for statement in found] == [("namespace a::b", 'extern "C"'), ("namespace a::b",), ()]


def test_uses_are_told_apart():
    found = mentions(without_comments('at::sum(x.size(0), index, "y(")  // relu(x)'))
    assert {Mention("sum", "at", True), Mention("size", ".", True), Mention("index", None, False)} <= found
    assert not {"y", "relu"} & {mention.word for mention in found}
