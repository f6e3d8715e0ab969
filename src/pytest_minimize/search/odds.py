"""The arithmetic of telling a real difference from luck."""

from __future__ import annotations

import math
import random


def interleaving(each: int) -> str:
    """`each` Rs and Cs in a fixed, irregular order: periodic noise fools strict alternation."""
    order = list("RC" * each)
    random.Random(each).shuffle(order)
    return "".join(order)


def chance_of_split(each: int, control_failures: int) -> float:
    """Fisher's exact test: how likely it is that R failed every run, and C not, by luck."""
    failures = each + control_failures
    return math.comb(failures, each) / math.comb(2 * each, each)


def tries_to_see(rate: float, miss: float) -> int:
    """Runs after which a failure of this rate has stayed hidden with a chance below `miss`."""
    return max(1, math.ceil(math.log(miss) / math.log(1 - rate)))


def odds_of_difference(result_failures: int, control_failures: int) -> float:
    """Odds that only R really fails, against both failing alike, after as many runs of each."""
    share = 0.95  # of all failures that are R's, if only R really fails
    return (2 * share) ** result_failures * (2 * (1 - share)) ** control_failures
