"""With no reference: a healthy twin of the failing test, which runs the code behind the failure.

A failing run says nothing of what that code needs. The twin differs from the test in one value, and
passes. Each further edit is made to both, and counts only if the twin still passes.
"""

from __future__ import annotations

import itertools
import linecache
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..inputs.candidate import Candidate
from ..paths import project_modules
from ..search.gate import Focus
from ..search.view import Imagined
from ..values.inputs import edited
from ..values.passes.deletion import delete_elements
from ..values.repairs import Repair, Way, repairs_for
from ..values.text.fields import is_document
from ..values.text.formats import as_text
from ..values.tree import Node, nodes
from .constraints import Target
from .expectation import halves
from .values import Values

_MOST_SUSPECTS = {Way.FIELD: 10, Way.REMOVAL: 4, Way.ELEMENT: 2}
_LIKELIEST = 2  # suspects, which get every donor, and a try on the uncut values
_MOST_TRACED = 3  # of the twins that did not pass


@dataclass(frozen=True)
class Twin:
    gate: Focus[Candidate]
    values_of: Callable[[Candidate], Values]
    repair: Repair
    other: Repair | None = None  # with another donor, for which no edit is chosen
    shows_fields: bool = True  # it needs the same fields as the value that fails

    @property
    def is_gone(self) -> bool:
        """Whether the value that it repairs has moved to a boundary."""
        return self.of(self.gate.best) is None

    @property
    def support(self) -> int:
        """How many siblings of the value that fails are known to be healthy."""
        return self.repair.support + (self.other.support if self.other else 0)

    def of(self, candidate: Candidate) -> Candidate | None:
        values = self.values_of(candidate)
        return values.put(tree) if (tree := self.repair.applied(values.tree)) else None

    def passes(self, candidate: Candidate) -> bool:
        return (twin := self.of(candidate)) is not None and self.gate.passes(twin)

    def fits_others(self, candidate: Candidate) -> bool:
        """Returns False if what is left fits just one donor, and so may not fit our value."""
        return not self.other or Twin(self.gate, self.values_of, self.other).passes(candidate)

    def is_imitated(self, candidate: Candidate) -> bool:
        """Returns whether healthy values fail alike once they are cut short, as ours may be."""
        values = self.values_of(self.of(candidate) or candidate)
        parts = ((n, half) for n, tree in enumerate(values.tree.children) for half in halves(tree))
        trees = filter(None, (edited(values.tree, {(n,): half}) for n, half in parts))
        return any(self.gate.reproduces(values.put(tree)) for tree in itertools.islice(trees, 4))

    def guiding(self, work: Callable[[], object]) -> bool:
        """Takes only the edits that the twin survives. Returns False if it takes them back."""
        if self.is_gone:
            work()
            return True
        with self.gate.admitting(self.passes):
            return self.gate.tentatively(work, self.fits_others)


