"""The seeds and clocks that make a test repeatable.

Without one, a variant runs on real time or chance, and shrinks to values that fail only just now.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .script import Script
from .syntax import dotted, header

_SEEDING_CALL = re.compile(
    r"(?:random|faker|rng|rnd)\.(?:seed|set_?state)$|^seed$|seed_(?:all|everything|instance)$"
    r"|(?:manual|set|random)_seed$|(?:set|use)_(?:clock|timer)$|time_machine\.travel",
    re.IGNORECASE,
)
_SOURCE = re.compile(
    r"(?:^|_)(?:clock|timer|rng|rnd|random|random_state|seed|entropy)$"
    r"|(?:clock|time|now)_(?:fn|func|source|provider)",
    re.IGNORECASE,
)


def steadies(keyword: ast.keyword) -> bool:
    """As in `Cache(timer=clock)` or `Token(now=0)`."""
    names = (keyword.arg or "", dotted(keyword.value).replace(".", "_"))
    return keyword.arg in ("now", "today") or any(map(_SOURCE.search, names))


def steadying(script: Script) -> Iterator[int]:
    """As in `random.seed(1)` or `cache.timer = clock`."""
    for number, statement in enumerate(script.statements):
        calls = (dotted(node) for node in header(statement) if isinstance(node, ast.Call))
        stored = (t.attr for t in getattr(statement, "targets", ()) if isinstance(t, ast.Attribute))
        if any(map(_SEEDING_CALL.search, calls)) or any(map(_SOURCE.search, stored)):
            yield number
