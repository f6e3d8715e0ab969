"""Which of the project's own fixtures and helpers a regression test can use as they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ... import internals
from ...inputs.fixtures import project_fixtures
from ...inputs.index import file_of
from ...steps.code import Fixture
from ...steps.plan import Plan, digest_of, walk
from .remains import Material, Project

_FEW = 4  # statements


def beside_the_test(
    material: Material, original: Plan, changed: Collection[str], *, may_differ: bool
) -> Iterator[Material]:
    """Yields materials for the file, the shortest first. `changed` are the inputs that shrank.

    If it `may_differ` from the reproduction, a fixture that has lost little will do whole.
    """
    code, plan, item = material.code, material.plan, material.item
    written = original.functions
    edited = {k for k, block in plan.functions.items() if digest_of(block) != digest_of(written[k])}
    files = {str(item.path), *(code.functions[k].file for k in edited if code.is_helper(k))}
    shared = {n for n, each in project_fixtures(item).items() if file_of(each) != item.path}

    def is_nearly_whole(fixture: Fixture) -> bool:
        key = fixture.function or ""
        before, after = ({s.site for s in walk(p.functions.get(key, ()))} for p in (original, plan))
        return len(before - after) <= _FEW or fixture.name in code.protective_fixtures

    for is_loose in (True, False) if may_differ else (False,):
        given: set[str] = set()
        others: set[str] = set()
        for fixture in code.facts.fixtures:  # each comes after those that it asks for
            is_alike = fixture.function not in edited or (is_loose and is_nearly_whole(fixture))
            is_varied = fixture.name in changed or fixture.name in material.parameters
            is_usable = fixture.name in shared and not is_varied
            if is_usable and others.isdisjoint(fixture.requests):
                if is_alike or internals.is_autouse(item, fixture.name):
                    given.add(fixture.name)
                    continue
            if fixture.is_own or fixture.is_parameter:
                others.add(fixture.name)
        yield replace(
            material,
            project=Project(given - plan.dropped, files),
            files=material.files if any(name.startswith("./") for name in changed) else (),
        )
