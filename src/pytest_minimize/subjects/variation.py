"""All that can vary in one test, and the way a candidate is put in its place."""

from __future__ import annotations

import builtins
import contextlib
import tempfile
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..options import Settings
from ..shapes.custom import Taught
from ..shapes.files import DataFiles
from ..shapes.inputs import bundle, entries, names, subset
from ..shapes.shape import Splitter
from ..shapes.tree import Tree
from ..steps.facts import Facts
from ..steps.literals import is_plain
from ..steps.names import free_names
from ..steps.plan import Plan, Site
from ..steps.program import Program
from .arguments import Arguments
from .candidate import Candidate, Source
from .examples import Examples
from .fixtures import FixtureValues, may_differ_between_runners
from .intake import drop_unfaithful
from .loans import Spent
from .routines import Routines
from .scopes import LiveFixtures
from .sources import is_own
from .supply import Missing
from .validity import rule_for


class Invalid(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """The candidate breaks the user's rule, or its own type's. It is not worth a rerun."""


@dataclass(frozen=True)
class Survey:
    """What the unchanged test turned out to be made of."""

    original: Candidate
    left_whole: dict[str, str]
    examples: int
    has_rule: bool
    portable: bool  # no value can be tied to the runner that it was seen in
    facts: Facts


class Variation:
    """A pytest plugin for as long as a candidate is applied."""

    def __init__(self, item: pytest.Item, settings: Settings) -> None:
        self.refusal: BaseException | None = None  # raised in set-up, where pytest catches it
        self._item = item
        self._settings = settings
        splitters = _splitters(item)
        parameters = internals.parameters(item)
        long_lived = {name for name in parameters if internals.outlives_the_test(item, name)}
        self._parameters = Arguments(parameters, splitters, long_lived)
        self._examples = Examples(item)
        self._example_arguments = [
            Arguments(self._examples.arguments(n), splitters, ())
            for n in range(len(self._examples))
        ]
        self._fixtures = FixtureValues(item, splitters)
        self._live = LiveFixtures()
        self.routines = Routines(item, splitters, self._live)
        known = [*getattr(item, "fixturenames", ())]
        known += self._examples.arguments(0) if len(self._examples) else ()
        self._rule = rule_for(settings.valid, known, vars(getattr(item, "module", builtins)))
        self._candidate = Candidate(bundle({}), {})
        self._surveying = False
        self._unchecked: dict[str, Any] | None = None

    def snapshot(self) -> None:
        """Keep the values as they are now, for reruns in the process that is about to use them."""
        for arguments in (self._parameters, *self._example_arguments):
            arguments.intake(self._settings.keep)
            arguments.supply.lend_everything()

    def begin_survey(self, example: int | None) -> Candidate:
        """The unchanged test as a candidate. Running it shows the values of its fixtures."""
        trees: dict[str, Tree] = {}
        sources: dict[str, Source] = {}
        for source, arguments in self._arguments(example).items():
            intake = arguments.intake(self._settings.keep)
            drop_unfaithful(intake, arguments.supply)
            trees |= entries(intake.inputs)
            sources |= dict.fromkeys(names(intake.inputs), source)
        self._surveying = True
        self._fixtures.found.clear()
        return Candidate(bundle(trees), sources, example)

    def end_survey(self, ran: Candidate) -> Survey:
        self._surveying = False
        varied, fixtures = self._fixtures.independent(ran.inputs)
        trees = entries(subset(ran.inputs, varied))
        for name in fixtures:
            trees |= entries(self._fixtures.found[name].inputs)
        sources = {n: ran.sources[n] for n in varied} | dict.fromkeys(fixtures, Source.FIXTURE)
        intakes = [a.intake(()) for a in self._arguments(ran.example).values()]
        left_whole = {
            name: reason
            for intake in (*self._fixtures.found.values(), *intakes)
            for name, reason in intake.left_whole.items()
            if name not in sources
        }
        portable = not any(
            may_differ_between_runners(self._fixtures.definitions[n]) for n in fixtures
        )
        facts, plan = self.routines.end_survey()
        fencing = Program(facts, (), (), guarded=not self._settings.unguarded).fencing_fixtures
        facts.data = {
            n for n in fixtures if n not in fencing and self._only_makes_data(n, trees[n])
        }
        for name in self._constants_read(facts, plan):
            if name not in sources:
                trees |= entries(self.routines.constants.found[name])
                sources[name] = Source.CONSTANT
        original = Candidate(bundle(trees), sources, ran.example, plan)
        if "inputs" not in self._settings.only:
            original, left_whole = original.only([]), {}
        has_rule = self._rule is not None
        return Survey(original, left_whole, len(self._examples), has_rule, portable, facts)

    def _only_makes_data(self, name: str, tree: Tree) -> bool:
        """Otherwise its steps may matter for their effects, and can go with no harm to it."""
        fixture = self._fixtures.definitions[name]
        return not is_plain(tree) or set(fixture.argnames) <= {"request", *self._fixtures.found}

    def _constants_read(self, facts: Facts, plan: Plan) -> list[str]:
        """Not those of higher-scoped fixtures, which would not be set up again for a new value."""
        idle = {fixture.routine for fixture in facts.fixtures if fixture.name in facts.data}
        reads = {key: free_names(script.function.body) for key, script in facts.scripts.items()}
        read = {name for key, names in reads.items() if key not in idle for name in names}
        read.difference_update(*(reads[key] for key in plan.lasting))
        return [name for name in self.routines.constants.found if name in read]

    def drop_what_inputs_built(self, inputs: Collection[str]) -> None:
        """Tear down the higher-scoped fixtures that were built from these inputs."""
        self._live.drop_named([name for name in inputs if name in self._parameters.supply.values])
        self._live.drop_users_of(inputs)

    @contextlib.contextmanager
    def applied(
        self, candidate: Candidate, item: pytest.Item, watched: Site | None = None
    ) -> Iterator[None]:
        self.refusal, self._candidate = None, candidate
        self._check_names(candidate)
        for arguments in self._arguments(candidate.example).values():
            arguments.begin_rerun()
        with _invalid_if_unbuildable():
            self._check_rule_early()
            values = self._values()
            self._live.drop_stale(values[Source.PARAMETER])
            self.routines.renew_lasting(candidate.plan)
            self._fixtures.renew_live(candidate, self._live)
        internals.set_parameters(item, values[Source.PARAMETER])
        with contextlib.ExitStack() as stack:
            if candidate.example is not None:
                stack.enter_context(
                    self._examples.pinned(candidate.example, values[Source.EXAMPLE])
                )
            with _invalid_if_unbuildable():
                stack.enter_context(self.routines.applied(candidate, item, watched))
            if self._surveying:
                stack.enter_context(self.routines.surveying(self._settings.keep))
            yield

    @contextlib.contextmanager
    def in_effect(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        """For the one run of a test among others, which it must leave alone."""
        plugins = item.config.pluginmanager
        plugins.register(self)
        try:
            with self.applied(candidate, item):
                yield
        finally:
            plugins.unregister(self)

    def discard_copies(self) -> None:
        self.routines.constants.discard_copies()
        self._fixtures.discard_copies()
        for arguments in (self._parameters, *self._example_arguments):
            arguments.supply.discard_copies()

    def _arguments(self, example: int | None) -> dict[Source, Arguments]:
        if example is None:
            return {Source.PARAMETER: self._parameters}
        return {
            Source.PARAMETER: self._parameters,
            Source.EXAMPLE: self._example_arguments[example],
        }

    def _values(self) -> dict[Source, dict[str, Any]]:
        candidate = self._candidate
        return {
            source: arguments.values(candidate, candidate.named(source))
            for source, arguments in self._arguments(candidate.example).items()
        }

    def _check_names(self, candidate: Candidate) -> None:
        if candidate.example is not None and candidate.example >= len(self._examples):
            raise Missing("the test no longer has that @example")
        known = {s: a.supply.values.keys() for s, a in self._arguments(candidate.example).items()}
        known[Source.FIXTURE] = self._fixtures.definitions.keys()
        for name, source in candidate.sources.items():
            if source is not Source.CONSTANT and name not in known.get(source, ()):
                raise Missing(f"the test no longer has the {source} {name}")

    def _check_rule_early(self) -> None:
        """The rule gets values of its own, since it may change them."""
        self._unchecked = None
        if self._rule is None:
            return
        values = {name: v for group in self._values().values() for name, v in group.items()}
        for name in self._candidate.named(Source.FIXTURE):
            values.pop(name, None)
            with contextlib.suppress(Missing):
                values[name] = self._fixtures.preview(name, self._candidate)
        self._unchecked = {name: values[name] for name in self._rule.names if name in values}
        if len(self._unchecked) == len(self._rule.names):
            self._check_rule({})

    def _check_rule(self, fixtures: dict[str, Any]) -> None:
        values, self._unchecked = self._unchecked, None
        if self._rule and values is not None:
            values = {name: (fixtures | values)[name] for name in self._rule.names}
            if not self._rule.holds(values):
                raise Invalid("the valid= rule does not hold")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        self._live.note(fixturedef, request)
        with self.routines.setting_up(fixturedef):
            result = yield
        name = fixturedef.argname
        if name in self._candidate.plan.dropped:
            return result
        if self._fixtures.definitions.get(name) is fixturedef and internals.is_set_up(fixturedef):
            if self._surveying:
                self._fixtures.survey(name, result, self._settings.keep)
            elif self._candidate.sources.get(name) is Source.FIXTURE:
                with self._noting_refusal(), _invalid_if_unbuildable():
                    self._fixtures.replace(name, result, self._candidate)
        return result

    @pytest.hookimpl(tryfirst=True, specname="pytest_fixture_setup")
    def pytest_fixture_setup_skipped(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> bool | None:
        if fixturedef.argname in self._candidate.plan.dropped and is_own(fixturedef, self._item):
            internals.stub_fixture(fixturedef, request)
            return True
        return None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Function) -> Generator[None]:
        yield
        with self._noting_refusal():
            self._check_rule(item.funcargs)

    @contextlib.contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except (Invalid, Spent, Missing) as refusal:
            self.refusal = refusal
            raise


def _splitters(item: pytest.Item) -> list[Splitter]:
    temp = Path(tempfile.gettempdir()).resolve()
    system_temp = temp.parent if temp.name.startswith("minimize-") else temp
    homes = [item.config.rootpath.resolve(), system_temp]
    splitters: list[Splitter] = [DataFiles(item.path.resolve(), homes)]
    hook = item.ihook.pytest_minimize_take_apart
    return (
        [Taught(lambda value: hook(value=value)), *splitters] if hook.get_hookimpls() else splitters
    )


@contextlib.contextmanager
def _invalid_if_unbuildable() -> Iterator[None]:
    try:
        yield
    except (Spent, Missing):
        raise
    except Exception as error:
        raise Invalid(f"its values cannot be built: {error!r}") from None
