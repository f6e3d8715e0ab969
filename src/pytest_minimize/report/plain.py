"""A result as lines of text, and the summary at the end of pytest's output."""

from __future__ import annotations

import itertools
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pytest

from ..remarks import Phrase, Status, shortened
from . import change as changes
from .causes import Cause, failures_by_change, last_word, tally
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
_MOST_IN_FULL = 10
_MOST_REASONS = 20
_FEW_ALIKE = 3


class Styled(NamedTuple):
    text: str
    style: str = ""  # one of pytest's markup names
    is_prose: bool = False  # so a terminal may break it between words


def as_text(cause: Cause) -> str:
    return "\n".join(printable(line.text) for line in Plain(verbose=False).lines(cause))


class Plain:
    def __init__(self, *, verbose: bool, causes: Sequence[Cause] = ()) -> None:
        """With the `causes` of a whole run, it says how many failures a change explains."""
        self._verbose = verbose
        self._explained_by = failures_by_change(causes)
        self.set_up = _shared_set_up([_to_read(cause.result.steps, verbose) for cause in causes])
        self._changes: dict[str, str] = {}  # the first test that each was shown for

    def lines(self, cause: Cause) -> Iterator[Styled]:
        return self._reduced(cause) if cause.result.command else self._unreduced(cause)

    def has_a_new_change(self, result: Result) -> bool:
        return bool(result.change and result.change.identity not in self._changes)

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
        yield Styled(f"{self.title(result.nodeid)}{more} - {result.status}", "bold")
        yield Styled(f"  {result.failure if result.command else result.reason}")
        code = [line for paragraph in self.paragraphs(result) for line in paragraph]
        yield from (Styled(f"    {line}") for line in _ends(code if result.command else []))
        if change := result.change:
            first = self._changes.setdefault(change.identity, result.nodeid)
            if first != result.nodeid:
                yield self._same_change(first)
            else:
                yield from (Styled(f"  {line}") for line in changes.heading(change))
                yield from (Styled(f"    {_cut(n)}") for n in _ends(changes.short_lines(change)))
            yield from (Styled(f"  {doubt}", "yellow") for doubt in changes.doubts(change))
        yield from self._details(result)
        if result.command:
            yield Styled(f"  {result.command}")

    def _reduced(self, cause: Cause) -> Iterator[Styled]:
        result = cause.result
        yield Styled(self.title(result.nodeid), "bold")
        yield Styled(f"  {result.failure}", "red")
        yield from self._duplicates(cause)
        for paragraph in self.paragraphs(result):
            yield Styled("")
            yield from (Styled(f"    {line}") for line in paragraph)
        yield Styled("")
        if result.change:
            yield from self._change(result)
            yield Styled("")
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
        yield Styled(headline, is_prose=True)
        yield from self._duplicates(cause)
        yield from (Styled(f"    {line}") for line in self._values(result))
        yield from self._change(result)
        facts = [*self._explained(result.explanation), *_needs(result)]
        facts += result.notes if self._verbose else ()
        yield from (Styled(f"  {fact}") for fact in facts)
        yield from self._details(result)

    def _change(self, result: Result) -> Iterator[Styled]:
        if (change := result.change) is None:
            return
        if first := self._changes.get(change.identity):
            yield self._same_change(first)
            said = replace(change, calls=[], restores=[], is_minimal=True)
            yield from (Styled(f"  {remark}") for remark in changes.remarks(said))
            return
        self._changes[change.identity] = result.nodeid
        yield from (Styled(f"  {line}") for line in changes.heading(change))
        lines = list(changes.diff_lines(change)) if self._verbose else changes.short_lines(change)
        for line in lines if self._verbose else lines[:_MOST_LINES]:
            style = {"-": "red", "+": "green"}.get(line[0], "")
            yield Styled(f"    {line if self._verbose else _cut(line)}", style)
        if len(lines) > _MOST_LINES and not self._verbose:
            yield Styled(f"    ... {len(lines) - _MOST_LINES:,} more lines; -v prints them all")
        facts = [*changes.remarks(change), change.command and f"to undo: {change.command}"]
        if (count := self._explained_by[change.identity]) > 1:
            facts.insert(0, f"{count:,} failing tests pass with that undone")
        yield from (Styled(f"  {fact}") for fact in facts if fact)

    def _same_change(self, first: str) -> Styled:
        return Styled(f"  passes with the same change undone as {self.title(first)}", is_prose=True)

    def _duplicates(self, cause: Cause) -> Iterator[Styled]:
        if count := len(cause.duplicates):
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


