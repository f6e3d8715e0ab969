"""The standalone file and the regression test. Each has to fail in a fresh process first."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from .. import internals
from ..inputs.arguments import Examples
from ..inputs.candidate import Candidate, Source
from ..inputs.files import tree_of
from ..inputs.fixtures import project_fixtures
from ..inputs.index import SourceIndex
from ..observe.clock import can_set_the_clock
from ..options import FOLDER_TAG
from ..paths import write_atomically
from ..policy.failure import Manner
from ..remarks import Detail, Note, Phrase, Remark
from ..reproduction.standalone.definitions import NoFile
from ..reproduction.standalone.metadata import as_a_script
from ..reproduction.standalone.regression import beside_the_test
from ..reproduction.standalone.remains import Material
from ..reproduction.standalone.writer import Page, Style, Writer
from ..reproduction.store import regression_path, standalone_path
from ..reproduction.without_secrets import reading_its_secrets
from ..runner import stand_in
from ..runner.checkout import Checkout
from ..runner.new_pytests import Command
from ..runner.runner import SETBACKS
from ..runner.scenario import Observation
from ..runner.spawn import Go, PytestDidNotStart
from ..runner.task import Task
from ..search.oracle import Stopped
from ..values.capture import capture
from .finding import Reduced, how_it_ended
from .oracle import RerunOracle, tries_to_show
from .shrinking import Shrunk
from .verify import saved_path

# From the one that reads best to the one that is closest to the original.
_STYLES = (Style(), Style(tidy=False, sync=False), Style(False, False, False))
_STYLES_BESIDE_THE_TEST = (Style(sync=False), Style(False, False, False))
_LARGEST_FILE = 300_000  # characters of data; laying out more as source takes minutes
_SEEDS = 4  # that a file may try, in place of a random generator's long state


def expect_files(task: Task, oracle: RerunOracle) -> None:
    """Lets Python and pytest load while the search runs."""
    with contextlib.suppress(*SETBACKS):
        for path in (standalone_path, regression_path):
            task.launchers.standby.start(_command(task, oracle, path(saved_path(task.test))))


@dataclass(frozen=True)
class KeptFiles:
    """Writes the two files, and adds each to the finding, or else why there is none."""

    task: Task
    shrunk: Shrunk
    replay: Path
    reference: str | None
    hash_seed: int | None

    def with_standalone(self, reduced: Reduced) -> Reduced:
        task, item, path = self.task, self.task.test.item, standalone_path(self.replay)
        passed = [position.file for position in task.test.failure.traceback]

        def pages() -> Iterator[Page]:
            styles = _STYLES[1:] if _has_own_loop(item) else _STYLES
            for page in _drafts(task, [_material(item, self.shrunk)], styles):
                yield as_a_script(page, item, passed)

        if not isinstance(page := self._first_to_fail(path, pages()), Page):
            return reduced.noting(Note.NO_FILE(why=page))
        is_portable = not (_imports_from_beside(item, page) or _has_own_loop(item))
        return replace(reduced, file=task.invocation.relative(path), runs_anywhere=is_portable)

    def with_regression_test(self, reduced: Reduced, short: Candidate) -> Reduced:
        """Tries `short` first, which has more of the project's fixtures and helpers as they are."""
        task, shrunk, path = self.task, self.shrunk, regression_path(self.replay)
        original = shrunk.baseline.original
        changed = shrunk.shown.changed_from(original)
        may_differ = bool(self.reference) or not shrunk.has_new_expectation

        def materials() -> Iterator[Material]:
            if not (path.parent / FOLDER_TAG).exists():
                raise NoFile("pytest would collect it, in a --minimize-dir that holds other files")
            for shown in (short, shrunk.shown):
                material = _material(task.test.item, replace(shrunk, shown=shown))
                yield from beside_the_test(material, original.plan, changed, may_differ=may_differ)

        page = self._first_to_fail(path, _drafts(task, materials(), _STYLES_BESIDE_THE_TEST))
        if not isinstance(page, Page):
            return reduced.noting(Detail.NO_REGRESSION_TEST(why=page))
        return replace(reduced, regression_test=task.invocation.relative(path))

    def _first_to_fail(self, path: Path, pages: Iterator[Page]) -> Page | Remark | str:
        """Leaves that page in the file, or returns why none fails. A fault costs only the file."""
        is_too_large = self.shrunk.shown.size > _LARGEST_FILE
        why: list[Remark | str] = [Phrase.FILE_TOO_LARGE()] if is_too_large else []
        try:
            for page in () if why else pages:
                write_atomically(path, page.text.encode())
                if (fault := self._fault_of(path, page)) is None:
                    return page
                why.append(fault)
        except NoFile as error:
            why.append(str(error))
        except Stopped:
            why = [Phrase.FILE_UNCHECKED()]
        except Exception as error:
            why = [Phrase.FILE_FAULT(error=repr(error))]
        path.unlink(missing_ok=True)
        return why[0]

    def _fault_of(self, path: Path, page: Page) -> Remark | None:
        task, oracle = self.task, self.shrunk.baseline.oracle
        try:
            for _ in range(tries_to_show(self.shrunk.baseline.gate)):
                seen = run_file(task, oracle, path, hash_seed=self.hash_seed)
                if self._fails_alike(seen, path, page):
                    break
            else:
                return Phrase.FILE_ENDS_OTHERWISE(how=how_it_ended(seen, task.invocation.folder))
            if self.reference and not run_file(task, oracle, path, oracle.reference).passed:
                return Phrase.FILE_FAILS_THERE(reference=self.reference)
        except PytestDidNotStart as error:
            return Phrase.FILE_DOES_NOT_RUN(complaint=error.complaint)
        return None

    def _fails_alike(self, seen: Observation, path: Path, page: Page) -> bool:
        shrunk, facts = self.shrunk, self.shrunk.baseline.facts
        files = {*facts.files, *(function.file for function in facts.functions.values()), str(path)}
        lines = {at.line for f in seen.failures[:1] for at in f.traceback if at.file == str(path)}
        has_raised = shrunk.passes.target.failing.manner is Manner.RAISED
        is_same = shrunk.baseline.oracle.matcher.is_same_elsewhere(seen, files, shrunk.shown)
        return is_same and bool(has_raised or not page.failing_lines or lines & page.failing_lines)


