"""From the scenario that a search has ended with to a saved, checked and listed reproduction."""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import platform
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from ..inputs.candidate import Candidate
from ..inputs.index import modules_imported_by
from ..observe.failure import headline
from ..observe.generators import Draws
from ..paths import is_installed, write_atomically
from ..policy.failure import Manner
from ..remarks import Doubt, Note, Phrase, Remark, Status, listed
from ..reproduction.alignment import fingerprints_of
from ..reproduction.file import Reproduction, Turn
from ..reproduction.listing import ListedInput, ListedTest, inputs_in_use, listed_inputs, safeguards
from ..reproduction.store import Saved, memo_path, regression_path
from ..runner.checkout import Checkout
from ..runner.protocol import Address, Watch
from ..runner.runner import SETBACKS
from ..runner.scenario import Ending, Observation, Scenario
from ..runner.task import Task
from ..search.oracle import Stopped
from ..steps.code import TestCode
from ..values.inputs import subset
from ..values.tree import Node
from ..versions.git import NoReference
from .as_written import AsWritten, as_written
from .baseline import edited_test
from .files import KeptFiles, files_used_whole
from .finding import Finding, Reduced, Removed, Requirements, Stretch, Unreduced
from .investigation import Lead
from .oracle import RerunOracle, tries_to_show
from .saved import memo_of
from .shrinking import Shrunk
from .verify import Verified, save_and_verify

_MOST_STRETCHES = 8


def publish(
    task: Task,
    oracle: RerunOracle,
    scenario: Scenario,
    codes: Iterable[TestCode],
    *,
    tries: int,
    is_minimal: bool,
    draws: Draws | None = None,
    moment: str | None = None,
    has_a_change: bool = False,
) -> tuple[Reduced, Verified] | Unreduced:
    """Saves and checks the scenario. `codes` are those of the tests that it edits."""
    test, runner, candidate = task.test, oracle.runner, scenario.candidate
    earlier = (Turn(task.history.address(n), scenario.variants.get(n)) for n in scenario.tests)
    reproduction = Reproduction(
        (*earlier, Turn(Address.exactly(test.item), candidate)),
        task.history.files_of(scenario, test.position),
        (runner.footprint if candidate else runner.orders.footprint).destroyed(),
        fingerprints_of({key: each for code in codes for key, each in code.functions.items()}),
        draws or {},
        native=task.invocation.protection.native,
        moment=moment,
    )
    verified = save_and_verify(task, oracle, reproduction, tries, has_a_change=has_a_change)
    if isinstance(verified, Unreduced):
        return verified
    failure = oracle.log.failures.get(candidate and candidate.key, test.failure)
    return Reduced(
        Status.MINIMAL if is_minimal else Status.PARTIAL,
        remarks=verified.remarks,
        command=verified.command,
        replay=None if verified.saved.moved else verified.saved.path.name,
        failure=failure,
        headline=headline(failure, task.invocation.folder),
        requirements=_requirements(task),
    ), verified


