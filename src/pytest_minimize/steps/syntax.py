"""Small questions about syntax trees: the names that code uses, and what an assertion compares."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .effects import Owner, seen_call

FunctionDef: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Loop: TypeAlias = ast.For | ast.AsyncFor | ast.While
With: TypeAlias = ast.With | ast.AsyncWith
Try: TypeAlias = ast.Try | ast.TryStar
Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope: TypeAlias = FunctionDef | ast.Lambda | Comprehension | ast.ClassDef
N = TypeVar("N", bound=ast.AST)

OWNERS = ("self", "cls")
# The names of asserting functions, as pytest, unittest, numpy and their kin have them.
_ASSERTING = re.compile(r"_?assert|fail$", re.IGNORECASE)
_OWN_ASSERTING = re.compile(r"_?assert(?![a-z])")  # a project may ship its own
_EQUALITY = re.compile(r"(?!.*(not|less|greater)).*(equal|close|same)|assert_match$", re.IGNORECASE)
_EXPECTS_AN_ERROR = re.compile(r"raises|warns|suppress|deprecated_call|assertLogs", re.IGNORECASE)
_OWN_COMPARISON = "minimize_is_equality"  # on the call of a project's own assertEqual


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Returns the lists of statements directly inside it. A class counts as one piece."""
    if isinstance(statement, Try):
        handlers = (handler.body for handler in statement.handlers)
        return [statement.body, *handlers, statement.orelse, statement.finalbody]
    if isinstance(statement, ast.Match):
        return [case.body for case in statement.cases]
    if isinstance(statement, ast.If | Loop):
        return [statement.body, statement.orelse]
    return [statement.body] if isinstance(statement, With | FunctionDef) else []


def header(node: ast.AST) -> Iterator[ast.AST]:
    """Yields a statement's nodes, parents first, without the statements inside it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.ClassDef):
            yield from ast.walk(child)
        elif not isinstance(child, ast.stmt):
            yield from header(child)


def copied(node: N, change: Callable[[Any], Any] = lambda node: node) -> N:
    """Copies deeply. `change` sees each node first, and gives it, a stand-in, or None to omit."""
    new = type(node).__new__(type(node))
    if not node._fields and not node._attributes:  # all trees share these, and libraries mark them
        return new
    for name, value in vars(node).items():
        if isinstance(value, list):
            parts = [_copied_part(part, change) for part in value]
            value = [p for p, old in zip(parts, value, strict=True) if p is not None or old is None]
        else:
            value = _copied_part(value, change)
        setattr(new, name, value)
    return new


def _copied_part(part: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(part, ast.AST):
        return part
    changed = change(part)
    return copied(part, change) if changed is part else changed


def placed(new: N, where: ast.AST) -> N:
    """Gives a made-up tree the position of what it stands for."""
    for node in ast.walk(new):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, where)
    return new


def dotted(node: ast.AST) -> str:
    """Returns `a.b.c` for `a.b[0].c()`. A part that is not a name is left out."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call):
        return dotted(node.func)
    if isinstance(node, ast.Subscript | ast.Await | ast.Starred):
        return dotted(node.value)
    return node.id if isinstance(node, ast.Name) else ""


def callee(call: ast.AST) -> str:
    """Returns the last part of what is called, or nothing if this is no call."""
    call = call.value if isinstance(call, ast.Await) else call
    return dotted(call).rpartition(".")[2] if isinstance(call, ast.Call) else ""


def known_callee(call: ast.AST) -> str:
    """Returns the `callee`, unless it is under test: then its name says nothing that we rely on."""
    seen, name = seen_call(call), callee(call)
    return "" if seen and seen.owner is Owner.PROJECT and not _OWN_ASSERTING.match(name) else name


def called_by(statement: ast.stmt) -> str:
    """Returns the `known_callee` of a statement that calls, or assigns or returns the result."""
    return known_callee(getattr(statement, "value", statement))


def parameters(function: FunctionDef | ast.Lambda) -> list[str]:
    given = function.args
    everything = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [argument.arg for argument in everything if argument]


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def yields(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in header(statement))


def is_exit(statement: ast.stmt) -> bool:
    """Returns whether it is a plain `return` or `yield`, by which a fixture lets the test run."""
    is_yield = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield)
    return is_yield or isinstance(statement, ast.Return)


def handed_on(statement: ast.stmt) -> ast.expr | None:
    """Returns the value of a plain `return` or `yield`, if it is one and has one."""
    value: ast.expr | None = getattr(statement, "value", None) if is_exit(statement) else None
    return value.value if isinstance(value, ast.Yield) else value


def is_pure(node: ast.AST) -> bool:
    """Returns whether evaluating it runs none of the code under test, as far as syntax tells."""
    if isinstance(node, ast.Lambda | ast.Name | ast.Constant | ast.Pass):
        return True
    is_sign = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    is_display = isinstance(node, ast.List | ast.Tuple | ast.Dict | ast.Expr)
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return is_sign or (is_display and all(map(is_pure, parts)))


def assignment(target: ast.expr, value: ast.expr, where: ast.AST) -> ast.stmt:
    return placed(ast.Assign([target], value), where)


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    taken, name, number = set(taken), wanted, 1
    while name in taken:
        name = f"{wanted}_{(number := number + 1)}"
    return name


@dataclass
class Names:
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)


def names_in(nodes: Iterable[ast.AST]) -> Names:
    """Returns the names of the scope around these nodes. An inner one adds its outside reads."""
    names = Names()
    for node in nodes:
        _collect(node, names)
    return names


def free_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = names_in(nodes)
    return names.reads - names.binds


