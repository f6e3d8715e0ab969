"""The JSON report. Its fields are public: add to them, never change them."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from .causes import next_steps
from .code import CodeLines
from .result import Result

FORMAT = 1


def render(results: list[Result]) -> str:
    return json.dumps({"format": FORMAT, "failures": list(map(entry, results))}, indent=2) + "\n"


def entry(result: Result) -> dict[str, Any]:
    return {
        "nodeid": result.nodeid,
        "status": result.status.value,
        "reason": result.reason,
        "caveats": list(result.caveats),
        "same_as": result.same_as,
        "after": result.after,
        "passes_after": list(result.passes_after),
        "left_whole": [{"what": each.what, "why": each.why} for each in result.left_whole],
        "command": result.command,
        "file": result.file,
        "regression_test": result.regression_test,
        "passes_on": result.reference,
        "change": result.change and asdict(result.change),
        "library_script": result.library_script and asdict(result.library_script),
        "warnings": list(result.warnings),
        "size": {"before": result.size_before, "after": result.size_after},
        "reruns": result.reruns,
        "seconds": round(result.seconds, 3),
        "failure": result.failure,
        "original": asdict(result.original) | {"seconds": round(result.original.seconds, 3)},
        "reductions": list(map(asdict, result.stretches)),
        "reproduction": _reproduction(result) if result.command else None,
        "explanation": asdict(result.explanation) | _older_fields(result),
        "notes": list(result.notes),
        "next_steps": next_steps(result),
    }


def _reproduction(result: Result) -> dict[str, Any]:
    def text(*, is_short: bool) -> str:
        paragraphs = CodeLines(verbose=True).paragraphs(result, is_short=is_short)
        return "\n\n".join(map("\n".join, paragraphs))

    return {
        "text": text(is_short=False),
        "short_text": text(is_short=True),
        "expected": result.expected,
        "actual": result.actual,
        "requirements": result.requirements and asdict(result.requirements),
    }


def _older_fields(result: Result) -> dict[str, Any]:
    """Returns fields that programs may still read. The unchanged test has shown `put_back`."""
    whole = {"change": "with all that was removed put back", "outcome": "fails in the same way"}
    put_back = whole if result.command else None
    empty: dict[str, Any] = {"from_sibling": [], "where_to_look": []}
    return {"put_back": put_back, "pattern": None, "sibling": None, **empty}
