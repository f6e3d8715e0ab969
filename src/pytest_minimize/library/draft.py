"""A script while it is being reduced, and the first ones that a recording gives."""

from __future__ import annotations

import ast
import functools
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .literals import imported
from .operations import Operation, Role, names_in

FUTURE = "from __future__ import annotations"
_MOST_AT_THE_END = 100


@dataclass(frozen=True)
class Draft:
    """Statements, of which the last shows the fault. Imports are added only when it is run."""

    key: str

    @classmethod
    def of(cls, tree: ast.Module) -> Draft:
        return cls(ast.unparse(ast.fix_missing_locations(tree)))

    @property
    def size(self) -> int:
        return len(self.key)

    def simpler_than(self, other: Draft) -> bool:
        return (self.size, self.key) < (other.size, other.key)

    def tree(self) -> ast.Module:
        return ast.parse(self.key)


def last_block(tree: Any) -> list[ast.stmt]:
    """Returns the statements that end with the one which shows the fault."""
    last = tree.body[-1]
    return last_block(last) if isinstance(last, ast.With | ast.AsyncWith) else tree.body


class Recording:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self._by_name = {each.name: each for each in operations}
        self._sources = functools.cache(self._sources_of)

    def imports(self, text: str) -> list[str]:
        """Returns the project's own import statements for the names that this code uses."""
        names, lines = names_in(text), []
        for each in self.operations:
            if each.role is Role.IMPORT and each.code:
                module = each.code.removeprefix("import ")
                is_dotted = "." in module and " " not in module
                if each.name in names or (is_dotted and f"{module}." in text):
                    lines.append(each.code)
        return lines

    def variable(self, name: str) -> str:
        return self._by_name[name].variable if name in self._by_name else ""

    def drafts(self, last: Operation, *, has_reference: bool) -> list[Draft]:
        """Returns `last` with what it is made from, and with more and more of what came before.

        With no reference, the fullest comes first, and results stay linked to their calls: a
        failure does not show what a release without the fault would need.
        """
        earlier, busy_until = [], 0
        for each in self.operations[: last.number]:
            is_between = busy_until <= each.number and each.end <= last.number
            if is_between and each.role is not Role.IMPORT:
                if each.role is not Role.VALUE and each.end and self._needs([each]):
                    earlier.append(each)
                if each.is_library:
                    busy_until = each.end  # what it called back is a part of it
        related = self._related(last, earlier)
        packages = self._packages(last)
        others = (each for each in earlier if each.is_library and packages & self._packages(each))
        everything = [*related, *others]
        set_up = [each for each in everything if self._is_from_a_first_round(each)]
        stages = ([], set_up, related, everything) if has_reference else (everything, set_up)
        needs = (
            self._needs([*actions, last], with_literals=literals)
            for actions in stages
            for literals in (has_reference, False)
        )
        return list(dict.fromkeys(self._draft(codes, last) for codes in needs if codes))

    def endings(self, last: Operation, known: Iterable[str]) -> Iterator[str]:
        """Yields the calls with no arguments that came after it, the last first."""
        have = {*known}
        for each in self.operations[last.number + 1 :][::-1][:_MOST_AT_THE_END]:
            codes = self._needs([each], have=have) if each.role is Role.ACTION else None
            calls = [n for code in (codes or {}).values() for n in ast.walk(ast.parse(code))]
            given = (n.args or n.keywords for n in calls if isinstance(n, ast.Call))
            if codes and each.is_library and not any(given):
                yield "\n".join(codes[op] for op in sorted(codes, key=lambda op: op.number))

    def _uses(self, code: str | None) -> list[Operation]:
        used = (self._by_name.get(name) for name in names_in(code or ""))
        return [each for each in used if each and each.role is not Role.IMPORT]

    def _needs(
        self, wanted: list[Operation], *, with_literals: bool = False, have: Iterable[str] = ()
    ) -> dict[Operation, str] | None:
        """Returns the code of these and of all that they use, unless some cannot be written."""
        codes: dict[Operation, str] = {}
        waiting, as_they_are = list(wanted), set(wanted)
        while waiting:
            if (each := waiting.pop()) not in codes and each.name not in have:
                is_replaced = with_literals and each.literal and each not in as_they_are
                if not (code := each.literal if is_replaced else each.code):
                    return None
                codes[each] = code
                waiting += self._uses(code)
                if each.modules:
                    named = (op for op in self.operations if op.module in each.modules)
                    waiting += (op for op in named if op.is_library)
        return codes

    def _sources_of(self, operation: Operation) -> frozenset[Operation]:
        """Returns the objects that it works on. What a module merely holds is none."""
        needed = self._needs([operation]) or {}
        reads = (each for each in needed if each.role is Role.VALUE and each.key[0])
        return frozenset(needed).difference(each for each in reads if not each.module)

    def _packages(self, operation: Operation) -> set[str]:
        names = (n for code in (self._needs([operation]) or {}).values() for n in names_in(code))
        used = (each for each in map(self._by_name.get, names) if each and each.is_library)
        return {each.package for each in used if each.role is Role.IMPORT}

    def _is_from_a_first_round(self, operation: Operation) -> bool:
        """Returns whether all that it works on comes from the first round of its loop."""
        return all(each.key[1] in (None, 1) for each in self._sources(operation))

    def _related(self, last: Operation, earlier: list[Operation]) -> list[Operation]:
        objects, found = set(self._sources(last)), list[Operation]()
        while new := [each for each in earlier if not objects.isdisjoint(self._sources(each))]:
            found, earlier = found + new, sorted({*earlier} - {*new}, key=lambda each: each.number)
            objects.update(*map(self._sources, new))
        return found

    def _draft(self, codes: dict[Operation, str], last: Operation) -> Draft:
        tree = ast.parse("\n".join(_preparations(codes)))
        blocks: list[tuple[float, list[ast.stmt]]] = [(float("inf"), tree.body)]
        for each in sorted(codes, key=lambda each: (each is last, each.number)):
            code = codes[each]
            if each.outcome.has_raised and each is not last:
                code = f"with {imported('contextlib')}.suppress(Exception):\n    {code}"
            while blocks[-1][0] <= each.number:
                blocks.pop()
            blocks[-1][1].append(statement := ast.parse(code).body[0])
            if each.role is Role.BLOCK and isinstance(statement, ast.With | ast.AsyncWith):
                blocks.append((each.block_end or float("inf"), statement.body))
        return Draft.of(tree)


def _preparations(operations: Iterable[Operation]) -> Iterator[str]:
    path, modules = f"{imported('pathlib')}.Path", f"{imported('sys')}.modules"
    files = {name: content for each in operations for name, content in each.files.items()}
    yield from [FUTURE] * any(each.defers_annotations for each in operations)
    for folder in sorted(set(map(posixpath.dirname, files)) - {""}):
        yield f"{path}({folder!r}).mkdir(parents=True)"
    for name, content in files.items():
        if content.isascii() and b"\r" not in content:
            yield f"{path}({name!r}).write_text({content.decode()!r})"
        else:
            yield f"{path}({name!r}).write_bytes({content!r})"
    for module in sorted({module for each in operations for module in each.modules}):
        yield f"{modules}[{module!r}] = {modules}[__name__]"
