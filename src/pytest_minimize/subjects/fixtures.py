"""The values that the project's own fixtures return or yield, as inputs."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pytest

from .. import internals
from ..shapes.inputs import names, resolved, subset
from ..shapes.passes.emptying import emptied
from ..shapes.rebuild import Builder
from ..shapes.shape import Splitter
from ..shapes.tree import Node, identity
from .aliases import is_held_elsewhere
from .candidate import Candidate, Source
from .held import Held
from .intake import Intake, drop_unfaithful, take_in
from .scopes import LiveFixtures
from .sources import file_of, is_own
from .supply import Supply

# Data made from a seed or a count is shrunk itself, in place of what it was made from.
_LONGEST_SEED = 40
_GROWTH_FROM_SEED = 10


def project_fixtures(item: pytest.Item) -> dict[str, pytest.FixtureDef[Any]]:
    """The test's fixtures that no installed plugin defines."""
    innermost = {name: chain[-1] for name, chain in internals.fixture_definitions(item).items()}
    return {name: f for name, f in innermost.items() if is_own(f, item)}


def may_differ_between_runners(fixture: pytest.FixtureDef[Any]) -> bool:
    """It may hand out the address of something that it, or another fixture, has started."""
    function = inspect.unwrap(fixture.func)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return yields or bool(fixture.argnames)


class FixtureValues:
    def __init__(self, item: pytest.Item, splitters: Sequence[Splitter]) -> None:
        self.definitions = project_fixtures(item)
        self.found: dict[str, Intake] = {}
        self._item = item
        self._splitters = splitters
        self._supplies: dict[str, Supply] = {}
        self._held = Held()
        self._current: dict[str, Any] = {}

    def survey(self, name: str, value: Any, keep: Collection[str]) -> None:
        """Take a fixture's value apart, before anything can change it."""
        fixture = self.definitions[name]
        shared = is_held_elsewhere(
            value, {self._item.path, *map(file_of, self.definitions.values())}
        )
        supply = self._supply(name, value)
        intake = take_in(supply, keep)
        if names(intake.inputs):
            tree = resolved(intake.inputs, name)
            is_address = not isinstance(tree, Node) and len(repr(tree)) < 5 * _LONGEST_SEED
            if identity(emptied(tree)) == identity(tree) and not getattr(tree, "children", ()):
                return
            if is_address and may_differ_between_runners(fixture):
                return
            if shared:
                intake.leave(name, "other code holds the same object")
            drop_unfaithful(intake, supply)
            if fixture.scope != "function":
                supply.lend_everything()
        elif name not in keep and intake.left_whole[name].startswith(("a ", "is ")):
            return  # connections and mocks are not worth a line in the summary
        self.found[name] = intake

    def replace(self, name: str, value: Any, candidate: Candidate) -> Any:
        """The candidate's value for a fixture that has just been set up."""
        self._supply(name, value)
        self._held.forget(name)
        return self._set(name, candidate)

    def renew_live(self, candidate: Candidate, live: LiveFixtures) -> None:
        """Give fixtures that are still set up their new values, without running them again."""
        for name in candidate.named(Source.FIXTURE):
            if internals.is_set_up(self.definitions[name]) and name not in candidate.plan.dropped:
                self._supplies[name].begin_rerun()
                before = self._current.get(name)
                if self._set(name, candidate) is not before:
                    live.drop_users_of([name])

    def preview(self, name: str, candidate: Candidate) -> Any:
        """The candidate's value, made without the fixture. Raises Missing if that takes it."""
        supply = self._supplies.setdefault(name, Supply({}, (), reused=False))
        return Builder(candidate.inputs, supply).make(name)

    def discard_copies(self) -> None:
        for supply in self._supplies.values():
            supply.discard_copies()

    def _supply(self, name: str, value: Any) -> Supply:
        reused = self.definitions[name].scope != "function"
        supply = Supply({name: value}, self._splitters, reused=reused)
        if earlier := self._supplies.get(name):  # spares taking the whole value apart again
            supply.classes = {k: kind for k, kind in earlier.classes.items() if "<locals>" not in k}
            earlier.discard_copies()
        self._supplies[name] = supply
        return supply

    def _set(self, name: str, candidate: Candidate) -> Any:
        fixture, make = self.definitions[name], Builder(candidate.inputs, self._supplies[name]).make
        if fixture.scope == "function":
            value = make(name)
        else:
            value = self._held.get(name, subset(candidate.inputs, [name]), make)
            self._current[name] = value
        internals.set_fixture_value(fixture, value)
        return value

    def independent(self, parameters: Node) -> tuple[list[str], list[str]]:
        """The parameters and fixtures that can vary without contradicting one another.

        A value that is made from another input follows that input, and is not varied itself.
        """
        requests = {
            name: {wanted for fixture in chain for wanted in fixture.argnames if wanted != name}
            for name, chain in internals.fixture_definitions(self._item).items()
        }
        requested = {wanted for own in requests.values() for wanted in own}
        roots = {*internals.test_arguments(self._item), *(requests.keys() - requested)}
        chosen = {name: resolved(parameters, name) for name in names(parameters)}
        fixtures: list[str] = []
        for name, intake in self.found.items():  # in the order of their set-up
            if not names(intake.inputs):
                continue
            seeds = {s: chosen[s] for s in _closure([name], requests) if s in chosen}
            seed_size = sum(len(repr(seed)) for seed in seeds.values())
            if seeds and (
                any(isinstance(seed, Node) for seed in seeds.values())
                or seed_size > _LONGEST_SEED
                or intake.inputs.size < _GROWTH_FROM_SEED * (seed_size + _LONGEST_SEED)
                or (seeds.keys() - {name}) & _closure(roots, {**requests, name: set()})
            ):
                continue
            chosen = {other: tree for other, tree in chosen.items() if other not in seeds}
            chosen[name] = resolved(intake.inputs, name)
            fixtures.append(name)
        fixtures = [name for name in fixtures if name in chosen]
        return [name for name in chosen if name not in fixtures], fixtures


def _closure(start: Iterable[str], requests: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(), list(start)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending.extend(requests.get(name, ()))
    return found
