"""The summary in the terminal: each edit as soon as it is known, and then the small tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .causes import Cause, last_word, tally
from .plain import Plain, Styled
from .result import Result

_MOST_IN_FULL = 10
_MOST_REASONS = 20
_FEW_ALIKE = 3


class Screen:
    """It remembers what it has shown, so that nothing is shown twice."""

    def __init__(self, verbosity: int) -> None:
        self._verbose, self._quiet = verbosity > 0, verbosity < 0
        self._changes: set[str] = set()
        self._causes: set[str] = set()
        self._just_above: Result | None = None  # the failure whose change was the last thing shown

    def change(self, results: list[Result]) -> Iterator[Styled]:
        """The first of the `results` is the one for which the change was found."""
        first, plain = results[0], self._plain()
        if first.change and first.change.identity not in self._changes:
            yield Styled(plain.title(first.nodeid), "bold")
            yield Styled(f"  {first.failure}", "red")
            yield from plain.change(first, len(results))
            yield from [Styled("")] * (not self._quiet)
            self._just_above = first

    def cause(self, results: list[Result]) -> Iterator[Styled]:
        cause, above, self._just_above = Cause(results[0], results[1:]), self._just_above, None
        if (name := cause.result.cause or cause.result.nodeid) not in self._causes:
            self._causes.add(name)
            is_next = above and above.nodeid == cause.result.nodeid
            plain = self._plain(above=above if is_next else None)
            yield from plain.brief(cause) if self._quiet else [*plain.lines(cause), Styled("")]

    def rest(self, causes: list[Cause]) -> Iterator[Styled]:
        """Yields all that is yet to be shown of the run's causes."""
        rest = [c for c in causes if (c.result.cause or c.result.nodeid) not in self._causes]
        is_many = len(causes) > (1 if self._quiet else _FEW_ALIKE)
        count = [Styled(tally(causes))] * (is_many or any(cause.duplicates for cause in causes))
        if not self._changes:
            yield from [*count, Styled("")] if count and not self._quiet else count
            count = []
        yield from self._briefly(rest) if self._quiet else self._in_full(rest)
        yield from count
        yield from [Styled(last_word(causes), is_prose=True)] * (not self._quiet)

    def _plain(self, causes: list[Cause] | None = None, above: Result | None = None) -> Plain:
        return Plain(verbose=self._verbose, causes=causes or (), shown=self._changes, above=above)

    def _briefly(self, causes: list[Cause]) -> Iterator[Styled]:
        shown = [cause for cause in causes if cause.result.command or cause.result.change]
        for cause in shown:
            yield from self._plain().brief(cause)
        yield from self._unreduced([cause for cause in causes if cause not in shown])

    def _in_full(self, causes: list[Cause]) -> Iterator[Styled]:
        plain = self._plain(causes)
        reduced = [cause for cause in causes if cause.result.command]
        yield from plain.shared()
        for position, cause in enumerate(reduced):
            result = cause.result
            if self._verbose or position < _MOST_IN_FULL or result.change:
                yield from plain.lines(cause)
            else:
                title = f"{plain.title(result.nodeid)} - {result.status}: {result.failure}"
                yield Styled(title, "bold")
                yield from (Styled(f"  caveat: {caveat}", "yellow") for caveat in result.caveats)
                yield Styled(f"  {result.command}")
            yield Styled("")
        if unreduced := causes[len(reduced) :]:
            yield from self._unreduced(unreduced)
            yield Styled("")

    def _unreduced(self, causes: list[Cause]) -> Iterator[Styled]:
        by_reason, verbose = defaultdict(list), self._verbose
        for cause in causes:
            result = cause.result
            by_reason[result.status, result.reason, result.change and result.nodeid].append(cause)
        groups = sorted(by_reason.values(), key=lambda alike: not alike[0].result.change)
        for alike in groups[: None if verbose else _MOST_REASONS]:
            shown = alike if verbose or len(alike) <= _FEW_ALIKE else alike[:1]
            for cause in shown:
                yield from self._plain().lines(cause)
            if len(shown) < len(alike):
                yield Styled(f"  and {len(alike) - 1:,} more for this reason; -v lists them")
        if not verbose and (rest := sum(map(len, groups[_MOST_REASONS:]))):
            yield Styled(f"{rest:,} more were not reduced; -v lists them")
