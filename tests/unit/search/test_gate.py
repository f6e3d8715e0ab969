"""The gate's rules, rerun by rerun, against oracles whose answers are scripted."""

import pytest

from pytest_minimize.search.flakiness import (
    IntermittentGate,
    StrictGate,
    interleaving,
    odds_of_difference,
    tries_to_see,
)
from pytest_minimize.search.gate import Standing
from pytest_minimize.search.oracle import Answer, Verdict
from simulation import INVALID, OTHER, Items, SimulatedOracle, needs, scripted

ALL, PAIR, ONE, NONE = (0, 1, 2), (0, 1), (0,), ()
YES, NO = [True], [False]


def gate_for(script=None, fails=None, kind=StrictGate, slow=(), **options):
    """Unless the script says otherwise, a candidate fails if it holds 0."""
    oracle = SimulatedOracle(scripted(fails or needs(0), script or {}), **options)
    arguments = (2, lambda each: each.key in slow) if kind is StrictGate else ()
    return kind(Items(ALL), oracle, *arguments), oracle


def started(*arguments, **options):
    gate, oracle = gate_for(*arguments, **options)
    assert gate.baseline() is Standing.CONFIRMED
    return gate, oracle


def offer(search, *keys):
    return search.first(None if key is None else Items(key) for key in keys)


def stepwise(search):
    for key in (PAIR, ONE, NONE):
        offer(search, key)


def summary(conclusion):
    return conclusion.standing, conclusion.result.key, conclusion.complete


def always(items, oracle):
    return True


@pytest.mark.parametrize(
    ("answers", "can_isolate", "standing", "reruns"),
    [
        (YES * 2, True, Standing.CONFIRMED, 2),
        (NO * 2, True, Standing.NOT_REPRODUCED, 2),
        ([None], True, Standing.NOT_REPRODUCED, 1),
        (YES + NO, True, Standing.CONFIRMED, 7),
        (YES + NO + YES + NO, True, Standing.INCONCLUSIVE, 4),
        (YES + NO, False, Standing.INCONCLUSIVE, 2),
        (NO + YES, True, Standing.INCONCLUSIVE, 2),
    ],
)
def test_baseline(answers, can_isolate, standing, reruns):
    gate, oracle = gate_for({ALL: answers}, can_isolate=can_isolate)
    assert (gate.baseline(), len(oracle.asked)) == (standing, reruns)


def test_first_simpler_proposal_that_reproduces_twice_is_taken():
    gate, oracle = started()
    assert offer(gate, None, (0, 1, 3), (1,), PAIR, ONE) == 3
    assert oracle.asked[2:] == [(1,), PAIR, PAIR]
    assert ([each.key for each in gate.lineage], oracle.courses) == ([ALL, PAIR], 1)
    assert offer(gate, (1,)) is None
    assert (len(oracle.asked), gate.ledger.candidates, oracle.expected) == (5, 3, [])


def test_slow_candidate_is_taken_on_one_run_and_never_rechecked():
    gate, oracle = started(slow=[PAIR])
    offer(gate, PAIR)
    offer(gate, *[(n,) for n in range(1, 9)])
    assert oracle.asked.count(PAIR) == 1


def test_invalid_candidate_is_asked_about_once_and_is_no_rejection():
    gate, oracle = started(fails=lambda items, oracle: items == ALL or INVALID)
    for _ in range(2):
        assert offer(gate, *[(n,) for n in range(8)]) is None
    assert len(oracle.asked) == 2 + 8
    assert gate.ledger.run(Items(ONE)) == Answer(Verdict.INCONCLUSIVE)
    assert (gate.ledger.verdict(Items(ONE)), gate.ledger.candidates) == (Verdict.INCONCLUSIVE, 1)
    assert len(oracle.asked) == 2 + 8


def test_rejections_count_from_the_last_success_or_recheck():
    gate, oracle = started()
    offer(gate, *[(n,) for n in range(1, 6)], PAIR)
    offer(gate, *[(n,) for n in range(6, 18)])
    assert [n for n, items in enumerate(oracle.asked) if items == PAIR] == [7, 8, 15, 22]


