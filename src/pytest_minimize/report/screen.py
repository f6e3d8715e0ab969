"""The summary in the terminal: each edit as soon as it is known, and then the small tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .block import Block, Styled
from .causes import Cause, tally
from .result import Result

_MOST_IN_FULL = 10
_MOST_REASONS = 20
_FEW_ALIKE = 3


class Screen:
    """Lays out the summary, and remembers what it has shown so that nothing comes twice."""

    def __init__(self, verbosity: int, *, can_erase: bool) -> None:
        """With `can_erase`, an edit stays in a `preview` until its whole block takes its place."""
        self._verbosity, self._can_erase = verbosity, can_erase
        self._gap = [Styled("")] * (verbosity >= 0)
        self._edits: dict[str, Cause] = {}  # by change
        self._printed: list[str] = []  # of those, for good
        self._causes: set[str] = set()
        self._has_begun = False
        self._is_open = False  # the last thing printed was an edit

    def change(self, results: list[Result]) -> Iterator[Styled]:
        """Shows a change, which was found for the first of the `results`."""
        if (change := results[0].change) and change.identity not in self._edits:
            self._edits[change.identity] = Cause(results[0], results[1:])
            yield from () if self._can_erase else self.settled()

    def preview(self) -> Iterator[Styled]:
        for number, cause in enumerate(map(self._edits.__getitem__, self._waiting())):
            yield from self._gap if self._has_begun or number else ()
            yield from Block(cause, self._verbosity).start()

    def settled(self) -> list[Styled]:
        """Returns the preview, to be printed for good."""
        lines = list(self.preview())
        self._is_open = self._has_begun = True
        self._printed += self._waiting()
        return lines

    def cause(self, results: list[Result]) -> Iterator[Styled]:
        return self._block(Cause(results[0], results[1:]))

    def rest(self, causes: list[Cause]) -> Iterator[Styled]:
        """Yields all that is yet to be shown of the run's causes."""
        count, is_first = [Styled(tally(causes), "bold")] * (len(causes) > 1), not self._has_begun
        yield from [*self._next(), *count] if count and is_first else ()
        answers = [cause for cause in causes if cause.has_an_answer]
        for position, cause in enumerate(answers):
            is_whole = self._verbosity > 0 or position < _MOST_IN_FULL or cause.result.change
            yield from self._block(cause, None if is_whole else -1)
        if others := causes[len(answers) :]:
            yield from (*self._next(), *self._unreduced(others))
        yield from [*self._next(), *count] if count and not is_first else ()

    def _waiting(self) -> list[str]:
        """Returns the changes that are yet to be printed, the widest first."""
        waiting = (key for key in self._edits if key not in self._printed)
        return sorted(waiting, key=lambda key: -len(self._edits[key].duplicates))

    def _next(self) -> list[Styled]:
        """Returns what parts a block from the one before."""
        gap, self._has_begun = self._gap * self._has_begun, True
        return gap

    def _block(self, cause: Cause, verbosity: int | None = None) -> Iterator[Styled]:
        result, block = cause.result, Block(cause, verbosity or self._verbosity)
        if (name := result.cause or result.nodeid) in self._causes:
            return
        self._causes.add(name)
        key = result.change.identity if result.change else ""
        yield from self._next()
        if key in self._printed:
            is_above = self._is_open and key == self._printed[-1]
            has_grown = key in self._edits and len(cause.duplicates) > len(
                self._edits[key].duplicates
            )
            yield from [] if is_above and not has_grown else [block.reminder()]
            yield from block.test()
        else:
            self._printed += filter(None, [key])
            yield from block.whole(self._edits[key].result.failure if key in self._edits else "")
        self._is_open = False

    def _unreduced(self, causes: list[Cause]) -> Iterator[Styled]:
        by_reason, verbose = defaultdict(list), self._verbosity > 0
        for cause in causes:
            by_reason[cause.result.status, cause.result.reason].append(cause)
        groups = list(by_reason.values())
        for alike in groups[: None if verbose else _MOST_REASONS]:
            shown = alike if verbose or len(alike) <= _FEW_ALIKE else alike[:1]
            for cause in shown:
                yield from Block(cause, self._verbosity).whole()
            if len(shown) < len(alike):
                yield Styled(f"  and {len(alike) - 1:,} more like it; -v lists them")
        if not verbose and (rest := sum(map(len, groups[_MOST_REASONS:]))):
            yield Styled(f"{rest:,} more were not reduced; -v lists them")
