"""The steps of a result, as the summary lists them."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ...report.result import LEAKS, Line, Result
from ...report.text import counted, listed
from ...steps import syntax
from ...steps.code import TestCode
from ...steps.layout import lines_of
from ...steps.plan import Form, Plan, Site, Step, walk
from ...steps.render import Renderer, step_of
from ...values.source import source_of
from ...values.tree import Node
from .selection import safeguards, steps_to_list

_WIDTH = 76


class Listing:
    def __init__(self, code: TestCode, relative: Callable[[Path], str]) -> None:
        self._code = code
        self._relative = relative
        self._renderer = Renderer(code.functions, _spelled)

    def size(self, plan: Plan) -> int:
        statements = self._renderer.block(steps_to_list(self._code, plan))
        return sum(len(line.strip()) for s in statements for line in ast.unparse(s).split("\n"))

    def count(self, plan: Plan, *, only_run: bool = False) -> int:
        steps = walk(steps_to_list(self._code, plan))
        shown = (s for s in steps if s.form not in (Form.FLAT, Form.TURN, Form.INLINED))
        return sum(not only_run or self._code.hits(step.site) > 0 for step in shown)

    def describe(
        self, result: Result, original: Plan, plan: Plan, trigger: Iterable[Site], inferred: str
    ) -> None:
        result.steps = self.lines(plan, inferred)
        before, after = self.count(original), self.count(plan)
        fixtures = dict.fromkeys(
            f.name for f in self._code.facts.fixtures if f.name in plan.dropped
        )
        counts = [f"{before:,} -> {counted(after, 'step')}"] * (after != before)
        counts += [f"not needed: {listed(list(fixtures), 6)}"] * bool(fixtures)
        if kept := list(safeguards(self._code, plan).values()):
            counts.append(f"also kept for safety: {listed(kept, 6)}")
        result.dropped = "; ".join(counts)
        for site in trigger:
            result.passes_without += self._trigger_line(plan, site)

    def _trigger_line(self, plan: Plan, site: Site) -> Iterator[Line]:
        code, steps = self._code, self._code.steps(plan)
        step = next((step for step in steps if step.site == site), None)
        if step and (line := self.line_of(step)):
            others = [other for other in steps if other not in set(walk((step,)))]
            rebound = {name for other in others for name in code.header(other).names.binds}
            is_used = code.header(step).names.binds - rebound & code.reads(others)
            yield replace(line, remark="and what uses it" * bool(is_used))

    def line_of(self, step: Step) -> Line | None:
        for statement in self._renderer.header(step):
            return Line(next(lines_of(statement, width=1000))[1], self._place(step.site, statement))
        return None

    def lines(self, plan: Plan, inferred: str = "", leak: Site | None = None) -> list[Line]:
        return list(self._lines(plan, inferred, leak))

    def _lines(self, plan: Plan, inferred: str, leak: Site | None) -> Iterator[Line]:
        for key, steps in itertools.groupby(
            steps_to_list(self._code, plan), lambda step: step.site.function
        ):
            lines = self._lines_of(steps, inferred, leak)
            if not self._code.is_called_by_pytest(key):
                function = self._code.functions[key].definition
                title = f"def {function.name}({', '.join(syntax.parameters(function))}):"
                yield Line(title, self._place(Site(key, 0), function))
                lines = (replace(line, code=f"    {line.code}") for line in lines)
            yield from lines

    def _lines_of(self, steps: Iterable[Step], inferred: str, leak: Site | None) -> Iterator[Line]:
        for top in steps:
            for statement in self._renderer.block((top,)):
                for starting, code in lines_of(self._as_assignment(top, statement), _WIDTH):
                    if starting is None or (step := step_of(starting)) is None:
                        yield from [Line(code)] * bool(code)
                    else:
                        remark = inferred if step.expected and inferred else self._remark(step.site)
                        remark = LEAKS if step.site == leak else remark
                        yield Line(code, self._place(step.site, starting), remark)

    def _as_assignment(self, step: Step, statement: ast.stmt) -> ast.stmt:
        """A fixture's `return x` reads better as `name = x`, among the steps that use it."""
        names = [f.name for f in self._code.facts.fixtures if f.function == step.site.function]
        if not names or not (handed := syntax.handed_on(statement)):
            return statement
        assignment = syntax.assignment(syntax.store(names[0]), handed, statement)
        vars(assignment).update(vars(statement) | vars(assignment))
        return assignment

    def _remark(self, site: Site) -> str:
        code = self._code
        if site in code.asked:
            return "kept as asked"
        is_kept = site in code.protective or site in code.teardown
        return "kept for safety" if is_kept and site not in code.failing else ""

    def _place(self, site: Site, statement: ast.stmt) -> str:
        file = Path(self._code.functions[site.function].file)
        is_ambiguous = sum(Path(other).name == file.name for other in self._code.facts.files) > 1
        return f"{self._relative(file) if is_ambiguous else file.name}:{statement.lineno}"


def _spelled(value: Node) -> ast.expr:
    last = ast.parse(source_of(value).statements["value"]).body[-1]
    assert isinstance(last, ast.Assign)
    return last.value
