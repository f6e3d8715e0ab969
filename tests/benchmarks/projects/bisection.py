"""The search for the change alone, on one failing test, beside `git bisect run`.

An sdist has no history. So the real difference between two releases is cut into one commit for
each file, which is about as much help as real commits would be.
"""

import json
import re
import shlex
from statistics import median

from trial import judged


def beside_bisect(checkout, change):
    """On the first failing test that passes on the earlier release. None if there is none."""
    report = checkout.home / "change.json"
    with checkout.broken(change):
        output = checkout.suite("-rf", "--tb=no").output
    for nodeid in re.findall(r"^FAILED (.+?)(?: - .*)?$", output, re.MULTILINE)[:3]:
        checkout.clean()
        report.unlink(missing_ok=True)
        with checkout.broken(change):
            options = ["--minimize", "--minimize-only=change", f"--minimize-report={report}"]
            checkout.run(checkout.command_for(nodeid, *options))
        failures = json.loads(report.read_text())["failures"] if report.exists() else []
        if failures and failures[0]["reruns"] and (ours := judged(checkout, change, failures[0])):
            ours |= {"trials": failures[0]["reruns"], "seconds": failures[0]["seconds"]}
            return {"break": str(change), "ours": ours, "bisect": _bisect(checkout, change, nodeid)}
    return None


def _bisect(checkout, change, nodeid):
    start, today = (checkout.git(*w).strip() for w in (["rev-parse", "HEAD"], ["write-tree"]))
    # A commit on which the test cannot even be collected is skipped.
    script = f"{checkout.command_for(nodeid)}; code=$?; [ $code -le 1 ] && exit $code; exit 125"
    try:
        checkout.git("reset", "-q")
        (path := checkout.root / change.file).write_bytes(change.applied_to(path.read_bytes()))
        checkout.git("add", "--intent-to-add", "--all")
        for name in checkout.git("diff", "--name-only", "--no-renames").splitlines():
            checkout.git("commit", "-m", name, "--", name)
        checkout.git("bisect", "start", "HEAD", start)
        output = checkout.run(f"git bisect run sh -c {shlex.quote(script)}").output
        found = re.search(r"^(\w+) is the first bad commit", output, re.MULTILINE)
        counts = checkout.git("show", "--numstat", "--format=", found[1]).split() if found else []
        return {
            "holds": change.file in counts,
            "lines": sum(int(word) for word in counts if word.isdigit()),
            "trials": len(re.findall("^running ", output, re.MULTILINE)),
        }
    finally:
        checkout.git("bisect", "reset")
        checkout.git("reset", "-q", "--hard", start)
        checkout.git("read-tree", "--reset", "-u", today)
        checkout.run(f"find {checkout.project.package} -name '*.pyc' -delete")


def table(records):
    pairs = list(filter(None, records))
    edits = median(pair["ours"]["edits"] for pair in pairs)
    yield f"{len(pairs)} of {len(records)} breaks with a change, among a median of {edits} edits\n"
    yield "| | Holds the break | Median lines | Most lines | Median runs |\n|---|---|---|---|---|"
    for side in ("ours", "bisect"):
        found = [pair[side] for pair in pairs]
        lines = [each["lines"] for each in found if each["holds"]] or [0]
        runs, holds = median(e["trials"] for e in found), sum(e["holds"] for e in found)
        yield f"| {side} | {holds} | {median(lines)} | {max(lines)} | {runs} |"
