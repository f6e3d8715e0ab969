"""The values that the project's own fixtures return or yield, as inputs."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..remarks import Phrase
from ..steps.code import Fixture, TestCode
from ..steps.effects import THIRD_PARTY
from ..steps.literals import is_plain
from ..steps.plan import Site
from ..values.builder import Builder
from ..values.inputs import entries, names, resolved, subset
from ..values.intake import Intake, drop_unfaithful, take_in
from ..values.kinds.instances import has_loose_state
from ..values.kinds.opaque import is_unspelled
from ..values.originals import Held, KeptOriginals, Missing, require
from ..values.passes.deletion import emptied
from ..values.tree import ATOM_TYPES, Node, Tree, identity, nodes
from .candidate import Candidate, Source, Survey
from .index import file_of, is_own
from .source import Context, InputSource

# Data made from a seed or a count is shrunk itself, in place of what it was made from.
_LONGEST_SEED = 40
_GROWTH_FROM_SEED = 10
_CALLBACKS = (types.MethodType, types.BuiltinMethodType, functools.partial)
_SCAFFOLDING = (tuple, types.FrameType, types.GeneratorType, types.AsyncGeneratorType)
_SMALLEST_OBJECTS = 200  # characters; a smaller object is set-up, and no data
_MOST_PARTS = 20  # each one slows the scan of the heap


def project_fixtures(item: pytest.Item) -> dict[str, pytest.FixtureDef[Any]]:
    """Returns the test's fixtures that no installed plugin defines."""
    innermost = {name: chain[-1] for name, chain in internals.fixture_definitions(item).items()}
    return {name: f for name, f in innermost.items() if is_own(f, item)}


def _asked_of_plugins(
    item: pytest.Item, own: Mapping[str, pytest.FixtureDef[Any]]
) -> dict[str, pytest.FixtureDef[Any]]:
    """Returns those plugin fixtures that no other uses. One may be data, as `shared_datadir` is."""
    every = {name: chain[-1] for name, chain in internals.fixture_definitions(item).items()}
    foreign = {name: f for name, f in every.items() if name not in own and f.scope == "function"}
    shared = {wanted for fixture in foreign.values() for wanted in fixture.argnames}
    return {
        name: fixture
        for name, fixture in foreign.items()
        if name not in shared and internals.PACKAGE not in file_of(fixture).parts
    }


def may_differ_between_runners(fixture: pytest.FixtureDef[Any]) -> bool:
    """Returns whether it may hand out the address of something that a fixture has started."""
    function = inspect.unwrap(fixture.func)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return yields or bool(fixture.argnames)


