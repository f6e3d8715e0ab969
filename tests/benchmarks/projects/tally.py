"""Sorting the causes by what became of them."""

from collections import Counter, defaultdict

from trial import MODES

USEFUL = 0.8  # of its size, at most
COLUMNS = (
    "reduced",
    "barely smaller",
    "declined",
    "no reproduction",
    "misleading, with a caveat",
    "misleading",
    "error",
)


def fate(cause):
    if cause["faithful"] is False:
        return "misleading, with a caveat" if cause["caveats"] else "misleading"
    if cause["faithful"]:
        size = cause["size"]
        return "reduced" if size["after"] <= USEFUL * size["before"] else "barely smaller"
    return cause["status"] if cause["status"] in COLUMNS else "no reproduction"


def tried(record):
    """Past ten findings in one place, the plugin leaves the rest."""
    return [c for c in record["causes"] if not (c["reason"] or "").startswith("not tried")]


def has_room(cause, against):
    """False if even with the reference, no edit of the plugin's takes a fifth off."""
    nodeid = against["duplicates"].get(cause["nodeid"], cause["nodeid"])
    best = next((each for each in against["causes"] if each["nodeid"] == nodeid), cause)
    is_least = best["status"] == "minimal" and best["passes_on"] and fate(best) == "barely smaller"
    is_bare = (cause["reason"] or "").startswith("nothing to reduce")
    return fate(cause) == "reduced" or not (is_least or is_bare)


def table(records):
    against = {r["break"]: r for r in records if r["mode"] == "against"}
    rows = defaultdict(Counter)
    for record in records:
        counts = Counter(map(fate, causes := tried(record)))
        counts["causes"] = len(causes)
        counts["room"] = sum(has_room(cause, against[record["break"]]) for cause in causes)
        for name in (record["project"], "All"):
            rows[record["mode"], name].update(counts)
    names = [*dict.fromkeys(record["project"] for record in records), "All"]
    for mode in MODES:
        yield f"\n{mode}\n"
        yield f"| Project | causes | {' | '.join(COLUMNS)} | reduced, of those with room |"
        yield "|---" * (len(COLUMNS) + 3) + "|"
        for name in names:
            counts = rows[mode, name]
            cells = " | ".join(str(counts[column]) for column in ("causes", *COLUMNS))
            share = counts["reduced"] / max(counts["room"], 1)
            yield f"| {name} | {cells} | {share:.0%} of {counts['room']} |"
    failures = sum(len(r["causes"]) + len(r["duplicates"]) for r in against.values())
    yield f"\n{len(against)} breaks, {failures} failures"
    yield f"runs that changed an outcome or a file: {sum(not r['harmless'] for r in records)}"
    for mode in MODES:
        seconds = sorted(c["seconds"] for r in records if r["mode"] == mode for c in tried(r))
        yield f"median seconds for a cause, {mode}: {seconds[len(seconds) // 2]:.1f}"
