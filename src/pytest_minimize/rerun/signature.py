"""What it means to fail in the same way, as a value."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from .messages import wording

# Frames of these packages show how a test was called, which differs from runner to runner.
_MACHINERY = ("_pytest", "pytest_", "pluggy", "xdist", "hypothesis", "_hypothesis", "coverage")
_DEEPEST_CAUSE = 8

Mentions: TypeAlias = Callable[[str], bool]  # whether a word occurs in a test's inputs


class Frame(NamedTuple):
    file: str
    function: str
    line: int
    columns: tuple[int | None, ...]  # `row["a"]["b"]` can fail in two ways on one line


@dataclass(frozen=True)
class Signature:
    exception: str
    frames: tuple[Frame, ...]
    words: frozenset[str]
    details: frozenset[str]  # words after the first line, which may list several faults
    cause: Signature | None
    members: frozenset[Signature]

    @property
    def place(self) -> tuple[str, tuple[Frame, ...]]:
        return self.exception, self.frames

    def outside(self, test_files: Collection[str]) -> Signature:
        """What stays the same when the test code moves to another file."""
        inside = [n for n, frame in enumerate(self.frames) if frame.file in test_files]
        return replace(
            self,
            exception=self.exception.rpartition(".")[2],
            frames=self.frames[max(inside, default=-1) + 1 :],
            cause=self.cause and self.cause.outside(test_files),
            members=frozenset(member.outside(test_files) for member in self.members),
        )

    def matches(self, other: Signature, in_own_inputs: Mentions, in_other_inputs: Mentions) -> bool:
        """`other` comes from smaller inputs. Unquoted words may differ if the inputs hold them."""

        def alike(one: Signature, two: Signature) -> bool:
            return one.matches(two, in_own_inputs, in_other_inputs)

        if self.place != other.place:
            return False
        if self.cause and other.cause:
            causes_match = alike(self.cause, other.cause)
        else:
            causes_match = self.cause is other.cause
        return (
            causes_match
            and all(any(alike(own, new) for new in other.members) for own in self.members)
            and all(any(alike(own, new) for own in self.members) for new in other.members)
            and all(map(in_own_inputs, self.words - other.words))
            and all(map(in_other_inputs, other.words - self.words))
            and all(map(in_other_inputs, other.details - self.details))
        )


def signature_of(error: BaseException, test_file: str, depth: int = 0) -> Signature:
    steps = list(_steps(error.__traceback__))
    own = [step for step in steps if not _is_machinery(step.tb_frame, test_file)]
    start = next((n for n, s in enumerate(own) if s.tb_frame.f_code.co_filename == test_file), 0)
    frames = [_frame(step) for step in own[start:]]
    kind = f"{type(error).__module__}.{type(error).__qualname__}"
    nothing: frozenset[str] = frozenset()
    if any(step.tb_frame.f_code.co_name == "timeout_sigalrm" for step in steps):
        # pytest-timeout: where its signal lands is chance.
        test = tuple(frame._replace(line=0, columns=()) for frame in frames[:1])
        return Signature(kind, test, nothing, nothing, None, frozenset())
    if isinstance(error, RecursionError):
        return Signature(kind, _until_recursion(frames), nothing, nothing, None, frozenset())

    cause, members = None, []
    if depth < _DEEPEST_CAUSE:
        earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        cause = signature_of(earlier, test_file, depth + 1) if earlier is not None else None
        members = [signature_of(leaf, test_file, depth + 1) for leaf in _leaves(error)]
    words, details = wording(error, steps[-1] if steps else None)
    return Signature(kind, _without_recursion(frames), words, details, cause, frozenset(members))


def _steps(step: types.TracebackType | None) -> Iterator[types.TracebackType]:
    while step:
        yield step
        step = step.tb_next


def _package(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_machinery(frame: types.FrameType, test_file: str) -> bool:
    if frame.f_code.co_name.startswith("pytest_"):
        return True
    return frame.f_code.co_filename != test_file and _package(frame).startswith(_MACHINERY)


def _frame(step: types.TracebackType) -> Frame:
    code = step.tb_frame.f_code
    positions = itertools.islice(code.co_positions(), max(step.tb_lasti, 0) // 2, None)
    file = "<generated>" if code.co_filename.startswith("<") else code.co_filename
    if file == "<generated>":  # code made from the input moves as the input shrinks
        return Frame(file, "", 0, ())
    return Frame(file, code.co_qualname, step.tb_lineno or 0, next(positions, ())[2:])


def _without_recursion(frames: list[Frame]) -> tuple[Frame, ...]:
    """Cut out every stretch that leads from a function back to itself."""
    folded: dict[tuple[str, str], Frame] = {}
    for frame in frames:
        while frame[:2] in folded:
            folded.popitem()
        folded[frame[:2]] = frame
    return tuple(folded.values())


def _until_recursion(frames: list[Frame]) -> tuple[Frame, ...]:
    """Where the stack ran out is chance, so stop at the first function that recurs."""
    functions = [frame[:2] for frame in frames]
    for position, function in enumerate(functions):
        if function in functions[position + 1 :]:
            return (*frames[:position], Frame(*function, 0, ()))
    return tuple(frames)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _leaves(member) if isinstance(member, BaseExceptionGroup) else (member,)
