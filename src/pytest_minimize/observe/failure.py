"""The failures of one run of a test, read from pytest's reports."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from ..paths import STANDARD_LIBRARY, TestFiles, is_a_library, is_installed, is_machinery
from ..remarks import shortened
from ..steps.code import Position
from ..values.kinds.opaque import stable_repr
from .looked_at import Fields, looked_at
from .signature import Frame, Signature, message_of, signature_of, traceback_steps

ASSERTING = re.compile(
    r"[/\\](?:unittest|numpy[/\\]testing|pandas[/\\](?:_testing|util))[/\\]|\.pyx$"
)
_CRASH = "crash"
_LONGEST_MESSAGE = 200_000


@dataclass(frozen=True)
class Failure:
    phase: str
    signature: Signature | None  # None if nothing was raised, as in a strict xpass
    message: str = ""
    notes: tuple[str, ...] = ()
    looked_at: Fields = field(default_factory=dict)
    is_a_warning: bool = False

    @classmethod
    def of_crash(cls, how: str) -> Failure:
        return cls("call", Signature(_CRASH, ()), how)

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.signature.frames if self.signature else ()

    @property
    def is_crash(self) -> bool:
        """Whether its process died. Only its message then tells it from another crash."""
        return self.signature is not None and self.signature.exception == _CRASH

    @property
    def is_from_a_finalizer(self) -> bool:
        raised = (self.signature, *self.signature.members) if self.signature else ()
        return any(each.exception.endswith("PytestUnraisableExceptionWarning") for each in raised)

    @property
    def is_timeout(self) -> bool:
        """Whether pytest-timeout ended the test, which leaves a signature with no line."""
        return self.exception == "Failed" and [frame.line for frame in self.frames] == [0]

    def with_frames(self, frames: tuple[Frame, ...]) -> Failure:
        return replace(self, signature=self.signature and replace(self.signature, frames=frames))

    @property
    def traceback(self) -> list[Position]:
        return [Position(frame.file, frame.line, frame.columns) for frame in self.frames]

    @property
    def exception(self) -> str:
        return self.signature.exception.rpartition(".")[2] if self.signature else "failure"


class FailureLog:
    """The failures in the logged reports. Plugins that retry a test make others, and log none."""

    def __init__(self, stderr: Callable[[], bytes | None] = lambda: None) -> None:
        """`stderr` gives what child processes have written there during this run."""
        self._stderr = stderr
        self.failures: list[Failure] = []
        self.skipped = False
        self.subtests = Counter[str]()  # by outcome
        self._made: dict[str, Failure] = {}

    def report_made(
        self, item: pytest.Item, call: pytest.CallInfo[Any], report: pytest.TestReport
    ) -> None:
        self._made.pop(call.when, None)
        if call.excinfo is None or not report.failed:
            return
        error = call.excinfo.value
        if is_hypothesis_test(item) and "distinct failures in explicit" in message_of(error):
            error = getattr(error, "exceptions", [error])[0]
        if isinstance(item, pytest.DoctestItem) and (failure := _doctest_failure(item, error)):
            self._made[call.when] = failure
            return
        self._made[call.when] = Failure(
            call.when,
            signature_of(error, str(item.path)),
            message_of(error)[:_LONGEST_MESSAGE],
            _notes(error),
            _looked_at(error, item, self._stderr()),
            isinstance(error, Warning),
        )

    def report_logged(self, report: pytest.TestReport) -> None:
        self.skipped |= report.skipped
        if hasattr(report, "context"):
            self.subtests[report.outcome] += 1
        if report.failed:
            if made := self._made.pop(report.when, None):
                self.failures.append(made)
            elif not self.failures:  # otherwise this only sums up its failed subtests
                self.failures.append(Failure(report.when, None))


def _doctest_failure(item: pytest.Item, error: Any) -> Failure | None:
    """Returns a failure that has the example as the test's frame, and includes its output."""
    error = getattr(error, "failures", [error])[0]
    if not hasattr(error, "example"):
        return None
    example = Frame(str(item.path), item.name, line_of(error.test, error.example), ())
    if hasattr(error, "got"):
        message = f"expected {error.example.want.strip()!r}, got {error.got.strip()!r}"
        output = frozenset({f"'{stable_repr(error.got)}"})
        signature = Signature("builtins.AssertionError", (example,), output)
        return Failure("call", signature, message[:_LONGEST_MESSAGE])
    raised = error.exc_info[1]
    signature = signature_of(raised, "")
    inner = [f for f in signature.frames[1:] if f.file != "<generated>"]
    signature = replace(signature, frames=(example, *inner))
    return Failure("call", signature, message_of(raised)[:_LONGEST_MESSAGE])


