"""The gate's one oracle: a scenario has to fail here, and to pass on the reference, if any."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..observe.failure import Failure
from ..observe.operands import Seen
from ..options import Settings
from ..policy.constraints import Condition, ExpectedRule, always
from ..remarks import Note, Phrase, Remark
from ..runner.checkout import Checkout
from ..runner.protocol import Watch
from ..runner.runner import Runner
from ..runner.scenario import ALONE, Ending, Observation, Scenario
from ..runner.task import Task
from ..search.flakiness import IntermittentGate, StrictGate
from ..search.gate import Gate
from ..search.oracle import Answer, Verdict
from ..steps.code import Line
from ..steps.plan import Expected, Form, Site, Step
from ..values.tree import Node, Tree
from .matcher import Matcher

_LARGE = 20_000  # characters; what comes of such a candidate is soon smaller, and rerun in full
_REFERENCE_RUNS = 2  # more, to confirm the result there
_MISHAPS = (Ending.BLOCKED, Ending.UNSAVED, Ending.HUNG, Ending.CRASHED)
_LONGEST_MESSAGE = 2000


class RerunOracle:
    def __init__(self, task: Task, runner: Runner) -> None:
        self.runner = runner
        self.isolate, self.change_course = runner.isolate, runner.change_course
        self.matcher = Matcher(task.test.log.failures, task.settings.match)
        self.fails_alone = False  # in the first run of a new process
        self.orders_a_set = False
        self.log = RerunLog()
        self._task, self._deadline = task, task.deadline
        self._references: list[Checkout] = []
        self._may_run: Condition = always
        self._rule: ExpectedRule = lambda actual, there: None
        self._expected: dict[Hashable, Node] = {}
        self._there: dict[Hashable, Answer] = {}
        self._own_ends: dict[int, object] = {}  # of earlier tests, as they are written
        self._size, self._has_shrunk = 0, False

    def start_from(self, original: Candidate) -> None:
        self.matcher = replace(self.matcher, original=original)

    def use_reference(self, checkout: Checkout) -> None:
        """Makes candidates pass there too. The first such version gives the expected values."""
        self._references.append(checkout)
        self.matcher = replace(self.matcher, has_reference=True)

    def run_only(self, condition: Condition) -> None:
        """Makes every candidate that does not meet the condition count as invalid."""
        self._may_run = condition

    def derive_expected(self, rule: ExpectedRule) -> None:
        self._rule = rule

    @property
    def reference(self) -> Checkout | None:
        return next(iter(self._references), None)

    @property
    def width(self) -> int:
        return self.runner.width

    @property
    def last_passing(self) -> Candidate | None:
        return self.log.last_passing

    def refresh(self) -> None:
        self.runner.refresh()

    def has_time_to_search(self, best: Scenario) -> bool:
        deadline = self._deadline
        if best.candidate is None:
            deadline.check(Phrase.HALVING(suspects=len(best.earlier)))
            return deadline.allows_search(self.runner.orders.fits(ALONE))
        size = best.size
        self._size, self._has_shrunk = size, self._has_shrunk or size < self._size
        deadline.check(Phrase.SHRINKING(size=size))
        startup, isolated = self._task.launchers.startup_seconds, self.runner.is_isolated
        reserve = deadline.reserve(startup, isolated=isolated, has_reference=bool(self.reference))
        # Smaller inputs often run faster, so the reserve may yet turn out to be enough.
        is_hopeful = not self._has_shrunk and deadline.elapsed < deadline.budget / 2
        return deadline.allows_search(is_hopeful or deadline.elapsed + reserve < deadline.budget)

    def expect(self, scenarios: Sequence[Scenario], *, soon: bool) -> None:
        def first_rerun(candidate: Candidate) -> tuple[Scenario, Watch]:
            if step := self._lacking_its_expected(candidate):
                return Scenario(candidate), self._watch(step.site)
            return Scenario(self.completed(candidate)), self._watch()

        candidates = filter(None, (scenario.candidate for scenario in scenarios))
        self.runner.expect(map(first_rerun, filter(self._may_run, candidates)), soon=soon)

    def ask(self, scenario: Scenario, *, fresh: bool = False) -> Answer | None:
        if (candidate := scenario.candidate) is None:
            return self._ask_here(scenario)
        if step := self._lacking_its_expected(candidate):
            answer = self._find_expected(candidate, step)
            if candidate.key not in self._expected:
                return answer
        answer = self._ask_here(Scenario(complete := self.completed(candidate)), fresh=fresh)
        if answer and answer.passed:
            self.log.last_passing = candidate
        if answer and answer.reproduces:
            if not all(self._passes_on(e, complete, afresh=answer.fresh) for e in self._references):
                return replace(answer, verdict=Verdict.DOES_NOT)
        return answer

    def reproduces(self, candidate: Candidate, *, fresh: bool = False) -> bool:
        """Makes one rerun, of which the gate does not hear."""
        answer = self._ask_here(Scenario(candidate), fresh=fresh)
        return answer is not None and answer.reproduces

    def note_survey(self, observation: Observation) -> Answer:
        if observation.ending is not Ending.HUNG:
            self._deadline.note_survey(observation.seconds)
        if survey := observation.survey:
            self.start_from(survey.original)
            self._size, self.orders_a_set = survey.original.size, survey.facts.orders_a_set
            self._deadline.check(Phrase.SHRINKING(size=self._size))
        self.log.last, self.matcher = observation, self.matcher.having_seen(observation)
        verdict = self.matcher.judge(observation, None)
        untraced = replace(observation, seconds=self._deadline.untraced(observation.seconds))
        self._note_time(untraced, verdict)
        self.fails_alone |= verdict is Verdict.REPRODUCES
        return Answer(verdict, observation.passed, self.runner.is_clean(observation))

    def survey_earlier(self, order: Scenario, test: int) -> Observation | None:
        """Surveys that test. An edit may later make it pass, or leave it to end as it does now."""
        number = order.tests.index(test)
        own = self.runner.run(order, Watch(survey_earlier=number)).each.get(number)
        if own:
            self._own_ends[test] = own.place
        return own

    def operands(self, candidate: Candidate, comparison: Site) -> Seen:
        return self.log.last.operands if self._ask_here(Scenario(candidate), comparison) else Seen()

    def differs_only_in_its_message(self, candidate: Candidate) -> bool:
        if not self.matcher.match or not self._ask_here(Scenario(candidate)):
            return False
        verdict = replace(self.matcher, match=None).judge(self.log.last, candidate)
        return verdict is Verdict.REPRODUCES

    def chances(self, candidate: Candidate) -> set[str]:
        return set(self._traced(candidate).chances)

    def lines_run(self, candidate: Candidate) -> Mapping[Line, int]:
        return self._traced(candidate).lines

    def lines_under_test(self, candidate: Candidate) -> Collection[Line]:
        return self.runner.run(Scenario(self.completed(candidate)), Watch(lines=True)).lines

    def recorded(self, candidate: Candidate) -> Mapping[tuple[Site, int], Tree]:
        return self.runner.run(Scenario(candidate)).operands.recorded

    def files_read(self, candidate: Candidate) -> Collection[str]:
        """Returns the files that the candidate read, or all of them unless it has reproduced."""
        return self.log.files_read.get(self.completed(candidate).key, candidate.files)

    def completed(self, candidate: Candidate) -> Candidate:
        """Returns the candidate with the expected value that was found for it."""
        step = _probing(candidate)
        if step is None or step.part is None or candidate.key not in self._expected:
            return candidate
        expected = Expected(1 - step.part, self._expected[candidate.key])
        written = replace(step, form=Form.WRITTEN, part=None, expected=expected)
        return replace(candidate, plan=candidate.plan.edited({step: (written,)}))

    def run_there(
        self, checkout: Checkout, candidate: Candidate, watch: Watch, *, fresh: bool = False
    ) -> Observation:
        observation = self.runner.run(Scenario(candidate, checkout=checkout), watch, fresh=fresh)
        if observation.ending.is_ordinary:
            self._note_time(observation, Verdict.DOES_NOT)
        return observation

    def holds_on_reference(self, candidate: Candidate) -> bool:
        """Makes the final check. Its first run, in a fresh process, may have been made before."""
        assert self.reference
        runs = (self.run_there(self.reference, candidate, Watch()) for _ in range(_REFERENCE_RUNS))
        is_sound = self._passes_on(self.reference, candidate, afresh=True)
        return is_sound and all(observation.passed for observation in runs)

    def _traced(self, candidate: Candidate) -> Observation:
        return self.runner.run(Scenario(self.completed(candidate)), Watch(chances=True))

    def _ask_here(
        self, scenario: Scenario, comparison: Site | None = None, *, fresh: bool = False
    ) -> Answer | None:
        candidate = scenario.candidate
        if candidate and not self._may_run(candidate):
            return None
        watch = self._watch(comparison) if candidate else Watch()
        observation = self.runner.run(scenario, watch, fresh=fresh)
        if self.matcher.is_unchanged(candidate):
            self.matcher = self.matcher.having_seen(observation)
        elif candidate and observation.is_first and candidate.key in self.log.failures:
            self.matcher = self.matcher.having_seen(observation, candidate)  # as a cache fills
        verdict = self.matcher.judge(observation, candidate)
        if verdict is Verdict.REPRODUCES and self._breaks_an_earlier_test(scenario, observation):
            verdict = Verdict.DOES_NOT
        self.log.add(scenario, observation, verdict)
        if observation.ending is Ending.INVALID:
            return None
        if candidate:
            self._note_time(observation, verdict)
        has_passed = observation.passed or self.matcher.is_only_the_wake(observation)
        return Answer(verdict, has_passed, self.runner.is_clean(observation))

    def _watch(self, comparison: Site | None = None) -> Watch:
        # A reference tells failures apart by itself, and at less cost.
        is_a_check = self._task.test.failure.exception in ("AssertionError", "Failed")
        return Watch(comparison=comparison, caught=is_a_check and not self.reference)

    def _breaks_an_earlier_test(self, scenario: Scenario, observation: Observation) -> bool:
        # The command would then go on failing after the fix.
        return any(
            not own.passed and own.place != self._own_ends.get(scenario.tests[number])
            for number, own in observation.each.items()
        )

    def _note_time(self, observation: Observation, verdict: Verdict) -> None:
        if verdict is not Verdict.INCONCLUSIVE:
            seconds, reproduced = observation.seconds, verdict is Verdict.REPRODUCES
            self._deadline.note_rerun(seconds, fresh=observation.is_first, reproduced=reproduced)

    def _passes_on(self, checkout: Checkout, candidate: Candidate, *, afresh: bool) -> bool:
        # State can leak there too, so a verdict counts as fresh only if both its halves are.
        known = self._there.get(key := (checkout, candidate.key))
        if known is None or (afresh and not known.fresh):
            there = self.run_there(checkout, candidate, Watch(), fresh=afresh)
            self._there[key] = known = Answer(Verdict.DOES_NOT, there.passed, there.is_first)
        return known.passed

    def _lacking_its_expected(self, candidate: Candidate) -> Step | None:
        step = _probing(candidate)
        return step if step and candidate.key not in self._expected else None

    def _find_expected(self, candidate: Candidate, step: Step) -> Answer | None:
        """Returns the answer about the candidate, for the case that there is none."""
        assert step.part is not None
        answer = self._ask_here(Scenario(candidate), step.site)
        if answer is None or answer.verdict is Verdict.INCONCLUSIVE:
            return answer
        refusal, seen = Answer(Verdict.DOES_NOT, False, answer.fresh), self.log.last.operands
        actual, there = seen.sides[step.part], None
        if not answer.passed or seen.times != 1 or actual is None:
            return refusal
        if self.reference:
            observation = self.run_there(self.reference, candidate, Watch(comparison=step.site))
            there = observation.operands.sides[step.part] if observation.passed else None
            if there is None or there == actual:
                return replace(refusal, passed=there is not None)
        if (expected := self._rule(actual, there)) is not None:
            self._expected[candidate.key] = expected
        return refusal


def _probing(candidate: Candidate) -> Step | None:
    return next((step for step in candidate.plan.steps if step.form is Form.PROBING), None)


def gate_for(task: Task, oracle: RerunOracle, original: Scenario) -> Gate[Scenario]:
    if task.settings.intermittent:
        return IntermittentGate(original, oracle)
    repeats = task.settings.repeats
    if not original.candidate:
        return StrictGate(original, oracle, repeats, oracle.runner.orders.is_slow)

    def is_slow(scenario: Scenario) -> bool:
        # With a reference, each candidate that is taken has a second rerun there.
        is_costly = bool(oracle.reference) or task.deadline.has_few_reruns or scenario.size > _LARGE
        return is_costly and repeats <= Settings.repeats and not gate.ledger.disagreements

    gate: Gate[Scenario] = StrictGate(original, oracle, repeats, is_slow)
    return gate


def tries_to_show(gate: Gate[Scenario]) -> int:
    """Returns the number of runs in which the failure is all but sure to show."""
    return gate.tries if isinstance(gate, IntermittentGate) else 1


class RerunLog:
    """What the reruns of one test have shown, beyond their verdicts. It only grows."""

    def __init__(self) -> None:
        self.last = Observation(Ending.PASSED)
        self.failures: dict[Hashable, Failure] = {}  # of the candidates that reproduced
        self.files_read: dict[Hashable, frozenset[str]] = {}  # by those too
        self.other_failures: dict[Hashable, str] = {}  # what the others raised
        self.mishaps: defaultdict[Ending, dict[Hashable, str]] = defaultdict(dict)
        self.last_passing: Candidate | None = None

    def add(self, scenario: Scenario, observation: Observation, verdict: Verdict) -> None:
        self.last, candidate = observation, scenario.candidate
        failure = next(iter(observation.failures), None)
        if observation.ending in _MISHAPS and verdict is not Verdict.REPRODUCES:
            self.mishaps[observation.ending][scenario.key] = observation.detail
        elif failure and verdict is Verdict.INCONCLUSIVE:
            self.mishaps[Ending.CRASHED][scenario.key] = f"it raised {failure.exception}"
        if candidate and failure and verdict is Verdict.REPRODUCES:
            self.files_read[candidate.key] = observation.files_read
            message = failure.message[:_LONGEST_MESSAGE]
            self.failures[candidate.key] = replace(failure, message=message)
        elif candidate and failure:
            self.other_failures[candidate.key] = failure.exception

    def describe_mishaps(self) -> Iterator[Remark]:
        for ending, details in self.mishaps.items():
            example = next(iter(details.values()))
            yield Note.MISHAPS(ending=ending, count=len(details), example=example)
