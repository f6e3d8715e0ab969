"""Whatever feeds a test and could not shrink. A result never passes over one in silence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..remarks import Phrase, Remark
from ..reproduction.listing import inputs_in_use, names_in_use
from ..steps.code import Facts, TestCode
from ..steps.plan import Site
from ..values.inputs import subset
from ..values.tree import nodes

_NO_DATA = (Phrase.IS_LIMIT, Phrase.IS_CONSTANT)


class Unshrunk(NamedTuple):
    what: str
    why: Remark | str
    size: int = 0  # unless it is counted among the steps or the inputs


def still_feeding(
    inputs: Mapping[str, Remark | str],
    sizes: Mapping[str, int],
    facts: Facts,
    code: TestCode | None = None,
    shown: Candidate | None = None,
) -> Iterator[Unshrunk]:
    """Yields what stayed whole and feeds `shown`. `inputs` gives each such input's reason."""
    read = set(inputs)
    if shown and code:
        read = {*names_in_use(shown, code, inputs), *_files(facts, code, shown)}
    for name, why in inputs.items():
        if name in read and getattr(why, "kind", None) not in _NO_DATA and name[0] != "_":
            yield Unshrunk(name, why, sizes.get(name, 0))
    yield from (Unshrunk(name, why) for name, why in facts.left_whole.items() if name[0] != "_")
    if shown and code:
        yield from _opaque_parts(code, shown)


def _files(facts: Facts, code: TestCode, shown: Candidate) -> Iterator[str]:
    """Yields the files whose readers are still there."""
    for name, use in facts.file_uses.items():
        readers, left = code.sites_on(use.lines), {step.site for step in code.steps(shown.plan)}
        left.update(site for site in readers if site.function in facts.tools)
        if not readers or any(code.around([site]) <= left for site in _last(code, readers)):
            yield name


def _last(code: TestCode, sites: set[Site]) -> set[Site]:
    # A helper's lines may serve several callers, so those of the test and its fixtures count.
    return {site for site in sites if code.is_called_by_pytest(site.function)} or sites


def _opaque_parts(code: TestCode, shown: Candidate) -> Iterator[Unshrunk]:
    for name in inputs_in_use(shown, code):
        parts = (n for n in nodes(subset(shown.inputs, [name])) if n.kind == "opaque")
        if part := next((each for each in parts if "code" not in each.details), None):
            kind = part.origin.type.rpartition(":")[2].rpartition(".")[2] if part.origin else "part"
            yield Unshrunk(f"each {kind} in {name}", Phrase.IS_OPAQUE(kind=kind))
