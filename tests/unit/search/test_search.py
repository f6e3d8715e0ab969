"""Laws of ddmin, and of the policies for flaky reruns."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.search.flakiness import chance_of_split, tries_to_see
from pytest_minimize.search.gate import Standing
from simulation import (
    SimulatedOracle,
    bursts,
    leaking,
    missed,
    needs,
    periodic,
    reduce_items,
    spurious,
)

PAIR = needs(20, 150)


def candidates_tried(oracle):
    return len(set(oracle.asked)) - 1  # less the original


@st.composite
def arbitrary_tests(draw):
    """A deterministic test whose verdicts follow no order, but which passes on no input."""
    count, seed = draw(st.integers(1, 24)), draw(st.integers())
    weights = draw(st.tuples(*[st.integers(1, 5)] * 3))

    def fails(items, oracle=None):
        if len(items) in (0, count):
            return bool(items)
        return random.Random(f"{seed}{items}").choices([True, False, None], weights)[0]

    return count, fails


@given(arbitrary_tests())
def test_result_reproduces_and_is_1_minimal(test):
    count, fails = test
    conclusion = reduce_items(count, SimulatedOracle(fails))
    items = conclusion.result.key
    assert (conclusion.standing, conclusion.complete) == (Standing.CONFIRMED, True)
    assert fails(items) is True
    assert not any(fails(items[:n] + items[n + 1 :]) for n in range(len(items)))


@given(arbitrary_tests())
def test_search_is_the_same_from_run_to_run(test):
    count, fails = test
    one, other = SimulatedOracle(fails), SimulatedOracle(fails)
    assert reduce_items(count, one) == reduce_items(count, other)
    assert one.asked == other.asked


@given(arbitrary_tests())
def test_only_the_control_is_rejected_more_than_once(test):
    count, fails = test
    oracle = SimulatedOracle(fails)
    reduce_items(count, oracle)
    repeated = [items for items, runs in Counter(oracle.asked).items() if runs > 1]
    assert sum(not fails(items) for items in repeated) == 1


@pytest.mark.parametrize("noise", [spurious, missed])
def test_candidate_whose_reruns_disagreed_is_never_the_result(noise):
    confirmed_amid_disagreement = 0
    for seed in range(100):
        seen, noisy = {}, noise(needs(3, 17), 0.05 + seed % 10 / 20)

        def fails(items, oracle, seen=seen, noisy=noisy):
            seen.setdefault(items, set()).add(failed := noisy(items, oracle))
            return failed

        conclusion = reduce_items(20, SimulatedOracle(fails, seed, can_isolate=False))
        if conclusion.standing is Standing.CONFIRMED:
            assert seen[conclusion.result.key] == {True}
            is_amid = any(len(verdicts) > 1 for verdicts in seen.values())
            confirmed_amid_disagreement += is_amid and conclusion.result.size < 20
    assert confirmed_amid_disagreement  # or a search that always gives up would pass


@given(st.integers(2, 5000), st.data())
def test_one_needed_element_takes_logarithmic_candidates(count, data):
    needed = data.draw(st.integers(0, count - 1))
    oracle = SimulatedOracle(needs(needed))
    assert reduce_items(count, oracle).result.key == (needed,)
    assert candidates_tried(oracle) <= 3 * math.ceil(math.log2(count))


@given(st.sets(st.integers(0, 299), min_size=1, max_size=30))
def test_all_needed_elements_are_found(needed):
    assert reduce_items(300, SimulatedOracle(needs(*needed))).result.key == tuple(sorted(needed))


@pytest.mark.parametrize("needed", [1, 2, 3, 5, 10, 30, 100])
@pytest.mark.parametrize("seed", range(3))
def test_scattered_elements_cost_little_more_than_their_information(needed, seed):
    oracle = SimulatedOracle(needs(*random.Random(seed).sample(range(1000), needed)))
    assert reduce_items(1000, oracle).result.size == needed
    assert candidates_tried(oracle) <= 1.5 * math.log2(math.comb(1000, needed))


def test_all_elements_needed_costs_little_more_than_trying_each():
    oracle = SimulatedOracle(lambda items, oracle: len(items) == 1000)
    assert reduce_items(1000, oracle).result.size == 1000
    assert candidates_tried(oracle) <= 1200


@pytest.mark.parametrize(
    ("fails", "fewest_exact"),
    [
        (spurious(PAIR, 0.1), 38),
        (spurious(PAIR, 0.5), 15),
        (missed(PAIR, 0.1), 5),
        (periodic(PAIR, 2), 0),
        (periodic(PAIR, 5, length=3), 0),
        (bursts(PAIR, 0.05, 8), 30),
        (leaking(PAIR), 40),
    ],
    ids=["spurious", "coin", "missed", "alternating", "periodic", "bursts", "leak"],
)
def test_noise_gives_no_wrong_answer_and_often_the_exact_one(fails, fewest_exact):
    conclusions = [reduce_items(200, SimulatedOracle(fails, seed)) for seed in range(40)]
    for conclusion in conclusions:
        assert conclusion.standing is not Standing.UNCONTROLLED
        assert {20, 150} <= set(conclusion.result.key)
    assert sum(conclusion.result.key == (20, 150) for conclusion in conclusions) >= fewest_exact


@pytest.mark.parametrize("repeats", [1, 4])
def test_repeats_is_how_often_a_smaller_candidate_must_fail(repeats):
    oracle = SimulatedOracle(needs(0))
    reduce_items(8, oracle, repeats)
    assert oracle.asked.count((0, 1, 2, 3)) == repeats


def test_failure_that_does_not_depend_on_the_input_has_no_control():
    conclusion = reduce_items(50, SimulatedOracle(lambda items, oracle: True))
    assert conclusion.standing is Standing.UNCONTROLLED


def test_original_that_passes_is_not_reproduced():
    conclusion = reduce_items(50, SimulatedOracle(lambda items, oracle: False))
    assert conclusion.standing is Standing.NOT_REPRODUCED


@given(st.integers(2, 60))
def test_stopping_at_any_moment_leaves_a_candidate_that_reproduces(reruns):
    conclusion = reduce_items(200, SimulatedOracle(PAIR, stop_after=reruns))
    assert {20, 150} <= set(conclusion.result.key)


def test_intermittent_failure_is_reduced_only_on_request():
    def results(**mode):
        return [reduce_items(200, SimulatedOracle(missed(PAIR, 0.5), s), **mode) for s in range(30)]

    assert not any(conclusion.standing is Standing.CONFIRMED for conclusion in results())
    assert sum(c.result.key == (20, 150) for c in results(intermittent=True)) >= 28


def test_intermittent_mode_confirms_nothing_on_pure_chance():
    coin = spurious(lambda items, oracle: False, 0.5)
    results = [reduce_items(50, SimulatedOracle(coin, s), intermittent=True) for s in range(30)]
    assert not any(conclusion.standing is Standing.CONFIRMED for conclusion in results)


def test_odds_match_known_values():
    assert chance_of_split(5, 0) == pytest.approx(1 / 252)
    assert chance_of_split(20, 9) < 0.0001 < chance_of_split(20, 10)
    assert tries_to_see(0.5, 0.05) == 5
