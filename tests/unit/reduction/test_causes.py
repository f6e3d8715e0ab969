"""Which change explains which failures."""

from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.reduction.causes import Causes, separate_needs


class Cure(NamedTuple):
    parts: frozenset


def cure(parts):
    return Cure(frozenset(parts))


def grouping(causes):
    return {"".join(sorted(each.cure.parts)): sorted(each.tests) for each in causes.all}


def test_failures_that_one_change_cures_are_one_cause():
    causes = Causes()
    assert causes.add(cure("a"), [1, 2])
    assert causes.add(cure("b"), [3])
    assert not causes.add(cure("a"), [4])
    assert grouping(causes) == {"a": [1, 2, 4], "b": [3]}


def test_change_that_contains_another_joins_it_and_stays_its_tests_own():
    causes = Causes()
    causes.add(cure("a"), [1])
    assert not causes.add(cure("ab"), [1, 2])
    assert causes.of(2).tests == {1: cure("a"), 2: cure("ab")}


def test_change_that_cures_all_the_tests_of_another_takes_its_place():
    causes = Causes()
    causes.add(cure("a"), [1])
    causes.add(cure("b"), [2, 3])
    causes.add(cure("c"), [4, 1, 2])
    assert grouping(causes) == {"b": [2, 3], "c": [1, 4]}


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=1, max_size=8))
def test_every_test_has_one_cause_and_a_change_that_cures_it(needs):
    causes = Causes()
    for test, need in enumerate(needs):
        if not causes.of(test):
            causes.add(cure(need), [test, *(n for n, other in enumerate(needs) if other <= need)])
    assert sorted(test for each in causes.all for test in each.tests) == list(range(len(needs)))
    assert all(needs[t] <= own.parts for each in causes.all for t, own in each.tests.items())


def test_change_is_several_only_if_two_tests_need_nothing_in_common():
    assert separate_needs("abc", {"a": [2], "b": [1], "c": [1, 3]}) == {1: {"a"}, 2: {"b", "c"}}
    assert separate_needs("abc", {"b": [1], "c": [1, 2]}) == {}
    assert separate_needs("ab", {"a": [1], "b": [1, 2]}) == {}  # test 1 passes with either
