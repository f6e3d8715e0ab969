"""Adding reproductions to the JUnit file that pytest has written."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from collections.abc import Callable
from pathlib import Path

from ..observe.secrets import MASK
from ..paths import write_atomically
from ..remarks import printable
from .block import as_text
from .causes import Cause, by_cause
from .change import diff_lines, heading
from .result import Result

_Failed = dict[tuple[str | None, str | None], list[ET.Element]]  # by class name and name
_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'
_MOST_COPIES = 200  # of one cause's text, since CI services refuse large files


def amend(
    path: Path,
    results: list[Result],
    names_of: Callable[[str], tuple[str, str]],
    *,
    properties: bool,
) -> None:
    """Adds the results to the file. `names_of` gives a test's class name and name in it."""
    root = ET.parse(path).getroot()
    failed: _Failed = {}
    for case in root.iter("testcase"):
        if any(part.tag in ("failure", "error") for part in case):
            failed.setdefault((case.get("classname"), case.get("name")), []).append(case)
    for cause in by_cause(results):
        text = as_text(cause)
        for number, result in enumerate((cause.result, *cause.duplicates)):
            own = text if number < _MOST_COPIES else printable(cause.result.command or "")
            if result.same_as:
                own = f"{printable(result.reason or '')}\n\n{own}"
            for case in _cases(failed, *names_of(result.nodeid)):
                _add_text(case, own)
                if properties:
                    _add_properties(case, _properties(result, cause))
    write_atomically(path, (_DECLARATION + ET.tostring(root, encoding="unicode")).encode())


def _cases(failed: _Failed, classname: str, name: str) -> list[ET.Element]:
    # A secret in the id of a case is masked in our results, but not in pytest's file.
    if (classname, name) in failed or MASK not in name:
        return failed.get((classname, name), [])
    pattern = ".+".join(map(re.escape, name.split(MASK)))
    alike = (key for key in failed if key[0] == classname and re.fullmatch(pattern, key[1] or ""))
    return [case for key in alike for case in failed[key]]


def _properties(result: Result, cause: Cause) -> dict[str, str | None]:
    change, script = result.change, cause.result.library_script
    return {
        "status": result.status,
        "reason": result.reason,
        "same_as": result.same_as,
        "command": cause.result.command,
        "file": cause.result.file,
        "regression_test": cause.result.regression_test,
        "library_script": script.file if script else None,
        "caveats": "; ".join(cause.result.caveats),
        "change": "\n".join([*heading(change), *diff_lines(change)]) if change else None,
        "undo": change.undo if change else None,
        "reproduction": as_text(cause) if result.command else None,
    }


def _add_text(case: ET.Element, text: str) -> None:
    failure = next(part for part in case if part.tag in ("failure", "error"))
    failure.text = f"{failure.text or ''}\n\n--- minimal reproduction ---\n{text}\n"


def _add_properties(case: ET.Element, properties: dict[str, str | None]) -> None:
    if (holder := case.find("properties")) is None:
        case.insert(0, holder := ET.Element("properties"))
    for name, value in properties.items():
        if value:
            lines = value.split("\n") if name in ("reproduction", "change") else [value]
            value = "\n".join(map(printable, lines))
            ET.SubElement(holder, "property", name=f"minimize_{name}", value=value)