def _collect(node: ast.AST, names: Names) -> None:
    if isinstance(node, _Scope):
        _collect_scope(node, names)
        return
    if isinstance(node, ast.Name):
        (names.binds if isinstance(node.ctx, ast.Store) else names.reads).add(node.id)
    elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in OWNERS:
        (names.binds if isinstance(node.ctx, ast.Store) else names.reads).add(f"self.{node.attr}")
    elif isinstance(node, ast.AugAssign):
        names.reads |= names_in([node.target]).binds
    elif isinstance(node, ast.alias):
        names.binds.add(bound_by(node))
    elif isinstance(node, ast.Nonlocal):
        names.reads.update(node.names)
    elif isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
        names.binds.add(node.name)
    elif isinstance(node, ast.MatchMapping) and node.rest:
        names.binds.add(node.rest)
    for child in ast.iter_child_nodes(node):
        _collect(child, names)


def _collect_scope(node: _Scope, names: Names) -> None:
    inner = names_in(ast.iter_child_nodes(node))
    outside: list[ast.AST] = [*getattr(node, "decorator_list", ())]
    if isinstance(node, FunctionDef | ast.Lambda):
        inner.binds.update(parameters(node))
        outside.append(node.args)
    elif isinstance(node, ast.ClassDef):
        inner.binds.clear()  # `limit = limit` in a class reads the outer one
    else:
        outside.append(node.generators[0].iter)
    declared = (n.names for n in ast.walk(node) if isinstance(n, ast.Global | ast.Nonlocal))
    names.reads |= inner.reads - inner.binds | names_in(outside).reads
    names.reads.update(*declared)
    if isinstance(node, FunctionDef | ast.ClassDef):
        names.binds.add(node.name)


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def rename(nodes: Iterable[ast.AST], new_names: Mapping[str, str]) -> None:
    """Renames in place, and in inner scopes too, so the new names must be unused."""
    for node in [part for top in nodes for part in ast.walk(top)]:
        if isinstance(node, ast.Name):
            node.id = new_names.get(node.id, node.id)
        elif isinstance(node, ast.Nonlocal | ast.Global):
            node.names = [new_names.get(name, name) for name in node.names]
        elif isinstance(node, ast.alias) and bound_by(node) in new_names:
            node.asname = new_names[bound_by(node)]
        elif isinstance(node, ast.arg):
            node.arg = new_names.get(node.arg, node.arg)
        elif isinstance(node, FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            node.name = new_names.get(node.name, node.name)


class Comparison(NamedTuple):
    left: ast.expr
    right: ast.expr
    is_equality: bool  # exact or approximate


def mark_as_comparison(call: ast.Call, *, is_equality: bool) -> None:
    setattr(call, _OWN_COMPARISON, is_equality)


def is_assertion(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        call = statement.value
        return hasattr(call, _OWN_COMPARISON) or bool(_ASSERTING.match(known_callee(call)))
    return isinstance(statement, ast.Assert)


def expects_an_error(statement: ast.stmt) -> bool:
    calls = [i.context_expr for i in statement.items] if isinstance(statement, With) else []
    calls += [statement.value] if isinstance(statement, ast.Expr) else []
    is_given_one = any(seen.is_given_an_error for seen in map(seen_call, calls) if seen)
    is_named_so = any(_EXPECTS_AN_ERROR.search(known_callee(call)) for call in calls)
    return is_named_so or (is_given_one and isinstance(statement, With))


def operands_in(statement: ast.stmt) -> tuple[ast.expr, ast.expr] | None:
    """Returns what a comparison compares. The syntax alone tells, so every process agrees."""
    test = _test_of(statement)
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        return _exact(test.left), _exact(test.comparators[0])
    if not isinstance(test, ast.Call) or any(isinstance(a, ast.Starred) for a in test.args):
        return None
    operands = list(test.args)
    if isinstance(test.func, ast.Attribute) and (len(operands) == 1 or test.func.attr == "equals"):
        operands.insert(0, test.func.value)
    return (_exact(operands[0]), _exact(operands[1])) if len(operands) > 1 else None


def comparison_in(statement: ast.stmt) -> Comparison | None:
    test, operands = _test_of(statement), operands_in(statement)
    if test is None or operands is None or not is_assertion(statement):
        return None
    if isinstance(test, ast.Compare):
        return Comparison(*operands, isinstance(test.ops[0], ast.Eq))
    if hasattr(test, _OWN_COMPARISON):
        return Comparison(*operands, getattr(test, _OWN_COMPARISON))
    name, seen = known_callee(test), seen_call(test)
    if not name:
        return Comparison(*operands, True) if seen and seen.has_like_operands else None
    is_whole = isinstance(statement, ast.Expr) and test is statement.value
    has_both = name == "equals" or len(getattr(test, "args", ())) > 1
    if not has_both or expects_an_error(statement) or name.startswith("assert_called"):
        return None
    is_equality = bool(_EQUALITY.match(name))
    return Comparison(*operands, is_equality) if is_equality or is_whole else None


def _test_of(statement: ast.stmt) -> ast.expr | None:
    test = statement.value if isinstance(statement, ast.Expr) else None
    test = statement.test if isinstance(statement, ast.Assert) else test
    while isinstance(test, ast.Call) and callee(test) in ("all", "assertTrue"):  # (a == b).all()
        test = test.args[0] if test.args else getattr(test.func, "value", None)
    return test


def _exact(operand: ast.expr) -> ast.expr:
    if isinstance(operand, ast.Call) and callee(operand) == "approx" and operand.args:
        return operand.args[0]
    return operand


def is_checked_by_an_object(statement: ast.stmt) -> bool:
    """Returns whether an object knows what is expected, as in `data_regression.check(actual)`."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(), args=[_])):
            return True
    return False
