"""Sorting the causes by what became of them."""

import re
from collections import Counter, defaultdict
from statistics import median

MOST_TO_READ, MOST_CHANGED = 15, 6  # lines
FATES = ("useful", "too long", "nothing", "misleading, with a caveat", "misleading", "error")


def fate(cause):
    change = cause["change"]
    if change and not change["mends"]:
        return "misleading"
    if cause["faithful"] is False:
        return "misleading, with a caveat" if cause["caveats"] else "misleading"
    if change and change["holds"] and change["lines"] <= MOST_CHANGED:
        return "useful"
    if cause["faithful"]:
        return "useful" if cause["lines"] <= MOST_TO_READ else "too long"
    return "error" if cause["status"] == "error" else "nothing"


def table(records):
    rows = defaultdict(Counter)
    for record in records:
        for name in (record["project"], "All"):
            rows[record["mode"], name].update(map(fate, record["causes"]))
    for mode in dict.fromkeys(record["mode"] for record in records):
        yield f"\n{mode}\n"
        yield f"| Project | causes | {' | '.join(FATES)} |"
        yield "|---" * (len(FATES) + 2) + "|"
        for name in [*dict.fromkeys(record["project"] for record in records), "All"]:
            counts = rows[mode, name]
            useful = f"{counts['useful']} ({counts['useful'] / max(counts.total(), 1):.0%})"
            cells = [name, counts.total(), useful, *(counts[each] for each in FATES[1:])]
            yield f"| {' | '.join(map(str, cells))} |"
        seconds = median(c["seconds"] for r in records if r["mode"] == mode for c in r["causes"])
        yield f"\nmedian seconds for a cause: {seconds:.1f}"
        causes = [
            cause for record in records if record["mode"] == mode for cause in record["causes"]
        ]
        yield f"reruns: {sum(cause['reruns'] for cause in causes)}"
        yield from _by_caveat(causes)
    once = [record for record in records if record["mode"] == records[0]["mode"]]
    yield f"\n{len(once)} breaks, {sum(record['failures'] for record in once)} failures"
    yield f"runs that changed an outcome or a file: {sum(not r['harmless'] for r in records)}"


def _by_caveat(causes):
    """Caveats of one kind differ only in their numbers."""
    wrong = defaultdict(list)
    for cause in causes:
        for caveat in cause["caveats"]:
            wrong[re.sub(r"\d+", "N", caveat)].append(cause["faithful"] is False)
    for kind, results in wrong.items():
        yield f"wrong in {sum(results)} of {len(results)}: {kind}"
