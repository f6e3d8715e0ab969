"""Running what we offer in a fresh process, before anyone is shown it."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import internals
from ..inputs.arguments import Examples
from ..inputs.candidate import Candidate, Source
from ..inputs.files import tree_of
from ..inputs.fixtures import project_fixtures
from ..inputs.index import SourceIndex
from ..paths import write_atomically
from ..policy.failure import Manner
from ..remarks import Doubt, Note, Phrase, Reason, Remark, Status
from ..reproduction.file import Reproduction
from ..reproduction.standalone.definitions import NoFile
from ..reproduction.standalone.remains import Material
from ..reproduction.standalone.writer import Page, Style, Writer
from ..reproduction.store import Saved, replay_path, standalone_path
from ..runner.checkout import Checkout
from ..runner.invocation import Invocation
from ..runner.process import CannotStart
from ..runner.protocol import Address
from ..runner.scenario import Observation
from ..runner.spawn import PytestDidNotStart
from ..runner.task import FailedTest, Task
from ..search.oracle import Stopped, Verdict
from ..values.capture import capture
from .baseline import Baseline
from .chance import find_hash_seed
from .finding import Unreduced, how_it_ended
from .oracle import Oracle, tries_to_show
from .shrinking import Shrunk

# From the one that reads best to the one that is closest to the original.
_STYLES = (Style(), Style(tidy=False, sync=False), Style(False, False, False))
_LARGEST_FILE = 300_000  # characters of data; laying out more as source takes minutes
_SEEDS = 4  # that a file may try, in place of a random generator's long state


class Verified(NamedTuple):
    saved: Saved
    command: str
    remarks: tuple[Remark, ...]
    hash_seed: int | None


class Offered(NamedTuple):
    """A standalone file."""

    name: str
    runs_anywhere: bool


def saved_path(test: FailedTest) -> Path:
    return replay_path(test.settings.directory, Address.of(test.item), test.item.config.rootpath)


def expect_command(task: Task) -> None:
    """So that Python and pytest load while the search runs."""
    arguments = _replay_arguments(task, saved_path(task.test), optional=False)
    task.launchers.standby.start(task.invocation, arguments)


def expect_file(task: Task) -> None:
    path = standalone_path(saved_path(task.test))
    task.launchers.standby.start(*_file_command(task.invocation, path))


def save_and_verify(
    task: Task,
    oracle: Oracle,
    reproduction: Reproduction,
    tries: int,
    *,
    orders_a_set: bool = False,
) -> Verified | Unreduced:
    """A file that does not reproduce is taken away again."""
    test, invocation = task.test, task.invocation
    saved = Saved(test.settings.directory, Address.of(test.item), test.item.config.rootpath)
    remarks = [Note.UNWRITABLE(folder=test.settings.directory)] if saved.moved else []
    arguments: list[str] = []
    seed = reproduction.hash_seed

    def run(seed: int | None) -> Observation:
        oracle.runner.take_turn(None)
        return task.launchers.run_command(invocation.with_hash_seed(seed), arguments, task.deadline)

    def reproduces(seen: Observation) -> bool:
        candidate = reproduction.turns[-1].candidate
        return oracle.matcher.verdict(seen, candidate, is_known=True) is Verdict.REPRODUCES

    def fault_of(version: Reproduction) -> Observation | None:
        """Tries it with the arguments that it must have, then with those that it might need."""
        saved.write(version)
        for optional in (False, True) if invocation.has_optional_arguments else (False,):
            arguments[:] = _replay_arguments(task, saved.path, optional=optional)
            for _ in range(tries):
                if reproduces(seen := run(seed)):
                    return None
        return seen

    try:
        try:
            fault = fault_of(version := reproduction.by_name())
        except CannotStart:
            if not any("[" in turn.address.names[-1] for turn in reproduction.turns):
                raise
            fault = fault_of(version := reproduction)  # its ids are new in every run
        is_open = seed is None and tries == 1 and not reproduction.is_order
        if is_open and (orders_a_set or (fault and fault.passed)):
            found = find_hash_seed(task, lambda each: reproduces(run(each)), has_missed=bool(fault))
            if found:
                seed, fault = found.seed, None
                saved.write(replace(version, hash_seed=seed))
                remarks += filter(None, [found.note])
    except Stopped:
        fault = None
        remarks.append(Doubt.UNCHECKED_COMMAND(was_interrupted=bool(task.run.interruption.cause)))
    except BaseException:
        saved.undo()
        raise
    if fault:
        saved.undo()
        how = how_it_ended(fault, invocation.folder)
        return Unreduced(Status.INCONCLUSIVE, Reason.NOT_IN_A_NEW_PYTEST(how=how))
    return Verified(saved, invocation.to_type(arguments), tuple(remarks), seed)


def _replay_arguments(task: Task, path: Path, *, optional: bool) -> list[str]:
    arguments = task.invocation.arguments(task.test.item.path, optional=optional)
    if task.run.settings.unguarded:
        arguments.append("--minimize-unguarded")
    return [*arguments, f"--minimize-replay={task.invocation.relative(path)}"]


def offer_file(
    task: Task, shrunk: Shrunk, path: Path, reference: str | None, hash_seed: int | None
) -> Offered | Remark:
    """Or else a note on why there is none. A fault here costs only the file."""
    item, why = task.test.item, list[Remark | str]()
    if shrunk.shown.size > _LARGEST_FILE:
        path.unlink(missing_ok=True)
        return Note.NO_FILE(why=Phrase.FILE_TOO_LARGE())
    try:
        for page in _drafts(_material(item, shrunk)):
            write_atomically(path, page.text.encode())
            if (fault := _fault_of_file(task, shrunk, path, page, reference, hash_seed)) is None:
                needs_its_place = _imports_from_beside(item, page) or _has_own_loop(item)
                return Offered(task.invocation.relative(path), not needs_its_place)
            why.append(fault)
    except NoFile as error:
        why.append(str(error))
    except Stopped:
        why = [Phrase.FILE_UNCHECKED()]
    except Exception as error:
        why = [Phrase.FILE_FAULT(error=repr(error))]
    path.unlink(missing_ok=True)
    return Note.NO_FILE(why=why[0])


def still_fails(
    task: Task, baseline: Baseline, shown: Candidate, path: Path, hash_seed: int | None
) -> bool:
    """For a file that an earlier run wrote and checked."""
    try:
        seen = _run_file(task, baseline.oracle, path, hash_seed=hash_seed)
        return _is_same_failure(seen, path, baseline, shown)
    except CannotStart:
        return False


def _fault_of_file(
    task: Task, shrunk: Shrunk, path: Path, page: Page, reference: str | None, hash_seed: int | None
) -> Remark | None:
    baseline, oracle = shrunk.baseline, shrunk.baseline.oracle

    def fails_alike(seen: Observation) -> bool:
        signatures = filter(None, (failure.signature for failure in seen.failures[:1]))
        lines = {f.line for each in signatures for f in each.frames if f.file == str(path)}
        has_raised = shrunk.passes.target.failing.manner is Manner.RAISED
        is_in_place = has_raised or not page.failing_lines or bool(lines & page.failing_lines)
        return _is_same_failure(seen, path, baseline, shrunk.shown) and is_in_place

    try:
        for _ in range(tries_to_show(baseline.gate)):
            if fails_alike(seen := _run_file(task, oracle, path, hash_seed=hash_seed)):
                break
        else:
            return Phrase.FILE_ENDS_OTHERWISE(how=how_it_ended(seen, task.invocation.folder))
        if reference and not _run_file(task, oracle, path, oracle.reference).passed:
            return Phrase.FILE_FAILS_THERE(reference=reference)
    except PytestDidNotStart as error:
        return Phrase.FILE_DOES_NOT_RUN(complaint=error.complaint)
    return None


def _run_file(
    task: Task,
    oracle: Oracle,
    path: Path,
    checkout: Checkout | None = None,
    *,
    hash_seed: int | None = None,
) -> Observation:
    invocation = checkout.invocation if checkout else task.invocation.with_hash_seed(hash_seed)
    oracle.runner.take_turn(checkout)
    if (moved := Path(invocation.moved(path))) != path:
        write_atomically(moved, path.read_bytes())
    allowed = oracle.runner.allowed(checkout)
    return task.launchers.run_command(*_file_command(invocation, path), task.deadline, allowed)


def _is_same_failure(seen: Observation, path: Path, baseline: Baseline, shown: Candidate) -> bool:
    facts = baseline.facts
    files = {*facts.files, *(function.file for function in facts.functions.values()), str(path)}
    return baseline.oracle.matcher.is_same_elsewhere(seen, files, shown)


def _file_command(invocation: Invocation, path: Path) -> tuple[Invocation, list[str]]:
    arguments = [*invocation.arguments_for_another_file(), "--noconftest"]
    invocation = invocation.with_import_path(invocation.project_import_path())
    invocation.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    return invocation, [*arguments, f"--rootdir={invocation.config.rootpath}", str(path)]


def _has_own_loop(item: pytest.Item) -> bool:
    """Once the bug is fixed, the test may need it, so asyncio.run() would not do."""
    hook = getattr(item.ihook, "pytest_asyncio_loop_factories", None)
    own = project_fixtures(item).keys() & {"event_loop", "event_loop_policy", "anyio_backend"}
    return bool(own or (hook and hook.get_hookimpls()))


def _drafts(material: Material) -> Iterator[Page]:
    seen = set()
    styles = _STYLES[1:] if _has_own_loop(material.item) else _STYLES
    for seed, style in itertools.product(range(_SEEDS if material.generators else 1), styles):
        page = Writer(material, style._replace(seed=seed)).write()
        if page.text not in seen:
            seen.add(page.text)
            yield page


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
    )


def _imports_from_beside(item: pytest.Item, page: Page) -> bool:
    """Such a module is found only because pytest puts the test's folder on the import path."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in page.modules)
    homes = {Path(f).parents[Path(f).stem == "__init__"] for f in files if f}
    return not homes.isdisjoint(item.path.parents)