def run_file(
    task: Task,
    oracle: RerunOracle,
    path: Path | None,
    checkout: Checkout | None = None,
    *,
    hash_seed: int | None = None,
    recorded: Mapping[Hashable, object] | None = None,
) -> Observation:
    """Runs a kept file in a new pytest. With no path, it runs the test as it is written."""
    if checkout:
        task.launchers.take_turn()
        task.run.copies.enter(checkout)
    command = _command(task, oracle, path, checkout, hash_seed)
    if path and (moved := Path(command.invocation.moved(path))) != path:
        write_atomically(moved, path.read_bytes())
    if recorded is not None:  # or pytest would load the tests in a way of its own
        command = command._replace(arguments=[*command.arguments, "--assert=plain"])
    go = Go(None, oracle.runner.allowed(checkout), task.test.timeout, recorded)
    return task.launchers.run_command(command, go, task.deadline)


def _command(
    task: Task,
    oracle: RerunOracle,
    path: Path | None,
    checkout: Checkout | None = None,
    hash_seed: int | None = None,
) -> Command:
    invocation = checkout.invocation if checkout else task.invocation.with_hash_seed(hash_seed)
    template, session, check = None, None, task.deadline.check
    if checkout:
        template = task.run.copies.template(checkout, check)
        session = task.run.copies.session(checkout)
    elif oracle.runner.launcher is task.launchers.fork:
        template = task.launchers.template_for(invocation, (), check)
    invocation = invocation.with_import_path(invocation.project_import_path())
    invocation.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    test = task.test.item.path
    if path is None:
        arguments = [*invocation.arguments(test, optional=True), task.name_of(task.test.position)]
    elif path.name == regression_path(saved_path(task.test)).name:
        invocation.environment[stand_in.VARIABLE] = invocation.moved(path)
        arguments = [*invocation.arguments(test, optional=True), str(test)]
    else:
        arguments = [*invocation.arguments_for_another_file(), "--noconftest"]
        arguments += f"--rootdir={invocation.config.rootpath}", str(path)
    return Command(invocation, arguments, template, session)


