"""How the test failed, as its source and the traceback tell."""

from __future__ import annotations

import ast
import enum
import re
from dataclasses import dataclass

from ..rerun.failures import Failure
from ..rerun.invocation import is_standard
from ..rerun.signature import Frame
from ..steps.comparisons import expects_an_error, is_assertion
from ..steps.plan import Site
from ..steps.program import Program

_ASSERTING_FUNCTION = re.compile(r"_?(?:assert|fail|__exit__)", re.IGNORECASE)
_NOT_RAISED = re.compile(r"DID NOT (?:RAISE|WARN)|\S+ not (?:raised|triggered)|no logs of level")
_REFUSAL = re.compile(r"Validation|Invalid|BadRequest|BadParameter|Usage")
_MISSING = re.compile(
    r"KeyError|IndexError|AttributeError|NoneType|not ?found|no ?such|unknown|missing|empty"
    r"|insufficient|does ?not ?exist|undefined"
    r"|not (?:been )?(?:initiali|regist|logged|open|connect|start)",
    re.IGNORECASE,
)


class Manner(enum.Enum):
    RAISED = enum.auto()  # by the code under test
    ASSERTED = enum.auto()
    STUMBLED = enum.auto()  # the test's own line raised, as result["total"] can
    NOT_RAISED = enum.auto()


@dataclass(frozen=True)
class Failing:
    manner: Manner
    site: Site | None  # the innermost statement of test code, if its source can be used
    line: int
    message: str
    may_lack_setup: bool  # it is what code says when something was never put there
    is_expecting: bool  # it happened where the test expects another exception
    is_refusal: bool  # it is what code says of an input that it takes to be invalid
    own_exception: str | None  # its class, if the code under test raised one that is not built in


def _line(frame: Frame, program: Program) -> int:
    """Inside a tool, it is the line that called the tool."""
    tools = (program.scripts[key] for key in program.facts.tools)
    in_tool = any(t.file == frame.file and t.at(frame.line, None) is not None for t in tools)
    return next(reversed(program.failing.values()), frame).line if in_tool else frame.line


def read_failure(failure: Failure, program: Program) -> Failing:
    assert failure.signature
    frames = failure.signature.frames
    files = {*program.facts.files, *(script.file for script in program.scripts.values())}
    last = max((n for n, frame in enumerate(frames) if frame.file in files), default=-1)
    beyond = frames[last + 1 :]
    site = next(reversed(program.failing), None)
    statement = program.statement(site) if site else None
    is_assertion_error = failure.exception in ("AssertionError", "Failed")
    if _NOT_RAISED.match(failure.message) and is_assertion_error:
        manner = Manner.NOT_RAISED
    elif last < 0 or not frames[last].line or failure.is_crash:
        manner = Manner.RAISED
    elif is_assertion_error:
        called = beyond[0].function.rpartition(".")[2] if beyond else "assert"
        is_regression = bool(beyond) and "regression" in beyond[0].file  # pytest-regressions
        # An asserting function may be wrapped, as pandas' are.
        is_wrapped = (
            isinstance(statement, ast.Expr)
            and is_assertion(statement)
            and any(
                _ASSERTING_FUNCTION.match(frame.function.rpartition(".")[2]) for frame in beyond
            )
        )
        is_asserted = _ASSERTING_FUNCTION.match(called) or is_regression or is_wrapped
        manner = Manner.ASSERTED if is_asserted else Manner.RAISED
    elif beyond or statement is None:
        manner = Manner.RAISED
    else:
        manner = Manner.ASSERTED if isinstance(statement, ast.Raise) else Manner.STUMBLED
    around = program.around(program.failing)
    is_misuse = failure.exception == "RuntimeError" and all(is_standard(f.file) for f in beyond)
    is_built_in = failure.is_crash or failure.signature.exception.startswith("builtins.")
    return Failing(
        manner,
        site,
        _line(frames[last], program) if last >= 0 else 0,
        failure.message,
        is_misuse or bool(_MISSING.search(f"{failure.exception} {failure.message[:200]}")),
        manner is not Manner.NOT_RAISED
        and any(expects_an_error(program.statement(s)) for s in around),
        bool(_REFUSAL.search(failure.exception)),
        failure.exception if manner is Manner.RAISED and not is_built_in else None,
    )
