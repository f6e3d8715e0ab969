"""Whatever feeds a test and could not shrink. A result never passes over one in silence."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..remarks import Phrase, Remark
from ..reproduction.listing import inputs_in_use, names_in_use
from ..runner.task import Task
from ..steps.code import Facts, TestCode
from ..steps.plan import Site
from ..steps.protection import feeds_a_mock
from ..values.inputs import subset
from ..values.tree import nodes, size

_SHORTEST_PAYLOAD = 60  # characters; anything shorter reads well as it is
_NO_DATA = (Phrase.IS_LIMIT, Phrase.IS_CONSTANT)


class Unshrunk(NamedTuple):
    what: str
    why: Remark | str
    size: int = 0  # unless it is counted among the steps or the inputs


def still_feeding(
    task: Task,
    inputs: Mapping[str, Remark | str],
    sizes: Mapping[str, int],
    facts: Facts,
    code: TestCode | None = None,
    shown: Candidate | None = None,
) -> Iterator[Unshrunk]:
    """`inputs` are those that were left whole, with the reasons. `shown` is what is left."""
    read = names_in_use(shown, code, inputs) if shown and code else inputs
    for name, why in inputs.items():
        if name in read and getattr(why, "kind", None) not in _NO_DATA and name[0] != "_":
            yield Unshrunk(name, why, sizes.get(name, 0))
    yield from (Unshrunk(name, why) for name, why in facts.left_whole.items() if name[0] != "_")
    yield from _files(task, facts, code, shown)
    if shown and code:
        yield from _opaque_parts(code, shown)
        yield from _payloads(task, code, shown)


def _files(
    task: Task, facts: Facts, code: TestCode | None, shown: Candidate | None
) -> Iterator[Unshrunk]:
    copies = {
        Path(n.details["name"]).name
        for n in nodes(shown.inputs if shown else None)
        if n.kind in ("file", "entry")
    }
    for path, lines in facts.files_read.items():
        if code and shown:
            readers, left = code.sites_on(lines), {step.site for step in code.steps(shown.plan)}
            left.update(site for site in readers if site.function in facts.tools)
            if readers and not any(code.around([site]) <= left for site in _last(code, readers)):
                continue
            if any(site.function in code.whole_functions for site in readers):
                continue  # what it read has become an input
        if os.path.basename(path) not in copies and os.path.isfile(path):
            name = task.invocation.relative(Path(path))
            yield Unshrunk(name, Phrase.IS_OPENED(), os.path.getsize(path))


def _last(code: TestCode, sites: set[Site]) -> set[Site]:
    """A helper's lines may serve several callers, so those of the test and its fixtures count."""
    return {site for site in sites if code.is_called_by_pytest(site.function)} or sites


def _opaque_parts(code: TestCode, shown: Candidate) -> Iterator[Unshrunk]:
    for name in inputs_in_use(shown, code):
        parts = (n for n in nodes(subset(shown.inputs, [name])) if n.kind == "opaque")
        if part := next((each for each in parts if "code" not in each.details), None):
            kind = part.origin.type.rpartition(":")[2].rpartition(".")[2] if part.origin else "part"
            yield Unshrunk(f"each {kind} in {name}", Phrase.IS_OPAQUE(kind=kind))


def _payloads(task: Task, code: TestCode, shown: Candidate) -> Iterator[Unshrunk]:
    for step in code.steps(shown.plan):
        statement = code.statement(step.site)
        is_long = sum(map(size, step.literals)) > _SHORTEST_PAYLOAD
        if step.site in code.protective and is_long and feeds_a_mock(statement):
            file = task.invocation.relative(Path(code.functions[step.site.function].file))
            yield Unshrunk(f"the data at {file}:{statement.lineno}", Phrase.IS_PAYLOAD())
