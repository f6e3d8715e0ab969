"""The search for a change, against made-up trials."""

import random
from types import SimpleNamespace

import pytest

from pytest_minimize.change.diff import Diff, Versions
from pytest_minimize.change.passes import Mix, MixStage
from pytest_minimize.change.summary import Change
from pytest_minimize.options import Settings
from pytest_minimize.reduction.change import Cure, find_cure
from pytest_minimize.reduction.ends import Ends
from pytest_minimize.runner.checkout import Checkout
from pytest_minimize.runner.scenario import ALONE, Ending, Observation
from pytest_minimize.search.oracle import Stopped

FUNCTIONS, BUDGET = 40, 60


class FakeTest:
    settings, own_seconds = Settings(None), 0.001
    failure, log = SimpleNamespace(is_crash=False), SimpleNamespace(failures=[])


class FakeTrials:
    """`passes` is given the numbers of the functions whose edits are undone."""

    order, budget = ALONE, BUDGET

    def __init__(self, passes, seconds=0.1, ran=range(FUNCTIONS), first=0.0):
        self.deadline, self.elapsed, self.count = self, first, 0
        self._passes, self._seconds, self._ran = passes, seconds, ran

    @property
    def left(self):
        return self.budget - self.elapsed

    def check(self, activity=None):
        if self.elapsed > self.budget:
            raise Stopped

    def run(self, trial, tests):
        self.check()
        self.count, self.elapsed = self.count + 1, self.elapsed + self._seconds
        text = trial.checkout.files.get("app.py", b"")
        text = text if isinstance(text, bytes) else text.read_bytes()
        undone = {n for n in range(FUNCTIONS) if b"old%d\n" % n in text}
        runs = [self._passes(undone) for _ in range(trial.times)]
        seen = Observation(
            Ending.PASSED if runs[0] else Ending.FAILED,
            seconds=self._seconds,
            is_steady=len(set(runs)) == 1,
            functions=tuple(("/app.py", 2 * n + 1) for n in self._ran),
        )
        return dict.fromkeys(tests, seen)


@pytest.fixture
def search(tmp_path):
    for name in ("old", "new"):
        lines = (f"def f{n}():\n    return {name}{n}\n" for n in range(FUNCTIONS))
        (tmp_path / name).write_text("".join(lines))
    diff = Diff({"app.py": Versions(tmp_path / "old", tmp_path / "new")}, {})
    past = SimpleNamespace(
        diff=lambda packages: diff,
        is_used=lambda name: True,
        start=lambda: Mix(MixStage.FILES, (), diff, (diff.whole("app.py"),)),
        described=lambda mix: Change("HEAD"),
    )

    def search(trials, cold_seconds=0.1):
        control = Observation(Ending.FAILED, seconds=cold_seconds)
        there = Observation(Ending.PASSED, seconds=cold_seconds)
        return find_cure(
            trials, FakeTest(), Ends(Checkout(None), Checkout(None), control, there), past
        )

    return search


def undone(cure):
    return sorted(edit.within for edit in cure.mix.undone)


def test_edits_that_ran_are_tried_first(search):
    blind, guided = (FakeTrials(lambda undone: 7 in undone, ran=each) for each in ([], [7, 30]))
    assert undone(search(blind)) == undone(search(guided)) == ["f7"]
    assert guided.count <= 7 < blind.count


def test_trial_that_shows_what_runs_is_also_a_control(search):
    trials = FakeTrials(lambda undone: 7 in undone, ran=[7])
    assert search(trials).change.is_confirmed
    assert trials.count == 4  # that one, the edit that ran, and both once more


def test_edit_that_did_not_run_is_found_all_the_same(search):
    cure = search(FakeTrials(lambda undone: {7, 21} <= undone, ran=[7, 30]))
    assert (undone(cure), cure.change.is_minimal) == (["f21", "f7"], True)


def test_cold_first_trials_do_not_price_the_later_ones(search):
    cure = search(FakeTrials(lambda undone: 7 in undone, seconds=0.5, first=16), cold_seconds=8)
    assert (undone(cure), cure.change.is_minimal) == (["f7"], True)


@pytest.mark.parametrize("seconds", [3, 5, 9, 14, 25])
def test_time_ends_a_search_only_late_and_leaves_edits_that_cure(search, seconds):
    trials = FakeTrials(lambda undone: {7, 21, 33} <= undone, seconds, first=2 * seconds)
    cure = search(trials, cold_seconds=seconds)
    assert not cure.change.is_minimal
    assert trials.elapsed >= 2 / 3 * BUDGET
    assert (
        FakeTrials(lambda undone: {7, 21, 33} <= undone)
        .run(SimpleNamespace(checkout=cure.undone, times=1), [0])[0]
        .passed
    )


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.7])
def test_test_that_passes_by_chance_hardly_ever_gets_a_change(search, rate):
    dice = random.Random(0)
    found = [search(FakeTrials(lambda undone: dice.random() < rate)) for _ in range(100)]
    assert sum(isinstance(each, Cure) and each.change.is_confirmed for each in found) <= 1