def write_summary(terminal: pytest.TerminalReporter, causes: list[Cause], verbosity: int) -> None:
    terminal.section("minimal reproductions")
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    # In a log, a sentence stays on one line, where it can be searched for.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 0
    lines = _lines(causes, verbosity > 0) if verbosity >= 0 else _quiet_lines(causes)
    for text, style, is_prose in lines:
        # pytest would escape such a line as a whole, which doubles the backslashes that it has.
        line = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        if is_prose and width:
            line = textwrap.fill(
                line,
                width,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        terminal.write_line(line, **{style: True} if style else {})


def _quiet_lines(causes: list[Cause]) -> Iterator[Styled]:
    plain = Plain(verbose=False)
    shown = [cause for cause in causes if cause.result.command or cause.result.change]
    if len(causes) > 1 or causes[0].duplicates:
        yield Styled(tally(causes))
    for cause in shown:
        yield from plain.brief(cause)
    rest = [cause for cause in causes if not (cause.result.command or cause.result.change)]
    yield from _unreduced(rest, plain, verbose=False)


def _lines(causes: list[Cause], verbose: bool) -> Iterator[Styled]:
    plain = Plain(verbose=verbose, causes=causes)
    reduced = [cause for cause in causes if cause.result.command]
    is_shared = any(count > 1 for count in failures_by_change(causes).values())
    if len(causes) > _FEW_ALIKE or is_shared or any(cause.duplicates for cause in causes):
        yield Styled(tally(causes))
        yield Styled("")
    yield from plain.shared()
    for position, cause in enumerate(reduced):
        if verbose or position < _MOST_IN_FULL or plain.has_a_new_change(cause.result):
            yield from plain.lines(cause)
        else:
            yield from _in_brief(cause, plain)
        yield Styled("")
    if unreduced := causes[len(reduced) :]:
        yield from _unreduced(unreduced, plain, verbose)
        yield Styled("")
    yield Styled(last_word(causes), is_prose=True)


def _in_brief(cause: Cause, plain: Plain) -> Iterator[Styled]:
    result = cause.result
    yield Styled(f"{plain.title(result.nodeid)} - {result.status}: {result.failure}", "bold")
    yield from (Styled(f"  caveat: {caveat}", "yellow") for caveat in result.caveats)
    yield Styled(f"  {result.command}")


def _unreduced(causes: list[Cause], plain: Plain, verbose: bool) -> Iterator[Styled]:
    by_reason = defaultdict(list)
    for cause in causes:
        change = cause.result.change
        by_reason[cause.result.status, cause.result.reason, change and change.identity].append(
            cause
        )
    groups = sorted(by_reason.values(), key=lambda alike: not alike[0].result.change)
    for alike in groups[: None if verbose else _MOST_REASONS]:
        shown = alike if verbose or len(alike) <= _FEW_ALIKE else alike[:1]
        for cause in shown:
            yield from plain.lines(cause)
        if len(shown) < len(alike):
            yield Styled(f"  and {len(alike) - 1:,} more for this reason; -v lists them")
    if not verbose and (rest := sum(map(len, groups[_MOST_REASONS:]))):
        yield Styled(f"{rest:,} more were not reduced; -v lists them")
