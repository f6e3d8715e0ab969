"""Deleting an element that later ones refer to, which then refer to what it was made from.

So a rename, a copy, a parent row or a folder in the middle of a path can go.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ...search.ddmin import sweep
from ...search.view import Search, attempt
from ..tree import Atom, Tree, identity
from .fields import Fields, fields_of, with_fields

_LONGEST = 300  # elements


class _Renaming(NamedTuple):
    old: Atom
    new: Atom
    separator: str = ""  # after the name, in the paths that start with it

    def of(self, value: Atom) -> Atom:
        if identity(value) == identity(self.old):
            return self.new
        old, new = (f"{name!s}{self.separator}" for name in (self.old, self.new))
        if self.separator and isinstance(value, str) and value.startswith(old):
            return (new if self.new else "") + value.removeprefix(old)
        return value


def delete_and_rename(search: Search[Sequence[Tree]]) -> None:
    elements = search.best
    if not 1 < len(elements) <= _LONGEST:
        return
    records = list(map(fields_of, elements))
    renamings = dict(_renamings(records))

    def assemble(kept: list[int]) -> list[Tree]:
        made, in_force = [], list[_Renaming]()
        for position, element in enumerate(elements):
            if position not in renamings or position in kept:
                made.append(_renamed(element, records[position], in_force))
            else:
                old, new, separator = renamings[position]
                in_force.append(_Renaming(_after(in_force, old), _after(in_force, new), separator))
        return made

    sweep(search, list(renamings), assemble)
    _shorten_folders(search)


def _shorten_folders(search: Search[Sequence[Tree]]) -> None:
    """Shortens names that start other texts. Only equal texts change together by themselves."""
    for _, (old, _, separator) in _renamings(list(map(fields_of, search.best))):
        if separator and isinstance(old, str):
            above, mark, name = old.rpartition(separator)
            shorter = [_Renaming(old, above + mark + name[:1], separator)]
            attempt(search, [_renamed(each, fields_of(each), shorter) for each in search.best])


def _renamings(records: list[Fields]) -> Iterator[tuple[int, _Renaming]]:
    """Yields a renaming for each element that brings in a name which later ones use."""
    labels: defaultdict[object, set[Hashable]] = defaultdict(set)
    for record in records:
        for label, value in record.items():
            labels[identity(value)].add(label)
    texts = [value for value in labels if isinstance(value, str)]
    seen: set[object] = {None}
    for position, record in enumerate(records):
        new = [v for v in record.values() if type(v) in (str, int) and v not in seen and v != ""]
        for name in new:
            others = ((label, value) for label, value in record.items() if value != name)
            sources = [v for label, v in others if label in labels[name] and identity(v) in seen]
            if isinstance(name, str) and (separator := _separator(name, texts)):
                yield position, _Renaming(name, name.rpartition(separator)[0], separator)
                break
            if sources:
                yield position, _Renaming(name, sources[0])
                break
        seen.update(map(identity, record.values()))


def _separator(name: str, texts: list[str]) -> str:
    following = (text[len(name) : len(name) + 1] for text in texts if text.startswith(name))
    return next((mark for mark in following if mark and not mark.isalnum()), "")


def _after(renamings: list[_Renaming], value: Atom) -> Atom:
    for renaming in renamings:
        value = renaming.of(value)
    return value


def _renamed(element: Tree, record: Fields, renamings: list[_Renaming]) -> Tree:
    new = {label: _after(renamings, value) for label, value in record.items()}
    changes = {label: value for label, value in new.items() if value is not record[label]}
    return with_fields(element, changes) if changes else element
