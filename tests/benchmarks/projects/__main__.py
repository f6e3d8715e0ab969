"""Breaks published projects, minimizes their own suites' failures, and judges the results.

    python tests/benchmarks/projects WORKPLACE [--seed N] [--tuned] [--change] [PROJECT ...]

Needs Linux, git, PyPI and Python 3.13. WORKPLACE keeps the projects, the breaks and every summary.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bisection
import tally
from breaks import five_breaks
from catalog import FIELD, TUNED
from checkout import Checkout
from trial import MODES, try_break

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workplace", type=Path)
parser.add_argument("projects", nargs="*", metavar="PROJECT")
parser.add_argument("--seed", type=int, default=0, help="picks the breaks")
parser.add_argument("--jobs", type=int, default=2, help="projects at once")
parser.add_argument("--tuned", action="store_true", help="the projects that shaped the rules")
parser.add_argument("--change", action="store_true", help="only the change, beside git bisect")
parser.add_argument("--mode", choices=MODES, action="append", help="only this way to run")
options = parser.parse_intermixed_args()
catalog = TUNED if options.tuned else FIELD
if unknown := set(options.projects) - {project.name for project in catalog}:
    parser.error(f"unknown project {unknown.pop()}")


def measure(project):
    checkout = Checkout(project, options.workplace.resolve())
    checkout.prepare()
    records = []
    for number, change in enumerate(five_breaks(checkout, options.seed)):
        if options.change:
            records.append(bisection.beside_bisect(checkout, change))
        else:
            records += try_break(
                checkout, change, f"{options.seed}-{number}", options.mode or MODES
            )
        (checkout.home / f"records-{options.seed}.json").write_text(json.dumps(records))
    return records


chosen = [p for p in catalog if p.name in options.projects or not options.projects]
with ThreadPoolExecutor(options.jobs) as pool:
    records = [record for some in pool.map(measure, chosen) for record in some]
print("\n".join((bisection if options.change else tally).table(records)))
