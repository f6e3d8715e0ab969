"""The JSON report. Its fields are public: add to them, never change them."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from ..storage import write_atomically
from .result import Result

FORMAT = 1


def write_reports(results: list[Result], paths: list[Path]) -> None:
    report = {"format": FORMAT, "failures": list(map(_failure, results))}
    for path in paths:
        try:
            write_atomically(path, json.dumps(report, indent=2).encode() + b"\n")
        except OSError as error:  # pytest's own results matter more than ours
            print(f"\n--minimize-report: cannot write {path}: {error.strerror}", file=sys.stderr)


def _failure(result: Result) -> dict[str, object]:
    return {
        "nodeid": result.nodeid,
        "status": result.status,
        "reason": result.reason,
        "caveats": result.caveats,
        "same_as": result.same_as,
        "after": result.after,
        "command": result.command,
        "file": result.file,
        "passes_on": result.reference,
        "warnings": result.warnings,
        "size": {"before": result.size_before, "after": result.size_after},
        "reruns": result.reruns,
        "seconds": round(result.seconds, 3),
    }
