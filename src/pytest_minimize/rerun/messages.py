"""Reducing an exception's message to the words that are not values."""

from __future__ import annotations

import builtins
import linecache
import re
import types
from collections.abc import Iterator

from ..internals import has_rewritten_asserts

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


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def wording(error: BaseException, last: types.TracebackType | None) -> tuple[frozenset[str], ...]:
    """The words of the first line, and those of the other lines."""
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
    """A quoted word that the raising code spells out is part of the error, not of the input."""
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
