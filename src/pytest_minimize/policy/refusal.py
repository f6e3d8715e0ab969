"""A value that the error quotes, and that nonsense could stand in for, stays as it is.

`float("1,200.50")` raises, and so does `float("")`. Only the first passes once the bug is fixed.
"""

from __future__ import annotations

import functools
import itertools
import re

from ..inputs.candidate import Candidate
from ..observe.signature import quoted_in
from ..values.inputs import edited
from ..values.passes.atoms import subtrees
from ..values.tree import Node
from .constraints import Condition, Target
from .values import Values

_LONGEST = 80  # characters; a longer text is a document, of which a part may be enough
_MOST_TRIED = 4
_NONSENSE = "zq"


def quotes_what_was_refused(target: Target, values: Values) -> Condition:
    """Where several values were refused, one is enough."""
    short = (text for text in quoted_in(target.failing.message) if 0 < len(text) <= _LONGEST)
    quoted = list(itertools.islice(short, _MOST_TRIED))

    @functools.cache
    def is_refused(text: str) -> bool:
        tree = _with_nonsense(values.tree, text)
        if tree is None or not target.gate.reproduces(probe := values.put(tree)):
            return False
        return any(each.startswith(_NONSENSE) for each in quoted_in(target.reruns.message(probe)))

    def holds(candidate: Candidate) -> bool:
        now = quoted_in(target.reruns.message(candidate))
        has_lost_one = any(is_refused(text) for text in quoted if text not in now)
        return not has_lost_one or any(is_refused(text) for text in quoted if text in now)

    return holds


def _with_nonsense(values: Node, text: str) -> Node | None:
    """Each place gets a word of its own, so an error about a repeated value ends."""
    pattern, numbers = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)"), itertools.count()
    edits = {
        place: pattern.sub(lambda _: f"{_NONSENSE}{next(numbers)}", part)
        for place, part in subtrees(values)
        if type(part) is str and pattern.search(part)
    }
    return edited(values, edits) if edits else None
