"""The orders in which parts are deleted, and what each costs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.search.ddmin import bisect, ddmin, fewest, halve, spread, sweep
from pytest_minimize.search.gate import Standing
from pytest_minimize.search.view import LOOKAHEAD, View, attempt, foresee
from simulation import SimulatedOracle, needs, reduce_items


class Recorder:
    """A search over tuples that asks about each once, and notes all that it is told."""

    def __init__(self, best, holds, width=1):
        self.best, self.width, self._holds = best, width, holds
        self.tried, self.expected, self.rounds = [], [], 0

    def first(self, proposals):
        self.rounds += 1
        for position, proposal in enumerate(proposals):
            if proposal is not None and self._asks(proposal):
                self.best = proposal
                return position
        return None

    def promising(self, proposals):
        self.rounds += 1
        return [proposal is not None and self._asks(proposal) for proposal in proposals]

    def expect(self, proposals):
        self.expected.append(list(proposals))

    def _asks(self, proposal):
        self.tried += [proposal] * (proposal not in self.tried)
        return self._holds(proposal)


def needing(count, *needed, width=1):
    return Recorder(tuple(range(count)), lambda items: {*needed} <= {*items}, width)


def sizes(search):
    return list(map(len, search.tried))


@pytest.mark.parametrize(
    ("count", "needed", "most"),
    [
        (1000, [0], 11),
        (1000, [999], 11),
        (1000, [100, 500, 900], 33),
        (1000, [100, 300, 500, 700, 900], 54),
        (1000, range(0, 1000, 20), 323),
        (1000, [*range(0, 100, 2), *range(100, 1000, 100)], 289),
        (1000, range(500, 510), 82),
        (40, [38, 39], 13),
        (30, range(30), 34),
        (8, [1, 4, 7], 13),
    ],
)
def test_one_sweep_finds_independent_parts_within_its_cost(count, needed, most):
    search = needing(count, *needed)
    assert sweep(search, search.best, tuple) == list(needed)
    assert len(search.tried) <= most


def test_dense_sweep_tries_each_part_from_the_back_and_then_bites_more():
    search = needing(12, 0, 10, 11)
    assert ddmin(search, search.best, tuple, dense=True) == [0, 10, 11]
    assert sizes(search)[:6] == [11, 11, 11, 10, 8, 4]


def test_second_sweep_takes_what_the_first_has_freed():
    search = Recorder((0, 1, 2), {(1, 2), (1,)}.__contains__)
    assert ddmin(search, search.best, tuple, dense=True) == [1]


def test_later_sweeps_try_only_single_parts():
    search = needing(64, *range(0, 64, 8))
    needed = ddmin(search, search.best, tuple)
    one_sweep = needing(64, *needed)
    sweep(one_sweep, one_sweep.best, tuple)
    assert set(sizes(search)[len(one_sweep.tried) :]) == {len(needed) - 1}


@pytest.mark.parametrize(
    ("needed", "most"), [([5, 3000], 32), (range(0, 4000, 150), 298)], ids=["few", "all over"]
)
def test_huge_list_loses_whole_blocks_first(needed, most, monkeypatch):
    monkeypatch.setattr("pytest_minimize.search.ddmin._MANY", 200)
    search = needing(4000, *needed)
    assert sweep(search, search.best, tuple) == list(needed)
    assert all(size % 126 in (0, 4000 % 126) for size in sizes(search)[:10])
    assert len(search.tried) <= most


@given(st.integers(1, 200), st.data())
def test_bisection_finds_the_lowest_in_logarithmic_tries(count, data):
    lowest = data.draw(st.integers(0, count))
    search = Recorder(count, lambda n: n >= lowest)
    bisect(search, count, lambda n: n)
    assert search.best == lowest
    assert len(search.tried) <= math.ceil(math.log2(count + 1))


def test_wide_bisection_announces_the_middles_to_come():
    search = Recorder(7, lambda n: n >= 6, width=4)
    bisect(search, 7, lambda n: n)
    assert search.expected == [[3, 1, 5, 0], [5, 4, 6], [6]]


@given(st.sets(st.integers(0, 40)))
def test_fewest_asks_about_each_list_once(needed):
    asked = []
    assert fewest(range(41), lambda kept: asked.append(kept) or needed <= {*kept}) == sorted(needed)
    assert len(asked) == len({*map(tuple, asked)})


@given(st.sets(st.integers(0, 59), min_size=1, max_size=5), st.integers(0, 59), st.data())
def test_halving_finds_the_needed_parts_whatever_their_weights(needed, cut, data):
    weights = data.draw(st.lists(st.floats(0.01, 100), min_size=60, max_size=60))
    search = needing(60, *needed)
    blocks = [range(cut), [], range(cut, 60)]
    assert halve(search, blocks, weights.__getitem__, tuple) == sorted(needed)


@pytest.mark.parametrize(
    ("needed", "tests_run"),
    [([0], 32), ([31], 31), ([12], 32), ([3, 20], 262), ([3, 20, 40], 492), ([5, 40, 63], 486)],
)
def test_halving_runs_few_tests_in_all(needed, tests_run):
    search = needing(64, *needed)
    assert halve(search, [range(32), range(32, 48), range(48, 64)], lambda _: 1, tuple) == needed
    assert sum(sizes(search)) <= tests_run


def test_halving_never_tries_an_empty_half_or_order():
    search = needing(5, 0, 2, 4)
    assert halve(search, [[0], range(1, 5)], lambda n: n or 0.1, tuple) == [0, 2, 4]
    assert (len(search.tried), min(sizes(search))) == (8, 1)


def test_halving_cuts_by_weight_and_prefers_later_parts():
    search = Recorder(tuple(range(8)), lambda items: not {1, 6}.isdisjoint(items))
    assert halve(search, [range(8)], lambda n: 100 if n == 0 else 1, tuple) == [6]
    assert search.tried[0] == tuple(range(1, 8))


@pytest.mark.parametrize(
    ("needed", "width", "rounds", "candidates"),
    [
        ([500], 8, 8, 29),
        ([10, 500, 990], 8, 14, 43),
        ([0, 999], 2, 22, 30),
        (range(0, 999, 90), 4, 22, 106),
    ],
)
def test_wide_search_takes_few_rounds(needed, width, rounds, candidates):
    search = needing(1000, *needed, width=width)
    assert spread(search, search.best, tuple) == (list(needed), True)
    assert search.rounds <= rounds
    assert len(search.tried) <= candidates
    assert {each for told in search.expected for each in told} & {*search.tried}


def test_wide_search_leaves_a_crowd_and_a_choice_to_the_sweep():
    crowd = needing(1000, *range(1000), width=4)
    assert spread(crowd, crowd.best, tuple) == (list(range(1000)), True)
    assert len(crowd.tried) < 100
    choice = Recorder(tuple(range(90)), lambda items: not {40, 70}.isdisjoint(items), width=2)
    assert spread(choice, choice.best, tuple) == (list(range(90)), False)


def test_wide_sweep_spreads_only_many_parts_that_may_go():
    def rounds(count, *needed, **options):
        search = needing(count, *needed, width=4)
        assert sweep(search, search.best, tuple, **options) == list(needed)
        return len(search.expected)

    assert rounds(5, 2) > 0
    assert rounds(4, 2) == rounds(50, 2, dense=True) == rounds(50) == 0


def test_view_hands_on_wholes_and_keeps_the_part_that_was_taken():
    whole = Recorder("<abc>", lambda text: "b" in text, width=2)
    view = View(whole, "abc", lambda part: None if part == "bad" else f"<{part}>")
    assert not attempt(view, None, "bad", "c")
    assert view.first(["a", "bad", "ab", "b"]) == 2
    assert (view.best, view.width, whole.tried) == ("ab", 2, ["<c>", "<a>", "<ab>"])
    assert view.promising(["b", None, "c"]) == [True, False, False]
    view.expect(["x", None])
    assert (view.best, whole.expected) == ("ab", [["<x>", None]])


@pytest.mark.parametrize("width", [1, 2])
def test_foresight_announces_a_few_proposals_and_tries_none(width):
    def passes(search):
        assert (search.best, search.width) == ("start", 1)
        assert search.promising([1, 2]) == [False, False]
        assert search.first([0, None, 1]) is None
        search.first(range(2, 100))
        raise AssertionError("it has seen enough")

    foresee(search := Recorder("start", bool, width), passes)
    assert search.expected == [list(range(LOOKAHEAD * width))] * (width > 1)
    assert search.tried == []


@given(
    st.sets(st.integers(0, 99), max_size=30),
    st.sets(st.integers(0, 99), min_size=1),
    st.integers(2, 9),
)
def test_wide_search_ends_minimal_also_where_either_of_two_causes_will_do(one, other, width):
    def fails(items, oracle):
        return needs(*one)(items, oracle) or needs(*other)(items, oracle)

    conclusion = reduce_items(100, SimulatedOracle(fails, width=width))
    found = conclusion.result.key
    assert conclusion.standing in (Standing.CONFIRMED, Standing.UNCONTROLLED)
    assert fails(found, None)
    assert not any(fails(set(found) - {item}, None) for item in found)
