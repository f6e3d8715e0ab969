"""Before any search: the unchanged test has to fail again here, and to pass on the reference."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..guard.rules import Native
from ..inputs.candidate import Candidate
from ..observe.failure import Failure, is_hypothesis_test
from ..remarks import Caution, Doubt, Phrase, Reason, Remark, Status
from ..runner.checkout import Checkout
from ..runner.protocol import Watch
from ..runner.scenario import ALONE, Ending, Observation, Scenario
from ..runner.task import Task
from ..search.flakiness import CONFIRMATION
from ..search.gate import Gate, Standing
from ..search.oracle import Answer, Verdict
from ..steps.code import Facts, TestCode
from ..values.kinds.opaque import without_addresses
from .ends import FAULTS, how_it_ended_in
from .finding import Unreduced, how_it_ended
from .left_whole import Unshrunk, still_feeding
from .oracle import RerunOracle, gate_for
from .reference import without_reference
from .whole_texts import WholeTexts, inputs_with_secrets

_RUNS_TO_BLAME_REBUILDING = 5


@dataclass(frozen=True)
class Baseline:
    gate: Gate[Scenario]
    oracle: RerunOracle
    original: Candidate
    facts: Facts
    left_whole: Mapping[str, Remark | str]  # inputs, and why
    has_rule: bool
    surveyed: Observation
    whole_texts: WholeTexts | None = None

    @property
    def data_files(self) -> list[str]:
        """The names of the files that the test reads, from pytest's root."""
        return [name.replace("%23", "#") for name in self.facts.file_uses]

    def feeding(self, code: TestCode | None, shown: Candidate) -> list[Unshrunk]:
        sizes = self.surveyed.survey.sizes if self.surveyed.survey else {}
        return list(still_feeding(self.left_whole, sizes, self.facts, code, shown))


def establish(task: Task, oracle: RerunOracle) -> Baseline | Unreduced:
    with oracle.runner.learning():
        found = _establish(task, oracle)
    if isinstance(found, Baseline):
        is_unseen = bool(oracle.runner.footprint.given_data) and not task.settings.unguarded
        whole = WholeTexts(found.original, task.run.secrets, short_ones=is_unseen)
        found = replace(found, whole_texts=whole)
    return found


def edited_test(scenario: Scenario) -> Candidate:
    assert scenario.candidate
    return scenario.candidate


def _establish(task: Task, oracle: RerunOracle) -> Baseline | Unreduced:
    surveyed, answer = _survey_with_copies(task, oracle)
    if surveyed.ending is Ending.INVALID:
        return Unreduced(Status.SKIPPED, Reason.INVALID_ORIGINAL(why=surveyed.detail))
    if surveyed.ending is Ending.SPENT:
        return Unreduced(Status.SKIPPED, Reason.NEEDS_A_COPY(why=surveyed.detail))
    survey = surveyed.survey
    if survey is None or (surveyed.ending is Ending.CRASHED and not answer.reproduces):
        return _not_reproduced(task, surveyed)
    original, left_whole = survey.original, dict(survey.left_whole)
    if secret := list(inputs_with_secrets(original, task.run.secrets)):
        original = original.only([name for name in original.names if name not in secret])
        oracle.start_from(original)
        left_whole |= dict.fromkeys(secret, Phrase.HOLDS_A_SECRET())
    if original.files:
        unread = _unread_files(oracle, original)
        original = original.only([name for name in original.names if name not in unread])
        oracle.start_from(original)
        opened = (name for name in unread if survey.facts.file_uses[name].is_opened)
        left_whole |= dict.fromkeys(opened, Phrase.CANNOT_REDIRECT())
    if not original.names and not original.plan.steps:
        if not answer.reproduces:
            return _not_reproduced(task, surveyed)
        return nothing_to_reduce(list(still_feeding(left_whole, survey.sizes, survey.facts)))

    gate = gate_for(task, oracle, Scenario(original))
    if oracle.runner.footprint.effects or not survey.portable:
        # This shows which ports, paths and ids are new in every process.
        if again := oracle.ask(gate.original, fresh=True):
            gate.ledger.record(gate.original, again)
    elif original.arguments == original.names:
        gate.ledger.record(gate.original, answer)  # the survey ran this very candidate
    standing, last = gate.baseline(), oracle.log.last

    if standing is Standing.NOT_REPRODUCED and last.ending in (Ending.PASSED, Ending.FAILED):
        if intact := _what_survives_rebuilding(original, oracle):
            fragile = [name for name in original.names if name not in intact.names]
            left_whole |= dict.fromkeys(fragile, Phrase.CHANGED_BY_REBUILDING())
            if not intact.names and not intact.plan.steps:
                return nothing_to_reduce(list(still_feeding(left_whole, {}, survey.facts)))
            gate = gate_for(task, oracle, Scenario(original := intact))
            oracle.reproduces(original, fresh=True)  # the last try may have spoilt its process
            standing = gate.baseline()
        elif answer.reproduces:
            standing = Standing.INCONCLUSIVE
    if standing is Standing.NOT_REPRODUCED:
        return _not_reproduced(task, last)
    if standing is Standing.INCONCLUSIVE:
        return disagreement(task, gate)
    return Baseline(gate, oracle, original, survey.facts, left_whole, survey.has_rule, surveyed)


