"""What a failing check looked at: a response, a child's output, the fields of an exception.

As an exception's message does, these say which failure it is. Two requests can both get status 400,
for reasons that only their bodies tell apart.
"""

from __future__ import annotations

import itertools
import linecache
import os
import re
import types
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ..paths import is_machinery
from ..steps.protection import is_for_mocking
from ..steps.syntax import OWNERS
from ..values.state import CODE, attributes_of, slots_of
from .signature import traceback_steps

Fields: TypeAlias = Mapping[str, frozenset[str]]  # the words in each
CUT_SHORT = "..."  # among the words of a field that was too large to read
CODE_MARK = "#"  # starts a word that is a status code
# As subprocess, click, the web frameworks and the standard exceptions name their codes.
_STATUS = re.compile(r"_?(?:(?:exit|return|status)_?code|status(?:_int)?|code|ret|errno)")
_TOKEN = re.compile(r"[\w+/\\-]+")  # whole, so that no part of a path or an id is taken for a word
_WORD = re.compile(r"[A-Za-z][a-z]{2,}(?:[_-][a-z]+)*|[A-Z]{3,12}")
_MOST_PARTS, _MOST_CHARACTERS, _DEEPEST = 2_000, 50_000, 4
_CONTAINERS = (list, tuple, set, frozenset, dict)
_NO_RESULTS = (*CODE, type(os.environ))
_FEW = 5  # elements; all longer sequences count as alike
INDEXED = "indexed"
_DATA, _STDERR = "data", "standard error"


def looked_at(
    error: BaseException, last: types.TracebackType | None, stderr: bytes | None
) -> Fields:
    """Returns the words in each field that the error, or the failing check, has in hand.

    `last` is where the test's own code was. `stderr` is from child processes and native code.
    """
    texts = defaultdict[str, list[Any]](list)
    for thing in (error, *(_named_at(last) if last and isinstance(error, AssertionError) else ())):
        for name, value in _fields(thing, with_inner=thing is error):
            texts[name].append(value)
    if stderr is not None:
        texts[_STDERR].append(stderr)
    fields = {name: _words(name, values) for name, values in texts.items()}
    return fields | ({INDEXED: _lengths(error)} if type(error) is IndexError else {})


def _lengths(error: BaseException) -> frozenset[str]:
    """Returns the lengths of the indexed sequences, where less input would imitate the error.

    An empty one has no right index at all. One that is read from its end needs earlier elements.
    """
    found: set[str] = set()
    for step in list(traceback_steps(error.__traceback__))[-1:]:
        code, variables = step.tb_frame.f_code, step.tb_frame.f_locals
        line, _, start, end = next(itertools.islice(code.co_positions(), step.tb_lasti // 2, None))
        source = linecache.getline(code.co_filename, line or 0).encode()[start:end]
        for name, minus in re.findall(r"(?<![\w.])(\w+)\[(-?)", source.decode(errors="replace")):
            if type(value := variables.get(name)) in (list, tuple) and (minus or not value):
                found.add(f"<{name} holds {min(len(value), _FEW)}>")  # type: ignore[arg-type]
    return frozenset(found)


def _named_at(step: types.TracebackType) -> Iterator[object]:
    """Yields the values that the line names, and the parts that a rewritten assert has kept."""
    code, variables = step.tb_frame.f_code, step.tb_frame.f_locals
    first, last, *_ = next(itertools.islice(code.co_positions(), step.tb_lasti // 2, None))
    lines = linecache.getlines(code.co_filename)[(first or 1) - 1 : last or 0]
    names = set(re.findall(r"\w+", "".join(lines)))
    for name, value in variables.items():
        if name in OWNERS:
            yield from (each for key, each in attributes_of(value).items() if key in names)
        elif name in names or name.startswith("@py_assert"):
            yield value


def _fields(thing: Any, *, with_inner: bool) -> Iterator[tuple[str, object]]:
    kind = type(thing)
    if kind in _CONTAINERS:
        yield _DATA, thing
        for key, value in itertools.islice(thing.items() if kind is dict else (), _MOST_PARTS):
            if type(key) is str and _STATUS.fullmatch(key):
                yield f"{_DATA}.{key}", value
    elif not issubclass(kind, _NO_RESULTS) and not _is_of_the_run(str(kind.__module__)):
        for key, value in _attributes(thing):
            yield f"{kind.__name__}.{key}", value
            if with_inner and type(value) not in _CONTAINERS:
                yield from _fields(value, with_inner=False)


def _is_of_the_run(module: str) -> bool:
    return is_machinery(module) or is_for_mocking(module)


def _attributes(thing: object) -> Iterator[tuple[str, object]]:
    """Yields the attributes, with slots and the fields of a named tuple or a standard exception."""
    yield from ((key, v) for key, v in attributes_of(thing).items() if not key.startswith("__"))
    if isinstance(thing, BaseException) and type(thing).__module__ == "builtins":
        yield from ((key, getattr(thing, key)) for key in ("errno", "code") if hasattr(thing, key))
    elif issubclass(type(thing), tuple):
        yield from zip(getattr(type(thing), "_fields", ()), tuple.__iter__(thing), strict=False)  # type: ignore[arg-type]
    else:
        yield from slots_of(thing).items()


def _words(name: str, values: list[Any]) -> frozenset[str]:
    if _STATUS.fullmatch(name.rpartition(".")[2]):
        codes = [int.__int__(each) for each in values if issubclass(type(each), int)]
        if codes:
            return frozenset(f"{CODE_MARK}{code}" for code in codes)
    parts = list(itertools.islice(_parts(values, 0), _MOST_PARTS))
    texts = [p if type(p) is str else p.decode("latin-1") for p in parts if type(p) in (str, bytes)]
    if name == _DATA:  # in a plain value, only a sentence is likely to be a message
        texts = [text for text in texts if " " in text.strip()]
    if len(text := "\n".join(texts)) > _MOST_CHARACTERS or len(parts) == _MOST_PARTS:
        return frozenset([CUT_SHORT])
    words = filter(_WORD.fullmatch, set(_TOKEN.findall(text.replace("\\n", " "))))
    return frozenset(word.lower().removesuffix("s") for word in words)


def _parts(value: Any, depth: int) -> Iterator[Any]:
    yield value
    kind = next((each for each in _CONTAINERS if issubclass(type(value), each)), None)
    if kind and depth < _DEEPEST:
        for part in dict.values(value) if kind is dict else kind.__iter__(value):
            yield from _parts(part, depth + 1)
