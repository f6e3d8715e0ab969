"""The Markdown report. Whatever comes from a test is put in code spans and fences, or escaped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ..change.summary import Change
from ..remarks import counted, printable, shortened
from . import change as changes
from .causes import Cause, by_cause, next_steps, tally
from .code import CodeLines
from .result import Explanation, Result

_MOST_ROWS = 50
_MOST_DUPLICATES = 20
_LONGEST_CELL = 200
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#]")


def render(results: list[Result], most_bytes: int | None = None) -> str:
    """Returns the report. With a limit, causes that do not fit are left out whole."""
    causes = by_cause(results)
    sections = [_joined(_overview(causes))]
    room = most_bytes - len(sections[0].encode()) - 200 if most_bytes else None
    shown = [cause for cause in causes if _has_more_to_say(cause.result)]
    for number, cause in enumerate(shown):
        section = _joined(_section(cause, verbose=most_bytes is None))
        if room is not None and (room := room - len(section.encode())) < 0:
            sections.append(f"{counted(len(shown) - number, 'more cause')} did not fit here.\n")
            break
        sections.append(section)
    return "\n".join(sections)


def _has_more_to_say(result: Result) -> bool:
    is_explained = result.explanation != Explanation() or result.passes_after
    return bool(result.command or is_explained or result.left_whole or result.change)


def _overview(causes: list[Cause]) -> Iterator[str]:
    yield "# Minimal reproductions"
    if not causes:
        yield "No failure was minimized."
        return
    yield f"{tally(causes)}."
    yield _table(("Test", "Tests", "Status", "Failure"), map(_row, causes[:_MOST_ROWS]))
    if len(causes) > _MOST_ROWS:
        yield f"The JSON report lists the other {len(causes) - _MOST_ROWS:,}."


def _row(cause: Cause) -> Sequence[str]:
    result = cause.result
    status = f"{result.status}, with a caveat" if result.caveats else result.status
    failure = _cell(result.failure) + ("" if result.command else f" {_text(result.reason or '')}")
    return _cell(result.nodeid), f"{len(cause.duplicates) + 1:,}", status, failure


def _section(cause: Cause, *, verbose: bool) -> Iterator[str]:
    result = cause.result
    yield f"## {_code(shortened(result.nodeid, _LONGEST_CELL))}"
    yield _code(result.failure)
    yield from (f"> **Caveat:** {_text(caveat)}" for caveat in result.caveats)
    yield from (f"> **Warning:** {_text(warning)}" for warning in result.warnings)
    if result.command:
        yield from _reproduction(result, verbose)
    if result.change:
        yield from _change(result.change, verbose)
    yield from _evidence(result)
    if result.command:
        yield from _process(result)
    if shown := cause.duplicates[:_MOST_DUPLICATES]:
        names = [_code(shortened(each.nodeid, _LONGEST_CELL)) for each in shown]
        rest = len(cause.duplicates) - len(names)
        yield f"### {counted(len(cause.duplicates), 'more test')} with this cause"
        yield ", ".join(names) + (f" and {rest:,} more" if rest else "")
    yield "### Next steps"
    yield _list(map(_text, next_steps(result)), "1.")


def _reproduction(result: Result, verbose: bool) -> Iterator[str]:
    yield "### Reproduction"
    for paragraph in CodeLines(verbose=verbose).paragraphs(result):
        yield _fenced(paragraph, "python")
    yield _fenced([result.command or ""], "sh")
    facts = [f"Expected: {_code(result.expected)}"]
    if "\n" not in result.actual:
        facts.append(f"Actual: {_code(result.actual)}")
    if result.reference:
        facts.append(f"Passes on {_code(result.passes_on)}")
    if result.regression_test:
        facts.append(f"Regression test, to copy beside the test: {_code(result.regression_test)}")
    if result.file:
        facts.append(f"Standalone file: {_code(result.file)}")
    if needs := result.requirements:
        things = [f"Python {needs.python}", f"pytest {needs.pytest}", *needs.packages]
        file = f"; configured by {_code(needs.configuration)}" if needs.configuration else ""
        facts.append(f"Ran with {_text(', '.join(things))}{file}")
    if "\n" in result.actual:
        yield _list([*facts, "Actual:"])
        yield _fenced(result.actual.split("\n"), "text")
    else:
        yield _list(facts)


def _change(change: Change, verbose: bool) -> Iterator[str]:
    yield "### The change"
    yield from (_text(f"It {line}") for line in changes.heading(change))
    if lines := list(changes.diff_lines(change)) if verbose else changes.short_lines(change):
        shown = lines if verbose else [shortened(n, _LONGEST_CELL) for n in lines[:_MOST_ROWS]]
        yield _fenced(shown + ["..."] * (len(shown) < len(lines)), "diff")
    if facts := [*changes.remarks(change), *changes.doubts(change)]:
        yield _list(_text(fact[0].upper() + fact[1:]) for fact in facts)
    if change.command:
        yield "To undo it:"
        yield _fenced([change.command], "sh")


def _evidence(result: Result) -> Iterator[str]:
    found = result.explanation
    rows = [(_cell(trial.change), _text(trial.outcome)) for trial in found.essential]
    rows += ((_cell(f"with {v}"), "passes (the nearest tried)") for v in found.nearest_passing)
    facts = [f"It needs the environment variable {_code(v.setting)}" for v in found.environment]
    facts += (_text(fact[0].upper() + fact[1:]) for fact in found.surroundings)
    if later := result.passes_after:
        facts.append(f"It passes after {', '.join(map(_code, later))}, which ran later")
    if rows or facts:
        yield "### What is essential"
    if rows:
        yield _table(("Change", "The test"), rows)
    if facts:
        yield _list(facts)
    if result.left_whole and not result.command:  # a reproduction lists them itself
        yield "### What was left whole"
        yield _list(f"{_code(each.what)}: {_text(each.why)}" for each in result.left_whole)
    if found.not_needed:
        yield "### What was removed"
        yield _list(map(_text, found.not_needed))


def _process(result: Result) -> Iterator[str]:
    original = result.original
    ratio = result.size_before / max(result.size_after, 1)
    gain = f" ({ratio:,.1f} times smaller)" if result.size_after < result.size_before else ""
    yield "### How it was reduced"
    yield _list(
        [
            f"The original: {counted(result.size_before, 'character')} in "
            f"{counted(original.parts, 'part')}, {original.depth} deep; "
            f"it ran for {original.seconds:.3f} s",
            f"The result: {counted(result.size_after, 'character')}{gain}, "
            f"{result.status} after {counted(result.reruns, 'rerun')} in {result.seconds:.1f} s",
            *map(_text, filter(None, [result.reason, *result.notes])),
        ]
    )
    if rows := [(_cell(s.what), f"{s.before:,}", f"{s.after:,}") for s in result.stretches]:
        yield _table(("What shrank", "From", "To"), rows)


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _list(entries: Iterable[str], mark: str = "-") -> str:
    return "\n".join(f"{mark} {entry}" for entry in entries)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _text(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "|": "&#124;"}
    return _SPECIAL.sub(lambda found: entities.get(found[0], f"\\{found[0]}"), printable(text))


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = printable(text) or " "
    quote, gap = _backticks(text, 1), " " if "`" in text else ""
    return f"{quote}{gap}{text}{gap}{quote}"


def _cell(text: str) -> str:
    # A bar ends a cell even inside a code span, and renderers differ on how to escape it.
    text = shortened(text, _LONGEST_CELL)
    return _text(text) if "|" in text else _code(text)


def _fenced(lines: Iterable[str], language: str) -> str:
    text = "\n".join(map(printable, lines))
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
