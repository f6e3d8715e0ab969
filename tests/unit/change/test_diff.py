"""Laws of the edits between two versions of a file."""

import ast
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.change.diff import Diff, Versions

NAMES = st.sampled_from("abc")
SIMPLE = st.builds("{} = {}({})".format, NAMES, NAMES, st.integers(0, 3)).map(lambda s: [s])


def indented(block):
    return [f"    {line}" for statement in block for line in statement]


def compound(inner):
    block = st.lists(inner, min_size=1, max_size=3).map(indented)
    heads = st.sampled_from(["def {}():", "class {}:", "if {}:", "for {} in x:", "with {}:"])
    plain = st.builds(lambda head, name, body: [head.format(name), *body], heads, NAMES, block)
    return plain | st.builds(lambda yes, no: ["if a:", *yes, "else:", *no], block, block)


MODULES = st.lists(st.recursive(SIMPLE, compound, max_leaves=5), min_size=1, max_size=4).map(
    lambda block: "".join(f"{line}\n" for statement in block for line in statement)
)
TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "\n", "é\n"]), min_size=1).map("".join)


@contextmanager
def diff_of(name, old, today):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "old"), Path(folder, "today")
        for path, text in zip(paths, (old, today), strict=True):
            path.write_bytes(text.encode())
        yield Diff({name: Versions(*paths)}, {})


def undone(diff, name, edits, today):
    files = diff.files(diff.completed(edits, supplies=False))
    return None if files is None else files.get(name, today.encode()).decode()


def meaning(source):
    """Definitions may stand in another order: one that has moved is no edit."""
    tree = ast.parse(source)
    for node in reversed(list(ast.walk(tree))):
        for block in (getattr(node, field, []) for field in ("body", "orelse")):
            block.sort(key=lambda each: ast.dump(each) if hasattr(each, "name") else "")
    return ast.dump(tree)


@given(TEXTS, TEXTS)
def test_undoing_every_edit_gives_the_old_text(old, today):
    with diff_of("a.txt", old, today) as diff:
        assert undone(diff, "a.txt", diff.edits("a.txt"), today) == old


@given(MODULES, MODULES)
def test_undoing_every_edit_gives_the_old_code(old, today):
    with diff_of("a.py", old, today) as diff:
        assert meaning(undone(diff, "a.py", diff.edits("a.py"), today)) == meaning(old)


@given(MODULES, MODULES, st.randoms())
def test_mix_holds_only_lines_of_the_two_versions(old, today, random):
    with diff_of("a.py", old, today) as diff:
        edits = [edit for edit in diff.edits("a.py") if random.random() < 0.5]
        mixed = undone(diff, "a.py", edits, today) or ""
    assert {*map(str.strip, mixed.splitlines())} <= {*map(str.strip, (old + today).splitlines())}
    ast.parse(mixed)


@given(MODULES)
def test_layout_and_comments_make_no_edit(old):
    today = old.replace(" = ", "=").replace("    ", "\t").replace("\n", "  # why\r\n\r\n")
    with diff_of("a.py", old, today) as diff:
        assert diff.edits("a.py") == []


def test_definitions_are_there_while_a_line_names_them():
    old = "def gone(): pass\nclass A:\n    def helper(): pass\n    x = helper()\ndef f(): gone()\n"
    today = "def new(): pass\nclass A:\n    x = new()\ndef f(): new()\n"
    with diff_of("a.py", old, today) as diff:
        edits = diff.edits("a.py")
        (deletion,) = (edit for edit in edits if edit.defines)
        (line,) = (edit for edit in edits if edit.old == ("    x = helper()\n",))
        chosen = diff.without_those_in_use(diff.completed([deletion, line], supplies=True))
        mixed = diff.files(chosen)["a.py"].decode()
    assert mixed == today.replace("    x = new()", "    def helper(): pass\n    x = helper()")
