"""What it means to fail in the same way: the exception, its frames, and its words."""

from __future__ import annotations

import builtins
import itertools
import linecache
import os
import re
import types
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from ..internals import has_rewritten_asserts
from ..paths import is_machinery, is_standard

_DEEPEST_CAUSE = 8

Mentions: TypeAlias = Callable[[str], bool]  # whether a word occurs in a test's inputs
_QUOTED = re.compile(r"""(?<![^\W_bB])[bB]?('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
_PATH = re.compile(r"\S*[/\\]\S*")
_WORD = re.compile(r"\w+")
_MISSING_VALUE = re.compile(r"\b(?:None|NoneType|[nN]a[nNT]|[iI]nf(?:inity)?)\b")
_EXPLANATION = re.compile(r"^assert ", re.MULTILINE)
# A result that has turned into NaN or None is wrong for a new reason.
_MISSING_OPERAND = re.compile(r"(?:^|[=<>] )(?:np\.\w+\()?-?(None|nan|inf)\)?(?= |$)")
_TYPE_NAMES = {name for name, thing in vars(builtins).items() if isinstance(thing, type)}
_VALUE_WORDS = {"True", "False", "set", "frozenset"}
_LONGEST = 5_000
_DEEPEST_BRACKETS = 20


class Frame(NamedTuple):
    file: str
    function: str
    line: int
    columns: tuple[int | None, ...]  # `row["a"]["b"]` can fail in two ways on one line


@dataclass(frozen=True)
class Signature:
    exception: str
    frames: tuple[Frame, ...]
    words: frozenset[str] = frozenset()
    details: frozenset[str] = frozenset()  # words after the first line, which may list more faults
    cause: Signature | None = None
    members: frozenset[Signature] = frozenset()

    @property
    def place(self) -> tuple[str, tuple[Frame, ...]]:
        return self.exception, self.frames

    def outside(self, test_files: Collection[str]) -> Signature:
        """Returns what stays the same when the test code moves to another file."""
        inside = [n for n, frame in enumerate(self.frames) if frame.file in test_files]
        return replace(
            self,
            exception=self.exception.rpartition(".")[2],
            frames=self.frames[max(inside, default=-1) + 1 :],
            cause=self.cause and self.cause.outside(test_files),
            members=frozenset(member.outside(test_files) for member in self.members),
        )

    def matches(self, other: Signature, in_own_inputs: Mentions, in_other_inputs: Mentions) -> bool:
        """Returns whether `other`, which comes from smaller inputs, is the same failure.

        Unquoted words may differ if the inputs hold them.
        """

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
    steps = list(traceback_steps(error.__traceback__))
    own = [step for step in steps if not _is_machinery(step.tb_frame, test_file)]
    start = next((n for n, s in enumerate(own) if s.tb_frame.f_code.co_filename == test_file), 0)
    frames = [_frame(step) for step in own[start:]]
    # Which line passes an exception on can be a race there, as in a future that may be done or not.
    frames[:-1] = (
        f._replace(line=0, columns=()) if is_standard(f.file) else f for f in frames[:-1]
    )
    kind = f"{type(error).__module__}.{type(error).__qualname__}"
    if any(step.tb_frame.f_code.co_name == "timeout_sigalrm" for step in steps):
        # pytest-timeout: where its signal lands is chance.
        return Signature(kind, tuple(frame._replace(line=0, columns=()) for frame in frames[:1]))
    if isinstance(error, RecursionError):
        return Signature(kind, _until_recursion(frames))

    cause, members = None, []
    if depth < _DEEPEST_CAUSE:
        earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        cause = signature_of(earlier, test_file, depth + 1) if earlier is not None else None
        members = [signature_of(leaf, test_file, depth + 1) for leaf in _leaves(error)]
    words, details = wording(error, steps[-1] if steps else None)
    return Signature(kind, _without_recursion(frames), words, details, cause, frozenset(members))


def traceback_steps(step: types.TracebackType | None) -> Iterator[types.TracebackType]:
    while step:
        yield step
        step = step.tb_next


def _is_machinery(frame: types.FrameType, test_file: str) -> bool:
    """Returns whether the frame only shows how a test was called, which differs between runners."""
    if frame.f_code.co_name.startswith("pytest_"):
        return True
    module = str(frame.f_globals.get("__name__"))
    return frame.f_code.co_filename != test_file and is_machinery(module)


def _frame(step: types.TracebackType) -> Frame:
    code = step.tb_frame.f_code
    positions = itertools.islice(code.co_positions(), max(step.tb_lasti, 0) // 2, None)
    file = "<generated>" if code.co_filename.startswith("<") else code.co_filename
    if file == "<generated>":  # code made from the input moves as the input shrinks
        return Frame(file, "", 0, ())
    if not file.endswith((".py", ".pyx", ".pxi")):  # so do the lines of a template
        return Frame(os.path.basename(file), "", 0, ())
    return Frame(file, code.co_qualname, step.tb_lineno or 0, next(positions, ())[2:])


def _without_recursion(frames: list[Frame]) -> tuple[Frame, ...]:
    """Cuts out every stretch that leads from a function back to itself."""
    folded: dict[tuple[str, str], Frame] = {}
    for frame in frames:
        while frame[:2] in folded:
            folded.popitem()
        folded[frame[:2]] = frame
    return tuple(folded.values())


def _until_recursion(frames: list[Frame]) -> tuple[Frame, ...]:
    """Returns the frames up to the first function that recurs. Where the stack ends is chance."""
    functions = [frame[:2] for frame in frames]
    for position, function in enumerate(functions):
        if function in functions[position + 1 :]:
            return (*frames[:position], Frame(*function, 0, ()))
    return tuple(frames)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _leaves(member) if isinstance(member, BaseExceptionGroup) else (member,)


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def wording(error: BaseException, last: types.TracebackType | None) -> tuple[frozenset[str], ...]:
    """Returns the words of the message's first line, and those of its other lines."""
    message = message_of(error)[:_LONGEST]
    if isinstance(error, AssertionError):  # the rest is an explanation or a diff
        own, *explanations = _EXPLANATION.split(message)
        operands = _MISSING_OPERAND.findall("".join(explanations).partition("\n")[0])
        message = " ".join([*operands, own.strip().partition("\n")[0]])
    names = {"NoneType", *(_constants(last) if last else ())}
    if isinstance(error, TypeError | AttributeError):
        names |= _TYPE_NAMES
    if isinstance(error, AttributeError | NameError | ImportError) and error.name:
        names.add(error.name)
    first, _, rest = message.strip().partition("\n")
    return _words(first, names), _words(rest, names)


def _constants(last: types.TracebackType) -> Iterator[str]:
    """Yields the words that the raising code spells out, which do not come from the input."""
    code = last.tb_frame.f_code
    if has_rewritten_asserts(last.tb_frame.f_globals):  # its other statements may be dropped
        line = linecache.getline(code.co_filename, last.tb_lineno or 0)
        yield from (quoted[1:-1] for quoted in _QUOTED.findall(line) if quoted[1:-1].isidentifier())
        return
    for constant in code.co_consts:
        for text in constant if isinstance(constant, tuple | frozenset) else (constant,):
            if isinstance(text, str) and len(text) > 1 and text.isidentifier():
                yield text


def _words(text: str, names: set[str]) -> frozenset[str]:
    kept = {f"'{quoted[1:-1]}'" for quoted in _QUOTED.findall(text) if quoted[1:-1] in names}
    text = _QUOTED.sub(" ", text)
    kept.update(f"<{word.lower()}>" for word in _MISSING_VALUE.findall(text))
    for _ in range(_DEEPEST_BRACKETS):
        text, count = _BRACKETED.subn(" ", text)
        if not count:
            break
    text = re.split(r"[\[{]", text)[0]  # a value that was cut short
    words = _WORD.findall(_PATH.sub(" ", _MISSING_VALUE.sub(" ", text)))
    plain = (w for w in words if w not in _VALUE_WORDS and not any(map(str.isdigit, w)))
    return frozenset(kept.union(word.lower().removesuffix("s") for word in plain))