def test_condition_holds_back_a_candidate_only_for_a_while():
    gate, _ = started()
    with gate.admitting(lambda each: each.key != PAIR):
        assert offer(gate, PAIR) is None
    assert offer(gate, PAIR) == 0


def test_reconsidering_forgets_plain_rejections_only():
    gate, _ = started({PAIR: NO, ONE: YES + NO, (0, 2): [None]})
    assert offer(gate, PAIR, ONE, (0, 2)) is None
    gate.reconsider()
    assert offer(gate, ONE, (0, 2), PAIR) == 2
    assert gate.ledger.disagreements == 1
    assert gate.reduce(lambda search: None).standing is Standing.UNCONTROLLED


def test_passing_is_more_than_not_reproducing():
    gate, _ = started({(1,): [OTHER], (2,): [None], (3,): [INVALID], PAIR: YES + NO})
    keys = NONE, ONE, (1,), (2,), (3,), PAIR
    assert [gate.passes(Items(key)) for key in keys] == [True] + [False] * 5
    assert gate.best.key == ALL


@pytest.mark.parametrize(
    ("answers", "verdict", "is_isolated"),
    [(NO, False, False), (YES * 3, True, False), (YES * 2 + NO, False, True)],
)
def test_answer_that_much_depends_on_is_checked_in_a_fresh_runner(answers, verdict, is_isolated):
    gate, oracle = started({ONE: answers})
    assert (gate.reproduces_afresh(Items(ONE)), oracle.isolated) == (verdict, is_isolated)
    assert oracle.fresh_runs[1:] == [4] * (len(answers) > 1)
    assert len(gate.ledger.all_answers(Items(ONE))) == len(answers)
    assert len(gate.ledger.answers(Items(ONE))) == (1 if is_isolated else len(answers))
    assert gate.ledger.candidates == 2


def test_promising_runs_each_new_and_simpler_proposal_once():
    gate, oracle = started(width=2)
    proposals = [Items(ONE), None, Items((1,)), Items((0, 1, 3)), Items(ONE)]
    assert gate.promising(proposals) == [True, False, False, False, True]
    assert (oracle.asked[2:], gate.best.key) == ([ONE, (1,)], ALL)
    assert [told for _, told, _ in oracle.expected] == [
        [ONE, (1,)],
        [(1,)],
        [(1,)],
        [],
        [],
    ]


def test_wide_oracle_is_told_what_comes_next():
    gate, oracle = started(width=2)
    offer(gate, (1,), (2,), (3,), (4,), PAIR)
    assert oracle.expected == [
        (2, [(1,), (2,), (3,), (4,)], True),
        (3, [(2,), (3,), (4,), PAIR], True),
        (4, [(3,), (4,), PAIR], True),
        (5, [(4,), PAIR], True),
        (6, [PAIR, PAIR], True),
        (7, [PAIR], True),
    ]
    gate.expect([None, Items((1,)), Items(ALL), *(Items((n,)) for n in range(10, 99))])
    assert oracle.expected[-1] == (8, [(n,) for n in range(10, 15)], False)


@pytest.mark.parametrize(("width", "is_told"), [(3, False), (4, True)])
def test_very_wide_oracle_starts_the_recheck_early(width, is_told):
    gate, oracle = started(width=width)
    gate.reproduces(Items((1,)))
    gate.reproduces(Items((2,)))
    assert oracle.expected == [(3, [ALL], True)] * is_told


@pytest.mark.parametrize(
    ("script", "control"),
    [
        ({}, (1, 2)),
        ({(1, 2): [OTHER] * 9}, (1,)),
        ({(1, 2): [None], (1,): [None], NONE: [OTHER] * 9}, NONE),
    ],
    ids=["largest", "passing", "conclusive"],
)
def test_control_is_the_nearest_that_passes(script, control):
    gate, oracle = started(script)
    gate.reduce(lambda search: offer(search, (1,), (1, 2), NONE))
    assert set(oracle.asked[-10:]) == {ALL, control}


def test_control_is_a_neighbour_of_the_latest_best():
    gate, oracle = started()
    gate.reduce(lambda search: (offer(search, (1, 2), ONE), offer(search, NONE)))
    assert set(oracle.asked[-10:]) == {ONE, NONE}
    assert oracle.fresh_runs == [0, len(oracle.asked) - 10]