class FixtureValues(InputSource):
    source = Source.FIXTURE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._item = context.item
        self._definitions = project_fixtures(context.item)
        self._foreign = _asked_of_plugins(context.item, self._definitions)
        self._definitions |= self._foreign
        self._found: dict[str, Intake] = {}
        self._originals: dict[str, KeptOriginals] = {}
        self._held = Held()
        self._idle: set[pytest.FixtureDef[Any]] = set()  # only where the survey has run
        self._current: dict[str, Any] = {}

    def names(self) -> Collection[str]:
        return getattr(self._item, "fixturenames", ())

    def before_survey(self, survey: Survey) -> None:
        self._found.clear()
        self._idle.clear()

    def begin_rerun(self, candidate: Candidate) -> None:
        require(candidate.named(self.source), self._definitions, self.source)

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        for name in candidate.named(self.source):
            values.pop(name, None)  # the parameter of that name is only what it is made from
            originals = self._originals.setdefault(name, KeptOriginals({}, (), reused=False))
            with contextlib.suppress(Missing):  # it takes the fixture's own value
                values[name] = Builder(candidate.inputs, originals).make(name)

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        """Fixtures that are still set up get their new values without running again."""
        for name in candidate.named(self.source):
            if internals.is_set_up(self._definitions[name]) and name not in candidate.plan.dropped:
                self._originals[name].begin_rerun()
                before = self._current.get(name)
                if self._set(name, candidate) is not before:
                    self.context.live.drop_users_of([name])
        yield

    def survey_fixture(self, fixture: pytest.FixtureDef[Any], value: object) -> None:
        """Take a fixture's value apart, before anything can change it."""
        name, keep = fixture.argname, self.context.settings.keep
        is_folder = issubclass(type(value), Path) and Path(str(value)).is_dir()
        if self._definitions.get(name) is not fixture or (name in self._foreign and not is_folder):
            return
        test_files = {self._item.path, *map(file_of, self._definitions.values())}
        shared = is_held_elsewhere(value, test_files)
        originals = self._new_originals(name, value)
        intake = take_in(originals, keep)
        if names(intake.inputs):
            tree = resolved(intake.inputs, name)
            is_address = not isinstance(tree, Node) and len(repr(tree)) < 5 * _LONGEST_SEED
            if identity(emptied(tree)) == identity(tree) and not getattr(tree, "children", ()):
                return
            if is_address and may_differ_between_runners(fixture):
                return
            if shared:
                intake.leave(name, Phrase.IS_SHARED())
            drop_unfaithful(intake, originals)
            if fixture.scope != "function":
                originals.copy_everything()
        elif intake.holds_no_data(name):
            return  # connections and mocks are not worth a line in the summary
        self._found[name] = intake

    def vary_fixture(
        self, fixture: pytest.FixtureDef[Any], value: object, candidate: Candidate
    ) -> None:
        name = fixture.argname
        if self._definitions.get(name) is fixture and candidate.sources.get(name) is self.source:
            self._new_originals(name, value)
            self._held.forget(name)
            self._set(name, candidate)

    def replaces(self, fixture: pytest.FixtureDef[Any], candidate: Candidate) -> bool:
        """Returns whether the fixture need not run, since it only makes what the candidate has."""
        return fixture in self._idle and candidate.sources.get(fixture.argname) is self.source

    def after_survey(self, survey: Survey) -> None:
        code = TestCode(survey.facts, (), (), guarded=not self.context.settings.unguarded)
        protective = code.protective_fixtures
        for fixture in survey.facts.fixtures:
            if fixture.name in self._found and self._is_known_by_its_steps(fixture, code):
                del self._found[fixture.name]
        varied, fixtures = self._independent(survey.original.inputs)
        survey.original = survey.original.only(varied)
        for name in fixtures:
            survey.add(inputs := self._found[name].inputs, self.source)
            if self._definitions[name].scope == "function":
                survey.own.add(name)
            survey.portable &= not may_differ_between_runners(self._definitions[name])
            if name not in protective and self._only_makes_data(name, entries(inputs)[name]):
                survey.facts.data.add(name)
        data = (each for each in survey.facts.fixtures if each.name in survey.facts.data)
        self._idle = {self._definitions[f.name] for f in data if self._does_nothing_else(f, code)}
        for intake in self._found.values():
            survey.left_whole = intake.left_whole | survey.left_whole
            survey.sizes |= intake.sizes

    def discard_copies(self) -> None:
        for originals in self._originals.values():
            originals.discard_copies()

    def _new_originals(self, name: str, value: Any) -> KeptOriginals:
        reused = self._definitions[name].scope != "function"
        originals = KeptOriginals({name: value}, self.context.splitters, reused=reused)
        if earlier := self._originals.get(name):  # spares taking the whole value apart again
            originals.classes = {k: c for k, c in earlier.classes.items() if "<locals>" not in k}
            earlier.discard_copies()
        self._originals[name] = originals
        return originals

    def _set(self, name: str, candidate: Candidate) -> Any:
        fixture = self._definitions[name]
        make = Builder(candidate.inputs, self._originals[name]).make
        if fixture.scope == "function":
            value = make(name)
        else:
            value = self._held.get(name, subset(candidate.inputs, [name]), make)
            self._current[name] = value
        internals.set_fixture_value(fixture, value)
        return value

    def _is_known_by_its_steps(self, fixture: Fixture, code: TestCode) -> bool:
        """Returns whether it stores its result, or makes objects that say less than its steps."""
        intake, function = self._found[fixture.name], code.functions.get(fixture.function or "")
        if function is None or not names(intake.inputs):
            return False
        sites = [Site(function.key, number) for number in range(len(function.statements))]
        ran = [code.effects(s) for s in sites if code.hits(s) and s not in code.closing]
        parts = list(nodes(intake.inputs))
        is_path = any(node.kind in ("file", "folder") for node in parts)
        others = {name for name in fixture.requests if name not in self._found}
        if not is_path and any(each.may_change_others or each.objects & others for each in ran):
            return fixture.name not in code.protective_fixtures
        has_unspelled = any(map(is_unspelled, parts))
        if has_unspelled and any(e.talks_to_others or THIRD_PARTY in e.native for e in ran):
            return True
        objects = [node for node in parts if "instance" in node.details]
        if not objects:
            # The file that it has parsed says the same more plainly than a library's objects do.
            reads_a_file = any(not each.native.isdisjoint(("io", "_io")) for each in ran)
            fields = (name for node in parts for name in node.details.get("fields", ()))
            return reads_a_file and any(name[:1] == "." for name in fields)
        is_built_up = any(each.objects and each.enters_project for each in ran)
        is_small = intake.inputs.size < _SMALLEST_OBJECTS
        if any(map(has_loose_state, objects)) and is_built_up:
            return True
        is_one = resolved(intake.inputs, fixture.name) == objects[0]
        return is_one and (is_small or has_unspelled)

    def _does_nothing_else(self, fixture: Fixture, code: TestCode) -> bool:
        """Returns whether the survey saw it only make a value, which can be built without it."""
        definition = self._definitions[fixture.name]
        function = code.functions.get(fixture.function or "")
        if not function or definition.scope != "function" or may_differ_between_runners(definition):
            return False
        sites = [Site(function.key, number) for number in range(len(function.statements))]
        ran = [code.effects(site) for site in sites if code.hits(site)]
        has_effects = any(e.globals or e.protects or e.leaves_python or e.is_unwatched for e in ran)
        parts = nodes(self._found[fixture.name].inputs)
        needs_it = any(n.origin or "<locals>" in n.details.get("class", "") for n in parts)
        return not (has_effects or needs_it)

    def _only_makes_data(self, name: str, tree: Tree) -> bool:
        """Returns False if its steps may matter for their effects, and can go without harm."""
        requests = set(self._definitions[name].argnames)
        return not is_plain(tree) or requests <= {"request", *self._found}

    def _independent(self, parameters: Node) -> tuple[list[str], list[str]]:
        """Returns the parameters and fixtures that can vary without contradicting one another.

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
        for name, intake in self._found.items():  # in the order of their set-up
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


def is_held_elsewhere(value: Any, test_files: Collection[Path]) -> bool:
    """Returns True for a spy's list of calls, or for the registry of the code under test."""
    if type(value) in ATOM_TYPES:
        return False
    parts = [p for p in gc.get_referents(value)[:_MOST_PARTS] if isinstance(p, list | dict | set)]
    if parts and any(map(_is_callback, gc.get_referrers(*parts))):
        return True
    holders = [h for h in gc.get_referrers(value) if not isinstance(h, _SCAFFOLDING)]
    if any(map(_is_callback, holders)):
        return True
    modules = [h for h in holders if isinstance(h, dict) and "__builtins__" in h]
    # A constant that the tests define or import is plain test data.
    return bool(modules) and not any(Path(m.get("__file__") or "") in test_files for m in modules)


def _is_callback(holder: object) -> bool:
    if isinstance(holder, types.CellType):  # a cell that no closure holds is just a local
        closures = (h for h in gc.get_referrers(holder) if isinstance(h, tuple))
        return any(all(isinstance(cell, types.CellType) for cell in cells) for cells in closures)
    return isinstance(holder, _CALLBACKS)
