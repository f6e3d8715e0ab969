"""Rewriting the project's code, so that a recorder hears of what it does to objects.

`f(a)` becomes `end(begin(site, "call", f, a)())`. What `begin` returns has no Python frame, so
the library still finds the project's code as its caller.
"""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

RECORDER = "__minimize__"  # a builtin, while a test is being recorded
OPERATORS: dict[type, tuple[str, str]] = {  # the function in `operator`, and the code
    ast.Add: ("add", "{} + {}"),
    ast.Sub: ("sub", "{} - {}"),
    ast.Mult: ("mul", "{} * {}"),
    ast.Div: ("truediv", "{} / {}"),
    ast.FloorDiv: ("floordiv", "{} // {}"),
    ast.Mod: ("mod", "{} % {}"),
    ast.Pow: ("pow", "({}) ** {}"),
    ast.MatMult: ("matmul", "{} @ {}"),
    ast.BitAnd: ("and_", "{} & {}"),
    ast.BitOr: ("or_", "{} | {}"),
    ast.BitXor: ("xor", "{} ^ {}"),
    ast.LShift: ("lshift", "{} << {}"),
    ast.RShift: ("rshift", "{} >> {}"),
    ast.Eq: ("eq", "{} == {}"),
    ast.NotEq: ("ne", "{} != {}"),
    ast.Lt: ("lt", "{} < {}"),
    ast.LtE: ("le", "{} <= {}"),
    ast.Gt: ("gt", "{} > {}"),
    ast.GtE: ("ge", "{} >= {}"),
    ast.In: ("contains", "{1} in {0}"),
    ast.USub: ("neg", "-{}"),
    ast.UAdd: ("pos", "+{}"),
    ast.Invert: ("invert", "~{}"),
    ast.Not: ("not_", "not {}"),
}


class Site(NamedTuple):
    """It is the same on every version of the libraries."""

    file: str
    start: tuple[int, int]
    end: tuple[int, int]
    variable: str  # to which the project assigns the result, if to any


def rewritten(tree: ast.Module, file: str) -> ast.Module:
    _Rewriter(file).visit(tree)
    return ast.fix_missing_locations(tree)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file
        self._variables: dict[ast.AST, str] = {}

    def _ask(self, method: str, at: Any, *given: Any, keywords: Any = ()) -> ast.expr:
        place = (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset)
        site: Any = self._file, *place, self._variables.get(at, "")
        nodes = (each if isinstance(each, ast.expr) else ast.Constant(each) for each in given)
        function = ast.Attribute(ast.Name(RECORDER, ast.Load()), method, ast.Load())
        return ast.copy_location(ast.Call(function, [ast.Constant(site), *nodes], [*keywords]), at)

    def _done(self, at: Any, kind: str, *operands: Any, keywords: Any = ()) -> ast.expr:
        work = ast.Call(self._ask("begin", at, kind, *operands, keywords=keywords), [], [])
        is_awaited = isinstance(at, ast.Await)
        ast.copy_location(work, at)
        return self._ask("end", at, ast.Await(work) if is_awaited else work)

    def _on_a_part(self, target: ast.expr, verb: str, *value: ast.expr) -> ast.expr | None:
        if isinstance(target, ast.Subscript):
            return self._done(target, f"{verb}item", target.value, target.slice, *value)
        if isinstance(target, ast.Attribute):
            is_mangled = target.attr.startswith("__") and not target.attr.endswith("__")
            if not is_mangled:
                return self._done(target, f"{verb}attr", target.value, target.attr, *value)
        return None

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return self._done(node, "call", node.func, *node.args, keywords=node.keywords)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return (isinstance(node.ctx, ast.Load) and self._on_a_part(node, "get")) or node

    visit_Subscript = visit_Attribute

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        target, *others = node.targets
        value = node.value.value if isinstance(node.value, ast.Await) else node.value
        name = getattr(target, "id", getattr(target, "attr", ""))
        self._variables[node.value] = self._variables[value] = name
        self.generic_visit(node)
        store = None if others else self._on_a_part(target, "set", node.value)
        return ast.copy_location(ast.Expr(store), node) if store else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        kind = f"i{OPERATORS[type(node.op)][0].removesuffix('_')}"
        result = self._done(node, kind, ast.Name(node.target.id, ast.Load()), node.value)
        return ast.copy_location(ast.Assign([node.target], result), node)

    def visit_Delete(self, node: ast.Delete) -> ast.stmt:
        self.generic_visit(node)
        deletion = None if node.targets[1:] else self._on_a_part(node.targets[0], "del")
        return ast.copy_location(ast.Expr(deletion), node) if deletion else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self._done(node, OPERATORS[type(node.op)][0], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._done(node, OPERATORS[type(node.op)][0], node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        kind, operands = type(node.ops[0]), [node.left, *node.comparators]
        if len(operands) > 2 or kind in (ast.Is, ast.IsNot):
            return node
        if kind in (ast.In, ast.NotIn):
            test = self._done(node, "contains", *reversed(operands))
            return test if kind is ast.In else ast.copy_location(ast.UnaryOp(ast.Not(), test), node)
        return self._done(node, OPERATORS[kind][0], *operands)

    def visit_If(self, node: ast.If | ast.IfExp | ast.While | ast.Assert) -> ast.AST:
        test = node.test
        self.generic_visit(node)
        node.test = self._done(test, "truth", node.test)
        return node

    visit_IfExp = visit_While = visit_Assert = visit_If

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        node.value = self.visit(node.value)
        if node.conversion == -1 and not node.format_spec:
            node.value = self._done(node, "format", node.value)
        return node

    def visit_Await(self, node: ast.Await) -> ast.expr:
        return self._done(node, "await", self.visit(node.value))

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        elements = node.iter
        self.generic_visit(node)
        if not getattr(node, "is_async", False):
            self._variables[elements] = getattr(node.target, "id", "")
            node.iter = self._ask("iterate", elements, node.iter)
        return node

    visit_comprehension = visit_For

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        manager = node.context_expr
        self.generic_visit(node)
        self._variables[manager] = getattr(node.optional_vars, "id", "")
        node.context_expr = self._ask("manage", manager, node.context_expr)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        node.body = self.visit(node.body)
        start = ast.BoolOp(ast.Or(), [self._ask("define", node), node])
        return self._ask("end", node, start)

    def visit_FunctionDef(self, node: Any) -> list[ast.stmt]:
        self._inside(node)
        notes = self._ask("define", node), self._ask("end", node, ast.Name(node.name, ast.Load()))
        before, after = (ast.copy_location(ast.Expr(note), node) for note in notes)
        return [before, node, after]

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def _inside(self, node: Any) -> None:
        """Leaves headers and class bodies alone, since a script copies them as they are."""
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                self._inside(member)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self.generic_visit(body := ast.Module(node.body, []))
            node.body = body.body

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        source = getattr(node, "module", None)
        if getattr(node, "level", 0) or source == "__future__":
            return [node]
        notes = (self._ask("imported", node, source, a.name, a.asname) for a in node.names)
        return [node, *(ast.copy_location(ast.Expr(note), node) for note in notes)]

    visit_ImportFrom = visit_Import

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_TypeAlias(self, node: ast.AST) -> ast.AST:
        return node
