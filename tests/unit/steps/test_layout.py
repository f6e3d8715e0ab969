"""Statements as they are written out."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.steps.layout import lines_of

literals = st.recursive(
    st.text() | st.binary() | st.integers() | st.text("a\\\n'\"", min_size=40),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@given(literals, literals)
def test_layout_never_changes_what_code_means(one, other):
    tree = ast.parse(
        f"if a:\n x = f({one!r}, k={other!r})[0].g(y for y in {one!r})\n assert x == h({other!r})"
    )
    text = "\n".join(line for _, line in lines_of(tree.body[0]))
    assert ast.dump(ast.parse(text)) == ast.dump(tree)


def test_nested_calls_share_the_lines_of_their_last_brackets():
    (statement,) = ast.parse(f"x = set(map(f, {list(range(30))}))").body
    lines = [line for _, line in lines_of(statement)]
    assert (lines[0], lines[-1]) == ("x = set(map(f, [", "]))")
    assert ast.dump(ast.parse("\n".join(lines)).body[0]) == ast.dump(statement)
