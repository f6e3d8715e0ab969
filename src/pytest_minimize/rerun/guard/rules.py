"""All that a guard has to know, in a form that a child process can read."""

from __future__ import annotations

from pickle import dumps, loads
from typing import NamedTuple

from . import disk
from .footprint import Footprint
from .journal import Changes, Journal


class Rules(NamedTuple):
    journal: Journal
    name: str  # of its changes in the journal
    scratch: tuple[str, ...]  # folders that are nobody else's; the first is its temporary root
    allowed: Footprint | None = None  # None allows anything
    # What is added to a file is taken out again only inside these folders; None means everywhere.
    appends_in: tuple[str, ...] | None = None
    own_ports: frozenset[object] = frozenset()

    @property
    def changes(self) -> Changes:
        return Changes(self.journal, self.name)

    def is_scratch(self, path: str) -> bool:
        return any(disk.is_inside(path, folder) for folder in self.scratch)

    def undoes_append(self, path: str) -> bool:
        folders = self.appends_in
        return folders is None or any(disk.is_inside(path, folder) for folder in folders)


def write_rules(rules: Rules) -> None:
    disk.make_folder(folder := rules.changes.folder)
    disk.write(disk.paths.join(folder, "rules"), dumps(rules, 5))


def read_rules(folder: str) -> Rules:
    rules: Rules = loads(disk.read(disk.paths.join(folder, "rules")))
    return rules
