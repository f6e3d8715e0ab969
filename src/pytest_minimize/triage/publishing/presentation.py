"""From the smallest candidate to what the user is shown."""

from __future__ import annotations

from collections.abc import Iterator

from ...inputs.candidate import Candidate, Source
from ...report.result import Input, Result
from ...report.text import counted, shortened
from ...runner.protocol import Ending
from ...steps.code import TestCode
from ...values.inputs import names, resolved, subset
from ...values.kinds import shape_of
from ...values.passes.deletion import emptied
from ...values.source import source_of
from ...values.tree import Node, Tree, identity, nodes, size
from ..oracle.experiment import Experiment
from .listing import Listing


def inputs_in_use(candidate: Candidate, code: TestCode) -> list[str]:
    """Those that a step, or code that we cannot read, may still get."""
    facts = code.facts
    if facts.left_whole or facts.test is None:
        return candidate.names
    read = code.reads(code.steps(candidate.plan))
    for fixture in facts.fixtures:
        if fixture.name not in candidate.plan.dropped and not fixture.is_parameter:
            read.update(fixture.requests if not fixture.is_own else ())
            read.update([fixture.name] * ("request" in fixture.requests and fixture.is_own))
            read.update([fixture.name] * (not fixture.is_own))
    constants = candidate.named(Source.CONSTANT)
    return [n for n in candidate.names if n in read or ("request" in read and n not in constants)]


def measure(candidate: Candidate, code: TestCode, listing: Listing | None) -> int:
    """The characters that it takes to write out its values, and with a listing, its steps."""
    inputs = subset(candidate.inputs, inputs_in_use(candidate, code))
    values = sum(size(tree) for tree in inputs.children if tree is not None)
    return values + (listing.size(candidate.plan) if listing else 0)


def describe_inputs(
    original: Candidate, smallest: Candidate, shown: Node
) -> tuple[list[str], list[Input]]:
    """The imports that they need, and the inputs."""
    constants = set(original.named(Source.CONSTANT)).difference(smallest.changed_from(original))
    source = source_of(subset(shown, [name for name in names(shown) if name not in constants]))
    inputs = []
    for name, code in source.statements.items():
        before, least = resolved(original.inputs, name), resolved(smallest.inputs, name)
        code = "\n".join([code, *_file_contents(subset(shown, [name]))])
        inputs.append(Input(name, _change(before, least), code))
    return source.imports, inputs


def _file_contents(inputs: Node) -> Iterator[str]:
    for node in nodes(inputs):
        if node.kind in ("file", "entry"):
            content, details = node.children[0], node.details
            form = details.get("encoding", "binary") + " with BOM" * details.get("bom", False)
            yield f"# {details['name']} ({form}) holds:"
            lines = content.splitlines(keepends=True) if isinstance(content, str) else [content]
            yield from (f"#   {line!r}" for line in lines or [""])


def _change(before: Tree, after: Tree) -> str:
    if identity(before) == identity(after):
        return "unchanged"
    is_record = isinstance(after, Node) and after.kind == "call" and "content" not in after.details
    if identity(after) == identity(emptied(before)) and not is_record:
        return "does not matter"
    if isinstance(before, int | float):
        return f"was {shortened(repr(before), 30)}" if size(before) < 1000 else "was far larger"
    (old, noun), (new, _) = _measure(before), _measure(after)
    if old == new:
        old, new, noun = size(before), size(after), "character"
    return f"{old:,} -> {counted(new, noun)}"


def _measure(tree: Tree) -> tuple[int, str]:
    while isinstance(tree, Node) and (position := shape_of(tree).content(tree)) is not None:
        tree = tree.children[position]
    if isinstance(tree, str | bytes):
        return len(tree), "character" if isinstance(tree, str) else "byte"
    unit = shape_of(tree).unit(tree) if isinstance(tree, Node) else None
    return unit or (size(tree), "character")


def describe_mishaps(result: Result, experiment: Experiment) -> None:
    for ending, details in experiment.mishaps.items():
        fate = ending.value.replace("was", "were") if len(details) > 1 else ending.value
        note = f"{counted(len(details), 'candidate')} {fate}"
        example = shortened(next(iter(details.values())), 200)
        if ending is Ending.BLOCKED:
            note += f" (one was about to {example}); --minimize-unguarded lifts it"
        elif example:
            note += f" ({example})"
        result.notes.append(note)
