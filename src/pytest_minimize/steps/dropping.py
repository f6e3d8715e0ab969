"""The passes that drop fixtures, statements, parts of statements, and what was never reached."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ..search.ddmin import FEW_PARTS, ddmin, sweep
from ..search.view import Search
from . import syntax
from .code import Position, TestCode
from .effects import seen_call
from .literals import is_literal
from .movable import Movable
from .plan import Block, Form, Plan, Site, Step, walk
from .syntax import expects_an_error, is_assertion

_MOST_PARTS_TO_TRY = 6
# Without such an argument, an object could fall back to the real thing.
_PROTECTIVE_KEYWORD = re.compile(
    r"(?:^|_)(?:host(?:name)?|port|ur[il]|dsn|path|dir(?:ectory)?|folder|file(?:name)?|root|cwd|env"
    r"|environment|db|database|bind|engine|client|session|transport|backend|config|test|testing|dry"
    r"|safe|mode|timeout)s?(?:_|$)",
    re.IGNORECASE,
)


class Editor:
    def __init__(self, search: Search[Plan], movable: Movable) -> None:
        self.search, self.movable, self.code = search, movable, movable.code

    @property
    def plan(self) -> Plan:
        return self.search.best

    def editable(self, allowed: Callable[[Step], bool] | None = None) -> list[Step]:
        return list(filter(allowed, self.movable.editable(self.plan)))

    def replace_each(self, variants: Callable[[], Mapping[Step, Sequence[Step]]]) -> None:
        """Puts in each step's place its first variant that keeps the failure, while it has one."""
        done = 0
        while done < len(found := [(step, new) for step, new in variants().items() if new]):
            plan, (step, options) = self.plan, found[done]
            plans = (self.movable.settled(plan.edited({step: (new,)})) for new in options)
            done += self.search.first(plans) is None

    def change(self, steps: Sequence[Step], change: Callable[[Step], Block]) -> None:
        """Changes as many of these steps as keeps the failure."""
        plan = self.plan

        def keeping(kept: list[Step]) -> Plan | None:
            changed = {step: change(step) for step in set(steps).difference(kept)}
            return self.movable.settled(plan.edited(changed))

        sweep(self.search, steps, keeping)

    def jumps(self, block: Block) -> bool:
        statements = (self.code.statement(step.site) for step in walk(block))
        return any(isinstance(statement, ast.Break | ast.Continue) for statement in statements)


def drop_fixtures(editor: Editor) -> None:
    plan, code, movable = editor.plan, editor.code, editor.movable
    entries, firm = {f.function for f in code.facts.fixtures}, movable.firm
    users = [s for s in movable.needed(plan) if s.site in firm or s.site.function not in entries]
    needed = movable.fixtures_read(users)
    needed |= {f.name for f in code.facts.fixtures if any(r == f.function for r, _ in firm)}
    needed |= code.protective_fixtures | code.whole_fixtures
    names = [f.name for f in movable.fixtures(plan) if f.function]
    names = [name for name in dict.fromkeys(names) if name not in needed]

    def keeping(kept: list[str]) -> Plan | None:
        return movable.without(plan, fixtures=set(names).difference(kept))

    ddmin(editor.search, names, keeping)


def drop_statements(editor: Editor, allowed: Callable[[Step], bool], *, dense: bool) -> None:
    """Drops statements. Higher-scoped fixtures go apart, since each change sets them up again."""
    for lasting in (False, True):
        plan = editor.plan
        droppable = filter(allowed, editor.movable.droppable(plan))
        steps = [step for step in droppable if (step.site.function in plan.lasting) == lasting]
        _drop(editor, plan, steps, dense)


def drop_results(editor: Editor, replaced: Collection[str]) -> None:
    """Lets a fixture hand nothing on if nobody reads it, or if an input takes its value's place."""
    plan, code = editor.plan, editor.code
    read = editor.movable.fixtures_read(code.steps(plan))
    idle = (f for f in editor.movable.fixtures(plan) if f.name in replaced or f.name not in read)
    functions = {fixture.function for fixture in idle}
    results = editor.editable(lambda s: s.site.function in functions and _hands_on(code, s))
    editor.change(results, lambda step: (replace(step, form=Form.VALUELESS, literals=()),))


def _drop(editor: Editor, plan: Plan, steps: list[Step], dense: bool) -> None:
    def keeping(kept: list[Step]) -> Plan | None:
        # A statement stays for as long as one inside it does.
        stay = set(kept)
        gone = (s for s in steps if stay.isdisjoint(walk((s,))))
        return editor.movable.without(plan, gone)

    ddmin(editor.search, steps, keeping, dense=dense)


def _hands_on(code: TestCode, step: Step) -> bool:
    is_own = not code.functions[step.site.function].is_nested(step.site.number)
    value = syntax.handed_on(code.statement(step.site))
    return is_own and step.form is Form.WRITTEN and value is not None