@pytest.mark.parametrize(("shown", "result"), [(PAIR, PAIR), ((1, 2), ONE), (ONE, ONE)])
def test_presented_candidate_is_the_result_if_it_reproduces(shown, result):
    gate, _ = started()
    conclusion = gate.reduce(
        stepwise, lambda best: [Items((2,)), Items(shown)][: len(best.key) + 1]
    )
    assert (conclusion.result.key, conclusion.smallest.key) == (result, ONE)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"search_until": 2}, (Standing.UNCONFIRMED, ALL, False)),
        ({"search_until": 4}, (Standing.UNCONTROLLED, (0, 2), False)),
        ({"stop_after": 6}, (Standing.UNCONFIRMED, ALL, False)),
        ({"stop_after": 8}, (Standing.UNCONFIRMED, PAIR, True)),
    ],
)
def test_search_that_is_cut_short(options, expected):
    gate, _ = started(**options)
    assert summary(gate.reduce(stepwise, lambda best: [Items((0, 2)), Items(PAIR)])) == expected


@pytest.mark.parametrize("ask", ["reproduces", "promising"])
def test_no_question_is_asked_once_the_time_is_needed(ask):
    gate, oracle = started(search_until=2)
    question = Items(ONE) if ask == "reproduces" else [Items(ONE)]
    assert not gate.reduce(lambda search: getattr(search, ask)(question)).complete
    assert ONE not in oracle.asked


@pytest.mark.parametrize(
    ("doubted", "expected"),
    [(ONE, (Standing.UNCONFIRMED, PAIR)), (ALL, (Standing.INCONCLUSIVE, ONE))],
)
def test_stop_drops_what_has_come_into_doubt(doubted, expected):
    gate, _ = started({doubted: YES * 2 + NO}, stop_after=8)

    def shrink(search):
        stepwise(search)
        gate.ledger.run(Items(doubted))

    assert summary(gate.reduce(shrink))[:2] == expected


def test_result_without_a_control_runs_thirty_times_in_two_runners():
    gate, oracle = started(fails=always)
    assert summary(gate.reduce(stepwise)) == (Standing.UNCONTROLLED, NONE, True)
    assert (oracle.asked.count(NONE), oracle.fresh_runs) == (2 + 30, [0, 8, 13])


def test_result_without_a_control_runs_ten_times_if_time_is_short():
    gate, oracle = started(fails=always, search_until=9)
    gate.reduce(stepwise)
    assert oracle.asked.count(NONE) == 2 + 10


def test_result_without_a_control_that_once_passes_is_rolled_back():
    gate, _ = started({NONE: YES * 25 + NO}, always, can_isolate=False)
    assert summary(gate.reduce(stepwise)) == (Standing.INCONCLUSIVE, ALL, True)


def test_result_that_passes_in_the_confirmation_gives_way_to_a_steady_one():
    gate, oracle = started({ONE: YES * 3 + NO}, can_isolate=False)
    assert summary(gate.reduce(stepwise)) == (Standing.CONFIRMED, PAIR, True)
    assert oracle.asked[9:19] == [ALL] * 5 + [PAIR] * 5
    assert "".join("R" if items == PAIR else "C" for items in oracle.asked[-30:]) == interleaving(
        15
    )


def test_after_noise_a_candidate_needs_three_runs():
    gate, oracle = started({ONE: YES * 2 + NO}, can_isolate=False)
    rounds = iter([[ONE, NONE], [(0, 2), NONE]])
    gate.reduce(lambda search: [offer(search, key) for key in next(rounds)])
    assert oracle.asked.count((0, 2)) == 3 + 15


def test_leak_costs_no_round_and_no_longer_confirmation():
    gate, oracle = started({ONE: YES * 2 + NO * 9})
    assert summary(gate.reduce(stepwise)) == (Standing.CONFIRMED, PAIR, True)
    assert oracle.isolated
    assert oracle.asked.count(PAIR) == 2 + 5 + 5


def test_disagreement_in_the_search_lengthens_the_confirmation():
    gate, oracle = started({ONE: YES + NO})
    assert summary(gate.reduce(stepwise)) == (Standing.CONFIRMED, PAIR, True)
    assert oracle.asked.count(PAIR) == 2 + 15


