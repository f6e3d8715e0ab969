"""The search's oracle: a candidate must fail here, and pass on the reference if there is one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Literal

from ...inputs.candidate import Candidate
from ...observe.operands import Seen
from ...policy.constraints import ExpectedRule
from ...runner.protocol import Ending
from ...search.oracle import Answer, Verdict
from ...steps.plan import Expected, Form, Site, Step
from ...values.passes.deletion import all_emptied
from ...values.tree import Node
from .experiment import Experiment

_MOST_REMEMBERED = 12
_REFERENCE_RUNS = 3  # to confirm the result there


class Referee:
    def __init__(self, experiment: Experiment) -> None:
        self.here = experiment
        self.reference: Experiment | None = None
        self.has_reference = False
        self.expected_for: Callable[[Node, Node | None], Node | None] = lambda actual, reference: (
            None
        )
        self.lately_passing: deque[Candidate] = deque(maxlen=_MOST_REMEMBERED)
        self.passed_with_data = False
        self.refresh = experiment.refresh
        self.change_course = experiment.runners.change_course
        self._expected: dict[Hashable, Node] = {}
        self._there: dict[Hashable, Answer] = {}

    def use_reference(self, reference: Experiment) -> None:
        self.reference, self.has_reference = reference, True
        reference.runners.isolated |= self.here.runners.isolated

    def isolate(self) -> bool:
        was_shared = self.here.isolate()
        if self.reference:
            self.reference.runners.isolated |= self.here.runners.isolated
        return was_shared

    def has_time_to_search(self, best: Candidate) -> bool:
        return self.here.has_time_to_search(best)

    @property
    def last_passing(self) -> Candidate | None:
        return self.lately_passing[-1] if self.lately_passing else None

    @property
    def failed_in_other_places(self) -> bool:
        return self.here.matcher.saw_other_places

    @property
    def width(self) -> int:
        return self.here.runners.width

    def expect(self, candidates: Sequence[Candidate], *, soon: bool) -> None:
        def first_rerun(candidate: Candidate) -> tuple[Candidate, Site | None]:
            step = _probing(candidate)
            if step and candidate.key not in self._expected:
                return candidate, step.site
            return self.completed(candidate), None

        self.here.expect(list(map(first_rerun, candidates)), soon=soon)

    def ask(self, candidate: Candidate) -> Answer | None:
        if (step := _probing(candidate)) and candidate.key not in self._expected:
            if (refusal := self._find_expected(candidate, step)) is not True:
                return refusal
        complete = self.completed(candidate)
        answer = self.here.ask(complete)
        if answer and answer.passed:
            self.lately_passing.append(candidate)
            self.passed_with_data = self.passed_with_data or _has_data(candidate)
        if answer and answer.reproduces and self.reference:
            if not self._answer_there(complete, fresh=answer.fresh).passed:
                return replace(answer, verdict=Verdict.DOES_NOT)
        return answer

    def completed(self, candidate: Candidate) -> Candidate:
        """With the expected value that was found for it."""
        step = _probing(candidate)
        if step is None or step.part is None or candidate.key not in self._expected:
            return candidate
        expected = Expected(1 - step.part, self._expected[candidate.key])
        written = replace(step, form=Form.WRITTEN, part=None, expected=expected)
        return replace(candidate, plan=candidate.plan.edited({step: (written,)}))

    def holds_on_reference(self, candidate: Candidate) -> bool:
        """The final check, in a fresh runner."""
        assert self.reference
        self.reference.refresh()
        answers = (self.reference.ask(candidate) for _ in range(_REFERENCE_RUNS))
        return all(answer and answer.passed for answer in answers)

    def operands(self, candidate: Candidate, comparison: Site) -> Seen:
        answer = self.here.ask(candidate, comparison)
        return self.here.last.seen if answer else Seen()

    def derive_expected(self, rule: ExpectedRule) -> None:
        self.expected_for = rule

    @property
    def failed_in_other_words(self) -> bool:
        return self.here.matcher.saw_other_words

    def _answer_there(self, candidate: Candidate, *, fresh: bool) -> Answer:
        """State can leak there too, so a verdict counts as fresh only if both its halves are."""
        assert self.reference
        known = self._there.get(candidate.key)
        if known is None or (fresh and not known.fresh):
            if fresh:
                self.reference.refresh()
            known = self.reference.ask(candidate) or Answer(Verdict.INCONCLUSIVE, fresh=True)
            self._there[candidate.key] = known
        return known

    def _find_expected(self, candidate: Candidate, step: Step) -> Answer | Literal[True] | None:
        """True if there is one. Otherwise, the answer about the candidate."""
        assert step.part is not None
        answer = self.here.ask(candidate, step.site)
        seen = self.here.last.seen
        actual, there = seen.sides[step.part], None
        if answer is None or answer.verdict is Verdict.INCONCLUSIVE:
            return answer
        refusal = Answer(Verdict.DOES_NOT, False, answer.fresh)
        if self.here.last.ending is not Ending.PASSED or seen.times != 1 or actual is None:
            return refusal
        if self.reference:
            passed = self.reference.ask(candidate, step.site)
            there = self.reference.last.seen.sides[step.part] if passed and passed.passed else None
            if there is None or there == actual:
                return replace(refusal, passed=there is not None)
        if (expected := self.expected_for(actual, there)) is None:
            return refusal
        self._expected[candidate.key] = expected
        return True


def _probing(candidate: Candidate) -> Step | None:
    return next((step for step in candidate.plan.steps if step.form is Form.PROBING), None)


def _has_data(candidate: Candidate) -> bool:
    return candidate.inputs != all_emptied(candidate.inputs)
