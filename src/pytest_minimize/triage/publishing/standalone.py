"""Offering a standalone file, once it has failed in the same way in a fresh process."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from ... import internals
from ...inputs.arguments import Examples
from ...inputs.candidate import Candidate, Source
from ...inputs.fixtures import project_fixtures
from ...inputs.index import SourceIndex
from ...paths import write_atomically
from ...policy.failure import Manner
from ...reproduction.standalone.definitions import NoFile
from ...reproduction.standalone.remains import Material
from ...reproduction.standalone.writer import Page, Style, Writer
from ...reproduction.store import replay_path, standalone_path
from ...runner.address import Address
from ...runner.invocation import Invocation
from ...runner.process import CannotStart
from ...runner.protocol import Ending, Outcome
from ...search.oracle import Stopped
from ...values.capture import capture
from ...values.tree import Node
from ..baseline import Baseline
from ..bench import Bench
from ..failed import FailedTest
from ..finding import Finding
from ..oracle.experiment import Experiment
from .verification import Verifier

# From the one that reads best to the one that is closest to the original.
_STYLES = (Style(), Style(tidy=False, sync=False), Style(False, False, False))


def offer_file(
    test: FailedTest, finding: Finding, path: Path, verifier: Verifier, tries: int
) -> None:
    """A fault here costs only the file."""
    result, invocation = verifier.result, verifier.bench.invocation
    reason = None
    try:
        for page in _drafts(_material(test, finding)):
            write_atomically(path, page.text.encode())
            problem = _Check(finding, path, page, verifier).problem(tries)
            if problem is None:
                result.file = invocation.relative(path)
                if _imports_from_beside(test, page) or _has_own_loop(test.item):
                    result.file_hint = "copy it beside the test to run it"
                return
            reason = reason or problem
    except NoFile as error:
        reason = reason or str(error)
    except Stopped:
        reason = "it was not checked in time"
    except Exception as error:
        reason = f"writing it raised {error!r}"
    path.unlink(missing_ok=True)
    result.notes.append(f"no standalone file: {reason}")


def still_fails(path: Path, baseline: Baseline, shown: Candidate, verifier: Verifier) -> bool:
    """For a file that an earlier run wrote and checked."""
    here = baseline.referee.here
    try:
        outcome = verifier.run(*_command(verifier.bench.invocation, path), here.runners.allowed)
    except CannotStart:
        return False
    return _is_same_failure(outcome, path, baseline, shown)


def _is_same_failure(outcome: Outcome, path: Path, baseline: Baseline, shown: Candidate) -> bool:
    facts, matcher = baseline.facts, baseline.referee.here.matcher
    files = {*facts.files, *(function.file for function in facts.functions.values()), str(path)}
    return matcher.is_same_elsewhere(outcome, files, shown)


def expect_file(test: FailedTest, bench: Bench) -> None:
    replay = replay_path(test.settings.directory, Address.of(test.item), test.item.config.rootpath)
    bench.standby.start(*_command(bench.invocation, standalone_path(replay)))


def _command(invocation: Invocation, path: Path) -> tuple[Invocation, list[str]]:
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
    for style in _STYLES[_has_own_loop(material.item) :]:
        page = Writer(material, style).write()
        if page.text not in seen:
            seen.add(page.text)
            yield page


def _material(test: FailedTest, finding: Finding) -> Material:
    item, shown = test.item, finding.shown
    changed = shown.changed_from(finding.baseline.gate.original)

    protective = finding.code.protective_fixtures

    def trees(*sources: Source) -> dict[str, Node]:
        return {name: shown.inputs for source in sources for name in shown.named(source)}

    varied = trees(Source.PARAMETER, Source.EXAMPLE)
    given = dict(internals.parameters(item))
    if shown.example is not None:
        given |= Examples(item).arguments(shown.example)
    whole = {n: capture({n: value}).inputs for n, value in given.items() if n not in varied}
    modules = (getattr(p, "__file__", "") for p in item.config.pluginmanager.get_plugins())
    conftests = [
        m for m in modules if str(m).endswith("conftest.py") and Path(m).parent in item.path.parents
    ]
    return Material(
        item,
        finding.code,
        shown.plan,
        whole | varied,
        given.keys() - changed,
        {n: t for n, t in trees(Source.FIXTURE).items() if n in changed or n not in protective},
        {name: tree for name, tree in trees(Source.CONSTANT).items() if name in changed},
        SourceIndex(item).is_test_code,
        sorted(conftests, key=len),
        finding.strategy.target.failing.manner is Manner.RAISED,
    )


def _imports_from_beside(test: FailedTest, page: Page) -> bool:
    """Such a module is found only because pytest puts the test's folder on the import path."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in page.modules)
    homes = {Path(f).parents[Path(f).stem == "__init__"] for f in files if f}
    return not homes.isdisjoint(test.item.path.parents)


class _Check:
    def __init__(self, finding: Finding, path: Path, page: Page, verifier: Verifier) -> None:
        self._finding, self._path, self._page, self._verifier = finding, path, page, verifier

    def problem(self, tries: int) -> str | None:
        referee, bench = self._finding.baseline.referee, self._verifier.bench
        try:
            outcomes = (self._run(bench.invocation, referee.here) for _ in range(tries))
            for outcome in outcomes:
                if self._fails_alike(outcome):
                    break
            else:
                return f"on its own it {self._verifier.describe(outcome)}"
            if bench.reference and referee.reference and self._verifier.result.reference:
                there = self._run(bench.reference.place().invocation, referee.reference)
                if there.ending is not Ending.PASSED:
                    return f"it does not pass on {bench.reference.given}"
        except CannotStart as error:
            return str(error).replace("a new pytest did not start", "it does not run on its own")
        return None

    def _run(self, invocation: Invocation, experiment: Experiment) -> Outcome:
        path = self._path
        if (moved := Path(invocation.moved(path))) != path:
            write_atomically(moved, path.read_bytes())
        return self._verifier.run(*_command(invocation, path), experiment.runners.allowed)

    def _fails_alike(self, outcome: Outcome) -> bool:
        if not _is_same_failure(outcome, self._path, self._finding.baseline, self._finding.shown):
            return False
        signatures = filter(None, (failure.signature for failure in outcome.failures[:1]))
        lines = {f.line for each in signatures for f in each.frames if f.file == str(self._path)}
        is_raised = self._finding.strategy.target.failing.manner is Manner.RAISED
        return is_raised or not self._page.failing_lines or bool(lines & self._page.failing_lines)
