"""The plugin on the real commits of any project. The real commit is the judge.

    python tests/benchmarks/history CLONE PYTHON OUT [--each N] [--skip N]
    python tests/benchmarks/history --tally OUT

PYTHON needs the plugin, and what the project's tests import. The clone is only read. Each trial
leaves a record and its summary in the folder OUT, which several projects can share.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path

from judging import judged
from trials import KINDS, Clone, trials_of


def tally(folder):
    records = [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]
    groups = {kind: [each for each in records if each["kind"] == kind] for kind in KINDS}
    groups["some commit passes"] = groups["broke"] + groups["reverted"]
    print(f"{len({each['project'] for each in records})} projects\n")
    print("| Trials | Count | Wrong | Causes for each bug | Change found | Lines | Plain runs |")
    print("|---|---|---|---|---|---|---|")
    for name, own in (groups | {"all": records}).items():
        if own:
            wrong, found = (sum(bool(each[key]) for each in own) for key in ("wrong", "is_found"))
            causes = statistics.mean(each["causes"] for each in own)
            lines, runs = (statistics.median(e[key] for e in own) for key in ("lines", "runs"))
            print(
                f"| {name} | {len(own)} | {wrong} | {causes:.2f} | {found} | {lines} | {runs:.1f} |"
            )


def measure(options):
    with tempfile.TemporaryDirectory() as folder:
        clone = Clone(options.clone.resolve(), options.python.absolute(), Path(folder))
        for kind in options.kinds:
            wanted = itertools.islice(
                trials_of(clone, kind), options.skip, options.skip + options.each
            )
            for trial in wanted:
                record, summary = judged(clone, trial)
                name = options.out / f"{record['project']}-{kind}-{record['commit']}"
                Path(f"{name}.json").write_text(json.dumps(record))
                Path(f"{name}.txt").write_text(summary, "utf-8")
                print(record, flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clone", type=Path, nargs="?")
parser.add_argument("python", type=Path, nargs="?")
parser.add_argument("out", type=Path)
parser.add_argument("--each", type=int, default=2, help="trials of each kind")
parser.add_argument("--skip", type=int, default=0, help="leave out the first ones of each kind")
parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
parser.add_argument("--tally", action="store_true", help="only add up the records in OUT")
options = parser.parse_args()
if not options.tally:
    options.out.mkdir(parents=True, exist_ok=True)
    measure(options)
tally(options.out)
