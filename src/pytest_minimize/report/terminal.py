"""The summary at the end of pytest's output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import pytest

from .advice import last_word
from .causes import Cause, tally
from .plain import Plain, Styled
from .text import printable

_MOST_IN_FULL = 10
_MOST_REASONS = 20
_FEW_ALIKE = 3


def write_summary(terminal: pytest.TerminalReporter, causes: list[Cause], verbosity: int) -> None:
    terminal.section("minimal reproductions")
    for text, style in _lines(causes, verbosity > 0):
        terminal.write_line(printable(text), **{style: True} if style else {})


def _lines(causes: list[Cause], verbose: bool) -> Iterator[Styled]:
    plain = Plain(verbose=verbose)
    reduced = [cause for cause in causes if cause.result.command]
    if len(causes) > _FEW_ALIKE or any(cause.duplicates for cause in causes):
        yield Styled(tally(causes))
        yield Styled("")
    for position, cause in enumerate(reduced):
        if verbose or position < _MOST_IN_FULL:
            yield from plain.lines(cause)
        else:
            yield from _in_brief(cause, plain)
        yield Styled("")
    if unreduced := causes[len(reduced) :]:
        yield from _unreduced(unreduced, plain, verbose)
        yield Styled("")
    yield Styled(last_word(causes))


def _in_brief(cause: Cause, plain: Plain) -> Iterator[Styled]:
    result = cause.result
    yield Styled(f"{plain.title(result.nodeid)} - {result.status}: {result.failure}", "bold")
    yield from (Styled(f"  caveat: {caveat}", "yellow") for caveat in result.caveats)
    yield Styled(f"  {result.command}")


def _unreduced(causes: list[Cause], plain: Plain, verbose: bool) -> Iterator[Styled]:
    by_reason = defaultdict(list)
    for cause in causes:
        by_reason[cause.result.status, cause.result.reason].append(cause)
    groups = list(by_reason.values())
    for alike in groups[: None if verbose else _MOST_REASONS]:
        shown = alike if verbose or len(alike) <= _FEW_ALIKE else alike[:1]
        for cause in shown:
            yield from plain.lines(cause)
        if len(shown) < len(alike):
            yield Styled(f"  and {len(alike) - 1:,} more for this reason; -v lists them")
    if not verbose and (rest := sum(map(len, groups[_MOST_REASONS:]))):
        yield Styled(f"{rest:,} more were not reduced; -v lists them")
