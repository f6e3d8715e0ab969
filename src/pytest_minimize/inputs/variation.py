"""All that can vary in one test, and the way a candidate is put in its place."""

from __future__ import annotations

import ast
import builtins
import contextlib
import tempfile
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..marker import rule_arguments
from ..observe.trace import untraced
from ..options import Settings
from ..paths import TEMP_PREFIX
from ..steps.plan import Site
from ..values.disk import DataFiles
from ..values.inputs import bundle
from ..values.kinds.opaque import Taught
from ..values.originals import Missing, Spent
from ..values.shape import Splitter
from .arguments import ExampleArguments, Parameters
from .candidate import Candidate, Survey
from .constants import Constants
from .files import Files
from .fixtures import FixtureValues
from .functions import Functions
from .index import SourceIndex, is_own
from .patches import Patches
from .source import Context, LiveFixtures


class Invalid(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """The candidate breaks the user's rule, or its own type's. It is not worth a rerun."""


class Variation:
    """A pytest plugin for as long as a candidate is applied."""

    def __init__(self, item: pytest.Item, settings: Settings) -> None:
        self.refusal: BaseException | None = None  # raised in set-up, where pytest catches it
        self._item, self._settings = item, settings
        self._live = LiveFixtures()
        context = Context(item, settings, _splitters(item), SourceIndex(item), self._live)
        self.functions = Functions(item, context.sources, self._live)
        given = Parameters(context), ExampleArguments(context)
        self._fixtures, self._constants = FixtureValues(context), Constants(context)
        patches, self._files = Patches(context), Files(context)
        # What each finds and puts in place builds on those before it.
        self._sources = [*given, self._fixtures, self._constants, patches, self._files]
        known = [name for source in self._sources for name in source.names()]
        self._rule = rule_for(settings.valid, known, vars(getattr(item, "module", builtins)))
        self._candidate = Candidate(bundle({}), {})
        self._survey: Survey | None = None
        self._on_line: Callable[[], None] | None = None  # called before each line of a survey
        self._unchecked: dict[str, Any] | None = None

    def snapshot(self) -> None:
        """Keep the values as they are now, for reruns in the process that is about to use them."""
        for source in self._sources:
            source.snapshot()

    def begin_survey(
        self, example: int | None, on_line: Callable[[], None] | None = None
    ) -> Candidate:
        """Returns the unchanged test as a candidate. Running it shows the rest of its inputs."""
        self._on_line = on_line
        self._survey = Survey(Candidate(bundle({}), {}, example), has_rule=self._rule is not None)
        for source in self._sources:
            source.before_survey(self._survey)
        return self._survey.original

    def give_up_survey(self) -> None:
        self._survey = None
        self.functions.give_up_survey()

    def end_survey(self) -> Survey:
        survey, self._survey = self._survey, None
        assert survey
        survey.facts, plan = self.functions.end_survey()
        survey.original = replace(survey.original, plan=plan)
        for source in self._sources:
            source.after_survey(survey)
        for name in survey.original.names:
            survey.left_whole.pop(name, None)
        if "inputs" not in self._settings.only:
            survey.original, survey.left_whole = survey.original.only([]), {}
        return survey

    def drop_what_inputs_built(self, inputs: Collection[str]) -> None:
        """Tear down the higher-scoped fixtures that were built from these inputs."""
        self._live.drop_named([name for name in inputs if name in internals.parameters(self._item)])
        self._live.drop_users_of(inputs)

    @contextlib.contextmanager
    def applied(
        self, candidate: Candidate, item: pytest.Item, watched: Site | None = None
    ) -> Iterator[None]:
        self.refusal, self._candidate = None, candidate
        for source in self._sources:
            source.begin_rerun(candidate)
        with contextlib.ExitStack() as stack:
            with _invalid_if_unbuildable():
                self._check_rule_early()
                self.functions.renew_lasting(candidate.plan)
                for source in self._sources:
                    stack.enter_context(source.applied(candidate, item))
                stack.enter_context(self.functions.applied(candidate.plan, item, watched))
            if self._survey:
                hooks = self._constants.survey_function, self._files.survey_call, self._on_line
                stack.enter_context(self.functions.surveying(*hooks))
            yield

    @contextlib.contextmanager
    def in_effect(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        """Applies it for the one run of a test among others, which it must leave alone."""
        plugins = item.config.pluginmanager
        plugins.register(self)
        try:
            with self.applied(candidate, item):
                yield
        finally:
            plugins.unregister(self)

    def in_use(self) -> frozenset[str]:
        """Returns the inputs that the last rerun was seen to read, where no source code tells."""
        return frozenset(self._files.used)

    def discard_copies(self) -> None:
        for source in self._sources:
            source.discard_copies()

    def _check_rule_early(self) -> None:
        self._unchecked = None
        if self._rule is None:
            return
        values: dict[str, Any] = {}
        for source in self._sources:
            source.preview(self._candidate, values)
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
        with self._live.setting_up(fixturedef, request), self.functions.setting_up(fixturedef):
            result = yield
        is_dropped = fixturedef.argname in self._candidate.plan.dropped
        if is_dropped or not internals.is_set_up(fixturedef):
            return result
        if self._survey:
            with untraced():
                self._fixtures.survey_fixture(fixturedef, result)
        else:
            with self._noting_refusal(), _invalid_if_unbuildable():
                self._fixtures.vary_fixture(fixturedef, result, self._candidate)
        return result

    @pytest.hookimpl(tryfirst=True, specname="pytest_fixture_setup")
    def pytest_fixture_setup_skipped(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> bool | None:
        candidate = self._candidate
        is_dropped = fixturedef.argname in candidate.plan.dropped and is_own(fixturedef, self._item)
        if is_dropped or self._fixtures.replaces(fixturedef, candidate):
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
    system_temp = temp.parent if temp.name.startswith(TEMP_PREFIX) else temp
    homes = [item.config.rootpath.resolve(), system_temp]
    files, hook = DataFiles(item.path.resolve(), homes), item.ihook.pytest_minimize_take_apart
    return [Taught(lambda value: hook(value=value)), files] if hook.get_hookimpls() else [files]


@contextlib.contextmanager
def _invalid_if_unbuildable() -> Iterator[None]:
    try:
        yield
    except (Spent, Missing):
        raise
    except Exception as error:
        raise Invalid(f"its values cannot be built: {error!r}") from None


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]
    check: Callable[..., object]

    def holds(self, values: dict[str, Any]) -> bool:
        """A rule that raises, as `rows[0] > 0` does on no rows, does not hold."""
        try:
            return bool(self.check(**values))
        except Exception:
            return False


def rule_for(
    valid: str | Callable[..., object] | None, inputs: Collection[str], module: dict[str, Any]
) -> Rule | None:
    """Returns None if there is no rule, or if the test lacks an input that the rule names."""
    if valid is None:
        return None
    if callable(valid):
        names = rule_arguments(valid)
        return Rule(names, valid) if all(name in inputs for name in names) else None
    tree = ast.parse(valid, mode="eval")
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in used if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    free = {node.id for node in used} - bound
    names = tuple(sorted(name for name in free if name in inputs))
    if free - {*names, *module, *vars(builtins)}:
        return None
    code = compile(tree, "<valid>", "eval")
    return Rule(names, lambda **values: eval(code, module | values))
