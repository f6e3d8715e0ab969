"""The summary at the end of pytest's output."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import pytest

from .result import Earlier, Input, Result, Status, StepLine
from .text import counted, printable, shortened

_MOST_LINES = 20  # of one value, so that a failure fits on a screen
_MOST_STEPS = 30
_MOST_EARLIER = 10
_LONGEST_LINE = 400
_LONGEST_NODEID = 200  # an id can hold a whole parameter
_REMARK_FITS = 76


def write_summary(terminal: pytest.TerminalReporter, results: list[Result], verbosity: int) -> None:
    writer = _Writer(terminal, verbosity > 0)
    terminal.section("minimal reproductions")
    reduced = [result for result in results if result.command]
    for position, result in enumerate(reduced):
        if position:
            writer.line("")
        writer.reduced(result)
    if 0 < len(reduced) < len(results):
        writer.line("")
    for result in results:
        if not result.command:
            writer.unreduced(result)


class _Writer:
    def __init__(self, terminal: pytest.TerminalReporter, verbose: bool) -> None:
        self._terminal = terminal
        self._verbose = verbose

    def line(self, text: str, **markup: bool) -> None:
        self._terminal.write_line(printable(text), **markup)

    def reduced(self, result: Result) -> None:
        self.line(self._title(result), bold=True)
        self.line(f"  {result.failure}", red=True)
        values = self._values(result)
        earlier = list(self._earlier(result.earlier))
        for paragraph in filter(None, (earlier, values, list(self._steps(result.steps)))):
            self.line("")
            for line in paragraph:
                self.line(f"    {line}")
        self.line("")
        if result.dropped:
            self.line(f"  {result.dropped}")
        for step in result.passes_without:
            self.line(f"  passes without {step.place}: {shortened(step.code, _REMARK_FITS)}")
        effort = f"{counted(result.reruns, 'rerun')} in {result.seconds:.1f} s"
        effort += f"; passes on {result.reference}" * bool(result.reference)
        sure = result.status is Status.MINIMAL and not result.caveats
        self.line(f"  {result.status} after {effort}", green=sure, yellow=not sure)
        for remark in filter(None, (result.reason, *result.notes)):
            self.line(f"  {remark}")
        self._details(result)
        if result.file:
            self.line(
                f"  standalone file: {result.file}"
                + f" ({result.file_hint})" * bool(result.file_hint)
            )
        self.line(f"  {result.command}", bold=True)

    def unreduced(self, result: Result) -> None:
        self.line(f"{self._title(result)} - {result.status}: {result.reason}")
        for line in (each for i in result.inputs for each in self._code(i)):
            self.line(f"    {line}")
        for note in result.notes if self._verbose else ():
            self.line(f"  {note}")
        self._details(result)

    def _title(self, result: Result) -> str:
        return result.nodeid if self._verbose else shortened(result.nodeid, _LONGEST_NODEID)

    def _details(self, result: Result) -> None:
        for doubt in (*result.warnings, *(f"caveat: {caveat}" for caveat in result.caveats)):
            self.line(f"  {doubt}", yellow=True)
        for detail in result.details if self._verbose else ():
            for line in textwrap.indent(detail, "  ").splitlines():
                self.line(line, light=True)

    def _earlier(self, earlier: list[Earlier]) -> Iterator[str]:
        shown = earlier if self._verbose else earlier[-_MOST_EARLIER:]
        if len(shown) < len(earlier):
            yield f"# {len(earlier) - len(shown):,} more before these; -v prints them all"
        for each in shown:
            name = each.name if self._verbose else shortened(each.name, _LONGEST_NODEID)
            yield f"# only after {'importing ' * each.is_file}{name}"
            yield from self._values(each)
            yield from self._steps(each.steps)

    def _values(self, test: Result | Earlier) -> list[str]:
        return [*test.imports, *(line for value in test.inputs for line in self._code(value))]

    def _steps(self, steps: list[StepLine]) -> Iterator[str]:
        shown = steps if self._verbose or len(steps) <= _MOST_STEPS else steps[-_MOST_STEPS:]
        width = max((len(step.place) for step in shown), default=0)
        if len(shown) < len(steps):
            yield f"# {counted(len(steps) - len(shown), 'line')} before these; -v prints them all"
        for step in shown:
            code = step.code if self._verbose else shortened(step.code, _LONGEST_LINE)
            yield f"{step.place:{width}} | {code}" + f"  # {step.remark}" * bool(step.remark)

    def _code(self, value: Input) -> Iterator[str]:
        if value.code is None:
            yield f"# {value.name}: {value.remark}"
            return
        lines = value.code.split("\n")
        if len(lines) == 1 and len(lines[0]) + len(value.remark) < _REMARK_FITS:
            yield f"{lines[0]}  # {value.remark}"
            return
        yield f"# {value.name}: {value.remark}"
        shown = [shortened(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]]
        yield from lines if self._verbose else shown
        if shown != lines and not self._verbose:
            yield "# ... cut short; -v prints all of it"