def test_three_results_that_pass_end_the_search():
    proposed = []

    def shrink(search):
        proposed.append((0, 10 + len(proposed)))
        offer(search, NONE, proposed[-1])

    script = {(0, 10): YES * 2 + NO} | {(0, n): YES * 3 + NO for n in range(11, 20)}
    gate, _ = started(script, can_isolate=False)
    assert summary(gate.reduce(shrink))[:2] == (Standing.INCONCLUSIVE, ALL)
    assert len(proposed) == 3


@pytest.mark.parametrize(
    ("script", "can_isolate", "standing"),
    [
        ({ALL: YES * 2 + NO}, False, Standing.INCONCLUSIVE),
        ({ALL: YES * 2 + NO}, True, Standing.CONFIRMED),
        ({ALL: YES * 2 + NO * 2}, True, Standing.INCONCLUSIVE),
    ],
)
def test_best_that_passes_its_recheck_sends_the_search_back(script, can_isolate, standing):
    gate, _ = started(script, can_isolate=can_isolate)
    conclusion = gate.reduce(lambda search: offer(search, *[(n,) for n in range(1, 8)]))
    assert (conclusion.standing, conclusion.complete) == (standing, standing is Standing.CONFIRMED)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({NONE: NO + YES * 10}, (Standing.CONFIRMED, ONE)),
        ({NONE: NO + YES * 11}, (Standing.INCONCLUSIVE, ALL)),
        ({NONE: NO + YES, ONE: YES * 9 + NO}, (Standing.CONFIRMED, PAIR)),
    ],
    ids=["nine of twenty", "ten of twenty", "result passes"],
)
def test_control_that_fails_calls_for_twenty_runs_of_each(script, expected):
    gate, _ = started(script, can_isolate=False)
    assert summary(gate.reduce(stepwise))[:2] == expected


@pytest.mark.parametrize(
    ("answers", "standing", "reruns", "tries"),
    [
        (YES * 8, Standing.CONFIRMED, 8, 4),
        ((NO + YES) * 8, Standing.CONFIRMED, 16, 10),
        (YES * 2 + NO * 98, Standing.CONFIRMED, 100, 202),
        (YES + NO * 99, Standing.INCONCLUSIVE, 100, 304),
        (NO * 100, Standing.NOT_REPRODUCED, 100, 610),
        ([*YES, *YES, None], Standing.CONFIRMED, 3, 8),
        ([INVALID], Standing.NOT_REPRODUCED, 1, 10),
    ],
)
def test_intermittent_baseline_estimates_the_rate(answers, standing, reruns, tries):
    gate, oracle = gate_for({ALL: answers}, kind=IntermittentGate)
    assert (gate.baseline(), len(oracle.asked), gate.tries) == (standing, reruns, tries)


@pytest.mark.parametrize(
    ("answers", "is_taken", "reruns"),
    [
        (NO * 9, False, 2),
        (YES + NO * 9, False, 6),
        (NO + YES + NO * 3 + YES, True, 6),
        ([*YES, None], False, 2),
        ([INVALID], False, 1),
    ],
)
def test_intermittent_candidate_is_retried_and_taken_on_two_failures(answers, is_taken, reruns):
    gate, oracle = started({ONE: answers}, kind=IntermittentGate)
    assert (offer(gate, ONE) == 0, oracle.asked.count(ONE)) == (is_taken, reruns)


def test_intermittent_search_takes_a_second_look_and_confirms_in_a_fresh_runner():
    gate, oracle = started({ONE: NO * 3}, kind=IntermittentGate)
    assert summary(gate.reduce(stepwise)) == (Standing.CONFIRMED, ONE, True)
    assert oracle.asked.count(NONE) == 4 + 15
    assert oracle.fresh_runs == [0, len(oracle.asked) - 30]


