"""How the test failed, as its source and the traceback tell."""

from __future__ import annotations

import ast
import contextlib
import enum
import linecache
import re
from dataclasses import dataclass
from http import HTTPStatus

from ..observe.failure import Failure
from ..observe.signature import Frame
from ..paths import is_installed
from ..steps.code import Line, TestCode
from ..steps.plan import Site
from ..steps.syntax import FunctionDef, comparison_in, expects_an_error, is_assertion

_ASSERTING_FUNCTION = re.compile(r"_?(?:assert|fail|__exit__)", re.IGNORECASE)
_NOT_RAISED = re.compile(r"DID NOT (?:RAISE|WARN)|\S+ not (?:raised|triggered)|no logs of level")
_EXIT_CODE = re.compile(r"(?:exit|return)_?(?:code|status)|ret")
_HTTP_STATUS = re.compile(r"status(?:_code|_int)?|code")
_COMPARED_NUMBERS = re.compile(r"^(?:assert )?(\d+) [=!>]=? (?:<[\w.]+: )?(\d+)\b", re.MULTILINE)


class Manner(enum.Enum):
    RAISED = enum.auto()  # by the code under test
    ASSERTED = enum.auto()
    STUMBLED = enum.auto()  # the test's own line raised, as result["total"] can
    PASSED = enum.auto()  # as a polluter may
    NOT_REFUSED = enum.auto()  # an exception or an error status was expected, and none came


@dataclass(frozen=True)
class Failing:
    manner: Manner = Manner.PASSED
    site: Site | None = None  # the innermost statement of test code, if its source can be used
    line: int = 0
    message: str = ""
    path: tuple[Line, ...] = ()  # in the project, to the failure and less any `raise`
    is_expecting: bool = False  # it happened where the test expects another exception


def _line(frame: Frame, code: TestCode) -> int:
    """Returns the frame's line or, inside a tool, the line that called the tool."""
    tools = (code.functions[key] for key in code.facts.tools)
    in_tool = any(t.file == frame.file and t.at(frame.line, None) is not None for t in tools)
    return next(reversed(code.failing.values()), frame).line if in_tool else frame.line


def _is_ordinary(frame: Frame) -> bool:
    """Returns whether it is a line of the project that a healthy value may run as well."""
    is_own = frame.file.endswith(".py") and not is_installed(frame.file)
    line = linecache.getline(frame.file, frame.line).strip()
    return is_own and not re.search(r"(?:^|: )raise\b", line)


def lines_of_function(file: str, line: int) -> range:
    """Returns the lines of the innermost function around that line."""
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse("".join(linecache.getlines(file)))
        functions = (node for node in ast.walk(tree) if isinstance(node, FunctionDef))
        spans = (range(each.lineno, (each.end_lineno or 0) + 1) for each in functions)
        return min((span for span in spans if line in span), key=len)
    return range(line, line + 1)


def _misses_an_error_status(statement: ast.stmt | None, message: str) -> bool:
    """Returns True for exit code 0 in place of 1, or for a response 200 in place of 404."""
    comparison = comparison_in(statement) if statement else None
    numbers = _COMPARED_NUMBERS.search(message)
    if not comparison or not numbers:
        return False
    left, right = numbers.groups()
    for operand, actual, expected in (comparison[0], left, right), (comparison[1], right, left):
        name = getattr(operand, "attr", "")
        if _EXIT_CODE.fullmatch(name) and actual == "0":
            return not comparison.is_equality or expected != "0"
        if _HTTP_STATUS.fullmatch(name) and HTTPStatus.OK <= int(actual) < HTTPStatus.BAD_REQUEST:
            return int(expected) >= HTTPStatus.BAD_REQUEST
    return False


def read_failure(failure: Failure, code: TestCode) -> Failing:
    assert failure.signature
    frames = failure.signature.frames
    files = {*code.facts.files, *(function.file for function in code.functions.values())}
    last = max((n for n, frame in enumerate(frames) if frame.file in files), default=-1)
    beyond = frames[last + 1 :]
    site = next(reversed(code.failing), None)
    statement = code.statement(site) if site else None
    is_assertion_error = failure.exception in ("AssertionError", "Failed")
    message = failure.message
    is_let_through = _NOT_RAISED.match(message) or _misses_an_error_status(statement, message)
    if is_let_through and is_assertion_error:
        manner = Manner.NOT_REFUSED
    elif last < 0 or not frames[last].line or failure.is_crash:
        manner = Manner.RAISED
    elif is_assertion_error:
        asserts = [_ASSERTING_FUNCTION.match(each.function.rpartition(".")[2]) for each in beyond]
        # An asserting function may be wrapped, as pandas' are.
        is_wrapped = isinstance(statement, ast.Expr) and is_assertion(statement) and any(asserts)
        # The name of a function says nothing unless it is installed.
        is_direct = not beyond or (is_installed(beyond[0].file) and asserts[0])
        manner = Manner.ASSERTED if is_direct or is_wrapped else Manner.RAISED
    elif beyond or statement is None:
        manner = Manner.RAISED
    else:
        manner = Manner.ASSERTED if isinstance(statement, ast.Raise) else Manner.STUMBLED
    line = _line(frames[last], code) if last >= 0 else 0
    path = tuple((each.file, each.line) for each in beyond if _is_ordinary(each))
    around = map(code.statement, code.around(code.failing))
    is_expecting = manner is not Manner.NOT_REFUSED and any(map(expects_an_error, around))
    return Failing(manner, site, line, message, path, is_expecting)
