"""Our passes and Hypothesis' shrinker, each from the first failure that Hypothesis generates.

python tests/benchmarks/beside_hypothesis.py
"""

import contextlib
import json
import statistics
import sys
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

sys.path.insert(0, str(Path(__file__).parents[1]))

from pytest_minimize.values.passes.schedule import shrink
from simulation import ValueSearch

SEEDS = 20
NUMBERS = st.integers(-(10**6), 10**6)
RECORDS = st.lists(
    st.fixed_dictionaries({"name": st.text(), "count": NUMBERS, "tags": st.lists(st.text())})
)


def has_tagged_debt(rows):
    return any(row["count"] < 0 and row["tags"] for row in rows)


def points_back(links):
    return any(to != n and links[to] == n for n, to in enumerate(links))


LINKS = st.integers(2, 30).flatmap(
    lambda n: st.lists(st.integers(0, n - 1), min_size=n, max_size=n)
)
CASES = {
    "A list that is not its own reverse": (st.lists(NUMBERS), lambda row: row != row[::-1]),
    "Five different numbers in nested lists": (
        st.lists(st.lists(NUMBERS)),
        lambda rows: len({n for row in rows for n in row}) >= 5,
    ),
    "Two indices that point at each other": (LINKS, points_back),
    "A record with a tag and a negative count": (RECORDS, has_tagged_debt),
    "The same as JSON text": (RECORDS.map(json.dumps), lambda t: has_tagged_debt(json.loads(t))),
}


def by_hypothesis(strategy, fails, number):
    """The first failing value, the last, and the distinct values that were tried in between."""
    failing, tried = [], set()

    @seed(number)
    @settings(
        max_examples=10_000,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def test(value):
        tried.update([repr(value)] if failing else [])
        if fails(value):
            failing.append(value)
            raise LookupError

    with contextlib.suppress(LookupError):
        test()
    return failing[0], failing[-1], len(tried)


def by_us(value, fails):
    def fails_alike(candidate):
        with contextlib.suppress(Exception):  # that would be another failure
            return fails(candidate)
        return False

    shrink(search := ValueSearch(value, fails_alike))
    return search.value(), len(search.tried)


if __name__ == "__main__":
    print("| Failure | Size | Ours | Candidates | Hypothesis | Candidates |\n" + "|---" * 6 + "|")
    for name, (strategy, fails) in CASES.items():
        rows = []
        for number in range(SEEDS):
            first, theirs, their_cost = by_hypothesis(strategy, fails, number)
            ours, cost = by_us(first, fails)
            rows.append((len(repr(first)), len(repr(ours)), cost, len(repr(theirs)), their_cost))
        medians = (f"{statistics.median(column):.0f}" for column in zip(*rows, strict=True))
        print(f"| {name} | {' | '.join(medians)} |", flush=True)