def _survey_with_copies(task: Task, oracle: RerunOracle) -> tuple[Observation, Answer]:
    """Surveys again if the test hands a file that it changes to native code, with a copy."""
    first = _survey(task, oracle)
    before, found = task.invocation.protection, first[0].native
    native = Native(before.native.paths | found.paths, before.native.functions | found.functions)
    if native == before.native:
        return first
    for protection in (before._replace(native=native), before):
        task.invocation.protection = protection
        if (again := _survey(task, oracle))[1].reproduces or not first[1].reproduces:
            break
    return again


def _survey(task: Task, oracle: RerunOracle) -> tuple[Observation, Answer]:
    test, runner = task.test, oracle.runner
    example = 0 if is_hypothesis_test(test.item) else None
    while True:
        watch = Watch(survey=True, example=example, modules=True, reads_since=task.history.began)
        if test.failure.is_crash:
            seen = _survey_crash(task, oracle, watch)
        else:
            seen = runner.run(ALONE, watch, fresh=not example)
        answer = oracle.note_survey(seen)
        if answer.reproduces or seen.survey is None or not seen.ending.is_ordinary:
            return seen, answer
        if example is not None and example + 1 < seen.survey.examples:
            example += 1
        elif test.failure.phase == "teardown" and not runner.tears_down_all:
            runner.tear_down_all()  # a higher-scoped fixture's teardown may have failed
        else:
            return seen, answer


def _survey_crash(task: Task, oracle: RerunOracle, watch: Watch) -> Observation:
    """Surveys a run that stops just short of the crash, which would take the survey with it."""
    with tempfile.TemporaryDirectory(prefix="minimize-") as folder:
        (tally := Path(folder, "lines")).touch()
        crash = oracle.runner.run(ALONE, replace(watch, tally=tally), fresh=True)
        lines = int.from_bytes(tally.read_bytes())
    if oracle.matcher.verdict(crash, None) is not Verdict.REPRODUCES or not lines:
        return crash
    stopped = oracle.runner.run(ALONE, replace(watch, tally=lines))
    if stopped.failures and (signature := stopped.failures[0].signature):
        task.test.log.failures[0] = task.test.failure.with_frames(signature.frames)
    return replace(crash, survey=stopped.survey, modules=stopped.modules)


def _unread_files(oracle: RerunOracle, original: Candidate) -> set[str]:
    """Returns files whose copies go unread, as behind a cache, and so seem not to matter."""

    def unread(*, fresh: bool) -> set[str]:
        oracle.reproduces(original, fresh=fresh)
        is_sound = oracle.log.last.ending.is_ordinary
        return set(original.files) - oracle.log.last.files_read if is_sound else set()

    if missed := unread(fresh=False):
        if (missed_afresh := unread(fresh=True)) < missed:
            oracle.isolate()
        return missed_afresh
    return missed


def _what_survives_rebuilding(original: Candidate, oracle: RerunOracle) -> Candidate | None:
    """Returns the test with just the inputs that can be rebuilt, if some cannot."""

    def reproduces(names: list[str]) -> bool:
        return oracle.reproduces(original.only(names), fresh=True)

    if not original.names or not all(
        reproduces([]) and not reproduces(original.names) for _ in range(_RUNS_TO_BLAME_REBUILDING)
    ):
        return None
    return original.only(_as_many_as(reproduces, original.names))


