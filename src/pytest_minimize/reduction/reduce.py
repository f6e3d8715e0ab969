"""One failure, from the unchanged test to its finding."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..guard.disk import CannotCopy
from ..guard.rules import Footprint
from ..remarks import Clue, Detail, Doubt, Note, Reason, Remark, Status
from ..reproduction.store import patch_path
from ..runner.checkout import Checkout
from ..runner.invocation import HASH_SEED
from ..runner.orders import EarlierTestsReachServers
from ..runner.process import Broken, CannotStart, Launcher, ReachesServers
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import ALONE, Ending, Scenario
from ..runner.task import Task
from ..search.oracle import Stopped, Verdict
from .baseline import Baseline, doubt_independence, establish, with_reference
from .chance import HASH_SEEDS
from .change import ChangeSearch, wants_the_change
from .explain import (
    explain_by_later_tests,
    explain_by_siblings,
    explain_environment,
    explain_reproduction,
    explain_surroundings,
)
from .files import expect_files
from .finding import (
    Finding,
    Known,
    KnownOrder,
    Origin,
    Reduced,
    Unreduced,
    cut_short,
    declined_for,
    digest,
)
from .memory import Memory
from .oracle import Oracle
from .order import OrderSearch, names_in_order
from .publish import publish_alone
from .reference import find_reference
from .second_search import more_trusted
from .shrinking import shrink_alone
from .suspects import Blocks, Suspects, TooLong
from .verify import expect_command, saved_path

_OF_THE_TEST = (Clue.VARIABLE, Clue.TIME_ZONE, Clue.LOCALE)  # and not of a reproduction
_SHARE_OF_THE_CHANGE = 0.4  # of the time left, before the test is shrunk
_NOT_ALONE = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE)


def reduce(
    task: Task, known: Known, family: str | None = None, *, is_first: bool = True
) -> Finding:
    """Never raises: a fault of ours ends this reduction, not the pytest run.

    It is a duplicate if it reduces as another of its `family` did, which the first one cannot.
    """
    reduction = _Reduction(task, known, family, is_first)
    finding: Finding
    try:
        with contextlib.closing(reduction):
            try:
                finding = reduction.run()
            except Stopped:
                finding = cut_short(Unreduced(Status.SKIPPED), task)
            finding = reduction.with_change(finding)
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
    if not finding.is_for(Reason.SAME_REDUCTION):
        finding = finding.noting(*reduction.blind_spots(finding), first=reduction.log)
    return replace(finding, reruns=task.deadline.reruns, seconds=task.deadline.elapsed)


def fault(reason: Reason, error: str) -> Unreduced:
    return Unreduced(Status.ERROR, reason(error=error), remarks=(Detail.TEXT(text=error),))


class _Reduction:
    def __init__(self, task: Task, known: Known, family: str | None, is_first: bool) -> None:
        self.log: list[Remark] = []  # what holds however it ends
        self._task, self._known, self._family, self._is_first = task, known, family, is_first
        self._memory = Memory(task, known)
        self._cleanup = contextlib.ExitStack()
        self._oracles: list[Oracle] = []  # one for each way to rerun the test alone that was tried
        self._change: ChangeSearch | None = None
        self._other_files = [
            f for f in dict.fromkeys(task.history.files) if f != task.test.item.path
        ]

    def run(self) -> Finding:
        if servers := self._task.run.servers_of(self._task.test.position):
            raise ReachesServers(servers)
        self.log += self._memory.load()
        with contextlib.suppress(OSError):
            patch_path(saved_path(self._task.test)).unlink()
        baseline = self._establish()
        if isinstance(baseline, Baseline):
            finding = self._alone(baseline)
        elif (finding := baseline).status is Status.SKIPPED and wants_the_change(
            self._task.settings
        ):
            if self._oracles[-1].fails_alone:  # the change can shrink, though the test cannot
                self._look_back(self._oracles[-1])
        is_final = finding.is_for(Reason.SAME_REDUCTION, Reason.NOTHING_YET)
        return (
            self._explain(finding) if isinstance(finding, Unreduced) and not is_final else finding
        )

    def with_change(self, finding: Finding) -> Finding:
        """The search for it gets the time that is left."""
        if (search := self._change) is None:
            return finding
        search.run(1)
        found = search.outcome(finding.scenario if isinstance(finding, Reduced) else None)
        return (
            finding.noting(found) if isinstance(found, Remark) else replace(finding, change=found)
        )

    def close(self) -> None:
        self._task.launchers.standby.dismiss()
        for oracle in self._oracles:
            oracle.runner.close()
        self._cleanup.close()

    def blind_spots(self, finding: Finding) -> Iterator[Remark]:
        """What the guard could not see, or no fresh process is free of."""
        if not self._oracles:
            return
        task, oracle = self._task, self._oracles[-1]
        footprint = oracle.runner.footprint
        if footprint.unwatched and not isinstance(finding, Unreduced):
            has_data = footprint.given_data and not task.settings.unguarded
            kind = Doubt.UNWATCHED_INPUT if has_data else Note.UNWATCHED
            yield kind(programs=sorted(footprint.unwatched))
        files = sorted(footprint.new_files_read.difference(footprint.files))
        if files and oracle.fails_alone and task.test.position:
            yield Doubt.READS_CHANGED_FILES(paths=task.relative(files))

    def _establish(self) -> Baseline | Unreduced:
        """If a fork seems to be at fault, a new pytest is tried."""
        setback: Unreduced | CannotStart | None = None
        self._task.launchers.spawn.hash_seed = None
        for launcher in self._task.ways_to_rerun():
            if setback:
                why = setback.reason if isinstance(setback, Unreduced) else str(setback)
                self.log.append(Detail.FORK_FAILED(why=why))
                self._oracles[-1].refresh()
            self.log.append(Detail.ISOLATION(mode=launcher.name))
            self._oracles.append(oracle := Oracle(self._task, Runner(self._task, launcher)))
            try:
                found = self._with_a_hash_seed(establish(self._task, oracle))
            except CannotStart as error:
                setback = setback or error
                continue
            if isinstance(found, Baseline) or not found.is_for(
                Reason.HUNG_ALONE, Reason.OTHERWISE_ALONE
            ):
                return found
            setback = found
        assert setback
        if isinstance(setback, CannotStart):
            raise setback
        return setback

    def _with_a_hash_seed(self, found: Baseline | Unreduced) -> Baseline | Unreduced:
        """A fork orders its sets as the real run did. New processes have to agree on one order."""
        task, spawn = self._task, self._task.launchers.spawn
        is_open = self._oracles[-1].runner.launcher is spawn and self._oracles[-1].orders_a_set
        for seed in HASH_SEEDS if is_open and HASH_SEED not in task.invocation.environment else ():
            self._oracles[-1].refresh()
            spawn.hash_seed = seed
            self._oracles.append(oracle := Oracle(task, Runner(task, spawn)))
            found = establish(task, oracle)
            if isinstance(found, Baseline) or not found.is_for(Reason.PASSED_ALONE):
                break
        return found

    def _alone(self, baseline: Baseline) -> Finding:
        task, oracle, memory = self._task, baseline.oracle, self._memory
        if task.settings.only <= {"order", "change"}:
            if wants_the_change(self._task.settings):
                self._look_back(oracle, baseline.data_files)
            return Unreduced(Status.SKIPPED, Reason.LEFT_OUT(kinds=sorted(task.settings.only)))
        if self._is_first:
            self._expect_checks()
        if reference := self._look_back(oracle, baseline.data_files):
            baseline, remarks = with_reference(task, baseline, reference)
            self.log += remarks
        if recalled := memory.recall_alone(baseline):
            return self._duplicate(recalled.cause, self._known.causes) or recalled
        remarks = [*doubt_independence(task, baseline), *explain_environment(task, oracle)]
        oracle.runner.widen(
            lambda seen: oracle.matcher.verdict(seen, baseline.original) is Verdict.REPRODUCES
        )
        needs_variables = any(each.kind is Clue.VARIABLE for each in remarks)
        shrunk = shrink_alone(
            task,
            baseline,
            memory.hint(baseline),
            task.settings.only,
            needs_variables=needs_variables,
        )
        if isinstance(shrunk, Finding):
            return shrunk.noting(first=remarks)
        shrunk = more_trusted(task, shrunk, self._change, needs_variables=needs_variables)
        cause = None
        if not shrunk.unconditional:
            if shrunk.conclusion.complete and self._family:
                cause = digest(self._family, shrunk.essence)
            if duplicate := self._duplicate(cause, self._known.causes):
                return duplicate
            self._expect_checks()
            remarks += [
                *explain_reproduction(
                    task, shrunk, with_lines=not (self._change and self._change.has_found_one)
                ),
                *explain_by_siblings(task, oracle),
            ]
            remarks += explain_by_later_tests(task, oracle)
        remarks += explain_surroundings(task, baseline, shrunk.shown)
        oracle.refresh()
        finding = replace(publish_alone(task, shrunk).noting(first=remarks), cause=cause)
        return memory.with_memo(finding, baseline.surveyed.modules, baseline.original)

    def _look_back(self, oracle: Oracle, data_files: Iterable[str] = ()) -> Checkout | None:
        """For what has changed, and for a reference: a commit, or else today's code less that."""
        ends, remarks = find_reference(self._task, oracle, ALONE, data_files)
        if ends and wants_the_change(self._task.settings):
            self._change = ChangeSearch(self._task, oracle.runner, ends)
            self._change.run(_SHARE_OF_THE_CHANGE)
        reference = (ends and ends.reference) or (self._change.undone if self._change else None)
        self.log += [] if reference else remarks
        return reference

    def _expect_checks(self) -> None:
        expect_command(self._task)
        expect_files(self._task)

    def _duplicate(self, key: str | None, firsts: Mapping[str, str]) -> Unreduced | None:
        if key and self._family and (first := firsts.get(key)):
            return Unreduced(Status.DUPLICATE, Reason.SAME_REDUCTION(first=first), same_as=first)
        return None

    def _explain(self, alone: Unreduced) -> Finding:
        """No smaller test was found, but earlier tests or other cases may explain the failure."""
        oracle, is_unconditional = self._oracles[-1], alone.status is Status.UNCONDITIONAL
        kept = (r for r in alone.remarks if r.kind in _OF_THE_TEST or not isinstance(r.kind, Clue))
        alone = replace(alone, remarks=tuple(kept), cause=None)
        is_settled = oracle.fails_alone and alone.status not in _NOT_ALONE
        key = digest(self._family, alone.status, alone.reason)
        if is_settled and (duplicate := self._duplicate(key, self._known.settled)):
            return duplicate if is_unconditional else alone
        while "order" in self._task.settings.only:
            with contextlib.suppress(EarlierTestsReachServers):  # it starts again without those
                if finding := self._in_order(alone):
                    return finding
                break
        if not is_settled:
            return alone
        cause = key if self._family and is_unconditional else None
        return replace(alone, settled=key, cause=cause).noting(
            *explain_by_siblings(self._task, oracle), *explain_by_later_tests(self._task, oracle)
        )

    def _in_order(self, alone: Unreduced) -> Finding | None:
        """None if what came before the test can have nothing to do with it."""
        task, last = self._task, self._oracles[-1]
        launcher, footprint = last.runner.launcher, last.runner.footprint
        last.refresh()
        last.runner.leave_checkout()
        if launcher.fresh and not last.fails_alone and alone.status in _NOT_ALONE:
            first = self._oracles[0]  # a fork will do, unless the test died in it
            has_died = first.last.ending in (Ending.HUNG, Ending.CRASHED)
            suspects = self._suspects(launcher if has_died else first.runner.launcher, footprint)
            return self._blame(suspects, alone, with_tests=True)

        # It fails alone here, but here all files are imported, or the other tests have run.
        is_forked = launcher is task.launchers.fork
        is_flaky = alone.status is Status.INCONCLUSIVE and not alone.is_for(
            Reason.NOT_IN_A_NEW_PYTEST
        )
        if launcher.fresh and (is_flaky or not is_forked):
            return None
        if not self._other_files and (is_forked or not task.test.position):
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
        suspects = Suspects(self._task, Oracle(self._task, Runner(self._task, launcher, known)))
        self._cleanup.callback(suspects.oracle.runner.close)
        suspects.ask(ALONE)
        return suspects

    def _blame(self, suspects: Suspects, alone: Unreduced, *, with_tests: bool) -> Finding:
        saved = suspects.saved(self._memory.reproduction)
        if saved and (recalled := self._recall_order(suspects, saved)):
            return recalled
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

    def _recall_order(self, suspects: Suspects, order: Scenario) -> Finding | None:
        task = self._task
        if not self._memory.is_finished() or task.launchers.references.may_have_one:
            return None
        expect_command(task)
        if suspects.holds(order, task.settings.repeats) and (
            found := self._memory.recall(suspects.oracle)
        ):
            return replace(found, order=order, earlier=names_in_order(task, suspects.orders, order))
        return None

    def _known_orders(self, suspects: Suspects) -> Iterator[KnownOrder]:
        """Those that other victims have led to, and that break this test too."""
        for known in self._known.orders:
            if suspects.could_have_run(known.order) and suspects.reproduces([known.order.earlier]):
                yield known

    def _same_polluters(self, suspects: Suspects, known: KnownOrder) -> Unreduced | None:
        task = self._task
        causes = {
            self._known.cause_of_victim(known.names, each) for each in (known.origin, self._origin)
        }
        if len(causes) > 1 or not suspects.passes_alone or task.settings.duplicates:
            return None
        if not suspects.holds(
            known.order, 0 if suspects.chooses_imports else task.settings.repeats - 1
        ):
            return None
        return Unreduced(
            Status.DUPLICATE,
            Reason.SAME_POLLUTERS(names=known.names),
            same_as=known.origin.nodeid,
            earlier=names_in_order(task, suspects.orders, known.order),
        )

    def _narrow(self, suspects: Suspects, blocks: Blocks, alone: Unreduced) -> Finding:
        expect_command(self._task)
        search = OrderSearch(self._task, suspects, blocks)
        finding = search.run(alone)
        if (
            finding.is_for(Reason.NOT_IN_A_NEW_PYTEST)
            and self._other_files
            and not suspects.chooses_imports
        ):
            # A fork has imported every file, and one of them may be needed too.
            suspects = self._suspects(self._task.launchers.spawn, suspects.orders.footprint)
            if suspects.reproduces(blocks := (self._other_files, search.tests)):
                return self._narrow(suspects, blocks, alone)
        self._change = None  # any earlier one took the test to fail on its own
        if search.ends and wants_the_change(self._task.settings) and isinstance(finding, Reduced):
            self._change = ChangeSearch(self._task, suspects.oracle.runner, search.ends)
        if finding.order:
            names = [each.name for each in finding.earlier]
            finding = replace(finding, cause=self._known.cause_of_victim(names, self._origin))
        return self._memory.with_memo(finding, suspects.orders.modules, None)

    @property
    def _origin(self) -> Origin:
        return Origin.of(self._task.test, self._task.invocation.folder)
