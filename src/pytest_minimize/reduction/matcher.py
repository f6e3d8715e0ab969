"""Whether a rerun failed as the real run did."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence

from ..inputs.candidate import Candidate
from ..observe.failure import Failure
from ..observe.looked_at import CODE_MARK, CUT_SHORT, INDEXED, Fields
from ..observe.signature import Mentions
from ..runner.scenario import Ending, Observation
from ..search.oracle import Verdict
from ..steps.code import Line
from ..values.tree import nodes

_ABORTS = ("builtins.SystemExit", "builtins.MemoryError")


class Matcher:
    def __init__(self, failures: Sequence[Failure], match: re.Pattern[str] | None) -> None:
        self._failures = failures
        self._match = match
        self.saw_other_words = False  # from the same exception in the same place
        self.saw_other_places = False  # for the same exception
        self.check_by_an_object: Line | None = None  # which a plain assert may stand in for
        self._in_original: Mentions = lambda word: False
        self._original: bytes | None = None
        self._fields = dict(failures[0].looked_at) if failures else {}

    def rely_on_a_reference(self) -> None:
        """It tells whether an empty sequence is the same bug."""
        self._fields[INDEXED] = frozenset([CUT_SHORT])

    def set_original(self, original: Candidate) -> None:
        self._in_original, self._original = _mentions(original), original.key

    def verdict(
        self, observation: Observation, candidate: Candidate | None, *, is_known: bool = False
    ) -> Verdict:
        """`is_known` says that it has reproduced before, so any new word comes from its process."""
        if observation.ending in (Ending.PASSED, Ending.SKIPPED):
            return Verdict.DOES_NOT
        if self._is_same_crash(observation):
            return Verdict.REPRODUCES
        if observation.ending is not Ending.FAILED:
            return Verdict.INCONCLUSIVE
        in_candidate = _mentions(candidate) if candidate else self._in_original

        is_unchanged = is_known or candidate is None or candidate.key == self._original

        def same(old: Failure, new: Failure) -> bool:
            if old.phase != new.phase or not old.signature or not new.signature:
                return False
            if self._is_plain_check(new, candidate):
                last = new.signature.frames[-1]
                return (last.file, last.line) == self.check_by_an_object
            matches = old.signature.matches(new.signature, self._in_original, in_candidate)
            self.saw_other_words |= not matches and old.signature.place == new.signature.place
            is_same_type = old.signature.exception == new.signature.exception
            self.saw_other_places |= is_same_type and old.signature.frames != new.signature.frames
            return matches

        # A failure that the real run did not have would outlive the fix.
        nothing_new = all(
            any(same(old, new) for old in self._failures) for new in observation.failures
        )
        if nothing_new and any(
            same(self._failures[0], new)
            and self.has_wanted_message(new)
            and self._saw_the_same(new.looked_at, is_unchanged, in_candidate)
            for new in observation.failures
        ):
            return Verdict.REPRODUCES
        aborted = any(
            f.signature and f.signature.exception in _ABORTS for f in observation.failures
        )
        return Verdict.INCONCLUSIVE if aborted else Verdict.DOES_NOT

    def is_same_elsewhere(
        self, observation: Observation, test_files: Collection[str], shown: Candidate
    ) -> bool:
        """For a standalone file, which may differ in phase and in the frames of test code."""
        if (failure := next(iter(observation.failures), None)) is None:
            return self._is_same_crash(observation)
        old, new = self._failures[0].signature, failure.signature
        if old is None or new is None or not self.has_wanted_message(failure):
            return False
        if self._is_plain_check(failure, shown):
            return True
        if (
            old.frames[:1]
            and not old.frames[0].columns
            and old.exception == "builtins.AssertionError"
        ):
            return failure.exception == "AssertionError"  # a doctest's output, now in an assert
        mentions = self._in_original
        return old.outside(test_files).matches(new.outside(test_files), mentions, _mentions(shown))

    def _is_plain_check(self, failure: Failure, candidate: Candidate | None) -> bool:
        is_open = self.check_by_an_object and failure.exception == "AssertionError"
        return bool(is_open and candidate and any(step.expected for step in candidate.plan.steps))

    def _saw_the_same(self, fields: Fields, is_unchanged: bool, mentions: Mentions) -> bool:
        """Less input may give fewer words, but no new one that is not its own."""
        for name, words in fields.items():
            known = self._fields.setdefault(name, words) if is_unchanged else self._fields.get(name)
            if known is None or CUT_SHORT in known | words or not (new := words - known):
                continue
            if is_unchanged and not any(word.startswith(CODE_MARK) for word in new):
                self._fields[name] = frozenset([CUT_SHORT])  # it changes by itself
            elif not all(map(mentions, new)):
                self.saw_other_words = True
                return False
        return True

    def _is_same_crash(self, observation: Observation) -> bool:
        failure = self._failures[0]
        is_crash = failure.is_crash and observation.ending is Ending.CRASHED
        return is_crash and observation.detail == failure.message

    def has_wanted_message(self, failure: Failure) -> bool:
        text = "\n".join((failure.message, *failure.notes))
        return self._match is None or self._match.search(text) is not None


def _mentions(candidate: Candidate) -> Mentions:
    @functools.cache
    def text() -> str:
        pieces = (
            part.decode("latin-1") if isinstance(part, bytes) else part
            for tree in (
                candidate.values,
                *(s.expected.value for s in candidate.plan.steps if s.expected),
            )
            for node in nodes(tree)
            for part in (*node.children, *map(str, node.details.values()))
            if isinstance(part, str | bytes)
        )
        return "\n".join(pieces).lower()

    # Quoted names and missing values are marked, and never excused.
    return lambda word: word[:1] not in ("'", "<") and word in text()