def keep_parts(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    """Keeps, of an assertion or an unused assignment, only the expression that has the effect."""

    def variants() -> dict[Step, list[Step]]:
        read = editor.code.reads(editor.code.steps(editor.plan))
        return {step: _parts(editor.code, step, read) for step in editor.editable(allowed)}

    editor.replace_each(variants)


def omit_parts(
    editor: Editor, allowed: Callable[[Step], bool], kind: type[ast.AST], *, dense: bool
) -> None:
    """Omits elements of lists that are not literals, or else keyword arguments of constructors."""
    code = editor.code
    parts = [(step, n) for step in editor.editable(allowed) for n in _optional(code, step)]
    parts = [(step, n) for step, n in parts if isinstance(code.expressions(step.site)[n], kind)]
    _omit(editor, parts, dense)


def omit_rows(editor: Editor, loops: Collection[Site]) -> None:
    """Omits whole elements of the lists that these loops run over, where those are not literals."""
    code, rows = editor.code, []
    tables = [s.iter for s in map(code.statement, loops) if isinstance(s, ast.For)]
    named = {table.id for table in tables if isinstance(table, ast.Name)}
    for step in editor.editable():
        statement = code.statement(step.site)
        if isinstance(statement, ast.Assign) and code.header(step).names.binds & named:
            tables.append(statement.value)
        items = [item for table in tables for item in getattr(table, "elts", ())]
        rows += [
            (step, n) for n in _optional(code, step) if code.expressions(step.site)[n] in items
        ]
    _omit(editor, rows, dense=False)


def _omit(editor: Editor, parts: list[tuple[Step, int]], dense: bool) -> None:
    plan = editor.plan

    def keeping(kept: list[tuple[Step, int]]) -> Plan | None:
        gone: dict[Step, tuple[int, ...]] = {}
        for step, number in set(parts).difference(kept):
            gone[step] = (*gone.get(step, step.omitted), number)
        return plan.edited({s: (replace(s, omitted=tuple(sorted(n))),) for s, n in gone.items()})

    sweep(editor.search, parts, keeping, dense=dense or len(parts) <= FEW_PARTS)


def _parts(code: TestCode, step: Step, read: set[str]) -> list[Step]:
    statement, expressions = code.statement(step.site), code.expressions(step.site)
    if step.site in code.teardown or code.is_structural(step.site) or not expressions:
        return []
    if step.form is Form.PART and step.part is not None:
        parts = _active_parts(expressions[step.part])
    elif step.form is not Form.WRITTEN:
        return []
    elif isinstance(statement, ast.Assign):
        is_unused = all(isinstance(t, ast.Name) and t.id not in read for t in statement.targets)
        parts = _active_parts(ast.Expr(statement.value)) if is_unused else iter(())
    elif isinstance(statement, ast.Assert | ast.Expr):
        parts = _active_parts(statement if isinstance(statement, ast.Assert) else statement.value)
    else:
        return []
    numbers = [expressions.index(p) for p in parts if p in expressions][:_MOST_PARTS_TO_TRY]
    return [replace(step, form=Form.PART, part=number) for number in numbers]


def _optional(code: TestCode, step: Step) -> Iterator[int]:
    statement, expressions = code.statement(step.site), code.expressions(step.site)
    is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.Return | ast.For)
    if not is_simple or is_assertion(statement) or step.site in code.teardown:
        return
    if step.form not in (Form.WRITTEN, Form.PART) or step.turns is not None:
        return
    shown = set(ast.walk(statement if step.part is None else expressions[step.part]))
    shown.difference_update(*(ast.walk(expressions[n]) for n in (*step.omitted, *step.computed)))
    for node in (node for node in expressions if node in shown and not is_literal(node)):
        parts: Sequence[ast.expr | ast.keyword] = ()
        if isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
            parts = node.elts
        elif isinstance(node, ast.Call) and (seen := seen_call(node)) and seen.makes_an_object:
            named = (k for k in node.keywords if k.arg and not _PROTECTIVE_KEYWORD.search(k.arg))
            parts = [keyword for keyword in named if keyword.arg not in seen.stand_ins]
        yield from (expressions.index(part) for part in parts if part in shown)


def _active_parts(node: ast.AST) -> Iterator[ast.expr]:
    """Yields the largest expressions inside that can have an effect and can stand alone."""
    if isinstance(node, ast.BoolOp | ast.IfExp):  # what follows the condition may not have run
        node = ast.Expr(node.values[0] if isinstance(node, ast.BoolOp) else node.test)
    is_call = bool(syntax.callee(node))
    for child in ast.iter_child_nodes(node.value if isinstance(node, ast.Await) else node):
        is_access = isinstance(child, ast.Attribute | ast.Subscript) and not is_call
        if isinstance(child, ast.expr) and (syntax.callee(child) or is_access):
            yield child
        elif is_call and isinstance(child, ast.Attribute):
            yield from (part for part in _active_parts(child) if syntax.callee(part))
        elif not isinstance(child, ast.Lambda | syntax.Comprehension):
            yield from _active_parts(child)


