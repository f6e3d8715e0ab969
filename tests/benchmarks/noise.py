"""Wrong answers under flaky reruns, in a seeded simulation: 2 needed elements of 200.

    python tests/benchmarks/noise.py [TRIALS]

A wrong answer lacks a needed element, or says that the input is not the cause.
"""

import statistics
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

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

NOISES = {
    "none": lambda fails: fails,
    **{
        f"spurious failures, {rate:.0%}": lambda fails, rate=rate: spurious(fails, rate)
        for rate in (0.02, 0.1, 0.2, 0.3, 0.5)
    },
    **{
        f"missed failures, {rate:.0%}": lambda fails, rate=rate: missed(fails, rate)
        for rate in (0.02, 0.1, 0.5)
    },
    "periodic, 1 run in 2": lambda fails: periodic(fails, 2),
    "periodic, 2 runs in 3": lambda fails: periodic(fails, 3, 2),
    "periodic, 5 runs in 10": lambda fails: periodic(fails, 10, 5),
    "bursts of 5, begun by 5% of runs": lambda fails: bursts(fails, 0.05, 5),
    "bursts of 20, begun by 2% of runs": lambda fails: bursts(fails, 0.02, 20),
    "leaked state": leaking,
}
INTERMITTENT = {
    f"intermittent mode, fails {rate:.0%} of runs": lambda f, rate=rate: missed(f, 1 - rate)
    for rate in (0.7, 0.5, 0.2)
}


def simulate(noise, trials, **mode):
    tally, reruns = Counter(), []
    for seed in range(trials):
        needed = (seed % 97, 100 + seed % 89)
        oracle = SimulatedOracle(noise(needs(*needed)), seed)
        conclusion = reduce_items(200, oracle, **mode)
        reruns.append(len(oracle.asked))
        if conclusion.standing not in (Standing.CONFIRMED, Standing.UNCONTROLLED):
            tally["no answer"] += 1
        elif conclusion.result.key == needed:
            tally["exact"] += 1
        else:
            tally["larger" if set(needed) <= set(conclusion.result.key) else "wrong"] += 1
    return tally, statistics.median(reruns)


def main(trials):
    print("| Noise | Wrong | Exact | Larger | No answer | Median reruns |\n" + "|---" * 6 + "|")
    worst = 0
    slow = {f"slow test, {name}": noise for name, noise in NOISES.items()}
    modes = (NOISES, {}), (slow, {"slow": True}), (INTERMITTENT, {"intermittent": True})
    for noises, mode in modes:
        for name, noise in noises.items():
            tally, reruns = simulate(noise, trials, **mode)
            counts = (tally[key] for key in ("wrong", "exact", "larger", "no answer"))
            print(f"| {name} | {' | '.join(f'{n:,}' for n in counts)} | {reruns:.0f} |", flush=True)
            worst = max(worst, tally["wrong"])
    return worst > trials / 1000


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
