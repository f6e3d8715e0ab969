"""Whether a rerun failed as the real run did."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ..inputs.candidate import Candidate
from ..observe.failure import Failure
from ..observe.looked_at import CODE_MARK, CUT_SHORT, INDEXED, Fields
from ..observe.signature import Mentions
from ..runner.scenario import Ending, Observation
from ..search.oracle import Verdict
from ..steps.code import Line
from ..values.tree import nodes

_ABORTS = ("builtins.SystemExit", "builtins.MemoryError")


@dataclass(frozen=True)
class Matcher:
    failures: Sequence[Failure]
    match: re.Pattern[str] | None
    original: Candidate | None = None
    has_reference: bool = False  # which tells whether an empty sequence is the same bug
    check_by_an_object: Line | None = None  # which a plain assert may stand in for
    fields: Fields = field(default_factory=dict)  # as reruns of the unchanged test have shown them

    def having_seen(self, unchanged: Observation, candidate: Candidate | None = None) -> Matcher:
        """Returns a matcher that knows which fields of the failure change by themselves.

        The rerun was of the unchanged test, or of a `candidate` that has reproduced before.
        """
        fields, first = dict(self._fields), self.failures[0]
        alike = (new for new in unchanged.failures if self._is_same(first, new, candidate))
        for name, words in (pair for new in alike for pair in new.looked_at.items()):
            new_words = words - fields.setdefault(name, words)
            if new_words and not any(word.startswith(CODE_MARK) for word in new_words):
                fields[name] = frozenset([CUT_SHORT])
        return replace(self, fields=fields)

    def verdict(self, observation: Observation, candidate: Candidate | None) -> Verdict:
        """Judges a rerun. If it was of the unchanged test, what changes by itself is excused."""
        matcher = self.having_seen(observation) if self.is_unchanged(candidate) else self
        return matcher.judge(observation, candidate)

    def judge(self, observation: Observation, candidate: Candidate | None) -> Verdict:
        if observation.ending in (Ending.PASSED, Ending.SKIPPED):
            return Verdict.DOES_NOT
        if self._is_same_crash(observation):
            return Verdict.REPRODUCES
        if observation.ending is not Ending.FAILED:
            return Verdict.INCONCLUSIVE
        first, failures = self.failures[0], observation.failures
        # A failure that the real run did not have would outlive the fix.
        is_all_known = all(
            self._is_in_the_wake(new)
            or any(self._is_same(old, new, candidate) for old in self.failures)
            for new in failures
        )
        if is_all_known and any(
            self._is_same(first, new, candidate)
            and self.has_wanted_message(new)
            and self._saw_the_same(new.looked_at, candidate)
            for new in failures
        ):
            return Verdict.REPRODUCES
        aborted = any(f.signature and f.signature.exception in _ABORTS for f in failures)
        return Verdict.INCONCLUSIVE if aborted else Verdict.DOES_NOT

    def is_only_the_wake(self, observation: Observation) -> bool:
        """Returns whether the test itself passed, and a teardown failed as one always does."""
        return bool(observation.failures) and all(map(self._is_in_the_wake, observation.failures))

    def _is_in_the_wake(self, failure: Failure) -> bool:
        # A teardown that failed after the real failure may do so in one way or another.
        first, *later = (each.phase for each in self.failures)
        return failure.phase == "teardown" != first and "teardown" in later

    def is_unchanged(self, candidate: Candidate | None) -> bool:
        return candidate is None or bool(self.original and candidate.key == self.original.key)

    def _is_same(self, old: Failure, new: Failure, candidate: Candidate | None) -> bool:
        if old.phase != new.phase or not old.signature or not new.signature:
            return False
        was, now = old.signature, new.signature
        if self._is_plain_check(new, candidate):
            return (now.frames[-1].file, now.frames[-1].line) == self.check_by_an_object
        return was.matches(now, self._in_original, self._in(candidate))

    @functools.cached_property
    def _in_original(self) -> Mentions:
        return _mentions(self.original) if self.original else lambda word: False

    def _in(self, candidate: Candidate | None) -> Mentions:
        return _mentions(candidate) if candidate else self._in_original

    @functools.cached_property
    def _fields(self) -> Fields:
        excused = {INDEXED: frozenset([CUT_SHORT])} if self.has_reference else {}
        return {**self.failures[0].looked_at, **self.fields, **excused}

    def is_same_elsewhere(
        self, observation: Observation, test_files: Collection[str], shown: Candidate
    ) -> bool:
        """Judges a standalone file, which may differ in phase and in the frames of test code."""
        if (failure := next(iter(observation.failures), None)) is None:
            return self._is_same_crash(observation)
        old, new = self.failures[0].signature, failure.signature
        if old is None or new is None or not self.has_wanted_message(failure):
            return False
        if self._is_plain_check(failure, shown):
            return True
        has_no_columns = old.frames and not old.frames[0].columns
        if has_no_columns and old.exception == "builtins.AssertionError":
            return failure.exception == "AssertionError"  # a doctest's output, now in an assert
        mentions = self._in_original
        return old.outside(test_files).matches(new.outside(test_files), mentions, _mentions(shown))

    def _is_plain_check(self, failure: Failure, candidate: Candidate | None) -> bool:
        is_open = self.check_by_an_object and failure.exception == "AssertionError"
        return bool(is_open and candidate and any(step.expected for step in candidate.plan.steps))

    def _saw_the_same(self, fields: Fields, candidate: Candidate | None) -> bool:
        # Less input may give fewer words, but no new one that is not its own.
        mentions = self._in(candidate)
        for name, words in fields.items():
            known = self._fields.get(name)
            if known is not None and CUT_SHORT not in known | words:
                if not all(map(mentions, words - known)):
                    return False
        return True

    def _is_same_crash(self, observation: Observation) -> bool:
        failure = self.failures[0]
        is_crash = failure.is_crash and observation.ending is Ending.CRASHED
        return is_crash and observation.detail == failure.message

    def has_wanted_message(self, failure: Failure) -> bool:
        text = "\n".join((failure.message, *failure.notes))
        return self.match is None or self.match.search(text) is not None


def _mentions(candidate: Candidate) -> Mentions:
    @functools.cache
    def text() -> str:
        expected = (step.expected.value for step in candidate.plan.steps if step.expected)
        pieces = (
            part.decode("latin-1") if isinstance(part, bytes) else part
            for tree in (candidate.values, *expected)
            for node in nodes(tree)
            for part in (*node.children, *map(str, node.details.values()))
            if isinstance(part, str | bytes)
        )
        return "\n".join(pieces).lower()

    # Quoted names and missing values are marked, and never excused.
    return lambda word: word[:1] not in ("'", "<") and word in text()