@pytest.mark.parametrize(
    ("fails", "script", "can_isolate", "expected", "reruns"),
    [
        (always, {}, False, (Standing.UNCONTROLLED, NONE), 29),
        (None, {NONE: NO * 4 + YES * 99}, False, (Standing.INCONCLUSIVE, ALL), 26),
        (None, {ONE: YES * 2 + NO * 99}, False, (Standing.INCONCLUSIVE, ALL), 86),
        (None, {NONE: NO * 4 + YES * 5}, True, (Standing.CONFIRMED, ONE), 70),
        (
            None,
            {NONE: NO * 4 + YES * 5, ALL: YES * 8 + NO * 99},
            True,
            (Standing.INCONCLUSIVE, ALL),
            125,
        ),
    ],
    ids=["no control", "control fails", "result passes", "leak", "gone once isolated"],
)
def test_intermittent_confirmation(fails, script, can_isolate, expected, reruns):
    gate, oracle = started(script, fails, kind=IntermittentGate, can_isolate=can_isolate)
    assert (summary(gate.reduce(stepwise))[:2], len(oracle.asked)) == (expected, reruns)


@pytest.mark.parametrize(("misses", "result"), [(1, (0, 2)), (2, ONE)])
def test_intermittent_stop_presents_nothing_that_never_failed(misses, result):
    gate, _ = started({(0, 2): NO * 2}, kind=IntermittentGate, stop_after=14 + misses)

    def shrink(search):
        stepwise(search)
        while True:
            gate.ledger.run(Items((0, 2)))

    conclusion = gate.reduce(shrink, lambda best: [Items((*best.key, 2))])
    assert conclusion.result.key == result


def test_interleaving_is_fixed_even_and_irregular():
    assert interleaving(15) == interleaving(15) != "RC" * 15
    assert sorted(interleaving(15)) == sorted("RC" * 15)


def test_odds_of_a_difference():
    assert odds_of_difference(2, 1) == pytest.approx(1.9 * 1.9 * 0.1)
    assert tries_to_see(0.99, 0.05) == 1


@pytest.mark.parametrize("answers", [YES + NO, NO + YES, [*NO, None]])
def test_reruns_that_disagree_are_inconclusive_and_counted(answers):
    gate, _ = started({ONE: answers, PAIR: answers})
    for key in (ONE, PAIR) * 2:
        gate.ledger.run(Items(key))
    assert (gate.ledger.verdict(Items(ONE)), gate.ledger.disagreements) == (Verdict.INCONCLUSIVE, 2)


def test_forgotten_answers_add_up():
    gate, _ = started()
    for _ in range(2):
        gate.ledger.run(Items(ONE))
        gate.ledger.forget_used_runners()
    assert (len(gate.ledger.all_answers(Items(ONE))), gate.ledger.answers(Items(ONE))) == (2, [])


def test_oracle_is_told_of_no_more_than_it_can_soon_run():
    gate, oracle = started(width=1)
    gate.expect([Items(ONE)])
    assert oracle.expected == []
    gate, oracle = started(width=3)
    offer(gate, *[(n,) for n in range(1, 21)])
    assert max(len(told) for _, told, _ in oracle.expected) == 6
    assert [(19,), (20,), (19,)] in [told for _, told, _ in oracle.expected]


def test_of_two_equal_controls_the_first_stays():
    gate, oracle = started()
    gate.reduce(lambda search: offer(search, (1,), (2,)))
    assert set(oracle.asked[-10:]) == {ALL, (1,)}


def test_result_that_passes_in_a_used_runner_is_taken_for_noise():
    gate, oracle = started({ONE: YES * 3 + NO})
    assert summary(gate.reduce(stepwise)) == (Standing.CONFIRMED, ONE, True)
    assert oracle.asked.count(ONE) == 4 + 5 + 15


def test_original_has_to_fail_steadily_once_it_is_isolated():
    gate, oracle = started({ALL: YES * 2 + NO * 2})
    assert not gate.reduce(lambda search: offer(search, *[(n,) for n in range(1, 8)])).complete
    assert oracle.asked[8:] == [ALL, ALL]


def test_intermittent_search_starts_over_with_one_look_once_it_is_isolated():
    looks = []

    def shrink(search):
        stepwise(search)
        looks.append(len(search.ledger.answers(Items(NONE))))

    gate, _ = started({NONE: NO * 4 + YES * 5}, kind=IntermittentGate)
    gate.reduce(shrink)
    assert looks == [2, 4, 2, 4]
