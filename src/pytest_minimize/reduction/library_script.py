"""When a library is at fault: a script that shows it, and that needs nothing of the project."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..library.draft import Draft, Recording
from ..library.operations import Operation, names_in
from ..library.outcomes import Outcome, difference
from ..library.passes import inlined, shrink, tidied
from ..library.text import Check, finished, to_be_tried
from ..remarks import Detail, Phrase, Remark
from ..reproduction.store import save_script
from ..runner.checkout import Checkout
from ..runner.runner import SETBACKS
from ..runner.scripts import Scripts
from ..runner.task import Task
from ..search.flakiness import StrictGate
from ..search.gate import SearchCut
from ..search.oracle import Answer, OneAtATime, Stopped, Verdict
from ..values.kinds.opaque import without_addresses
from ..versions.distributions import pins, script_header
from .files import run_file
from .finding import Finding, LibraryScript, Reduced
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
    """Or else with a detail on why there is none. A fault here costs only the script."""
    task.deadline.show(Phrase.WRITING_A_SCRIPT(package=package))
    kept = (finding.file or finding.regression_test) if isinstance(finding, Reduced) else None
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
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            yield from (name.partition(".")[0] for name in names if name)


class _Writer(OneAtATime):
    """It is the oracle for drafts, too."""

    def __init__(self, task: Task, oracle: RerunOracle, lead: Lead, kept: str | None) -> None:
        self._task, self._oracle, self._lead = task, oracle, lead
        self._file = task.invocation.folder / kept if kept else None
        self._undone = lead.cure.undone if lead.cure else None
        self._processes = contextlib.ExitStack()
        self._seen: dict[Draft, tuple[Outcome, Outcome]] = {}
        self._kind: Hashable = None

    def text(self) -> str:
        self._recording = recording = Recording(self._record(None))
        suspects = list(itertools.islice(self._suspects(), _MOST_TRIED))
        drafts = {
            last: [*recording.drafts(last, with_literals=bool(self._undone))] for last in suspects
        }
        if not any(drafts.values()):
            raise _NoScript(Phrase.CANNOT_BE_WRITTEN() if suspects else Phrase.NO_CALL_SHOWS_IT())
        imports = [
            line for each in drafts.values() if each for line in recording.imports(each[0].key)
        ]
        self._today = self._scripts(None, imports)
        self._old = self._undone and self._scripts(self._undone, imports)
        for last in suspects:
            for draft in filter(None, map(self._prepared, dict.fromkeys(drafts[last]))):
                if self._shows_the_fault(draft, last):
                    return self._finished(self._shrunk(draft), last)
        raise _NoScript(Phrase.NEEDS_THE_PROJECT())

    def close(self) -> None:
        self._processes.close()

    def _scripts(self, checkout: Checkout | None, imports: Sequence[str] = ()) -> Scripts:
        return self._processes.enter_context(
            contextlib.closing(Scripts(self._task, checkout, imports))
        )

    def _record(self, checkout: Checkout | None) -> Sequence[Operation]:
        """Looking at an object can run its code, so the test has to end as it did before."""
        passed, exceptions, operations = self._run(checkout, {})
        if not (passed if checkout else exceptions[:1] == [self._task.test.failure.exception]):
            raise _NoScript(Phrase.DIFFERS_WHEN_RECORDED())
        return operations

    def _run(
        self, checkout: Checkout | None, results: Mapping[Hashable, object]
    ) -> tuple[bool, list[str], Sequence[Operation]]:
        task = self._task
        with task.deadline.limited_to(_SEARCH_SECONDS + _RECORDING_SLACK * task.deadline.expected):
            seen = run_file(task, self._oracle, self._file, checkout, recorded=results)
        return seen.passed, [each.exception for each in seen.failures], seen.operations

    def _suspects(self) -> Iterator[Operation]:
        """Yields the operations that may show the fault, the innermost and earliest first."""
        own = [each for each in self._recording.operations if each.is_library and each.key[0]]
        old = (
            {each.key: each.outcome for each in self._record(self._undone)} if self._undone else {}
        )
        self._kinds = {op: difference(op.outcome, old[op.key]) for op in own if op.key in old}
        differing = sorted(filter(self._kinds.get, own), key=lambda op: (op.end or 1e9, -op.number))
        sites: dict[Hashable, list[Operation]] = {}
        for each in differing:
            sites.setdefault(each.key[0], []).append(each)
        for first, *others in itertools.islice(sites.values(), 2 * _MOST_TRIED):
            # With only the lines undone that cure the test, no difference is beside the point.
            is_sure = bool(self._lead.change and self._lead.change.hunks)
            results: dict[Hashable, object] = {op.key: old[op.key].value for op in (first, *others)}
            has_raised = first.outcome.has_raised or old[first.key].has_raised
            if is_sure or has_raised or self._run(None, results)[0]:
                yield first
        yield from (op for op in reversed(own) if op.outcome.has_raised and op not in differing)

    def _prepared(self, draft: Draft) -> Draft | None:
        text = self._task.run.secrets.without_any(draft.key)
        if self._task.test.failure.is_a_warning:
            text = f"__import__('warnings').simplefilter('error')\n{text}"
        with contextlib.suppress(SyntaxError):
            return (tidy := tidied(ast.parse(text))) and inlined(tidy, calls_too=False)
        return None

    def _shows_the_fault(self, draft: Draft, last: Operation) -> bool:
        if (kind := self._kind_of(draft)) is None:
            return False
        self._kind, today = kind, self._seen[draft][0]
        if recorded := self._kinds.get(last):
            return kind[0] == recorded[0]
        failure = self._task.test.failure
        ran = {frame.function for frame in failure.signature.frames} if failure.signature else set()
        is_alike = re.split("[:.]", today.exception)[-1] == failure.exception
        return is_alike and ran.issuperset(today.functions[-1:])

    def _kind_of(self, draft: Draft) -> tuple[Hashable, ...] | None:
        text = to_be_tried(draft, self._recording)
        if not (today := self._today.run(text)):
            return None
        outcome = today.outcome
        if not self._old:
            self._seen[draft] = outcome, Outcome()
            message = without_addresses(outcome.message)
            return (outcome.exception, message, outcome.functions) if outcome.has_raised else None
        if not (old := self._old.run(text)):
            return None
        self._seen[draft] = outcome, old.outcome
        return difference(outcome, old.outcome)

    def _shrunk(self, draft: Draft) -> Draft:
        """With no reference, what gave the library a value that the fault names has to stay."""
        named = self._seen[draft][0].message, ast.unparse(draft.tree().body[-1])

        def is_kept(statement: ast.stmt) -> bool:
            given = (n.value for n in ast.walk(statement) if isinstance(n, ast.Constant))
            words = {word for text in named for word in re.findall(r"\w+", text)}
            is_a_definition = hasattr(statement, "name")
            return not (self._undone or is_a_definition) and not words.isdisjoint(map(str, given))

        deadline = self._task.deadline
        self._end = deadline.elapsed + min(_SEARCH_SECONDS, deadline.left / 2)
        gate: StrictGate[Draft] = StrictGate(draft, self, 1, lambda draft: True)
        with contextlib.suppress(SearchCut):
            shrink(gate, with_values=bool(self._undone), is_kept=is_kept)
        return gate.best

    def _finished(self, draft: Draft, last: Operation) -> str:
        today, old = self._seen[draft]
        change, check = self._lead.change, None
        if change and self._undone:
            versions = ", ".join(f"{each.name} {each.old}" for each in change.upgrades if each.old)
            verb = "raises nothing" if today.has_raised and not old.has_raised else "as"
            check = Check(today, old, f"{verb} on {versions}")
        endings = self._recording.endings(last, names_in(draft.key))
        for ending in ["", *itertools.islice(endings, _MOST_TRIED)]:
            short = inlined(Draft(ending), calls_too=True).key
            short = re.sub(r"^_v\d+ = (?=.*$(?!\n))", "", short, flags=re.MULTILINE)
            for version in (inlined(draft, calls_too=True, but=names_in(short)), draft):
                text = finished(version, self._recording, check, short, has_files=False)
                if (tried := self._today.run(text)) and not tried.lingers:
                    if self._fails(tried.outcome, today):
                        text = finished(
                            version, self._recording, check, short, has_files=tried.has_files
                        )
                        return self._checked(text, today)
        raise _NoScript(Phrase.NEEDS_THE_PROJECT())

    def _fails(self, seen: Outcome, today: Outcome) -> bool:
        return seen.exception == (today.exception or "builtins:AssertionError")

    def _checked(self, text: str, today: Outcome) -> str:
        """Runs it in new processes, in which no library has been imported."""
        if len(text) > _LONGEST or self._task.run.secrets.is_in(text):
            raise _NoScript(Phrase.TOO_LONG(characters=len(text)))
        self._processes.close()
        if not ((tried := self._scripts(None).run(text)) and self._fails(tried.outcome, today)):
            raise _NoScript(Phrase.NEEDS_THE_PROJECT())
        if older := self._lead.older:
            if not (tried := self._scripts(older).run(text)) or tried.outcome.has_raised:
                raise _NoScript(Phrase.FILE_FAILS_THERE(reference=older.name))
        return text

    def ask(self, draft: Draft) -> Answer:
        is_same = self._kind_of(draft) == self._kind
        return Answer(Verdict.REPRODUCES if is_same else Verdict.DOES_NOT, fresh=True)

    def has_time_to_search(self, best: Draft) -> bool:
        return self._task.deadline.elapsed < self._end
