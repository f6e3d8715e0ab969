"""The one place that makes a Result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..reduction.finding import Finding, RealFailure, Reduced, Removed, Unreduced
from ..remarks import (
    Caution,
    Clue,
    Detail,
    Doubt,
    Note,
    Phrase,
    Reason,
    Remark,
    RemarkKind,
    Status,
    shortened,
)
from ..reproduction.listing import Listed, ListedInput, ListedTest
from ..values.inputs import bundle
from ..values.kinds import databases
from ..values.source import as_repetition, source_of
from ..values.tree import Node
from .result import (
    Earlier,
    Explanation,
    Input,
    Line,
    Original,
    Probe,
    Reduction,
    Result,
    Variable,
    Whole,
)
from .text import counted, listed
from .wording import asks_for_a_reference, worded

_MOST_MESSAGE_LINES = 12
_LONGEST_LINE = 200
_IDLE = (Phrase.EMPTIED, Phrase.NOT_NEEDED, Phrase.IS_CONSTANT, Phrase.LEFT_WHOLE)
# These tell how the search went, and ask nothing of the reader.
_ASIDES = (
    *(Note.VALUES_WHOLE, Note.STEPS_KEPT, Note.TRY_A_REFERENCE, Note.DISAGREED, Note.ISOLATED),
    *(Note.MISHAPS, Note.NO_FILE, Note.NO_OTHER_POLLUTER),
)


def describe(origin: RealFailure, finding: Finding) -> Result:
    def advised(remark: Remark) -> str:
        text = worded(remark)
        return "; ".join([text, *advice]) if asks_for_a_reference(text) else text

    def said(kind: type[RemarkKind]) -> list[str]:
        return [*{advised(each): 0 for each in finding.remarks if isinstance(each.kind, kind)}]

    kinds = {each.kind for each in finding.remarks}
    clone = kinds & {Note.SHALLOW, Note.PARTIAL_CLONE}
    warned = {Caution.NO_REFERENCE, Caution.NO_TIME_FOR_A_REFERENCE, Caution.UPGRADED}
    advice = [] if clone or kinds & warned else [worded(Phrase.NAME_A_REFERENCE())]
    if isinstance(finding, Unreduced):  # whose notes only -v prints
        advice += (worded(kind()) for kind in clone)

    test = _earlier(finding.test)
    result = Result(
        origin.nodeid,
        finding.status,
        advised(finding.reason) if finding.reason else None,
        caveats=said(Doubt),
        same_as=finding.same_as,
        earlier=list(map(_earlier, finding.earlier)),
        passes_after=[
            n for r in finding.remarks if r.kind is Clue.PASSES_AFTER for n in r.facts["names"]
        ],
        left_whole=[
            Whole(
                _plain_name(each.what),
                worded(each.why) if isinstance(each.why, Remark) else each.why,
                each.why in (Phrase.IS_PROTECTIVE(), Phrase.COULD_MISLEAD()),
            )
            for each in finding.left_whole
        ],
        size_before=finding.size_before,
        size_after=finding.size_after,
        reruns=finding.reruns,
        seconds=finding.seconds,
        original=Original(origin.file, origin.line, origin.seconds),
        root=origin.root,
        start=origin.start,
        failure=origin.failure,
        was_small=finding.is_for(Reason.NOTHING_TO_REDUCE, Reason.NO_SMALLER)
        and not finding.left_whole,
        imports=test.imports,
        inputs=test.inputs,
        steps=test.steps,
        explanation=_explanation(finding),
        change=finding.change,
        library_script=finding.library_script,
        notes=said(Note),
        asides=[advised(each) for each in finding.remarks if each.kind in _ASIDES],
        warnings=said(Caution),
        details=said(Detail),
        cause=finding.cause,
    )
    return _with_reproduction(result, finding) if isinstance(finding, Reduced) else result


def as_duplicate(result: Result, first: Result) -> Result:
    """What is left of a result once that of another machine stands for it."""
    return Result(
        result.nodeid,
        Status.DUPLICATE,
        worded(Reason.SAME_FAILURE(first=first.nodeid)),
        same_as=first.nodeid,
        earlier=[Earlier(each.name, each.is_file) for each in result.earlier],
        reruns=result.reruns,
        seconds=result.seconds,
        original=result.original,
        root=result.root,
        start=result.start,
        failure=result.failure,
        change=result.change,
    )


def with_caution(result: Result, caution: Remark) -> Result:
    return replace(result, warnings=[*result.warnings, worded(caution)])


def _with_reproduction(result: Result, found: Reduced) -> Result:
    lines = f"{found.failure.exception}: {found.failure.message}".removesuffix(": ").split("\n")
    reductions = [
        Reduction(
            listed([*each.inputs, *(["steps"] if each.with_steps else [])]), each.before, each.after
        )
        for each in found.stretches
    ]
    dropped = _dropped(found.removed)
    if 0 < (tests := sum(not each.is_file for each in found.earlier)) < found.earlier_tests:
        dropped = f"{found.earlier_tests:,} -> {counted(tests, 'earlier test')}"
        reductions = [Reduction("earlier tests", found.size_before, found.size_after)]
    return replace(
        result,
        original=replace(result.original, parts=found.parts, depth=found.depth),
        command=found.command,
        failure=found.headline,
        expected=_expected(found),
        actual="\n".join(shortened(line, _LONGEST_LINE) for line in lines[:_MOST_MESSAGE_LINES]),
        was_small=found.was_small,
        dropped=dropped,
        passes_without=list(map(_line, found.passes_without)),
        reductions=reductions,
        requirements=found.requirements,
        reference=found.reference,
        commit=found.commit,
        replay=found.replay,
        file=found.file,
        regression_test=found.regression_test,
        file_hint="" if found.runs_anywhere else "copy it beside the test to run it",
    )


def _expected(found: Reduced) -> str:
    if found.is_check:
        return shortened(found.check, _LONGEST_LINE) if found.check else "its assertion holds"
    return "the test passes, as it does on its own" if found.earlier else "no exception"


def _dropped(removed: Removed) -> str:
    counts = []
    if removed.steps_after != removed.steps_before:
        counts.append(f"{removed.steps_before:,} -> {counted(removed.steps_after, 'step')}")
    if removed.fixtures:
        counts.append(f"not needed: {listed(removed.fixtures, 6)}")
    if removed.safeguards:
        counts.append(f"also kept for safety: {listed(removed.safeguards, 6)}")
    return "; ".join(counts) if removed.is_listed else ""


def _earlier(test: ListedTest) -> Earlier:
    inputs, steps = list(map(_input, test.inputs)), list(map(_line, test.steps))
    leak = next((step.place for step in test.steps if step.remark == Phrase.LEAKS()), "")
    return Earlier(test.name, test.is_file, list(test.imports), inputs, steps, leak)


def _line(line: Listed) -> Line:
    return Line(line.code, line.place, worded(line.remark) if line.remark else "", line.optional_in)


def _input(value: ListedInput) -> Input:
    contents = [line for file in value.files for line in _contents(file)]
    if contents[:1] == [f"# {_plain_name(value.name)} (utf-8) holds:"]:
        del contents[0]  # the line above says so
    code = None if value.code is None else "\n".join(filter(None, [value.code, *contents]))
    return Input(
        _plain_name(value.name),
        worded(value.change),
        code,
        value.change.kind is Phrase.UNCHANGED,
        value.change.kind in _IDLE,
    )


def _plain_name(name: str) -> str:
    """Of an input, which may be a file."""
    return name.removeprefix("./").replace("%23", "#") or name


def _contents(file: Node) -> Iterator[str]:
    content, details = file.children[0], file.details
    if not isinstance(content, Node):
        form = details.get("encoding", "binary") + (" with BOM" if details.get("bom") else "")
        parts = content.splitlines(keepends=True) if isinstance(content, str) else [content]
        lines = [as_repetition(p) or repr(p) for p in parts or [""] if isinstance(p, str | bytes)]
    elif content.kind == "database":
        form, lines = "SQLite", "\n".join(databases.statements(content)).splitlines()
    elif content.kind in ("parquet", "npy"):
        code = source_of(bundle({"_": content.children[0]})).statements["_"]
        form = "Parquet" if content.kind == "parquet" else "numpy"
        lines = code.removeprefix("_ = ").splitlines()
    else:
        return  # its members follow
    yield f"# {details['name']} ({form}) holds:"
    yield from (f"#   {line}" for line in lines)


def _explanation(finding: Finding) -> Explanation:
    def of(kind: Clue) -> list[Remark]:
        return [each for each in finding.remarks if each.kind is kind]

    def trial(clue: Remark) -> Probe:
        return Probe(worded(clue.facts["change"]), worded(clue.facts["outcome"]))

    return Explanation(
        essential=list(dict.fromkeys(map(trial, of(Clue.ESSENTIAL)))),
        not_needed=[*map(worded, of(Clue.UNNEEDED_VARIABLES)), *_tried_without(finding)],
        nearest_passing=list(map(worded, of(Clue.NEAR_NUMBER))),
        environment=[Variable(**clue.facts) for clue in of(Clue.VARIABLE)],
        surroundings=list(map(worded, of(Clue.TIME_ZONE) + of(Clue.LOCALE) + of(Clue.MOMENT))),
    )


def _tried_without(finding: Finding) -> Iterator[str]:
    if not isinstance(finding, Reduced):
        return
    for value in finding.test.inputs:
        if value.change.kind is Phrase.EMPTIED:
            yield f"tried with an empty {value.name}"
        elif value.change.kind is Phrase.NOT_NEEDED:
            yield f"tried without {value.name}"
        elif value.change.kind is Phrase.SHRANK:
            yield f"tried with less of {value.name}: {worded(value.change)}"
    before, after, fixtures = finding.removed[:3]
    if before > after:
        yield f"tried without {before - after:,} of {counted(before, 'step')}"
    if fixtures:
        yield f"tried without {counted(len(fixtures), 'fixture')}: {listed(sorted(fixtures), 6)}"
