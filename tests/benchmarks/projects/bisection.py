"""The search for the change alone, on one failing test, beside `git bisect run`.

An sdist has no history. So the real difference between two releases is cut into one commit for
each file, which is about as much help as real commits would be.
"""

import json
import re
import shlex

from trial import judged


def beside_bisect(checkout, change, nodeids):
    """On the first of these tests that passes on the earlier release. None if there is none."""
    report = checkout.home / "change.json"
    for nodeid in nodeids[:3]:
        with checkout.broken(change):
            options = ["--minimize", "--minimize-only=change", f"--minimize-report={report}"]
            checkout.run(checkout.command_for(nodeid, *options))
        failures = json.loads(report.read_text())["failures"]
        if failures and failures[0]["reruns"] and (ours := judged(checkout, change, failures[0])):
            ours |= {"trials": failures[0]["reruns"], "seconds": failures[0]["seconds"]}
            return {"ours": ours, "bisect": _bisect(checkout, change, nodeid)}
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
