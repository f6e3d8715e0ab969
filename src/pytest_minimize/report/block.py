"""One cause as a block of text: the failure, the edit, the small test, a command and a file."""

from __future__ import annotations

import contextlib
import os
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..remarks import Status, counted, listed, printable, shortened
from . import change as changes
from .causes import Cause, script_hint
from .code import LONGEST_NODEID, CodeLines, cut, left_whole

_MOST_EDITED, _MOST_IN_BRIEF = 12, 12  # lines
_LONGEST_STEP = 76
_SMALL = 400  # characters, of a test and its inputs


class Styled(NamedTuple):
    text: str
    style: str = ""  # one of pytest's markup names
    is_prose: bool = False  # so a terminal may break it between words


def as_text(cause: Cause) -> str:
    return "\n".join(printable(line.text) for line in Block(cause, 0).whole())


class Block:
    def __init__(self, cause: Cause, verbosity: int) -> None:
        self._cause, self._result = cause, cause.result
        self._verbose, self._quiet = verbosity > 0, verbosity < 0
        nodeid = self._from_here(cause.result.nodeid)
        self._name = nodeid if self._verbose else shortened(nodeid, LONGEST_NODEID)

    def whole(self, failure: str = "") -> Iterator[Styled]:
        """Yields the whole block. `failure` is that of the real run, if it is known."""
        result = self._result
        if result.change or (result.command and not result.stays_whole) or self._cause.duplicates:
            yield from self.start(failure)
            yield from [Styled("")] * bool(result.change and result.command and not self._quiet)
            yield from self.test()
        else:
            yield from self.test(result.failure)

    def start(self, failure: str = "") -> Iterator[Styled]:
        """Yields what is known before the test has shrunk."""
        tests = len(self._cause.duplicates) + 1
        yield Styled(f"{counted(tests, 'test')}: {failure or self._result.failure}", "red", True)
        if not self._result.change:
            return
        change = replace(self._result.change, mends_reproduction=None)
        change = replace(change, hunks=[replace(h, file=self._path(h.file)) for h in change.hunks])
        yield from (Styled(f"  {line}", is_prose=True) for line in changes.heading(change))
        lines = list(changes.diff_lines(change)) if self._verbose else changes.short_lines(change)
        for line in lines if self._verbose else lines[:_MOST_EDITED]:
            style = {"-": "red", "+": "green"}.get(line[0], "")
            yield Styled(f"    {line if self._verbose else cut(line)}", style)
        if len(lines) > _MOST_EDITED and not self._verbose:
            yield Styled(f"    ... {len(lines) - _MOST_EDITED:,} more lines; -v prints them all")
        if self._verbose:
            yield from (Styled(f"  {remark}") for remark in changes.remarks(change))
        yield from (Styled(f"  {doubt}", "yellow", True) for doubt in changes.doubts(change))
        if change.command:
            yield Styled(f"  to undo: {change.command}", "bold")

    def reminder(self) -> Styled:
        """Returns a line that refers to an edit which was printed some time ago."""
        change = self._result.change
        assert change
        hunk = change.hunks[0] if change.hunks else None
        what = f"edit at {self._path(hunk.file)}:{hunk.line}" if hunk else "upgrade above"
        return Styled(f"{counted(len(self._cause.duplicates) + 1, 'test')}, the {what}", "red")

    def test(self, failure: str = "") -> Iterator[Styled]:
        """Yields the part about the small test. With a `failure`, it stands on its own."""
        result, verbose = self._result, self._verbose
        yield from self._title("" if failure else "  ", failure)
        if verbose or not result.stays_whole:
            yield from (Styled(f"    {line}") for line in self._code())
        elif result.size_after > _SMALL:
            yield from (Styled(f"  {line}", is_prose=True) for line in left_whole(result))
        yield from (Styled(f"  {fact}", is_prose=True) for fact in self._facts() if fact)
        yield from (Styled(f"  {doubt}", "yellow", True) for doubt in self._doubts())
        if verbose:
            yield from (Styled(f"  also {each.nodeid}", "light") for each in self._cause.duplicates)
            details = textwrap.indent("\n".join(result.details), "  ")
            yield from (Styled(line, "light") for line in details.splitlines())
        if result.command:
            yield Styled(f"  {result.command}", "bold")
        has_more_to_keep = not result.stays_whole or result.explanation.surroundings
        if not self._quiet and (verbose or has_more_to_keep):
            yield from (Styled(f"  {line}") for line in self._files())
        if result.library_script and not self._quiet:
            yield Styled(f"  script {script_hint(result)}: python {result.library_script.file}")

    def _title(self, indent: str, failure: str) -> Iterator[Styled]:
        result, name = self._result, self._name
        if result.stays_whole:
            how = "is small already" if result.size_after <= _SMALL else "does not shrink"
            title = f"{name} {how}" + (f": {failure}" if failure else "")
        elif result.command:
            passes = f" (passes on {result.reference})" if result.reference else ""
            title = f"smallest test, from {name}{passes}:"
        elif result.change:
            title = f"{name} stays as it is" + (f": {result.reason}" if result.reason else "")
        else:
            title = f"{name} - {result.status}: {result.reason}"
        yield Styled(indent + title, is_prose=True)

    def _code(self) -> list[str]:
        code = CodeLines(verbose=self._verbose, is_brief=not self._verbose)
        lines = [line for paragraph in code.paragraphs(self._result) for line in paragraph]
        rest, half = len(lines) - _MOST_IN_BRIEF, _MOST_IN_BRIEF // 2
        if self._quiet and rest > 1:  # the line that fails is among the last
            return [*lines[:half], f"# ... {rest:,} more lines", *lines[-half:]]
        return lines

    def _facts(self) -> Iterator[str | None]:
        result, found = self._result, self._result.explanation
        if self._verbose and result.command:
            effort = f"{counted(result.reruns, 'rerun')} in {result.seconds:.1f} s"
            yield f"it fails with {result.failure}"
            yield f"{result.status} after {effort}"
            yield result.reference and f"passes on {result.passes_on}"
            yield result.dropped
            yield from (f"{each.change}: {each.outcome}" for each in found.essential)
            yield from found.not_needed
        if self._verbose or not (result.change or result.stays_whole or self._quiet):
            for step in result.passes_without:
                place = f"{step.place} {step.remark}".strip()
                yield f"passes without {place}: {shortened(step.code, _LONGEST_STEP)}"
            if found.nearest_passing:
                yield f"passes with {' or '.join(found.nearest_passing)}"
        if found.environment:
            yield f"needs from the environment: {', '.join(v.setting for v in found.environment)}"
        yield from found.surroundings
        if tests := result.passes_after:
            yield f"passes after {listed(tests, 5)}, which ran later: it relies on what that leaves"
        yield result.reason if result.command else None
        if self._verbose or result.command or result.stays_whole:
            yield from (note for note in result.notes if self._verbose or note not in result.asides)

    def _doubts(self) -> Iterator[str]:
        result = self._result
        if change := result.change:
            others = [e.change for e in self._cause.duplicates if e.change]
            if count := sum(each.identity != change.identity for each in others):
                yield f"more has to be undone for {count:,} of those tests"
            if not change.is_confirmed and result.status is not Status.SKIPPED:
                yield changes.UNCONFIRMED
            if change.mends_reproduction is False:
                yield changes.DOES_NOT_MEND
        yield from result.warnings
        yield from (f"caveat: {caveat}" for caveat in result.caveats)

    def _files(self) -> Iterator[str]:
        result = self._result
        if result.regression_test:
            yield f"to keep, copy beside the test: {result.regression_test}"
        if result.file and (self._verbose or not result.regression_test):
            hint = f" ({result.file_hint})" if result.file_hint else ""
            yield f"standalone file: {result.file}{hint}"

    def _path(self, file: str) -> str:
        is_installed = self._result.change and self._result.change.upgrades
        return file if is_installed else self._from_here(file)

    def _from_here(self, name: str) -> str:
        """Turns a path from pytest's root into one from where pytest was started."""
        (path, *rest), where = name.partition("::"), self._result
        if where.root == where.start:
            return name
        with contextlib.suppress(ValueError):  # it is on another drive
            path = Path(os.path.relpath(Path(where.root, path), where.start)).as_posix()
        return path + "".join(rest)
