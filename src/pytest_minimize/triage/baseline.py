"""Before any search: finding a way in which the unchanged test fails again."""

from __future__ import annotations

from dataclasses import dataclass

from ..inputs.candidate import Candidate, Source, Survey
from ..observe.failure import is_hypothesis_test
from ..report.result import Status
from ..report.text import counted, listed
from ..runner.protocol import Ending, Outcome
from ..search.gate import Gate, Standing
from ..search.intermittent import IntermittentGate
from ..search.oracle import Answer
from ..search.strict import StrictGate
from ..steps.code import Facts
from .failed import FailedTest, headline
from .oracle.experiment import Experiment
from .oracle.referee import Referee

_RUNS_TO_BLAME_REBUILDING = 5


class Unreduced(Exception):
    """Ends a reduction without a reproduction."""

    def __init__(self, status: Status, reason: str, *, blame_runner: bool = False) -> None:
        self.status, self.reason = status, reason
        self.blame_runner = blame_runner  # another kind of runner may do better


@dataclass
class Baseline:
    gate: Gate[Candidate]
    referee: Referee
    left_whole: dict[str, str]
    has_rule: bool
    facts: Facts


def establish(test: FailedTest, experiment: Experiment) -> Baseline:
    """Raises Unreduced if there is none."""
    survey, answer = _survey(test, experiment)
    original, left_whole = survey.original, dict(survey.left_whole)
    referee = Referee(experiment)
    if not original.names and not original.plan.steps:
        if not answer.reproduces:
            raise _not_reproduced(test, experiment.last)
        raise Unreduced(Status.SKIPPED, nothing_to_reduce(left_whole | survey.facts.left_whole))

    gate = _gate(test, original, referee)
    if experiment.runners.footprint.effects or not survey.portable:
        experiment.refresh()  # shows which ports, paths and ids are new in every runner
    elif not original.named(Source.FIXTURE) and not original.named(Source.CONSTANT):
        gate.ledger.record(original, answer)  # the survey ran this very candidate
    standing, outcome = gate.baseline(), experiment.last

    if standing is Standing.NOT_REPRODUCED and outcome.ending in (Ending.PASSED, Ending.FAILED):
        if intact := _what_survives_rebuilding(original, experiment):
            fragile = [name for name in original.names if name not in intact.names]
            left_whole |= dict.fromkeys(fragile, "a rebuilt copy does not fail in the same way")
            if not intact.names and not intact.plan.steps:
                raise Unreduced(Status.SKIPPED, nothing_to_reduce(left_whole))
            gate = _gate(test, intact, referee)
            standing = gate.baseline()
        elif answer.reproduces:
            standing = Standing.INCONCLUSIVE
    if standing is Standing.NOT_REPRODUCED:
        raise _not_reproduced(test, outcome)
    if standing is Standing.INCONCLUSIVE:
        raise Unreduced(Status.INCONCLUSIVE, disagreement(test, gate))
    experiment.runners.learning, experiment.runners.original = False, gate.original
    return Baseline(gate, referee, left_whole, survey.has_rule, survey.facts)


def _gate(test: FailedTest, original: Candidate, referee: Referee) -> Gate[Candidate]:
    if test.settings.intermittent:
        return IntermittentGate(original, referee)
    return StrictGate(original, referee, test.settings.repeats)


def _survey(test: FailedTest, experiment: Experiment) -> tuple[Survey, Answer]:
    example = 0 if is_hypothesis_test(test.item) else None
    while True:
        outcome, answer = experiment.survey(example)
        if outcome.ending is Ending.INVALID:
            raise Unreduced(Status.SKIPPED, f"for the original inputs, {outcome.detail}")
        if outcome.ending is Ending.SPENT:
            reason = f"{outcome.detail}; --minimize-isolation=auto needs no copy"
            raise Unreduced(Status.SKIPPED, reason)
        if outcome.survey is None or (outcome.ending is Ending.CRASHED and not answer.reproduces):
            raise _not_reproduced(test, outcome)
        if answer.reproduces:
            break
        if example is not None and example + 1 < outcome.survey.examples:
            example += 1
        elif test.failure.phase == "teardown" and not experiment.runners.tear_down_all:
            experiment.runners.tear_down_all = (
                True  # a higher-scoped fixture's teardown may have failed
            )
            experiment.isolate()
        else:
            break
    return outcome.survey, answer


def _what_survives_rebuilding(original: Candidate, experiment: Experiment) -> Candidate | None:
    """If the test needs some inputs to be the very objects that it was given, the others."""

    def reproduces(names: list[str]) -> bool:
        experiment.refresh()
        answer = experiment.ask(original.only(names))
        return answer is not None and answer.reproduces

    if not original.names or not all(
        reproduces([]) and not reproduces(original.names) for _ in range(_RUNS_TO_BLAME_REBUILDING)
    ):
        return None
    intact: list[str] = []
    for name in original.names:
        if reproduces([*intact, name]):
            intact.append(name)
    experiment.refresh()
    return original.only(intact)


def _not_reproduced(test: FailedTest, outcome: Outcome) -> Unreduced:
    if outcome.ending in (Ending.PASSED, Ending.SKIPPED):
        reason = f"on its own, the test {outcome.ending.value}, so it may be flaky"
        reason += " (try --minimize-intermittent)" * (not test.settings.intermittent)
        reason += ", or depend on earlier tests" * ("order" not in test.settings.only)
        return Unreduced(Status.NOT_REPRODUCED, reason)
    if outcome.ending is Ending.HUNG:
        reason = (
            "on its own, the test had not ended when its time was up: it may wait for something "
            "that is gone by now, or need a larger --minimize-budget"
        )
        return Unreduced(Status.INCONCLUSIVE, reason, blame_runner=True)
    what = f"{outcome.ending.value}{f' ({outcome.detail})' * bool(outcome.detail)}"
    if outcome.failures:
        folder = test.item.config.invocation_params.dir
        what = f"failed in another way ({headline(outcome.failures[0], folder)})"
    reason = f"on its own, the test {what}: it may need something that is gone by now"
    return Unreduced(Status.NOT_REPRODUCED, reason, blame_runner=True)


def nothing_to_reduce(left_whole: dict[str, str]) -> str:
    if not left_whole:
        return "nothing to reduce: it has no input, and no step that could go"
    return "nothing to reduce: " + listed([f"{n} ({why})" for n, why in left_whole.items()])


def disagreement(test: FailedTest, gate: Gate[Candidate]) -> str:
    answers = gate.ledger.all_answers(gate.original)
    failures = sum(answer.reproduces for answer in answers)
    if failures < len(answers) or not gate.ledger.disagreements:
        what = f"the unchanged test failed in {failures} of {counted(len(answers), 'rerun')}"
    else:
        what = f"smaller inputs failed only sometimes ({gate.ledger.disagreements} did)"
    if test.settings.intermittent:
        return f"reruns disagreed: {what}, too rarely or too randomly to tell inputs apart"
    return f"reruns disagreed: {what}; --minimize-intermittent reduces it statistically"
