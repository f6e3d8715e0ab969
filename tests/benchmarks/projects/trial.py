"""One break, minimized with and without a reference, and judged by undoing it."""

import json
import shlex
import shutil
import time

MODES = {"alone": (), "against": ("--minimize-against=HEAD",)}


def try_break(checkout, change, name):
    """A record for each mode. The summaries are saved beside the checkout, to be read."""
    with checkout.broken(change):
        plain = checkout.suite()
        files = checkout.changed_files()
    for mode, options in MODES.items():
        checkout.clean()
        report = checkout.home / f"{name}-{mode}.json"
        with checkout.broken(change):
            began = time.monotonic()
            run = checkout.suite("--minimize", f"--minimize-report={report}", *options)
            seconds = time.monotonic() - began
            is_harmless = (run.code, run.outcomes) == (plain.code, plain.outcomes)
            is_harmless &= checkout.changed_files() == files
        report.with_suffix(".txt").write_text(f"{change}\n{run.output}")
        failures = json.loads(report.read_text())["failures"]
        causes = [failure for failure in failures if failure["status"] != "duplicate"]
        for cause in causes:
            cause["faithful"] = _passes_now(checkout, cause) if cause["command"] else None
        yield {
            "project": checkout.project.name,
            "break": str(change),
            "mode": mode,
            "harmless": is_harmless,
            "seconds": seconds,
            "duplicates": {f["nodeid"]: f["same_as"] for f in failures if f["same_as"]},
            "causes": causes,
        }
    checkout.clean()


def _passes_now(checkout, cause):
    """Both the command and the standalone file have to."""
    if checkout.run(cause["command"]).code != 0:
        return False
    if not cause["file"]:
        return True
    folder = (checkout.root / cause["nodeid"].partition("::")[0]).parent
    copy = shutil.copy(checkout.root / cause["file"], folder)
    options = [word for word in checkout.project.arguments if word.startswith("-")]
    return checkout.run(shlex.join(["python", "-m", "pytest", copy, *options])).code == 0
