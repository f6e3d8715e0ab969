"""One break, minimized with and without a reference, and judged by undoing it."""

import ast
import json
import math
import shutil

MODES = {"plain": (), "off": ("--minimize-against=off",)}
WIDTH = 100  # a longer line counts as several


def try_break(checkout, change, name, modes):
    """A record for each mode. The summaries are saved beside the checkout, to be read."""
    with checkout.broken(change):
        plain = checkout.suite()
        files = checkout.changed_files()
    for mode in modes:
        checkout.clean()
        report = checkout.home / f"{name}-{mode}.json"
        with checkout.broken(change):
            run = checkout.suite("--minimize", f"--minimize-report={report}", *MODES[mode])
            is_harmless = (run.code, run.outcomes) == (plain.code, plain.outcomes)
            is_harmless &= checkout.changed_files() == files
        report.with_suffix(".txt").write_text(f"{change}\n{run.output}")
        failures = json.loads(report.read_text())["failures"]
        causes = [failure for failure in failures if failure["status"] != "duplicate"]
        for cause in causes:
            cause["faithful"] = _passes_now(checkout, cause) if cause["command"] else None
            cause["lines"] = _lines_to_read(checkout, cause) if cause["command"] else None
            cause["change"] = judged(checkout, change, cause)
        yield {
            "project": checkout.project.name,
            "break": str(change),
            "mode": mode,
            "harmless": is_harmless,
            "failures": len(failures),
            "causes": causes,
        }
    checkout.clean()


def judged(checkout, change, cause):
    """Of the change that the report names: its size, and whether it is right."""
    if not (found := cause["change"]):
        return None
    with checkout.broken(change):
        test = checkout.command_for(*cause["after"], cause["nodeid"])
        mends = checkout.run(f"git apply {found['undo']} && {{ {test}; }}").code == 0
        checkout.git("checkout", ".")
        checkout.git("clean", "-fd", checkout.project.package)
    hunks = found["hunks"]
    return {
        "mends": mends,
        "lines": sum(len(hunk["removed"] + hunk["added"]) for hunk in hunks),
        "holds": any(
            hunk["file"] == change.file and 0 <= change.line - hunk["line"] < len(hunk["added"])
            for hunk in hunks
        ),
        "edits": found["edits"],
    }


def _passes_now(checkout, cause):
    """The command has to, and so have the files."""
    folder = (checkout.root / cause["nodeid"].partition("::")[0]).parent
    files = filter(None, [cause["file"], cause.get("regression_test")])
    copies = [shutil.copy(checkout.root / file, folder) for file in files]
    commands = [cause["command"], *map(checkout.command_for, copies)]
    return all(checkout.run(command).code == 0 for command in commands)


def _lines_to_read(checkout, cause):
    """Where the summary lists no statements, the user reads those of the test."""
    lines = cause["reproduction"]["short_text"].splitlines()
    if not any(" | " in line for line in lines):
        name = cause["nodeid"].partition("[")[0].rpartition("::")[2]
        tree = ast.parse((checkout.root / cause["original"]["file"]).read_bytes())
        tests = [node for node in ast.walk(tree) if getattr(node, "name", None) == name]
        nearest = min(tests, key=lambda t: abs(t.lineno - cause["original"]["line"]), default=None)
        lines += ast.unparse(nearest.body).splitlines() if nearest else []
    return sum(math.ceil(len(line.rpartition(" | ")[2]) / WIDTH) for line in lines)