def find_twin(
    target: Target, values_of: Callable[[Candidate], Values], whole: Candidate, start: Candidate
) -> tuple[Twin | None, Candidate]:
    """Returns a twin if there is one, and the smallest of three candidates that can be trusted.

    They are the `start`, what is left of it with its elements `whole`, and the best one.
    """
    gate, tried = target.gate, Counter[Way]()
    trees = (values_of(each).tree for each in (whole, gate.best, start))
    in_vain: list[Twin] = []
    for repairs in repairs_for(*trees):
        tried[way := repairs[0].way] += 1
        is_likely = tried[way] <= _LIKELIEST
        if tried[way] > _MOST_SUSPECTS[way]:
            continue
        twins = [Twin(gate, values_of, repair) for repair in repairs]
        for number, twin in enumerate(twins if is_likely else twins[:1]):
            is_a_guess = number or not is_likely or way is not Way.FIELD
            for base in _bases(target, twin, whole, start, is_a_guess=bool(is_a_guess)):
                if twin.passes(base) and _gets_there(target, twin, base):
                    if way is Way.REMOVAL and twin.repair.is_in_a_text and twin.is_imitated(base):
                        return None, start
                    others = (each for each in twins[number + 1 :] if each.repair.support)
                    others = (each for each in others if not twin.repair.keeps_its_meaning)
                    healthy = (e.repair for e in itertools.islice(others, 2) if e.passes(base))
                    is_named = _may_pick_a_branch(target, twin.repair, base)
                    is_alike = way is not Way.ELEMENT and not is_named
                    twin = Twin(gate, values_of, twin.repair, next(healthy, None), is_alike)
                    is_done = base is whole and is_alike and twin.passes(gate.best)
                    return twin, gate.best if is_done and twin.fits_others(gate.best) else base
            in_vain += [twin] * bool(twin.repair.support)
    if whole is start or not target.failing.path:
        return None, whole
    samples = [each.of(whole) for each in in_vain[:_MOST_TRACED]]
    samples.append(_another_record(values_of(start), values_of(whole)))
    return None, start if any(_fails_later(target, e, whole) for e in samples if e) else whole


def _another_record(start: Values, left: Values) -> Candidate | None:
    """Returns the values cut down to a record of a text from which the failure needs nothing."""

    def lines_in(tree: Node) -> list[str]:
        texts = (c for node in nodes(tree) for c in node.children if isinstance(c, str | bytes))
        return [line for text in texts if is_document(text) for line in as_text(text).splitlines()]

    counts = Counter(lines_in(start.tree) + lines_in(left.tree))
    if not (gone := [line for line in lines_in(start.tree) if counts[line] == 1]):
        return None
    search = Imagined(start.tree, lambda tree: gone[len(gone) // 2] in lines_in(tree))
    delete_elements(search, sparing=True)
    return start.put(search.best)


def _may_pick_a_branch(target: Target, repair: Repair, failing: Candidate) -> bool:
    """Returns whether code that the failure kept from running names the value.

    That code may need more for this value than it does for any twin.
    """
    word = repair.old.strip("\"'") if isinstance(repair.old, str) else ""
    if repair.way is not Way.FIELD or not word.isidentifier():
        return False
    naming = {
        (file, number)
        for file in {*map(str, project_modules())} - target.code.facts.files
        for number, line in enumerate(linecache.getlines(file), start=1)
        if f'"{word}"' in line or f"'{word}'" in line
    }
    return bool(naming) and not naming.issubset(target.reruns.lines_under_test(failing))


def _fails_later(target: Target, healthy: Candidate, failing: Candidate) -> bool:
    """Returns whether healthy values get past the failing line, and fail in the code behind it."""
    gate, lines_of = target.gate, target.reruns.lines_under_test
    if gate.passes(healthy) or gate.reproduces(healthy):
        return False
    lines = set(lines_of(healthy))
    return target.failing.path[-1] in lines and not lines.issubset(lines_of(failing))


def _gets_there(target: Target, twin: Twin, base: Candidate) -> bool:
    """A twin that takes another branch says nothing of the code behind the failing line."""
    if not (path := target.failing.path) or not (repaired := twin.of(base)):
        return True
    lines_of = target.reruns.lines_under_test
    return path[-1] in lines_of(repaired) or path[-1] not in lines_of(base)


def _bases(
    target: Target, twin: Twin, whole: Candidate, start: Candidate, *, is_a_guess: bool
) -> Iterator[Candidate]:
    """A twin that gets past the failure, and then fails, may miss an element that has gone.

    A sibling's key is no repair beside that sibling, since one record would only hide the other.
    """
    yield whole
    if (repaired := twin.of(whole)) and whole is not start and not twin.repair.is_a_key:
        is_alike = target.gate.reproduces(repaired)
        if not (is_a_guess if is_alike else target.reruns.differs_only_in_its_message(repaired)):
            yield start
