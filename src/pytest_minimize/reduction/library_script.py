"""When a library is at fault: a script that shows it, and that needs nothing of the project."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import math
import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..library.draft import Draft, Recording
from ..library.literals import imported
from ..library.operations import Operation, names_in
from ..library.outcomes import Outcome, difference
from ..library.passes import as_one_statement, inlined, shrink, tidied
from ..library.text import Check, finished, to_be_tried
from ..remarks import Detail, Phrase, Remark
from ..reproduction.store import save_script
from ..runner.checkout import Checkout
from ..runner.runner import SETBACKS
from ..runner.scenario import Observation
from ..runner.scripts import Scripts
from ..runner.task import Task
from ..search.flakiness import StrictGate
from ..search.gate import SearchCut
from ..search.oracle import Answer, OneAtATime, Stopped, Verdict
from ..values.kinds.opaque import without_addresses
from ..versions.distributions import pins, script_header
from .files import run_file
from .finding import Finding, LibraryScript
from .investigation import Lead
from .oracle import RerunOracle
from .verify import saved_path

_MOST_TRIED = 3  # operations that may show the fault, and calls that may end a thread
_LONGEST = 4_000  # characters
_SEARCH_SECONDS, _RECORDING_SLACK = 8.0, 20


class _NoScript(Exception):
    def __init__(self, why: Remark) -> None:
        self.why = why


def with_a_script(
    finding: Finding, task: Task, oracle: RerunOracle, lead: Lead, package: str
) -> Finding:
    """Returns the finding with a script, or with why it has none. A fault costs only the script."""
    task.deadline.show(Phrase.WRITING_A_SCRIPT(package=package))
    kept = finding.file or finding.regression_test
    try:
        with contextlib.closing(_Writer(task, oracle, lead, kept)) as writer:
            text = writer.text()
        needed = pins(_imported_by(text), package)
        if needed is None:
            raise _NoScript(Phrase.NOT_PUBLISHED())
        path = save_script(saved_path(task.test), package, script_header(needed) + "\n" + text)
    except _NoScript as error:
        why = error.why
    except Stopped:
        why = Phrase.FILE_UNCHECKED()
    except (Exception, *SETBACKS) as error:
        why = Phrase.FILE_FAULT(error=repr(error))
    else:
        name, version = needed[0].split("==")
        script = LibraryScript(name, version, task.invocation.relative(path))
        return replace(finding, library_script=script)
    return finding.noting(Detail.NO_SCRIPT(package=package, why=why))


def _imported_by(text: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


class _Writer(OneAtATime):
    """Writes the script, and is the oracle for its drafts."""

    def __init__(self, task: Task, oracle: RerunOracle, lead: Lead, kept: str | None) -> None:
        self._task, self._oracle, self._change = task, oracle, lead.change
        self._file = task.invocation.folder / kept if kept else None
        self._older, self._undone = lead.older, lead.cure.undone if lead.cure else None
        # If just the lines are undone that cure the test, no difference is beside the point.
        self._knows_the_lines = bool(lead.change and lead.change.hunks and lead.change.is_minimal)
        self._processes, self._sides = contextlib.ExitStack(), list[Scripts]()
        self._differing: list[Operation] = []
        self._seen: dict[Draft, tuple[Outcome, Outcome]] = {}
        self._kind: Hashable = None

    def text(self) -> str:
        self._recording = recording = Recording(self._record(None))
        suspects = list(itertools.islice(self._suspects(), _MOST_TRIED))
        drafts = [
            (draft, last)
            for last in suspects
            for draft in recording.drafts(last, has_reference=bool(self._older))
            if self._older or draft.size < _LONGEST
        ]
        if not drafts:
            raise _NoScript(Phrase.CANNOT_BE_WRITTEN() if suspects else Phrase.NO_CALL_SHOWS_IT())
        packages = {*_imported_by("\n".join(recording.imports(drafts[0][0].key)))}
        modules = [name for name in sys.modules if name.partition(".")[0] in packages]
        self._open([self._older, *[self._undone] * self._knows_the_lines], modules)
        for draft, last in drafts:
            if (ready := self._prepared(draft)) and self._shows_the_fault(ready, last):
                return self._finished(self._shrunk(ready) if self._older else ready, last)
        raise _NoScript(Phrase.NEEDS_THE_PROJECT())

    def close(self) -> None:
        self._processes.close()

    def _open(self, others: Sequence[Checkout | None], modules: Sequence[str] = ()) -> None:
        self._processes.close()
        self._sides = [
            self._processes.enter_context(contextlib.closing(Scripts(self._task, side, modules)))
            for side in dict.fromkeys([None, *others])
        ]

    def _try(self, text: str) -> list[Outcome]:
        """Returns how it ends on each side, today's first. One that gives no outcome ends it."""
        with ThreadPoolExecutor() as pool:
            tried = pool.map(lambda side: side.run(text), self._sides)
            return [each.outcome for each in itertools.takewhile(bool, tried) if each]

    def _record(self, checkout: Checkout | None) -> Sequence[Operation]:
        """Records the calls. Looking at an object can run its code, so the test must end alike."""
        seen = self._run(checkout, {})
        exceptions = [each.exception for each in seen.failures[:1]]
        if not (seen.passed if checkout else exceptions == [self._task.test.failure.exception]):
            raise _NoScript(Phrase.DIFFERS_WHEN_RECORDED())
        return seen.operations

    def _run(self, checkout: Checkout | None, results: Mapping[Hashable, object]) -> Observation:
        task = self._task
        with task.deadline.limited_to(_SEARCH_SECONDS + _RECORDING_SLACK * task.deadline.expected):
            return run_file(task, self._oracle, self._file, checkout, recorded=results)

    def _suspects(self) -> Iterator[Operation]:
        """Yields the operations that may show the fault, the innermost and earliest first."""
        own = [each for each in self._recording.operations if each.is_library and each.key[0]]
        there = self._record(self._undone) if self._undone else ()
        old = {each.key: each.outcome for each in there}
        shared = (op for op in own if op.key in old)
        self._differing = [op for op in shared if difference(op.outcome, old[op.key])]
        sites: dict[Hashable, list[Operation]] = {}
        for each in sorted(self._differing, key=lambda op: (op.end or math.inf, -op.number)):
            sites.setdefault(each.key[0], []).append(each)
        for first, *others in itertools.islice(sites.values(), 2 * _MOST_TRIED):
            results: dict[Hashable, object] = {op.key: old[op.key].value for op in (first, *others)}
            has_raised = first.outcome.has_raised or old[first.key].has_raised
            if self._knows_the_lines or has_raised or self._run(None, results).passed:
                yield first
        yield from (op for op in own[::-1] if op.outcome.has_raised and op not in self._differing)

    def _prepared(self, draft: Draft) -> Draft | None:
        text = self._task.run.secrets.without_any(draft.key)
        if self._task.test.failure.is_a_warning:
            text = f"{imported('warnings')}.simplefilter('error')\n{text}"
        with contextlib.suppress(SyntaxError):
            return (tidy := tidied(ast.parse(text))) and inlined(tidy, calls_too=False)
        return None

    def _shows_the_fault(self, draft: Draft, last: Operation) -> bool:
        self._kind, failure = self._kind_of(draft), self._task.test.failure
        if self._kind is None or last in self._differing:
            return self._kind is not None
        today, frames = self._seen[draft][0], failure.signature.frames if failure.signature else ()
        ran = {frame.function.rpartition(".")[2] for frame in frames}
        is_alike = re.split("[:.]", today.exception)[-1] == failure.exception
        return is_alike and ran.issuperset(today.functions[-1:])

    def _kind_of(self, draft: Draft) -> Hashable:
        outcomes = self._try(to_be_tried(draft, self._recording))
        if len(outcomes) < len(self._sides):
            return None
        today, *others = outcomes
        self._seen[draft] = today, (others or outcomes)[0]
        if others:
            return difference(today, others[0]) if difference(today, others[-1]) else None
        message = without_addresses(today.message)
        return (today.exception, message, today.functions) if today.has_raised else None

    def _shrunk(self, draft: Draft) -> Draft:
        deadline = self._task.deadline
        self._end = deadline.elapsed + min(_SEARCH_SECONDS, deadline.left / 2)
        gate: StrictGate[Draft] = StrictGate(draft, self, 1, lambda draft: True)
        with contextlib.suppress(SearchCut):
            shrink(gate)
        return gate.best

    def _finished(self, draft: Draft, last: Operation) -> str:
        (today, old), recording, check = self._seen[draft], self._recording, None
        if self._change:
            versions = ", ".join(f"{e.name} {e.old}" for e in self._change.upgrades if e.old)
            verb = "raises nothing" if today.has_raised and not old.has_raised else "as"
            check = Check(today, old, f"{verb} on {versions}")
        endings = itertools.islice(recording.endings(last, names_in(draft.key)), _MOST_TRIED)
        for ending in ["", *map(as_one_statement, endings)]:
            for version in (inlined(draft, calls_too=True, but=names_in(ending)), draft):
                write = functools.partial(finished, version, recording, check, ending)
                tried = self._sides[0].run(write(has_files=False))
                if tried and not tried.lingers and _fails_like(today, tried.outcome):
                    return self._checked(write(has_files=tried.has_files), today)
        raise _NoScript(Phrase.NEEDS_THE_PROJECT())

    def _checked(self, text: str, today: Outcome) -> str:
        """Runs the script in new processes, in which no library has been imported."""
        if len(text) > _LONGEST or self._task.run.secrets.is_in(text):
            raise _NoScript(Phrase.TOO_LONG(characters=len(text)))
        self._open([self._older])
        outcomes = self._try(text)
        if not (outcomes and _fails_like(today, outcomes[0])):
            raise _NoScript(Phrase.NEEDS_THE_PROJECT())
        if self._older and [each.has_raised for each in outcomes] != [True, False]:
            raise _NoScript(Phrase.FILE_FAILS_THERE(reference=self._older.name))
        return text

    def ask(self, draft: Draft) -> Answer:
        is_same = self._kind_of(draft) == self._kind
        return Answer(Verdict.REPRODUCES if is_same else Verdict.DOES_NOT, fresh=True)

    def has_time_to_search(self, best: Draft) -> bool:
        return self._task.deadline.elapsed < self._end


def _fails_like(draft: Outcome, script: Outcome) -> bool:
    return script.exception == (draft.exception or "builtins:AssertionError")
