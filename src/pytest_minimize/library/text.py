"""A draft as the text of a script: to be tried, or to be read."""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .draft import FUTURE, Draft, Recording, last_block
from .literals import imported, literal
from .operations import is_a_variable, names_in
from .outcomes import FAR, TOLERANCE, Outcome, difference

NOTE = "__note__"  # a script that is being tried calls this before and after its last statement
_COMMENT = "__comment__"


class Check(NamedTuple):
    """What a finished script asserts."""

    today: Outcome
    old: Outcome
    comment: str


def to_be_tried(draft: Draft, recording: Recording) -> str:
    block = last_block(tree := draft.tree())
    code = ast.unparse(last := block.pop())
    noted = f"{NOTE}({code})" if isinstance(last, ast.Expr) else code
    block += ast.parse(f"{NOTE}()\n{noted}").body
    return "\n".join(_with_imports(ast.unparse(tree), recording, []))


def finished(
    draft: Draft, recording: Recording, check: Check | None, ending: str, *, has_files: bool
) -> str:
    """The `ending` runs whatever happens."""
    block = last_block(tree := draft.tree())
    last = ast.unparse(block.pop())
    closing = ast.parse(f"{_checked(last, check)}\n{_COMMENT}" if check else last).body
    block += [ast.Try(closing, [], [], ast.parse(ending).body)] if ending else closing
    if has_files:
        start = ast.unparse(tree.body[0]) == FUTURE
        own_folder = f"{imported('os')}.chdir({imported('tempfile')}.mkdtemp())"
        tree.body[start:start] = ast.parse(own_folder).body
    if (first := next((n for n, s in enumerate(tree.body) if _awaits(s)), None)) is not None:
        main: Any = ast.parse(f"async def main(): pass\n{imported('asyncio')}.run(main())").body
        main[0].body, tree.body[first:] = tree.body[first:], main
    modules = _with_names(tree, recording)
    text = "\n".join(_paragraphs(tree))
    text = re.sub(rf"(?<!\n)\n *{_COMMENT}", f"  {_COMMENT}", text)
    text = text.replace(_COMMENT, f"# {check.comment}") if check else text
    *imports, _ = _with_imports(text, recording, modules)
    return re.sub(r"\n{3,}", "\n\n", "\n".join([*imports, "", text])).strip() + "\n"


def _checked(code: str, check: Check) -> str:
    today, old, _ = check
    if old.has_raised:
        module, _, name = old.exception.partition(":")
        kind = name if module == "builtins" else f"{imported(module)}.{name}"
        handled = f"try:\n    {code}\nexcept {kind}:\n    pass\n"
        return f"{handled}else:\n    raise AssertionError('no {name}')"
    if today.has_raised:
        return code
    if old.value is True or old.value is False:
        if today.value is (not old.value):
            return f"assert {'' if old.value else 'not '}({code})"
    expected, kind_of_difference = literal(old.value), difference(today, old) or ()
    if today.value == old.value or "float('nan')" in expected:
        return f"assert repr({code}) == {repr(old.value)!r}"
    if isinstance(old.value, float) and FAR in kind_of_difference:
        near = f"abs_tol={TOLERANCE**2}" if old.value == 0 else f"rel_tol={TOLERANCE}"
        return f"assert {imported('math')}.isclose({code}, {expected}, {near})"
    return f"assert ({code}) {'is' if old.value is None else '=='} {expected}"


def _awaits(node: ast.AST) -> bool:
    if isinstance(node, ast.AsyncFunctionDef):
        return False
    inner = ast.iter_child_nodes(node)
    return isinstance(node, ast.Await | ast.AsyncWith) or any(map(_awaits, inner))


def _with_names(tree: ast.Module, recording: Recording) -> list[str]:
    """Gives variables the project's names, and returns the imports that the rest then needs."""
    taken = {*names_in(ast.unparse(ast.fix_missing_locations(tree))), *dir(builtins), "main"}
    binders = (node for node in ast.walk(tree) if not isinstance(node, ast.keyword))
    taken |= {getattr(node, "name", None) or getattr(node, "arg", "") for node in binders}
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    names, imports = dict[str, str](), list[str]()

    def unused(stem: str) -> str:
        choices = itertools.chain([stem], (f"{stem}{n}" for n in itertools.count(2)))
        taken.add(name := next(n for n in choices if n not in taken and not keyword.iskeyword(n)))
        return name

    class Naming(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Name:
            if is_a_variable(node.id):
                if node.id not in names:
                    names[node.id] = unused(recording.variable(node.id).lstrip("_") or "value")
                node.id = names[node.id]
            return node

        def visit_withitem(self, node: ast.withitem) -> ast.AST:
            if getattr(node.optional_vars, "id", "") not in used:
                node.optional_vars = None
            return self.generic_visit(node)

        def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
            if isinstance(node.slice, ast.Call) and ast.unparse(node.slice.func) == "slice":
                given = [None if ast.unparse(each) == "None" else each for each in node.slice.args]
                node.slice = ast.Slice(*given) if len(given) == 3 else node.slice
            return self.generic_visit(node)

        def visit_Call(self, node: Any) -> ast.AST:
            if ast.unparse(node.func) != "__import__":
                return self.generic_visit(node)
            if (module := node.args[0].value) not in names:
                top = module.partition(".")[0]
                is_free = top not in taken or f"import {top}" in recording.imports(top)
                names[module] = module if is_free else unused(top)
                imports.append(f"import {module}" + ("" if is_free else f" as {names[module]}"))
            return ast.Name(names[module])

    Naming().visit(tree)
    return imports


def _paragraphs(tree: ast.Module) -> Iterator[str]:
    for statement in tree.body:
        text = ast.unparse(ast.fix_missing_locations(statement)).replace("\n\n", "\n")
        yield f"\n{text}\n" if hasattr(statement, "name") else text


def _with_imports(text: str, recording: Recording, others: list[str]) -> list[str]:
    lines = sorted({*recording.imports(text), *others}, key=lambda line: (line[0] == "f", line))
    merged: list[str] = []
    for line in lines:
        head, _, name = line.partition(" import ")
        if name and merged and merged[-1].startswith(f"{head} import "):
            merged[-1] += f", {name}"
        else:
            merged.append(line)
    merged.sort(key=lambda line: line.split()[1].partition(".")[0] not in sys.stdlib_module_names)
    return [*[FUTURE] * text.startswith(FUTURE), *merged, text.removeprefix(FUTURE)]
