"""The search against made-up oracles, with no pytest underneath."""

import random
from dataclasses import dataclass

from pytest_minimize.search.ddmin import ddmin
from pytest_minimize.search.flakiness import IntermittentGate, StrictGate
from pytest_minimize.search.gate import Conclusion, Standing
from pytest_minimize.search.oracle import Answer, Stopped, Verdict
from pytest_minimize.values.builder import Builder
from pytest_minimize.values.originals import KeptOriginals
from pytest_minimize.values.passes.schedule import shrink
from pytest_minimize.values.tree import simpler

OTHER, INVALID = "fails in another way", "cannot be run"


@dataclass(frozen=True)
class Items:
    key: tuple

    @property
    def size(self):
        return len(self.key)

    def simpler_than(self, other):
        return self.size < other.size


class SimulatedOracle:
    """`fails(items, oracle)` is True, False, None for an inconclusive rerun, OTHER or INVALID."""

    def __init__(
        self, fails, seed=0, can_isolate=True, stop_after=None, search_until=None, width=1
    ):
        self.width = width
        self.random = random.Random(seed)
        self.asked = []
        self.fresh_runs = []  # positions in `asked`
        self.expected = []  # after how many reruns, what, and whether soon
        self.courses = 0
        self.state = {}  # of the runner; a fresh one has none
        self.isolated = False
        self._fails = fails
        self._fresh = True
        self._can_isolate = can_isolate
        self._stop_after, self._search_until = stop_after, search_until

    def ask(self, candidate):
        if len(self.asked) == self._stop_after:
            raise Stopped
        if self.isolated:
            self.refresh()
        fresh, self._fresh = self._fresh, False
        if (failed := self._answer(candidate.key, fresh)) is INVALID:
            return None
        verdict = {True: Verdict.REPRODUCES, False: Verdict.DOES_NOT, None: Verdict.INCONCLUSIVE}
        verdict[OTHER] = Verdict.DOES_NOT
        return Answer(verdict[failed], failed is False, fresh and self._can_isolate)

    def _answer(self, items, fresh):
        self.fresh_runs += [len(self.asked)] * fresh
        self.asked.append(items)
        return self._fails(items, self)

    def expect(self, candidates, soon):
        self.expected.append((len(self.asked), [each.key for each in candidates], soon))

    def change_course(self):
        self.courses += 1

    def refresh(self):
        if self._can_isolate:
            self.state, self._fresh = {}, True

    def isolate(self):
        changed = self._can_isolate and not self.isolated
        self.isolated = self._can_isolate
        return changed

    def has_time_to_search(self, best):
        assert isinstance(best, Items)
        return self._search_until is None or len(self.asked) < self._search_until


def delete_items(search):
    ddmin(search, search.best.key, lambda kept: Items(tuple(kept)))


def reduce_items(count, oracle, repeats=2, intermittent=False, slow=False):
    original = Items(tuple(range(count)))
    gate = (
        IntermittentGate(original, oracle)
        if intermittent
        else StrictGate(original, oracle, repeats, lambda _: slow and not gate.ledger.disagreements)
    )
    standing = gate.baseline()
    if standing is not Standing.CONFIRMED:
        return Conclusion(standing, original, original, False)
    return gate.reduce(delete_items)


def needs(*needed):
    return lambda items, oracle: set(needed) <= set(items)


def scripted(fails, script):
    """The first answers for some candidates are given. `fails` gives the rest."""
    waiting = {items: list(answers) for items, answers in script.items()}
    return lambda items, oracle: (
        waiting[items].pop(0) if waiting.get(items) else fails(items, oracle)
    )


def spurious(fails, rate):
    return lambda items, oracle: fails(items, oracle) or oracle.random.random() < rate


def missed(fails, rate):
    return lambda items, oracle: fails(items, oracle) and oracle.random.random() >= rate


def periodic(fails, period, length=1):
    def noisy(items, oracle):
        phase = vars(oracle).setdefault("phase", oracle.random.randrange(period))
        return fails(items, oracle) or (len(oracle.asked) + phase) % period < length

    return noisy


def bursts(fails, rate, length):
    def noisy(items, oracle):
        if len(oracle.asked) > getattr(oracle, "burst_end", 0) and oracle.random.random() < rate:
            oracle.burst_end = len(oracle.asked) + length
        return fails(items, oracle) or len(oracle.asked) < getattr(oracle, "burst_end", 0)

    return noisy


def leaking(fails):
    def poisoned(items, oracle):
        oracle.state["poisoned"] = oracle.state.get("poisoned") or fails(items, oracle)
        return oracle.state["poisoned"]

    return poisoned


class ValueSearch:
    """Shrinks a value against a predicate, asking about each candidate once."""

    width = 1

    def __init__(self, value, fails, splitters=()):
        self._new_originals = KeptOriginals({"value": value}, splitters, reused=False)
        self.best = self._new_originals.capture(["value"]).inputs
        self.tried = {}
        self._fails = fails

    def value(self, inputs=None):
        return Builder(inputs or self.best, self._new_originals).make("value")

    def first(self, proposals):
        for position, inputs in enumerate(proposals):
            if inputs is not None and simpler(inputs, self.best) and self._reproduces(inputs):
                self.best = inputs
                return position
        return None

    def expect(self, proposals):
        pass

    def _reproduces(self, inputs):
        if inputs.digest not in self.tried:
            try:
                value = self.value(inputs)
            except Exception:
                return False
            self.tried[inputs.digest] = bool(self._fails(value))
        return self.tried[inputs.digest]


def smallest(value, fails, splitters=()):
    def quietly(candidate):
        try:
            return fails(candidate)
        except Exception:
            return False

    assert fails(value)
    search = ValueSearch(value, quietly, splitters)
    shrink(search)
    return search.value()
