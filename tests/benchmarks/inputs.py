"""Reruns and final sizes on large inputs, beside textbook ddmin.

python tests/benchmarks/inputs.py
"""

import itertools
import json
import math
import random
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from pytest_minimize.values.passes.schedule import shrink
from simulation import Items, SimulatedOracle, ValueSearch, needs, reduce_items

DICE = random.Random(1)
MOST_TRIES = 20_000  # for the textbook schedule


def textbook_ddmin(parts, fails):
    """Zeller and Hildebrandt's schedule, with a cache. Returns the result and its cost."""
    tried = {}

    def test(candidate):
        key = hash(repr(candidate))
        if key not in tried and len(tried) < MOST_TRIES:
            tried[key] = fails(candidate)
        return tried.get(key)

    pieces = 2
    while len(parts) > 1 and len(tried) < MOST_TRIES:
        edges = [len(parts) * n // pieces for n in range(pieces + 1)]
        spans = list(itertools.pairwise(edges))
        blocks = ((parts[a:b], 2) for a, b in spans)
        rests = ((parts[:a] + parts[b:], max(pieces - 1, 2)) for a, b in spans)
        found = next((c for c in blocks if test(c[0])), None) or next(
            (c for c in rests if test(c[0])), None
        )
        if not found and pieces >= len(parts):
            break
        parts, pieces = found or (parts, 2 * pieces)
        pieces = min(pieces, len(parts))
    return parts, len(tried)


def scattered_deletions():
    print("| Needed | log2 C(n, k) | Candidates | Textbook ddmin |\n" + "|---" * 4 + "|")
    for count, kept in ((1000, 1), (1000, 3), (1000, 10), (1000, 50), (10_000, 20), (1000, 1000)):
        needed = set(DICE.sample(range(count), kept))
        oracle = SimulatedOracle(needs(*needed))
        assert reduce_items(count, oracle).result == Items(tuple(sorted(needed)))
        _, theirs = textbook_ddmin(list(range(count)), lambda some, n=needed: n <= set(some))
        bound = math.log2(math.comb(count, kept))
        print(f"| {kept:,} of {count:,} | {bound:.0f} | {len(set(oracle.asked)):,} | {theirs:,} |")


def orders(count):
    return [
        {
            "id": 7000 + n,
            "customer": DICE.choice(["ada", "bo", "cyril", "dagny"]),
            "lines": [{"sku": f"K{DICE.randrange(999)}", "count": DICE.randint(1, 9)}],
            "coupon": "SPRING" if n == count * 2 // 3 else None,
        }
        for n in range(count)
    ]


def has_coupon(rows):
    return any(row["coupon"] and row["lines"][0]["count"] for row in rows)


def returns_in_a_loop(source):
    compile(source, "<input>", "exec")
    return "for " in source and "        return" in source


ROWS = orders(600)
CASES = {
    "600 records": (ROWS, has_coupon),
    "the same as JSON text": (json.dumps(ROWS, indent=2), lambda t: has_coupon(json.loads(t))),
    "CSV, 2,000 rows": (
        "id,name,qty\n" + "".join(f"{n},part {n},{n % 1400 - 1}\n" for n in range(1, 2001)),
        lambda t: any(int(row.split(",")[-1]) < 0 for row in t.splitlines()[1:]),
    ),
    "Python source": (
        "".join(f"def f{n}(a, b):\n    c = a * {n} + b\n    return [c, a]\n" for n in range(150))
        + "def g(rows):\n    for row in rows:\n        return row.total + 1\n",
        returns_in_a_loop,
    ),
    "1,000 integers that overflow": (
        [DICE.randrange(1000) for _ in range(1000)],
        lambda numbers: sum(numbers) > 2**15,
    ),
}


def structured_values():
    print(
        "\n| Input | Size | Ours | Candidates | Textbook ddmin | Candidates |\n" + "|---" * 6 + "|"
    )
    for name, (value, check) in CASES.items():

        def fails(candidate, check=check):
            try:
                return check(candidate)
            except Exception:
                return False

        search = ValueSearch(value, fails)
        shrink(search)
        theirs, cost = textbook_ddmin(value, fails)
        figures = len(repr(value)), len(repr(search.value())), len(search.tried), len(repr(theirs))
        print(f"| {name} | {' | '.join(f'{n:,}' for n in (*figures, cost))} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SyntaxWarning)  # about shrunken source
    scattered_deletions()
    structured_values()
