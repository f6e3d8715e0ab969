"""The one place that makes a Result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace

from ..reduction.finding import Finding, RealFailure, Reduced, Reportable, Stretch, Unreduced
from ..remarks import Caution, Clue, Detail, Doubt, Note, Phrase, Reason, Remark, RemarkKind, Status
from ..remarks.notes import SURROUNDINGS
from ..remarks.text import SETTLE, counted, listed, shortened
from ..reproduction.listing import Listed, ListedInput, ListedTest
from ..values.inputs import bundle
from ..values.kinds import databases
from ..values.source import as_repetition, source_of
from ..values.tree import Node
from .result import Earlier, Explanation, Input, Line, Original, Probe, Result, Variable, Whole

_MOST_MESSAGE_LINES = 12
_LONGEST_LINE = 200
_IDLE = (Phrase.EMPTIED, Phrase.NOT_NEEDED, Phrase.IS_CONSTANT, Phrase.LEFT_WHOLE)
_BY_CHOICE = (Phrase.IS_PROTECTIVE(), Phrase.COULD_MISLEAD())
# These tell how the search went, and ask nothing of the reader.
_ASIDES = (
    *(Note.VALUES_WHOLE, Note.STEPS_KEPT, Note.TRY_A_REFERENCE, Note.DISAGREED, Note.ISOLATED),
    *(Note.MISHAPS, Note.NO_FILE, Note.NO_OTHER_POLLUTER),
)


def describe(origin: RealFailure, finding: Finding) -> Result:
    def advised(remark: Remark) -> str:
        text = str(remark)
        return "; ".join([text, *advice]) if text.endswith(SETTLE) else text

    def said(kind: type[RemarkKind]) -> list[str]:
        return [*{advised(each): 0 for each in finding.remarks if isinstance(each.kind, kind)}]

    kinds = {each.kind for each in finding.remarks}
    clone = kinds & {Note.SHALLOW, Note.PARTIAL_CLONE}
    warned = {Caution.NO_REFERENCE, Caution.NO_TIME_FOR_A_REFERENCE, Caution.UPGRADED}
    warned.add(Caution.UNUSABLE_REFERENCE)
    advice = [] if clone or kinds & warned else [str(Phrase.NAME_A_REFERENCE())]
    if isinstance(finding, Unreduced):  # whose notes only -v prints
        advice += (str(kind()) for kind in clone)

    test = _earlier(finding.test)
    later = (each for each in finding.remarks if each.kind is Clue.PASSES_AFTER)
    result = Result(
        origin.nodeid,
        finding.status,
        advised(finding.reason) if finding.reason else None,
        **{each.name: getattr(finding, each.name) for each in fields(Reportable)},
        caveats=said(Doubt),
        earlier=list(map(_earlier, finding.earlier)),
        passes_after=[name for each in later for name in each.facts["names"]],
        left_whole=[
            Whole(_plain_name(what), str(why), why in _BY_CHOICE)
            for what, why, _ in finding.left_whole
        ],
        original=Original(origin.file, origin.line, origin.seconds),
        root=origin.root,
        start=origin.start,
        failure=origin.failure,
        imports=test.imports,
        inputs=test.inputs,
        steps=test.steps,
        explanation=_explanation(finding),
        notes=said(Note),
        asides=[advised(each) for each in finding.remarks if each.kind in _ASIDES],
        warnings=said(Caution),
        details=said(Detail),
    )
    if isinstance(finding, Reduced):
        return _with_reproduction(result, finding)
    is_small = finding.is_for(Reason.NOTHING_TO_REDUCE, Reason.NO_SMALLER)
    return replace(result, stays_whole=is_small and not finding.left_whole)


def as_duplicate(result: Result, first: Result) -> Result:
    """Returns what is left of a result once that of another machine stands for it."""
    return Result(
        result.nodeid,
        Status.DUPLICATE,
        str(Reason.SAME_FAILURE(first=first.nodeid)),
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
    return replace(result, warnings=[*result.warnings, str(caution)])


def _with_reproduction(result: Result, found: Reduced) -> Result:
    lines = f"{found.failure.exception}: {found.failure.message}".removesuffix(": ").split("\n")
    dropped, stretches = _dropped(found), found.stretches
    if 0 < (tests := sum(not each.is_file for each in found.earlier)) < found.earlier_tests:
        dropped = f"{found.earlier_tests:,} -> {counted(tests, 'earlier test')}"
        stretches = [Stretch("earlier tests", found.size_before, found.size_after)]
    return replace(
        result,
        original=replace(result.original, parts=found.parts, depth=found.depth),
        failure=result.failure if found.stays_whole else found.headline,
        expected=_expected(found),
        actual="\n".join(shortened(line, _LONGEST_LINE) for line in lines[:_MOST_MESSAGE_LINES]),
        dropped=dropped,
        passes_without=list(map(_line, found.passes_without)),
        stretches=stretches,
        file_hint="" if found.runs_anywhere else "copy it beside the test to run it",
    )


def _expected(found: Reduced) -> str:
    if found.is_check:
        return shortened(found.check, _LONGEST_LINE) if found.check else "its assertion holds"
    return "the test passes, as it does on its own" if found.earlier else "no exception"


def _dropped(found: Reduced) -> str:
    removed, counts = found.removed, []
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
    return Line(line.code, line.place, str(line.remark) if line.remark else "", line.optional_in)


def _input(value: ListedInput) -> Input:
    contents = [line for file in value.files for line in _contents(file)]
    if contents[:1] == [f"# {_plain_name(value.name)} (utf-8) holds:"]:
        del contents[0]  # the line above says so
    code = None if value.code is None else "\n".join(filter(None, [value.code, *contents]))
    name, kind = _plain_name(value.name), value.change.kind
    return Input(name, str(value.change), code, kind is Phrase.UNCHANGED, kind in _IDLE)


def _plain_name(name: str) -> str:
    """Returns the name of an input as the user knows it. It may be that of a file."""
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
        return Probe(str(clue.facts["change"]), str(clue.facts["outcome"]))

    return Explanation(
        essential=list(dict.fromkeys(map(trial, of(Clue.ESSENTIAL)))),
        not_needed=[*map(str, of(Clue.UNNEEDED_VARIABLES)), *_tried_without(finding)],
        nearest_passing=list(map(str, of(Clue.NEAR_NUMBER))),
        environment=[Variable(**clue.facts) for clue in of(Clue.VARIABLE)],
        surroundings=[str(each) for kind in SURROUNDINGS for each in of(kind)],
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
            yield f"tried with less of {value.name}: {value.change!s}"
    before, after, fixtures = finding.removed[:3]
    if before > after:
        yield f"tried without {before - after:,} of {counted(before, 'step')}"
    if fixtures:
        yield f"tried without {counted(len(fixtures), 'fixture')}: {listed(sorted(fixtures), 6)}"
