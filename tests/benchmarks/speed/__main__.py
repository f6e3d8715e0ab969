"""Time and memory, as ratios that are measured side by side in one run. Needs Linux.

    python tests/benchmarks/speed [GROUP ...]

The group `order` installs detect-test-pollution from PyPI into a temporary folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import answers
import costs
import history
import order
import scaling

GROUPS = {
    "waits": answers.waits,
    "large": answers.large,
    "opaque": answers.opaque,
    "slow": answers.slow,
    "export": history.export,
    "change": history.change,
    "overhead": costs.overhead,
    "rerun": costs.rerun,
    "jobs": costs.jobs,
    "scale": scaling.scale,
    "memory": scaling.memory,
    "order": order.order,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}")
options = parser.parse_args()
if unknown := set(options.groups) - GROUPS.keys():
    parser.error(f"unknown group {unknown.pop()}")

print("| Measure | Measured | Ratio |\n|---|---|---|")
for group in options.groups or GROUPS:
    with tempfile.TemporaryDirectory() as folder:
        for row in GROUPS[group](Path(folder)):
            print(f"| {' | '.join(row)} |", flush=True)
