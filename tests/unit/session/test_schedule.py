"""Which tests are reduced, with made-up findings."""

from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from pytest_minimize.change.summary import Change, Hunk
from pytest_minimize.options import Settings
from pytest_minimize.reduction.finding import Unreduced
from pytest_minimize.reduction.investigation import Investigation, Lead
from pytest_minimize.remarks import Reason, Status
from pytest_minimize.runner.deadline import Effort
from pytest_minimize.session import schedule
from pytest_minimize.session.grouping import Group


class FakeTest:
    settings = Settings(Path())

    def __init__(self, name):
        self.item = SimpleNamespace(nodeid=name, name=name, path=Path(), listchain=list)


class FakeCure:
    def __init__(self, name):
        self.parts, self.change = frozenset(name), Change("HEAD", [Hunk(name, 1, [], [])])


@pytest.fixture
def work(monkeypatch):
    """Returns the tests that were reduced, with the time spent before, and each test's finding."""

    def work(groups, cures=(), findings=None, untried="", seconds=0):
        tests = {name: FakeTest(name) for group in groups for name in group}
        reduced = []

        class Known(Investigation):
            def look_into(self, groups, share):
                for edits, names in dict(cures).items():
                    self.causes.add(FakeCure(edits), [tests[name] for name in names])
                    self.efforts[tests[names[0]]] = Effort(seconds)

            def lead(self, test):
                return Lead(cure=(cause := self.causes.of(test)) and cause.tests[test])

            def has_tried(self, test):
                return test.item.name not in untried

        def reduce(task, known, investigation, check):
            reduced.append((task.name, task.spent.seconds))
            status, reason = (findings or {}).get(task.name, (Status.UNCONDITIONAL, None))
            change = investigation.lead(tests[task.name]).change
            return Unreduced(status, reason, change=change, seconds=task.spent.seconds + 25)

        def task(test, run, budget, spent):
            return SimpleNamespace(name=test.item.name, spent=spent, relative=list)

        found = [Group([tests[name] for name in group], group) for group in groups]
        parts = {"Investigation": Known, "reduce": reduce, "Task": task}
        parts |= {"grouped": lambda *_: found, "_not_worth_a_rerun": lambda test: None}
        for name, part in parts.items():
            monkeypatch.setattr(schedule, name, part)
        monkeypatch.setattr(
            schedule.RealFailure, "of", lambda t, _: schedule.RealFailure(t.item.name)
        )
        run = mock.Mock(settings=FakeTest.settings)
        run.interruption.cause, run.secrets.masked = None, list
        run.real.edits.changed.return_value = []
        (plan := schedule.Schedule(run, mock.Mock(), len(tests))).work_through([*tests.values()])
        return reduced, {result.nodeid: result for result in plan.results([*tests.values()])}

    return work


def firsts(results):
    return "".join(result.same_as or name for name, result in results.items())


def test_one_test_is_reduced_for_each_change_across_groups(work):
    reduced, results = work(["abc", "de", "f"], {"x": "ad", "y": "bef"})
    assert [name for name, _ in reduced] == ["b", "a", "c"]  # the widest first
    assert firsts(results) == "abcabb"
    assert [name for name, result in results.items() if not result.change] == ["c"]


def test_test_that_no_trial_had_time_for_goes_with_its_group_and_claims_no_change(work):
    _, results = work(["abc"], {"x": "ab"}, untried="c")
    assert (firsts(results), results["c"].change) == ("aaa", None)


def test_search_and_stand_ins_share_the_budget_of_their_cause(work):
    stuck = Status.SKIPPED, Reason.NO_SMALLER(names=["n"])
    reduced, _ = work(["abc"], {"x": "abc"}, dict.fromkeys("abc", stuck), seconds=20)
    assert reduced == [("a", 20), ("b", 45)]


def test_test_that_gave_no_answer_is_not_called_a_duplicate(work):
    _, results = work(["abc"], findings={"a": (Status.NOT_REPRODUCED, Reason.HUNG_ALONE())})
    assert firsts(results) == "abb"