def publish_alone(task: Task, shrunk: Shrunk, lead: Lead, *, is_final: bool) -> Finding | None:
    """Returns None if it fails on one of the test's references, unless it `is_final`."""
    baseline, oracle = shrunk.baseline, shrunk.baseline.oracle
    short = AsWritten(shrunk.shown) if shrunk.unconditional else as_written(shrunk)
    checkout, doubts = _confirm_on_reference(shrunk)
    runs = {each: _run_on(each, checkout, shrunk) for each in lead.references}
    passes = {each: seen.passed if seen else None for each, seen in runs.items()}
    # A mix that hangs or crashes is unfit for smaller inputs, and shows nothing about the cause.
    valid = (s for each, s in runs.items() if s and (s.ending.is_ordinary or not each.is_mix))
    if not (is_final or all(seen.passed for seen in valid)):
        return None
    shrunk = replace(shrunk, remarks=(*shrunk.remarks, *doubts))
    oracle.runner.learn_teardown()
    unconditional = Unreduced(Status.UNCONDITIONAL, shrunk.unconditional)
    if shrunk.unconditional and oracle.runner.launcher.fresh:
        return shrunk.given_up(unconditional)
    published = publish(
        task,
        oracle,
        Scenario(shrunk.shown),
        [shrunk.passes.target.code],
        tries=tries_to_show(baseline.gate),
        is_minimal=shrunk.conclusion.complete and shrunk.is_confirmed,
        draws=task.test.draws if shrunk.generators else None,
        moment=shrunk.moment,
        has_a_change=bool(lead.cure),
    )
    if isinstance(published, Unreduced):
        return shrunk.given_up(published)
    reduced, (saved, _, _, hash_seed) = published
    if shrunk.unconditional:  # it was checked since state left in this process could explain it
        saved.undo()
        return shrunk.given_up(unconditional.noting(*reduced.remarks))
    reduced = reduced.noting(first=shrunk.remarks)
    if not shrunk.is_confirmed:
        reduced = reduced.noting(Doubt.UNCONFIRMED())
    if shrunk.generators:
        reduced = reduced.noting(Note.SAME_DRAWS(generators=shrunk.generators))
    older = lead.older if lead.older and passes[lead.older] else None
    reference = named.name if (named := older or checkout) else None
    if older:  # nobody could check out a mix
        reduced = replace(reduced, reference=older.name, commit=older.commit)
    if lead.cure:
        mends = passes[lead.cure.undone]
        reduced = replace(reduced, change=replace(lead.cure.change, mends_reproduction=mends))
    with contextlib.suppress(OSError):
        memo = memo_of(baseline, not (oracle.reference or baseline.has_rule))
        write_atomically(memo_path(saved.path), memo)
    reduced = _listed(task, shrunk, short, reduced, saved, reference)
    files = KeptFiles(task, shrunk, saved.path, reference, hash_seed)
    reduced = files.with_standalone(reduced)
    regression_path(saved.path).unlink(missing_ok=True)
    if reduced.has_edits or shrunk.moment:  # or else the test itself is one
        reduced = files.with_regression_test(reduced, short.candidate)
    footprint = oracle.runner.footprint
    if reduced.file and (names := files_used_whole(shrunk)):
        reduced = reduced.noting(Note.FILE_USES_ORIGINALS(names=names))
    if reduced.file and (paths := footprint.overwritten.intersection(footprint.destroyed())):
        reduced = reduced.noting(Note.NOT_PUT_BACK(paths=task.relative(sorted(paths))))
    return reduced


def _confirm_on_reference(shrunk: Shrunk) -> tuple[Checkout | None, list[Remark]]:
    """Returns the reference, if the result passes there."""
    oracle = shrunk.baseline.oracle
    if not (reference := oracle.reference):
        return None, []
    try:
        holds = oracle.holds_on_reference(shrunk.shown)
    except Stopped:
        holds = False
    return (reference, []) if holds else (None, [Doubt.FAILED_ON_REFERENCE(name=reference.name)])


def _run_on(other: Checkout, reference: Checkout | None, shrunk: Shrunk) -> Observation | None:
    """Returns how a result that passes on the `reference` ends there, if that can be told."""
    if reference:
        if other is reference or other.has_the_files_of(reference):
            return Observation(Ending.PASSED)
        with contextlib.suppress(*SETBACKS, NoReference):
            return shrunk.baseline.oracle.run_there(other, shrunk.shown, Watch())
    return None


def _listed(
    task: Task,
    shrunk: Shrunk,
    short: AsWritten,
    reduced: Reduced,
    saved: Saved,
    reference: str | None,
) -> Reduced:
    original, shown, listing = shrunk.baseline.original, shrunk.shown, shrunk.listing
    code, failing = shrunk.passes.target.code, shrunk.passes.target.failing
    trigger, plan = shrunk.passes.constraints.trigger, shown.plan
    is_listed = plan.key != original.plan.key or not shown.changed_from(original) or bool(trigger)
    expected = Phrase.EXPECTED_VALUE(reference=reference)
    remark = expected if shrunk.has_new_expectation else None
    steps = listing.lines(plan, remark, optional=short.functions)
    trigger = tuple(site for site in trigger if site.function not in short.functions)
    imports, inputs = _inputs(task, shrunk, saved)
    removed = Removed(
        listing.count(original.plan),
        listing.count(plan),
        list(dict.fromkeys(f.name for f in code.facts.fixtures if f.name in plan.dropped)),
        list(safeguards(code, plan).values()),
        is_listed,
    )
    checks = (listing.line_of(step) for step in code.steps(plan) if step.site == failing.site)
    parts, depth = _parts_and_depth(original.inputs)
    return replace(
        reduced,
        test=ListedTest(imports=imports, inputs=inputs, steps=list(steps) if is_listed else []),
        left_whole=shrunk.left_whole,
        size_before=shrunk.size_before,
        size_after=shrunk.size_after,
        has_edits=shown.key != original.key,
        stays_whole=not shrunk.is_smaller,
        is_check=failing.manner in (Manner.ASSERTED, Manner.NOT_REFUSED),
        check=check.code if (check := next(checks, None)) else None,
        passes_without=list(listing.trigger_lines(plan, trigger)),
        removed=removed,
        stretches=_stretches(shrunk),
        parts=parts + removed.steps_before,
        depth=depth,
    )