def _looked_at(error: BaseException, item: pytest.Item, stderr: bytes | None) -> Fields:
    files = TestFiles([item.path], item.config.rootpath, item.config.getini("python_files"))
    steps = traceback_steps(error.__traceback__)
    own = [step for step in steps if step.tb_frame.f_code.co_filename in files]
    try:
        return looked_at(error, own[-1] if own else None, stderr)
    except Exception:  # an object that resists being looked at
        return {}


def _notes(error: BaseException) -> tuple[str, ...]:
    members = getattr(error, "exceptions", ()) if isinstance(error, BaseExceptionGroup) else ()
    notes = (note for each in (error, *members) for note in getattr(each, "__notes__", ()))
    return tuple(str(note)[:_LONGEST_MESSAGE] for note in notes)


def is_hypothesis_test(item: pytest.Item) -> bool:
    return getattr(getattr(item, "obj", None), "is_hypothesis_test", False) is True


def line_of(test: Any, example: Any) -> int:
    """Returns the line of a doctest's example in its file."""
    return int((test.lineno or 0) + example.lineno + 1)


def headline(failure: Failure, folder: Path) -> str:
    """Returns one line that says what was raised and where."""
    place = ""
    if frames := failure.frames:
        likely = [f for f in frames if not ASSERTING.search(f.file)] or frames
        frame = next((f for f in reversed(likely) if _is_the_users(f.file)), likely[-1])
        line = f":{frame.line}" if frame.line else ""
        place = f" at {_short_name(frame.file, folder)}{line}"
    phase = "" if failure.phase == "call" else f" in {failure.phase}"
    message = shortened(failure.message.strip().partition("\n")[0], 120)
    return f"{failure.exception}{phase}{place}" + (f": {message}" if message else "")


def library_that_raised(failure: Failure) -> str | None:
    """Returns the top-level module that the project called, if the exception has come out of it."""
    if not failure.signature or failure.exception == "AssertionError":
        return None
    files = [frame.file for frame in failure.frames]
    inside = list(itertools.takewhile(lambda file: not _is_the_users(file), reversed(files)))
    called = [name for file in inside[::-1] for name in re.findall(r"-packages[/\\](\w+)", file)]
    # Compiled code leaves no frame, but its exception may have a class of its own.
    name = [*called, failure.signature.exception.partition(".")[0]][0]
    is_tool = is_machinery(name) or name in ("pytest", *sys.stdlib_module_names)
    return name if is_a_library(name) and not is_tool else None


def _is_the_users(file: str) -> bool:
    return os.path.isabs(file) and not is_installed(file)


@functools.lru_cache(256)
def _short_name(name: str, folder: Path) -> str:
    file = Path(name)
    if _is_the_users(name) and file.parts[:2] == folder.parts[:2]:
        return Path(os.path.relpath(file, folder)).as_posix()
    for home in (folder, STANDARD_LIBRARY):
        with contextlib.suppress(ValueError):
            file = file.relative_to(home)
    if "site-packages" in file.parts:
        file = Path(*file.parts[file.parts.index("site-packages") + 1 :])
    return file.as_posix()