def _has_own_loop(item: pytest.Item) -> bool:
    """Returns whether the project sets up the event loop, so that asyncio.run() would not do."""
    hook = getattr(item.ihook, "pytest_asyncio_loop_factories", None)
    own = project_fixtures(item).keys() & {"event_loop", "event_loop_policy", "anyio_backend"}
    return bool(own or (hook and hook.get_hookimpls()))


def _drafts(task: Task, materials: Iterable[Material], styles: Sequence[Style]) -> Iterator[Page]:
    def relative(file: str) -> str:
        return task.invocation.relative(task.invocation.config.rootpath / file)

    seen, secrets = set(), task.run.secrets
    for material in materials:
        for seed, style in itertools.product(range(_SEEDS if material.generators else 1), styles):
            page = Writer(material, style._replace(seed=seed)).write()
            if page.text not in seen:
                seen.add(page.text)
                yield reading_its_secrets(page, secrets, relative) if secrets else page


def _material(item: pytest.Item, shrunk: Shrunk) -> Material:
    shown, target = shrunk.shown, shrunk.passes.target
    changed = shown.changed_from(shrunk.baseline.original)
    varied = dict.fromkeys(shown.arguments, shown.inputs)
    in_steps = target.code.protective_fixtures.difference(changed)
    given = dict(internals.parameters(item))
    if shown.example is not None:
        given |= Examples(item).arguments(shown.example)
    whole = {n: capture({n: value}).inputs for n, value in given.items() if n not in varied}
    uses = target.code.facts.file_uses
    found, originals = _found_by_the_code(shrunk), files_used_whole(shrunk)
    if originals and shrunk.has_new_expectation:
        raise NoFile(f"it would compare the whole of {originals[0]} with the small expected value")
    modules = (getattr(p, "__file__", "") for p in item.config.pluginmanager.get_plugins())
    conftests = [
        m for m in modules if str(m).endswith("conftest.py") and Path(m).parent in item.path.parents
    ]
    return Material(
        item,
        target.code,
        shown.plan,
        whole | varied,
        given.keys() - changed,
        {name: shown.inputs for name in shown.results if name not in in_steps},
        {name: shown.inputs for name in shown.in_the_code if name in changed},
        SourceIndex(item),
        sorted(conftests, key=len),
        target.failing.manner is Manner.RAISED,
        shrunk.generators,
        [tree_of(shown, name) for name in shown.files if uses[name].is_placed_by_the_test],
        {name: shown.inputs for name in shown.named(Source.PATCH) if name in changed},
        shrunk.baseline.original.inputs,
        [tree_of(shown, name) for name in found if name not in originals],
        shrunk.baseline.oracle.matcher.failures[0].is_a_warning,
        shrunk.moment if can_set_the_clock() else None,
    )


def files_used_whole(shrunk: Shrunk) -> list[str]:
    """Returns the files that have shrunk, and that no kept test can put in their places."""
    uses, shown = shrunk.baseline.facts.file_uses, shrunk.shown
    return [
        name
        for name in _found_by_the_code(shrunk)
        if not uses[name].is_opened or tree_of(shown, name).kind != "file"
    ]


def _found_by_the_code(shrunk: Shrunk) -> list[str]:
    uses, shown = shrunk.baseline.facts.file_uses, shrunk.shown
    changed = set(shown.changed_from(shrunk.baseline.original)).intersection(shown.files)
    return sorted(name for name in changed if not uses[name].is_placed_by_the_test)


def _imports_from_beside(item: pytest.Item, page: Page) -> bool:
    """Returns whether it imports a module that only the test's own folder makes importable."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in page.modules)
    homes = {Path(f).parents[Path(f).stem == "__init__"] for f in files if f}
    return not homes.isdisjoint(item.path.parents)
