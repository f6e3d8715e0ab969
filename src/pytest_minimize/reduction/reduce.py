"""One failure, from the unchanged test to its finding."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..guard.disk import CannotCopy
from ..guard.rules import Footprint
from ..observe.failure import library_that_raised
from ..remarks import Clue, Detail, Doubt, Note, Reason, Remark, Status
from ..remarks.notes import SURROUNDINGS
from ..reproduction.file import Reproduction
from ..runner.invocation import HASH_SEED
from ..runner.orders import EarlierTestsReachServers
from ..runner.process import Broken, CannotStart, Launcher, ReachesServers
from ..runner.protocol import Watch
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import ALONE, Ending, Scenario
from ..runner.task import Task
from ..runner.trials import leave_it_to_today
from ..search.oracle import Stopped, Verdict
from ..versions.distributions import package_of
from . import explain
from .baseline import (
    Baseline,
    doubt_independence,
    establish,
    passes_only_when_traced,
    start_again,
    with_reference,
)
from .files import expect_files
from .finding import (
    Finding,
    Known,
    KnownOrder,
    RealFailure,
    Unreduced,
    cut_short,
    declined_for,
    digest,
)
from .investigation import Investigation, Lead
from .oracle import RerunOracle
from .order import OrderSearch, names_in_order
from .publish import publish_alone
from .reference import Surveyed
from .saved import saved_candidate, saved_reproduction
from .shrinking import Shrunk, shrink_alone
from .suspects import Blocks, Suspects, TooLong
from .verify import HASH_SEEDS, expect_command

_OF_THE_TEST = (Clue.VARIABLE, *SURROUNDINGS)  # not of a reproduction
_SHARE_OF_A_SCRIPT = 1 / 5  # of the time that is left once the change is known
_WITHOUT_EDITS = {"order", "change"}  # the kinds that leave the test as it is written
_OF_A_FORK = (Reason.HUNG_ALONE, Reason.OTHERWISE_ALONE)  # a new pytest may do better
_NOT_ALONE = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE)


class Check(NamedTuple):
    """An assertion that several tests fail. They may have different causes."""

    key: str
    first: str | None  # the test that has been reduced for it, if one has


def reduce(task: Task, known: Known, investigation: Investigation, check: Check | None) -> Finding:
    """Reduces one test, and never raises: a fault of ours must not end the pytest run."""
    reduction = _Reduction(task, known, investigation, check)
    finding: Finding
    try:
        with contextlib.closing(reduction):
            try:
                finding = reduction.run()
            except Stopped:
                finding = cut_short(Unreduced(Status.SKIPPED), task)
    except ReachesServers as error:
        finding = declined_for(error.names, task)
    except CannotCopy as error:
        finding = Unreduced(Status.DECLINED, Reason.CANNOT_SAVE(path=str(error)))
    except CannotStart as error:
        finding = fault(Reason.CANNOT_START, str(error))
    except Broken as error:
        finding = fault(Reason.FAULT, str(error))
    except Exception:
        finding = fault(Reason.FAULT, traceback.format_exc())
    if finding.status is Status.PARTIAL:
        finding = cut_short(finding, task)
    if finding.status is not Status.DUPLICATE:
        finding = finding.noting(*reduction.blind_spots(finding), first=reduction.log)
    if not (finding.change or finding.earlier) and (cure := investigation.lead(task.test).cure):
        is_sure = cure.change.is_confirmed and finding.status not in _NOT_ALONE
        finding = replace(finding, change=replace(cure.change, is_confirmed=is_sure))
    return replace(finding, reruns=task.deadline.reruns, seconds=task.deadline.elapsed)


def fault(reason: Reason, error: str) -> Unreduced:
    return Unreduced(Status.ERROR, reason(error=error), remarks=(Detail.TEXT(text=error),))


class _Reduction:
    def __init__(
        self, task: Task, known: Known, investigation: Investigation, check: Check | None
    ) -> None:
        self.log: list[Remark] = []  # what holds however it ends
        self._task, self._known, self._check = task, known, check
        self._investigation = investigation
        self._saved: Reproduction | None = None
        self._native = task.invocation.protection.native
        self._oracles: list[RerunOracle] = []  # one for each way to rerun the test that was tried
        files = dict.fromkeys(task.history.files)
        self._other_files = [file for file in files if file != task.test.item.path]

    def run(self) -> Finding:
        task = self._task
        if servers := task.run.servers_of(task.test.position):
            raise ReachesServers(servers)
        if isinstance(saved := saved_reproduction(task), Remark):
            self.log.append(saved)
        else:
            self._saved = saved
        baseline = self._establish()
        if isinstance(baseline, Baseline):
            share = _SHARE_OF_A_SCRIPT if self._library_at_fault() else 0
            with task.deadline.saving(share * task.deadline.left):
                finding = self._alone(baseline)
        elif (finding := baseline).status is Status.SKIPPED and self._oracles[-1].fails_alone:
            self._look_back()  # the change can shrink, though the test cannot
        if finding.is_for(Reason.NOTHING_YET) or finding.status is Status.DUPLICATE:
            return finding
        if isinstance(finding, Unreduced):
            finding = self._explain(finding)
        return self._with_a_script(finding)

    def _library_at_fault(self) -> str | None:
        lead, failure = self._investigation.lead(self._task.test), self._task.test.failure
        if failure.is_timeout or failure.is_crash or self._task.settings.only <= _WITHOUT_EDITS:
            return None
        if not lead.references:
            return package_of(library_that_raised(failure))
        return lead.change.upgrades[0].name if lead.change and lead.change.upgrades else None

    def _with_a_script(self, finding: Finding) -> Finding:
        task, oracle = self._task, self._oracles[-1]
        is_alone = oracle.fails_alone and finding.status not in (*_NOT_ALONE, Status.DUPLICATE)
        if not is_alone or finding.earlier or not (package := self._library_at_fault()):
            return finding
        from .library_script import with_a_script

        return with_a_script(finding, task, oracle, self._investigation.lead(task.test), package)

    def close(self) -> None:
        self._task.launchers.end_all()
        leave_it_to_today(self._task.run, [self._task.test])

    def blind_spots(self, finding: Finding) -> Iterator[Remark]:
        """Yields what the guard could not see, or no fresh process is free of."""
        if not self._oracles:
            return
        task, oracle = self._task, self._oracles[-1]
        footprint = oracle.runner.footprint
        if footprint.unwatched and not isinstance(finding, Unreduced):
            has_data = footprint.given_data and not task.settings.unguarded
            kind = Doubt.UNWATCHED_INPUT if has_data else Note.UNWATCHED
            yield kind(programs=sorted(footprint.unwatched))
        files = sorted(footprint.new_files_read.difference(footprint.files))
        if files and oracle.fails_alone and task.before:
            yield Doubt.READS_CHANGED_FILES(paths=task.relative(files))

    def _establish(self) -> Baseline | Unreduced:
        """Establishes the baseline. If a fork seems to be at fault, it tries a new pytest."""
        setback: Unreduced | CannotStart | None = None
        self._task.launchers.spawn.hash_seed = None
        for launcher in self._task.ways_to_rerun():
            if setback:
                why = setback.reason if isinstance(setback, Unreduced) else str(setback)
                self.log.append(Detail.FORK_FAILED(why=why))
            self.log.append(Detail.ISOLATION(mode=launcher.name))
            self._oracles.append(oracle := RerunOracle(self._task, Runner(self._task, launcher)))
            try:
                found = self._with_a_hash_seed(establish(self._task, oracle))
            except CannotStart as error:
                setback = setback or error
                continue
            if isinstance(found, Baseline) or not found.is_for(*_OF_A_FORK):
                return found
            setback = found
        assert setback
        if isinstance(setback, CannotStart):
            raise setback
        return setback

    def _with_a_hash_seed(self, found: Baseline | Unreduced) -> Baseline | Unreduced:
        """Finds one hash seed for all new processes. A fork orders sets as the real run did."""
        task, spawn = self._task, self._task.launchers.spawn
        is_open = self._oracles[-1].runner.launcher is spawn and self._oracles[-1].orders_a_set
        for seed in HASH_SEEDS if is_open and HASH_SEED not in task.invocation.environment else ():
            spawn.hash_seed = seed
            self._oracles.append(oracle := RerunOracle(task, Runner(task, spawn)))
            found = establish(task, oracle)
            if isinstance(found, Baseline) or not found.is_for(Reason.PASSED_ALONE):
                break
        return found

    def _alone(self, baseline: Baseline) -> Finding:
        task, oracle, check = self._task, baseline.oracle, self._check
        lead = self._look_back(baseline.data_files)
        if task.settings.only <= _WITHOUT_EDITS:
            return Unreduced(Status.SKIPPED, Reason.LEFT_OUT(kinds=sorted(task.settings.only)))
        if lead.cure and not task.settings.duplicates:
            if first := self._known.causes.get(lead.cure.change.identity):
                return duplicate_of(first, Reason.SAME_CHANGE)
        if not (check and check.first):
            self._expect_checks()
        baseline, remarks = with_reference(task, baseline, lead.references)
        self.log += remarks
        remarks = [*doubt_independence(task, baseline), *explain.environment(task, oracle)]
        oracle.runner.widen(
            lambda seen: oracle.matcher.verdict(seen, baseline.original) is Verdict.REPRODUCES
        )
        return self._shrink(baseline, lead, remarks)

    def _shrink(
        self, baseline: Baseline, lead: Lead, known: list[Remark], *, is_final: bool = False
    ) -> Finding:
        task, oracle, check, remarks = self._task, baseline.oracle, self._check, list(known)
        needs_variables = any(each.kind is Clue.VARIABLE for each in remarks)
        hint = saved_candidate(task, self._saved, baseline)
        shrunk = shrink_alone(task, baseline, hint, needs_variables=needs_variables)
        if isinstance(shrunk, Finding):
            remarks += explain.surroundings(task, baseline, baseline.original)
            return shrunk.noting(first=remarks)
        cause = self._course_of(shrunk) if check and not lead.cure else None
        if check and check.first and (cause is None or cause in self._known.causes):
            return duplicate_of(self._known.causes.get(cause or "", check.first), Reason.SAME_PLACE)
        if not shrunk.unconditional:
            self._expect_checks()
            remarks += [*explain.reproduction(task, shrunk), *explain.later_tests(task, oracle)]
        remarks += (needs := explain.surroundings(task, baseline, shrunk.shown))
        if any(each.kind is Clue.MOMENT for each in needs):
            shrunk = replace(shrunk, moment=task.moment)
        if explain.passes_on_another_day(needs):
            shrunk = replace(shrunk, unconditional=None)
        while (finding := publish_alone(task, shrunk, lead, is_final=is_final)) is None:
            # The search has strayed to another edit, or to a bug that only the mix has.
            others = [each for each in lead.references if each is not oracle.reference]
            if again := start_again(task, baseline, others):
                return self._shrink(again, lead, known, is_final=True)
            is_final = True
        return replace(finding.noting(first=remarks), cause=cause)

    def _look_back(self, data_files: Collection[str] = ()) -> Lead:
        task, oracle = self._task, self._oracles[-1]
        if not task.settings.only - {"order"}:
            return Lead()
        surveyed = Surveyed(data_files, oracle.orders_a_set)
        has_news = task.invocation.protection.native != self._native
        if self._investigation.may_learn_more(task.test, surveyed, has_news=has_news):
            self._investigation.look_again(task, surveyed)
        lead = self._investigation.lead(task.test)
        self.log += lead.remarks
        return lead

    def _course_of(self, shrunk: Shrunk) -> str | None:
        """Returns a digest of the lines that the small test runs in the code under test.

        Values that could not shrink show nothing, since most of what they run is beside the point.
        """
        if self._check and shrunk.conclusion.complete and shrunk.values_moved:
            with contextlib.suppress(*SETBACKS):
                seen = shrunk.baseline.oracle.runner.run(Scenario(shrunk.shown), Watch(lines=True))
                lines = {(Path(file).name, line) for file, line in seen.lines}
                return None if shrunk.unconditional else digest(self._check.key, sorted(lines))
        return None

    def _expect_checks(self) -> None:
        expect_command(self._task)
        expect_files(self._task, self._oracles[-1])

    def _explain(self, alone: Unreduced) -> Finding:
        """Looks for other tests that explain the failure, when no smaller test was found."""
        oracle = self._oracles[-1]
        kept = (r for r in alone.remarks if r.kind in _OF_THE_TEST or not isinstance(r.kind, Clue))
        alone = replace(alone, remarks=tuple(kept), cause=None)
        is_settled = oracle.fails_alone and alone.status not in _NOT_ALONE
        if is_settled and self._check and self._check.first:
            return duplicate_of(self._check.first, Reason.SAME_PLACE)
        while "order" in self._task.settings.only:
            with contextlib.suppress(EarlierTestsReachServers):  # it starts again without those
                if finding := self._in_order(alone):
                    return finding
                break
        if not is_settled:
            return alone
        return alone.noting(*explain.later_tests(self._task, oracle))

    def _in_order(self, alone: Unreduced) -> Finding | None:
        """Blames what came before the test, or returns None if that can have no part in it."""
        task, last = self._task, self._oracles[-1]
        launcher, footprint = last.runner.launcher, last.runner.footprint
        if launcher.fresh and not last.fails_alone and alone.status in _NOT_ALONE:
            first = self._oracles[0]  # a fork will do, unless the test died in it
            has_died = first.log.last.ending in (Ending.HUNG, Ending.CRASHED)
            suspects = self._suspects(launcher if has_died else first.runner.launcher, footprint)
            if not (has_died or suspects.passes_alone) and passes_only_when_traced(last):
                return Unreduced(Status.SKIPPED, Reason.PASSES_WHEN_TRACED())
            return self._blame(suspects, alone, with_tests=True)

        # It fails alone here, but here all files are imported, or the other tests have run.
        is_forked = launcher is task.launchers.fork
        needs_this_process = alone.is_for(Reason.NOT_IN_A_NEW_PYTEST)
        is_flaky = alone.status is Status.INCONCLUSIVE and not needs_this_process
        if launcher.fresh and (is_flaky or not is_forked):
            return None
        if not self._other_files and (is_forked or not task.before):
            return None
        try:
            suspects = self._suspects(task.launchers.spawn, footprint)
        except SETBACKS:
            return None
        if not suspects.passes_alone:
            return None
        passed = Unreduced(Status.NOT_REPRODUCED, Reason.PASSED_IN_A_NEW_PYTEST())
        return self._blame(suspects, passed, with_tests=not is_forked)

    def _suspects(self, launcher: Launcher, known: Footprint) -> Suspects:
        task = self._task
        suspects = Suspects(task, RerunOracle(task, Runner(task, launcher, known)))
        suspects.ask(ALONE)
        return suspects

    def _blame(self, suspects: Suspects, alone: Unreduced, *, with_tests: bool) -> Finding:
        saved = suspects.saved(self._saved)
        try:
            blocks: Blocks | None
            if known := next(self._known_orders(suspects), None):
                if duplicate := self._same_polluters(suspects, known):
                    return duplicate
                blocks = [known.order.earlier]
            elif (blocks := suspects.find(saved, self._other_files, with_tests=with_tests)) is None:
                return suspects.none_found(alone, len(self._other_files))
            return self._narrow(suspects, blocks, alone)
        except TooLong:
            return suspects.too_long(alone)

    def _known_orders(self, suspects: Suspects) -> Iterator[KnownOrder]:
        """Yields the orders that other victims have led to, and that break this test too."""
        for known in self._known.orders:
            if suspects.could_have_run(known.order) and suspects.reproduces([known.order.earlier]):
                yield known

    def _same_polluters(self, suspects: Suspects, known: KnownOrder) -> Unreduced | None:
        task, origins = self._task, (known.origin, self._origin)
        causes = {self._known.cause_of_victim(known.names, each) for each in origins}
        if len(causes) > 1 or not suspects.passes_alone or task.settings.duplicates:
            return None
        times = 0 if suspects.chooses_imports else task.settings.repeats - 1
        if not suspects.holds(known.order, times):
            return None
        reason = Reason.SAME_POLLUTERS(names=known.names)
        earlier = names_in_order(task, known.order)
        return Unreduced(Status.DUPLICATE, reason, same_as=known.origin.nodeid, earlier=earlier)

    def _narrow(self, suspects: Suspects, blocks: Blocks, alone: Unreduced) -> Finding:
        expect_command(self._task)
        search = OrderSearch(self._task, suspects, blocks, self._investigation)
        finding = search.run(alone)
        may_need_a_file = self._other_files and not suspects.chooses_imports
        if finding.is_for(Reason.NOT_IN_A_NEW_PYTEST) and may_need_a_file:
            # A fork has imported every file, and one of them may be needed too.
            suspects = self._suspects(self._task.launchers.spawn, suspects.orders.footprint)
            if suspects.reproduces(blocks := (self._other_files, search.tests)):
                return self._narrow(suspects, blocks, alone)
        if finding.order and finding.change:
            first = self._known.causes.get(cause := finding.change.identity)
            if not first or self._task.settings.duplicates:
                return replace(finding, cause=cause)
            duplicate = duplicate_of(first, Reason.SAME_CHANGE)
            earlier = names_in_order(self._task, finding.order)
            return replace(duplicate, change=finding.change, earlier=earlier)
        if finding.order:
            names = [each.name for each in finding.earlier]
            finding = replace(finding, cause=self._known.cause_of_victim(names, self._origin))
        return finding

    @property
    def _origin(self) -> RealFailure:
        return RealFailure.of(self._task.test, self._task.invocation.folder)


def duplicate_of(first: str, reason: Reason) -> Unreduced:
    return Unreduced(Status.DUPLICATE, reason(first=first), same_as=first)
