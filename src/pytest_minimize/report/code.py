"""The small test as lines of code."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..remarks import counted, listed, shortened
from .result import Earlier, Input, Line, Result

_MOST_LINES = 20  # of one value, so that a failure fits on a screen
_MOST_ESCAPES = 24
_MOST_STEPS, _LAST_STEPS = 30, 8  # a long result keeps its start, and the line that fails
_MOST_EARLIER = 10
_MOST_WHOLE = 5
_LONGEST_LINE = 400
LONGEST_NODEID = 200  # an id can hold a whole parameter
_REMARK_FITS = 76


class CodeLines:
    def __init__(self, *, verbose: bool, is_brief: bool = False) -> None:
        """If it `is_brief`, it has only what the failure needs. If `verbose`, nothing is cut."""
        self._verbose, self._is_brief = verbose, is_brief

    def paragraphs(self, result: Result, *, is_short: bool = False) -> list[list[str]]:
        """Returns the code. If it `is_short`, optional steps are only named, even if verbose."""
        is_whole = self._verbose and not is_short
        steps = list(self._steps([s for s in result.steps if is_whole or not s.optional_in]))
        names = list(dict.fromkeys(step.optional_in for step in result.steps if step.optional_in))
        if names and not (is_whole or self._is_brief):
            steps.insert(0, f"# with {listed(names, 6)} as written")
        parts = (self._earlier(result.earlier), self._values(result), steps)
        return [lines for lines in map(list, parts) if lines]

    def _earlier(self, earlier: list[Earlier]) -> Iterator[str]:
        shown = earlier if self._verbose else earlier[-_MOST_EARLIER:]
        if len(shown) < len(earlier):
            yield f"# {len(earlier) - len(shown):,} more before these; -v prints them all"
        for each in shown:
            name = each.name if self._verbose else shortened(each.name, LONGEST_NODEID)
            yield f"# only after {'importing ' if each.is_file else ''}{name}"
            yield from self._values(each)
            yield from self._steps(each.steps, with_places=True)

    def _values(self, test: Result | Earlier) -> list[str]:
        inputs = [value for value in test.inputs if not (self._is_brief and value.is_idle)]
        lines = [] if self._is_brief else list(test.imports)
        lines += (line for value in inputs for line in self._code(value))
        if not isinstance(test, Result):
            return lines
        if self._is_brief:
            return lines + [f"# {line}" for line in left_whole(test)]
        whole = test.left_whole
        shown = whole if self._verbose else whole[:_MOST_WHOLE]
        lines += (f"# {each.what}: left whole ({each.why})" for each in shown)
        if len(shown) < len(whole):
            lines.append(f"# {len(whole) - len(shown):,} more were left whole; -v lists them")
        return lines

    def _steps(self, steps: list[Line], *, with_places: bool = False) -> Iterator[str]:
        is_whole = self._verbose or len(steps) <= _MOST_STEPS
        shown = steps if is_whole else [*steps[: _MOST_STEPS - _LAST_STEPS], *steps[-_LAST_STEPS:]]
        width = max((len(step.place) for step in shown), default=0)
        places = _first_in_each_file(shown)
        for number, step in enumerate(shown):
            if not is_whole and number == _MOST_STEPS - _LAST_STEPS:
                yield f"# ... {counted(len(steps) - len(shown), 'more line')}; -v prints them all"
            code = step.code if self._verbose else cut(step.code)
            code += f"  # {step.remark}" if step.remark else ""
            if not self._is_brief:
                yield f"{step.place:{width}} | {code}"
                continue
            if number in places and (with_places or len(places) > 1):
                yield f"# {step.place}"
            yield code

    def _code(self, value: Input) -> Iterator[str]:
        if not value.code:
            yield f"# {value.name}: {value.remark}"
            return
        first, *rest = lines = value.code.split("\n")
        if self._is_brief and value.is_unchanged and not rest and first[0] != "#":
            yield cut(first)
            return
        if not rest and first[0] != "#" and len(first) + len(value.remark) < _REMARK_FITS:
            yield f"{first}  # {value.remark}"
            return
        yield f"# {value.name}: {value.remark}"
        shown = list(map(cut, lines[:_MOST_LINES]))
        yield from lines if self._verbose else shown
        if shown != lines and not self._verbose:
            yield "# ... cut short; -v prints all of it"


def left_whole(result: Result) -> Iterator[str]:
    """Names what could not shrink, unless that was the plugin's own choice."""
    if names := [each.what for each in result.left_whole if not each.is_by_choice]:
        yield f"left whole: {listed(names)}; -v says why"


def _first_in_each_file(steps: list[Line]) -> list[int]:
    placed = ((number, step) for number, step in enumerate(steps) if step.place)
    runs = itertools.groupby(placed, lambda each: each[1].place.rpartition(":")[0])
    return [next(run)[0] for _, run in runs]


def cut(line: str) -> str:
    """Shortens a line, and much more if it is binary data, in which no one reads on."""
    return shortened(line, _REMARK_FITS if line.count("\\x") > _MOST_ESCAPES else _LONGEST_LINE)