def _inputs(task: Task, shrunk: Shrunk, saved: Saved) -> tuple[list[str], list[ListedInput]]:
    original, shown, code = shrunk.baseline.original, shrunk.shown, shrunk.passes.target.code
    used = inputs_in_use(shown, code)
    in_steps = code.protective_fixtures.difference(shown.changed_from(original))
    wanted = subset(shown.inputs, [name for name in used if name not in in_steps])
    exported = saved.export_data(wanted, task.invocation.relative)
    imports, inputs = listed_inputs(original, shrunk.smallest, exported)
    for name in shown.names:
        if name not in used and name not in shown.in_the_code:
            inputs.append(ListedInput(name, Phrase.NOT_NEEDED()))
    for name, why in shrunk.baseline.left_whole.items():
        is_listed = any(each.what == name for each in shrunk.left_whole)
        if not is_listed and not name.startswith("_"):
            if isinstance(why, str) or why.kind is not Phrase.IS_CONSTANT:
                why = Phrase.LEFT_WHOLE(why=why)
            inputs.append(ListedInput(name, why))
    return imports, inputs


def _parts_and_depth(inputs: Node) -> tuple[int, int]:
    parts, depth, level = 0, 0, [inputs]
    while level := [node for node in level if node.children]:
        parts, depth = parts + sum(len(node.children) for node in level), depth + 1
        level = [c for node in level if not node.flat for c in node.children if isinstance(c, Node)]
    return parts, depth


def _stretches(shrunk: Shrunk) -> list[Stretch]:
    """Returns the main stretches of the search, in the order that they happened."""

    def what_changed(pair: tuple[Candidate, Candidate]) -> tuple[tuple[str, ...], bool]:
        before, after = pair
        return after.changed_from(before), after.plan.key != before.plan.key

    found, lineage = [], map(edited_test, shrunk.baseline.gate.lineage)
    for (inputs, with_steps), group in itertools.groupby(itertools.pairwise(lineage), what_changed):
        pairs = list(group)
        before, after = shrunk.measure(pairs[0][0]), shrunk.measure(pairs[-1][1])
        found.append(Stretch(listed([*inputs, *["steps"] * with_steps]), before, after))
    largest = sorted(found, key=lambda each: each.after - each.before)[:_MOST_STRETCHES]
    return [each for each in found if each in largest and each.after < each.before]


def _requirements(task: Task) -> Requirements:
    test, ini = task.test, task.test.item.config.inipath
    ran = (position.file for position in test.failure.traceback)
    files = {str(test.item.path), *itertools.filterfalse(is_installed, ran)}
    names = {name for file in files for name in _imported_by(Path(file))} - {"pytest"}
    packages = [_with_version(name) for name in sorted(names) if _is_a_package(name)]
    configuration = task.invocation.relative(ini) if ini else None
    return Requirements(platform.python_version(), pytest.__version__, packages, configuration)


def _imported_by(file: Path) -> Iterator[str]:
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        yield from (name.partition(".")[0] for name in modules_imported_by(file))


def _is_a_package(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return name not in sys.stdlib_module_names and isinstance(file, str) and is_installed(file)


def _with_version(name: str) -> str:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:  # its distribution has another name
        version = vars(sys.modules[name]).get("__version__")
        return f"{name} {version}" if isinstance(version, str) else name
