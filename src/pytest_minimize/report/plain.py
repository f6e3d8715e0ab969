"""A result as lines of text."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..remarks import Phrase, Status, shortened
from . import change as changes
from .causes import Cause
from .result import Earlier, Explanation, Input, Line, Result
from .text import counted, listed, printable
from .wording import worded

_AS_EXPECTED = worded(Phrase.STILL_FAILS())
_MOST_LINES = 20  # of one value, so that a failure fits on a screen
_MOST_ESCAPES = 24
_MOST_STEPS, _LAST_STEPS = 30, 8  # a long result keeps its start, and the line that fails
_FEWEST_SHARED = 3
_MOST_IN_BRIEF = 12
_MOST_EARLIER = 10
_MOST_PLACES = 3
_MOST_WHOLE = 5
_LONGEST_LINE = 400
_LONGEST_NODEID = 200  # an id can hold a whole parameter
_REMARK_FITS = 76


class Styled(NamedTuple):
    text: str
    style: str = ""  # one of pytest's markup names
    is_prose: bool = False  # so a terminal may break it between words


def as_text(cause: Cause) -> str:
    return "\n".join(printable(line.text) for line in Plain(verbose=False).lines(cause))


class Plain:
    def __init__(
        self,
        *,
        verbose: bool,
        causes: Sequence[Cause] = (),
        shown: set[str] | None = None,
        above: Result | None = None,
    ) -> None:
        """It adds to the changes that have been `shown`. That of `above` stands just before."""
        self._verbose, self._above = verbose, above
        self._shown = set() if shown is None else shown
        self.set_up = _shared_set_up([_to_read(cause.result.steps, verbose) for cause in causes])

    def lines(self, cause: Cause) -> Iterator[Styled]:
        return self._reduced(cause) if cause.result.command else self._unreduced(cause)

    def title(self, name: str) -> str:
        return name if self._verbose else shortened(name, _LONGEST_NODEID)

    def paragraphs(self, result: Result, *, is_short: bool = False) -> list[list[str]]:
        """The reproduction itself. If it `is_short`, even -v only names its optional steps."""
        is_whole = self._verbose and not is_short
        steps = list(self._steps(_to_read(result.steps, is_whole)[len(self.set_up) :]))
        names = list(dict.fromkeys(step.optional_in for step in result.steps if step.optional_in))
        if names and not is_whole:
            steps.insert(0, f"# with {listed(names, 6)} as written")
        parts = (self._earlier(result.earlier), self._values(result), steps)
        return [lines for lines in map(list, parts) if lines]

    def shared(self) -> Iterator[Styled]:
        if self.set_up:
            yield Styled("the steps of every reproduction below start with these:")
            yield from (Styled(f"    {line}") for line in self._steps(self.set_up))
            yield Styled("")

    def brief(self, cause: Cause) -> Iterator[Styled]:
        """For -q: what failed, the small test, the change and the command."""
        result = cause.result
        more = f" (and {len(cause.duplicates):,} more)" if cause.duplicates else ""
        if not self._above:
            yield Styled(f"{self.title(result.nodeid)}{more} - {result.status}", "bold")
        if not (self._above and result.command):
            yield Styled(f"  {result.failure if result.command else result.reason}")
        code = [line for paragraph in self.paragraphs(result) for line in paragraph]
        yield from (Styled(f"    {line}") for line in _ends(code if result.command else []))
        yield from self._its_change(cause)
        yield from self._details(result)
        if result.command:
            yield Styled(f"  {result.command}")

    def _reduced(self, cause: Cause) -> Iterator[Styled]:
        result = cause.result
        if self._above:
            is_alike = result.failure == self._above.failure
            yield Styled(
                "  the smallest test" + (":" if is_alike else f" fails with {result.failure}")
            )
        else:
            yield Styled(self.title(result.nodeid), "bold")
            yield Styled(f"  {result.failure}", "red")
        yield from self._duplicates(cause)
        for paragraph in self.paragraphs(result):
            yield Styled("")
            yield from (Styled(f"    {line}") for line in paragraph)
        yield Styled("")
        if lines_of_the_change := list(self._its_change(cause)):
            yield from [*lines_of_the_change, Styled("")]
        facts = [result.dropped]
        for step in result.passes_without:
            place = f"{step.place} {step.remark}".strip()
            facts.append(f"passes without {place}: {shortened(step.code, _REMARK_FITS)}")
        facts += [*self._explained(result.explanation), *_needs(result)]
        yield from (Styled(f"  {fact}") for fact in facts if fact)
        effort = f"{counted(result.reruns, 'rerun')} in {result.seconds:.1f} s"
        if result.reference:
            effort += f"; passes on {result.passes_on}"
        is_sure = result.status is Status.MINIMAL and not result.caveats
        status = result.status if result.is_smaller else "nothing could go; already minimal"
        yield Styled(f"  {status} after {effort}", "green" if is_sure else "yellow")
        remarks = filter(None, (result.reason, *result.notes))
        yield from (Styled(f"  {remark}", is_prose=True) for remark in remarks)
        yield from self._details(result)
        if result.regression_test:
            yield Styled(f"  to keep, copy beside the test: {result.regression_test}")
        if result.file and (self._verbose or not (result.regression_test and result.file_hint)):
            hint = f" ({result.file_hint})" if result.file_hint else ""
            yield Styled(f"  standalone file: {result.file}{hint}")
        yield Styled(f"  {result.command}", "bold")

    def _unreduced(self, cause: Cause) -> Iterator[Styled]:
        result = cause.result
        headline = f"{self.title(result.nodeid)} - {result.status}: {result.reason}"
        yield Styled(
            f"  no smaller test: {result.reason}" if self._above else headline, is_prose=True
        )
        yield from self._duplicates(cause)
        yield from (Styled(f"    {line}") for line in self._values(result))
        yield from self._its_change(cause)
        facts = [*self._explained(result.explanation), *_needs(result)]
        facts += result.notes if self._verbose else ()
        yield from (Styled(f"  {fact}") for fact in facts)
        yield from self._details(result)

    def _its_change(self, cause: Cause) -> Iterator[Styled]:
        """Yields the change, unless it has been shown, and what it does not explain."""
        if (change := cause.result.change) is None:
            return
        others = [
            e.change for e in cause.duplicates if e.change and e.change.identity != change.identity
        ]
        is_new = change.identity not in self._shown
        if is_new:
            yield from self.change(
                cause.result, sum(bool(e.change) for e in cause.duplicates) + 1 - len(others)
            )
        elif not self._above:
            yield Styled(f"  passes with {changes.name(change)} undone, as shown above")
        if not (is_new or change.is_confirmed) and cause.result.status is not Status.SKIPPED:
            yield Styled(f"  {changes.UNCONFIRMED}", "yellow")
        if change.mends_reproduction is False:
            yield Styled(f"  {changes.DOES_NOT_MEND}", "yellow")
        if others:
            need = "test needs" if len(others) == 1 else "tests need"
            yield Styled(f"  {len(others):,} more {need} that and more undone")

    def change(self, result: Result, tests: int) -> Iterator[Styled]:
        """`tests` is how many pass with it undone."""
        assert result.change
        change = replace(result.change, mends_reproduction=None)
        self._shown.add(change.identity)
        yield from (Styled(f"  {line}") for line in changes.heading(change))
        lines = list(changes.diff_lines(change)) if self._verbose else changes.short_lines(change)
        for line in lines if self._verbose else lines[:_MOST_LINES]:
            style = {"-": "red", "+": "green"}.get(line[0], "")
            yield Styled(f"    {line if self._verbose else _cut(line)}", style)
        if len(lines) > _MOST_LINES and not self._verbose:
            yield Styled(f"    ... {len(lines) - _MOST_LINES:,} more lines; -v prints them all")
        facts = [*changes.remarks(change), change.command and f"to undo: {change.command}"]
        if tests > 1:
            facts.insert(0, f"{tests:,} failing tests pass with that undone")
        yield from (Styled(f"  {fact}") for fact in facts if fact)

    def _duplicates(self, cause: Cause) -> Iterator[Styled]:
        if (count := len(cause.duplicates)) and not cause.result.change:
            how = "after the same tests" if cause.result.earlier else "the same way"
            verb = "fails" if count == 1 else "fail"
            yield Styled(f"  {counted(count, 'more test')} {verb} {how}")
        if self._verbose:
            yield from (Styled(f"    {each.nodeid}", "light") for each in cause.duplicates)

    def _explained(self, explanation: Explanation) -> Iterator[str]:
        if self._verbose:
            yield from (f"{each.change}: {each.outcome}" for each in explanation.essential)
            yield from explanation.not_needed
        if (trial := explanation.put_back) and (self._verbose or trial.outcome != _AS_EXPECTED):
            yield f"{trial.change}: {trial.outcome}"
        if explanation.nearest_passing:
            yield f"passes with {' or '.join(explanation.nearest_passing)}"
        if explanation.pattern:
            yield explanation.pattern
        if explanation.sibling:
            case = shortened(explanation.sibling.rpartition("::")[2], _REMARK_FITS)
            yield f"passes with {listed(explanation.from_sibling, 5)}, as in {case}"
        if explanation.environment:
            settings = ", ".join(variable.setting for variable in explanation.environment)
            yield f"needs from the environment: {settings}"
        yield from explanation.surroundings
        if lines := explanation.where_to_look:
            places = [line.place for line in lines[: None if self._verbose else _MOST_PLACES]]
            yield f"runs only when it fails: {', '.join(places)}"

    def _details(self, result: Result) -> Iterator[Styled]:
        for doubt in (*result.warnings, *(f"caveat: {caveat}" for caveat in result.caveats)):
            yield Styled(f"  {doubt}", "yellow", is_prose=True)
        for detail in result.details if self._verbose else ():
            yield from (
                Styled(line, "light") for line in textwrap.indent(detail, "  ").splitlines()
            )

    def _earlier(self, earlier: list[Earlier]) -> Iterator[str]:
        shown = earlier if self._verbose else earlier[-_MOST_EARLIER:]
        if len(shown) < len(earlier):
            yield f"# {len(earlier) - len(shown):,} more before these; -v prints them all"
        for each in shown:
            yield f"# only after {'importing ' if each.is_file else ''}{self.title(each.name)}"
            yield from self._values(each)
            yield from self._steps(each.steps)

    def _values(self, test: Result | Earlier) -> list[str]:
        lines = [*test.imports, *(line for value in test.inputs for line in self._code(value))]
        whole = test.left_whole if isinstance(test, Result) else []
        shown = whole if self._verbose else whole[:_MOST_WHOLE]
        lines += (f"# {each.what}: left whole ({each.why})" for each in shown)
        if len(shown) < len(whole):
            lines.append(f"# {len(whole) - len(shown):,} more were left whole; -v lists them")
        return lines

    def _steps(self, steps: list[Line]) -> Iterator[str]:
        is_whole = self._verbose or len(steps) <= _MOST_STEPS
        shown = steps if is_whole else [*steps[: _MOST_STEPS - _LAST_STEPS], *steps[-_LAST_STEPS:]]
        width = max((len(step.place) for step in shown), default=0)
        for number, step in enumerate(shown):
            if not is_whole and number == _MOST_STEPS - _LAST_STEPS:
                yield f"# ... {counted(len(steps) - len(shown), 'more line')}; -v prints them all"
            code = step.code if self._verbose else _cut(step.code)
            remark = f"  # {step.remark}" if step.remark else ""
            yield f"{step.place:{width}} | {code}{remark}"

    def _code(self, value: Input) -> Iterator[str]:
        if not value.code:
            yield f"# {value.name}: {value.remark}"
            return
        lines = value.code.split("\n")
        if (
            len(lines) == 1
            and lines[0][0] != "#"
            and len(lines[0]) + len(value.remark) < _REMARK_FITS
        ):
            yield f"{lines[0]}  # {value.remark}"
            return
        yield f"# {value.name}: {value.remark}"
        shown = list(map(_cut, lines[:_MOST_LINES]))
        yield from lines if self._verbose else shown
        if shown != lines and not self._verbose:
            yield "# ... cut short; -v prints all of it"


def _to_read(steps: list[Line], is_whole: bool) -> list[Line]:
    return [step for step in steps if is_whole or not step.optional_in]


def _shared_set_up(all_steps: list[list[Line]]) -> list[Line]:
    """The statements with which the steps of all start. Each keeps one of its own."""
    listed = list(filter(None, all_steps))
    if len(listed) < 2:
        return []
    rows = zip(*(steps[:-1] for steps in listed), strict=False)
    count = len(list(itertools.takewhile(lambda row: len({*row}) == 1, rows)))
    while count and any(not steps[count].place or steps[count].code[:1] == " " for steps in listed):
        count -= 1
    return listed[0][:count] if count >= _FEWEST_SHARED else []


def _ends(lines: list[str]) -> list[str]:
    """The line that fails is among the last."""
    rest, half = len(lines) - _MOST_IN_BRIEF, _MOST_IN_BRIEF // 2
    return [*lines[:half], f"# ... {rest:,} more lines", *lines[-half:]] if rest > 1 else lines


def _cut(line: str) -> str:
    """No one reads on in binary data."""
    return shortened(line, _REMARK_FITS if line.count("\\x") > _MOST_ESCAPES else _LONGEST_LINE)


def _needs(result: Result) -> Iterator[str]:
    if tests := result.passes_after:
        yield f"passes after {listed(tests, 5)}, which ran later: it relies on what that leaves"