def _as_many_as(allows: Callable[[list[str]], bool], names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        if allows([*taken, name]):
            taken.append(name)
    return taken


def _not_reproduced(task: Task, observation: Observation) -> Unreduced:
    if observation.ending in (Ending.PASSED, Ending.SKIPPED):
        reason = Reason.PASSED_ALONE(
            ending=observation.ending,
            is_intermittent=task.settings.intermittent,
            tries_orders="order" in task.settings.only,
        )
        return Unreduced(Status.NOT_REPRODUCED, reason)
    if observation.ending is Ending.HUNG:
        return Unreduced(Status.INCONCLUSIVE, Reason.HUNG_ALONE())
    how = how_it_ended(observation, task.test.item.config.invocation_params.dir, with_detail=True)
    return Unreduced(Status.NOT_REPRODUCED, Reason.OTHERWISE_ALONE(how=how))


def passes_only_when_traced(oracle: RerunOracle) -> bool:
    """Returns whether the survey itself hides the failure, as if the code looks for a debugger."""

    def is_as_expected(role: str) -> bool:
        if role == "C":
            return oracle.runner.run(ALONE, Watch(survey=True), fresh=True).passed
        answer = oracle.ask(ALONE)
        return answer is not None and answer.reproduces

    return all(map(is_as_expected, CONFIRMATION))


def nothing_to_reduce(left_whole: list[Unshrunk]) -> Unreduced:
    size = sum(each.size for each in left_whole)
    reason = Reason.NOTHING_TO_REDUCE(left_whole=list(dict.fromkeys(e.what for e in left_whole)))
    finding = Unreduced(Status.SKIPPED, reason, left_whole=left_whole)
    return replace(finding, size_before=size, size_after=size)


def disagreement(task: Task, gate: Gate[Scenario]) -> Unreduced:
    answers = gate.ledger.all_answers(gate.original)
    reason = Reason.DISAGREED(
        failures=sum(answer.reproduces for answer in answers),
        runs=len(answers),
        candidates=gate.ledger.disagreements,
        is_intermittent=task.settings.intermittent,
    )
    return Unreduced(Status.INCONCLUSIVE, reason)


def with_reference(
    task: Task, baseline: Baseline, checkouts: Sequence[Checkout]
) -> tuple[Baseline, list[Remark]]:
    """Takes the first checkout on which the test also passes with its inputs rebuilt."""
    oracle, remarks = baseline.oracle, []
    for checkout in checkouts:
        why: Remark | str | None
        try:
            with oracle.runner.learning():
                why = _fault_there(task, baseline, checkout)
                if why and (intact := _without_what_differs_there(task, baseline, checkout)):
                    baseline, why = intact, _fault_there(task, intact, checkout)
        except FAULTS as error:
            why = str(error)
        if not why:
            oracle.use_reference(checkout)
            return baseline, []
        named = task.launchers.references.named
        remarks = [without_reference(named, why) if named else Caution.UNUSABLE_REFERENCE(why=why)]
    return baseline, remarks


def start_again(task: Task, baseline: Baseline, others: Sequence[Checkout]) -> Baseline | None:
    """Returns a baseline whose candidates have to pass there too, if the test itself does."""
    baseline, faults = with_reference(task, baseline, others)
    if faults:
        return None
    gate = gate_for(task, baseline.oracle, Scenario(baseline.original))
    return replace(baseline, gate=gate) if gate.baseline() is Standing.CONFIRMED else None


def _without_what_differs_there(
    task: Task, baseline: Baseline, checkout: Checkout
) -> Baseline | None:
    """Leaves whole the inputs whose copies fail there, if the test passes with its own."""
    oracle, original = baseline.oracle, baseline.original

    def passes(names: list[str]) -> bool:
        return oracle.run_there(checkout, original.only(names), Watch(), fresh=True).passed

    if not original.names or not passes([]):
        return None
    intact = _as_many_as(passes, original.names)
    gate = gate_for(task, oracle, Scenario(original.only(intact)))
    if intact == original.names or gate.baseline() is not Standing.CONFIRMED:
        return None
    fragile = dict.fromkeys(set(original.names).difference(intact), Phrase.DIFFERS_THERE())
    left_whole = {**baseline.left_whole, **fragile}
    return replace(baseline, gate=gate, original=original.only(intact), left_whole=left_whole)


def _fault_there(task: Task, baseline: Baseline, checkout: Checkout) -> Remark | None:
    def run(number: int) -> Observation:
        oracle, original, is_first = baseline.oracle, baseline.original, not number
        there = oracle.run_there(checkout, original, Watch(modules=is_first), fresh=is_first)
        checkout.check_imports(there.modules)
        return there

    for number in range(task.settings.repeats):
        there = run(number)
        if not there.passed and number and baseline.oracle.runner.isolate_checkouts():
            there = run(number)  # some tests pass just once in a process
        if not there.passed:
            return Phrase.FAILS_THERE_AGAIN(how=how_it_ended_in(task.run, checkout, there))
    return None


def doubt_independence(task: Task, baseline: Baseline) -> Iterator[Remark]:
    """Yields a doubt if the test may need earlier ones to pass, so that it always fails alone."""
    failure, oracle = task.test.failure, baseline.oracle
    if not task.before or oracle.runner.launcher is not task.launchers.fork:
        return

    def message(failures: Sequence[Failure]) -> str | None:
        return without_addresses(failures[0].message) if failures else None

    alone = message(baseline.surveyed.failures) or ""
    if failure.exception != "AssertionError" or message([failure]) == alone or oracle.reference:
        return
    oracle.reproduces(baseline.original, fresh=True)
    # Values that are new in every process, such as times, say nothing.
    if message(oracle.log.last.failures) == alone:
        yield Doubt.NEEDS_EARLIER_TESTS()