def stopped_at(code: TestCode, plan: Plan) -> list[Site]:
    """Returns the failing statements. A hang or a crash names none, so it is the last that ran."""
    own = (step.site for step in code.steps(plan) if step.site.function == code.facts.test)
    return list(code.failing) or sorted(filter(code.hits, own))[-1:]


def unreached(movable: Movable, plan: Plan) -> list[Step]:
    """Returns the steps that did not run because the failure came first."""
    code = movable.code
    last = {site.function: site.number for site in stopped_at(code, plan)}
    if (test := code.facts.test) and not any(code.hits(step.site) for step in plan.functions[test]):
        last[test] = -1
    expecting = {s for s in code.around(code.failing) if expects_an_error(code.statement(s))}
    return [
        step
        for step in code.steps(plan)
        if step.site.number > last.get(step.site.function, step.site.number)
        and not code.hits(step.site)
        and not expecting & code.around([step.site])
        and not _is_handler(code, step.site)
        and not _answers_a_caller(code, step.site)
        and step.site not in movable.kept.unseen
    ]


def unseen(code: TestCode, plan: Plan) -> dict[Site, Site]:
    """Returns the steps of which no rerun shows what an edit does, with the step around each.

    The bug may be that an inner function is not called. A generator's loop waits for its next turn.
    """
    found = {}
    for step in reversed(plan.steps):  # the outermost function comes last
        body = [inner.site for inner in walk((step,))][1:]
        is_function = isinstance(code.statement(step.site), syntax.FunctionDef)
        is_waiting = isinstance(code.statement(step.site), syntax.Loop) and any(
            syntax.yields(code.statement(site)) for site in body
        )
        if is_waiting or (is_function and not any(map(code.hits, body))):
            found.update(dict.fromkeys(body, step.site))
    return found


def _answers_a_caller(code: TestCode, site: Site) -> bool:
    """Returns whether it is the `return` of a registered function, whose caller will need it."""
    function = code.functions[site.function]
    parent = function.parents[site.number]
    holder = None if parent is None else function.statements[parent]
    is_registered = isinstance(holder, syntax.FunctionDef) and bool(holder.decorator_list)
    return is_registered and isinstance(code.statement(site), ast.Return)


def _is_handler(code: TestCode, site: Site) -> bool:
    """Returns whether it is in a handler, which may get another exception once the bug is fixed."""
    function, around = code.functions[site.function], code.around(code.failing)
    return any(
        Site(site.function, parent) in around and any(n in block for block in blocks[1:-2])
        for n in function.lineage(site.number)
        if (parent := function.parents[n]) is not None
        and isinstance(function.statements[parent], syntax.Try)
        for blocks in [function.inner[parent]]
    )


def without_unreached(movable: Movable, plan: Plan) -> Plan | None:
    code = movable.code
    yielding = {s for s in plan.steps if s.site in code.yielding}
    holding = code.around(step.site for step in yielding)
    steps = [step for step in unreached(movable, plan) if step.site not in code.teardown]
    gone = [step for step in steps if step.site not in holding]
    bare = {step: (replace(step, form=Form.VALUELESS),) for step in yielding.intersection(steps)}
    idle = (f.name for f in code.facts.fixtures if not f.ran and f.function)
    plan = plan.edited(bare | dict.fromkeys(gone, ()))
    return movable.without(plan, fixtures=idle)


def raising_parts(code: TestCode, step: Step) -> Iterator[Step]:
    """Yields an assertion as just the expression that raised, from the smallest outwards."""
    statement, position = code.statement(step.site), code.failing.get(step.site)
    if step.form is not Form.WRITTEN or step.site in code.pinned or expects_an_error(statement):
        return
    expressions = code.expressions(step.site)
    scopes = (e for e in expressions if isinstance(e, ast.Lambda | syntax.Comprehension))
    hidden = {part for scope in scopes for part in ast.walk(scope) if part is not scope}
    hidden.update([statement.value] if isinstance(statement, ast.Expr) else [])
    for number, node in reversed(list(enumerate(expressions))):
        stands_alone = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if stands_alone and node not in hidden and _holds(node, position):
            if not isinstance(node, ast.keyword | ast.Starred | ast.Slice):
                yield replace(step, form=Form.PART, part=number)


def unchecked(code: TestCode, step: Step) -> Iterator[Step]:
    """Yields an asserting call unchecked: a lazy operand may raise before the call compares."""
    statement = code.statement(step.site)
    is_free = step.form is Form.WRITTEN and step.site not in code.pinned
    if is_free and isinstance(statement, ast.Expr) and not expects_an_error(statement):
        yield replace(step, form=Form.UNCHECKED)


def _holds(node: ast.expr | ast.keyword, position: Position | None) -> bool:
    if position is None:
        return isinstance(node, ast.Call)
    start, end = position.columns or (None, None)
    if start is None or end is None:
        return False
    if node.lineno == node.end_lineno:
        is_inside = node.col_offset <= start < end <= (node.end_col_offset or 0)
        return is_inside and node.lineno == position.line
    after_start = (node.lineno, node.col_offset) <= (position.line, start)
    return after_start and position.line <= (node.end_lineno or 0)
