"""Hearing, from the rewritten project, all that one test does to installed libraries."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import dataclasses
import functools
import keyword
import operator
import os
import re
import sys
import traceback
import types
from collections import ChainMap, Counter
from collections.abc import Hashable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from typing import Any, NamedTuple

from .. import events
from ..paths import is_installed, is_machinery, is_standard
from .definitions import copied, definitions_in, names_in_the_header
from .literals import CONTAINERS, NoLiteral, imported, is_plain, plain_copy
from .objects import Objects
from .operations import Operation, Role, names_in
from .outcomes import Outcome
from .rewriting import OPERATORS, RECORDER, Site, rewritten

_MOST_OPERATIONS = 30_000
_STATEMENTS = {
    "setattr": "{}.{} = {}",
    "delattr": "del {}.{}",
    "setitem": "{}[{}] = {}",
    "delitem": "del {}[{}]",
    "enter": "with {} as {name}: pass",
    "aenter": "async with {} as {name}: pass",
    "exit": "{}",
}
_READS = {
    **dict(OPERATORS.values()),
    "getattr": "{}.{}",
    "getitem": "{}[{}]",
    "truth": "bool({})",
    "format": "format({})",
    "iter": "iter({})",
}
_EXPRESSIONS = {**_READS, "await": "await {}", "next": "next({})"}
_FUNCTIONS = {**vars(builtins), **vars(operator)}
_DONE_BY_THE_CALLER = ("await", "enter", "aenter", "exit")


class _Running(NamedTuple):
    operation: Operation
    kind: str
    operands: tuple[Any, ...]
    containers: list[tuple[object, str]]  # that it is given, with their names


def start_recording(root: str, results: Mapping[Hashable, object]) -> Recorder:
    """Records for as long as this process lasts. Operations with those keys get those `results`."""
    get_code, ours = SourceFileLoader.get_code, os.path.dirname(os.path.dirname(__file__))

    def recorded(loader: SourceFileLoader, name: str) -> Any:
        if is_installed(file := loader.get_filename(name)) or file.startswith(ours):
            return get_code(loader, name)
        tree = rewritten(ast.parse(loader.get_data(file), file), file)
        return compile(tree, file, "exec", dont_inherit=True)

    setattr(SourceFileLoader, "get_code", recorded)  # noqa: B010
    setattr(builtins, RECORDER, recorder := Recorder(root, results))
    events.subscribe(["open"], recorder.opened)
    return recorder


class Recorder:
    def __init__(self, root: str, results: Mapping[Hashable, object]) -> None:
        self._objects, self._results = Objects(root), results
        self._operations: list[Operation] = []
        self._running: dict[types.FrameType, _Running] = {}
        self._sources: dict[str, tuple[Operation, ast.AST, Mapping[str, Any]]] = {}
        self._visits, self._names = Counter[Hashable](), set[str]()
        self._written: set[str] = set()
        self._drawn: dict[Operation, list[str]] = {}  # the code of an iterator's elements

    def operations(self) -> list[Operation]:
        """Copies the definitions only now, since one may use a name that was bound after it."""
        for each, drawn in self._drawn.items():
            each.code = f"{each.name} = iter([{', '.join(drawn)}])"
        waiting = [each for each in self._operations if each.is_library]
        named = {module for each in waiting for module in each.modules}
        waiting += (each for each in self._operations if each.module in named)
        by_name, seen = {each.name: each for each in self._operations}, set(waiting)
        while waiting:
            if source := self._sources.get((operation := waiting.pop()).name):
                code_of = functools.partial(self._code_of_name, operation, source[2])
                is_library = operation.is_library
                operation.code = copied(source[1], operation.name, code_of)
                operation.is_library = is_library
            used = names_in(f"{operation.code}\n{operation.literal}") & by_name.keys()
            waiting += (new := {by_name[name] for name in used} - seen)
            seen |= new
        return self._operations

    def _code_of_name(self, user: Operation, scope: Mapping[str, Any], name: str) -> str | None:
        with contextlib.suppress(NoLiteral):
            return self._objects.code(scope[name], user) if name in scope else None
        return None

    # The rewritten code calls the following.

    def begin(self, site: Any, kind: str, /, *operands: Any, **keywords: Any) -> Any:
        frame = sys._getframe(1)
        if raised := self._running.pop(frame, None):
            raised.operation.end = len(self._operations)
        if len(self._operations) < _MOST_OPERATIONS and self._is_heard(kind, operands, keywords):
            with events.unheard:
                if kind == "call" and self._objects.is_library(operands[0]):
                    operands = tuple(map(self._handed_over, operands))
                    keywords = {name: self._handed_over(each) for name, each in keywords.items()}
                self._running[frame] = self._begin(Site(*site), kind, operands, keywords)
        if kind in _DONE_BY_THE_CALLER:
            return lambda: operands[0]
        return functools.partial(_FUNCTIONS[kind], *operands, **keywords)

    def end(self, site: Any, result: Any) -> Any:
        if not (running := self._running.pop(sys._getframe(1), None)):
            return result
        with events.unheard:
            self._end(running, result)
        return self._results.get(running.operation.key, result)

    def running_here(self) -> Operation | None:
        running = self._running.get(sys._getframe(1))
        return running.operation if running else None

    def iterate(self, site: Any, elements: Any) -> Any:
        def each(iterator: Iterator[Any]) -> Iterator[Any]:
            with contextlib.suppress(StopIteration):
                while True:
                    yield self.end(site, self.begin(site, "next", iterator)())

        if type(elements) in CONTAINERS or not self._objects.is_library(elements):
            return elements
        return each(self.end(site, self.begin(site, "iter", elements)()))

    def manage(self, site: Any, manager: Any) -> Any:
        return _Block(self, site, manager) if self._objects.get(manager) else manager

    def define(self, site: Any) -> None:
        self._running.pop(frame := sys._getframe(1), None)
        if len(self._operations) < _MOST_OPERATIONS:
            with events.unheard, contextlib.suppress(OSError, KeyError, SyntaxError):
                site = Site(*site)
                node = definitions_in(site.file)[site.start]
                own = {} if frame.f_locals is frame.f_globals else {**frame.f_locals}
                scope = ChainMap(own, frame.f_globals)
                is_library = self._objects.is_library(*map(scope.get, names_in_the_header(node)))
                role = Role.ACTION if is_library else Role.VALUE
                operation = self._add(role, getattr(node, "name", ""), None, is_library)
                flags = frame.f_code.co_flags
                operation.defers_annotations = bool(flags & __future__.annotations.compiler_flag)
                operation.module = scope.get("__name__", "")
                self._sources[operation.name] = operation, node, scope
                self._running[frame] = self._started(operation, site, "define", (), [])

    def imported(self, site: Any, source: str | None, name: str, alias: str | None) -> None:
        module = sys.modules.get(source or name)
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        top = (source or name).partition(".")[0]
        is_library = top not in sys.stdlib_module_names and not is_standard(file)
        if is_library and (is_machinery(top) or top == "pytest" or not is_installed(file)):
            return
        if name == "*":
            for each in getattr(module, "__all__", [n for n in vars(module) if n[0] != "_"]):
                self.imported(site, source, each, None)
            return
        bound = alias or name.partition(".")[0]
        value = getattr(module, name, None) if source else module if alias else sys.modules[top]
        is_known = self._objects.get(value)
        if is_plain(value) or (is_known and (source or alias or name == top)):
            return
        operation = self._add(Role.IMPORT, "" if is_known else bound, "", is_library)
        if not (source or alias) and (name != top or operation.name == top):
            operation.code = f"import {name}"
        else:
            rest = name if operation.name == name else f"{name} as {operation.name}"
            operation.code = f"from {source} import {rest}" if source else f"import {rest}"
        operation.package = top
        self._objects.add(value, operation.name, is_library=is_library)

    def opened(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not isinstance(arguments[0], str | os.PathLike):
            return
        path = os.path.abspath(arguments[0])
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            if self._operation_in_a_library():
                self._written.add(path)
        elif path not in self._written and (operation := self._operation_in_a_library()):
            with events.unheard:
                self._objects.note_file(path, operation)

    def _operation_in_a_library(self) -> Operation | None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        running = (self._running[frame].operation for frame in frames if frame in self._running)
        return next((each for each in running if each.is_library), None)

    def _is_heard(self, kind: str, operands: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        first, objects = operands[0], self._objects
        if kind == "call" and objects.get(first):
            return isinstance(first, type) or not _is_the_projects(first)
        if kind == "call":
            is_builtin = type(first) in (type, type(len))
            given = (*operands, *keywords.values()) if is_builtin else ()
            firsts = (each[0] for each in given if type(each) in (list, tuple) and each)
            return objects.is_library(*given, *firsts)
        if kind in _STATEMENTS or kind in ("getattr", "getitem", "await"):
            member = getattr(type(first), operands[1], None) if kind == "getattr" else None
            return bool(objects.get(first)) and not _is_the_projects(getattr(member, "fget", None))
        return objects.is_library(*operands)

    def _add(self, role: Role, name: str, code: str | None, is_library: bool) -> Operation:
        number = len(self._operations)
        name = name if name and name not in self._names else f"{name}_v{number}"
        self._names.add(name)
        self._operations.append(new := Operation(number, role, name, code, is_library, number + 1))
        return new

    def _begin(
        self, site: Site, kind: str, operands: tuple[Any, ...], keywords: dict[str, Any]
    ) -> _Running:
        objects, everything = self._objects, (*operands, *keywords.values())
        is_given = kind == "call" and objects.is_library(operands[0])
        given = [each for each in everything if is_given and type(each) in (list, dict, set)]
        containers = [(each, name) for each in given if (name := self._named(each))]
        role = Role.BLOCK if "enter" in kind else Role.VALUE if kind in _READS else Role.ACTION
        operation = self._add(role, "", None, False)
        with contextlib.suppress(NoLiteral):
            codes = [objects.code(each, operation) for each in operands]
            codes[1:2] = operands[1:2] if kind.endswith("attr") else codes[1:2]
            named = {name: objects.code(value, operation) for name, value in keywords.items()}
            operation.code = _statement(kind, codes, named, operation.name)
        if isinstance(operands[0], type) and _is_the_projects(operands[0]):
            operation.is_library = False  # what it does with its arguments is heard by itself
        operation.is_library |= objects.is_library(operands[0])
        return self._started(operation, site, kind, everything, containers)

    def _started(self, operation: Operation, site: Site, kind: str, *given: Any) -> _Running:
        operation.outcome, operation.end = Outcome(has_raised=True), 0
        self._visits[place := (*site[:3], kind)] += 1
        operation.key, operation.variable = (place, self._visits[place]), site.variable
        return _Running(operation, kind, *given)

    def _handed_over(self, value: Any) -> Any:
        """Returns what the library is to get. What it draws from an iterator is written down."""
        kind, objects = type(value), self._objects
        if known := objects.get(value):
            if not (known.is_library or callable(value) or _is_the_projects(kind)):
                objects.add_to_the_library(value)  # which may change it, as it does a stream
            return value
        if kind.__module__ not in ("builtins", "itertools") or not issubclass(kind, Iterator):
            return value
        made = self._add(Role.VALUE, "", None, False)
        drawn = self._drawn[made] = []

        def noted(element: object) -> object:
            with events.unheard, contextlib.suppress(NoLiteral):
                drawn.append(objects.code(element, made))
            return element

        objects.add(stand_in := (noted(each) for each in value), made.name, is_library=False)
        return stand_in

    def _named(self, container: object) -> str | None:
        """Gives a container a name, since the library may change it or keep it."""
        made = self._add(Role.VALUE, "", None, False)
        with contextlib.suppress(NoLiteral):
            made.code = f"{made.name} = {self._objects.code(container, made)}"
            if not self._objects.get(container):
                self._objects.add_data(container, made.name, is_library=made.is_library)
            return made.name
        return None

    def _end(self, running: _Running, result: Any) -> None:
        operation, objects = running.operation, self._objects
        operation.end = len(self._operations)
        if not operation.variable and type(result).__module__ != "builtins":
            operation.variable = re.sub(r"\W", "", type(result).__name__.lower())
        operation.outcome = Outcome(plain_copy(result) if operation.is_library else None)
        if objects.get(result) or any(result is each for each in running.operands):
            pass
        elif not operation.is_library:
            if type(result) not in CONTAINERS:
                objects.add(result, operation.name, is_library=False)
        elif type(result) in CONTAINERS and running.kind == "getattr":  # a part of its state
            objects.add(result, operation.name, is_library=True)
        else:
            with contextlib.suppress(NoLiteral):
                code = objects.code(result, dataclasses.replace(operation), by_fields=True)
                operation.literal = f"{operation.name} = {code}"
            is_data = type(result) in CONTAINERS or (type(result) in (str, bytes) and result[1:])
            (objects.add_data if is_data else objects.add)(result, operation.name, is_library=True)
        for number, (container, name) in enumerate(running.containers):
            look = self._add(Role.VALUE, "", None, True)
            look.code = f"{look.name} = {name}"
            look.key = (operation.key[0], number), operation.key
            look.outcome = Outcome(plain_copy(container))


class _Block:
    """It stands in for the object of a `with` statement."""

    def __init__(self, recorder: Recorder, site: Site, manager: Any) -> None:
        self._recorder, self._site, self._manager = recorder, site, manager
        self._head: Operation | None = None

    def __enter__(self) -> Any:
        self._recorder.begin(self._site, "enter", self._manager)
        self._head = self._recorder.running_here()
        return self._recorder.end(self._site, self._manager.__enter__())

    def __exit__(self, *error: object) -> Any:
        self._recorder.begin(self._site, "exit", self._manager)
        self._close(self._recorder.running_here())
        return self._recorder.end(self._site, self._manager.__exit__(*error))

    async def __aenter__(self) -> Any:
        self._recorder.begin(self._site, "aenter", self._manager)
        self._head = self._recorder.running_here()
        return self._recorder.end(self._site, await self._manager.__aenter__())

    async def __aexit__(self, *error: object) -> Any:
        self._recorder.begin(self._site, "exit", self._manager)
        self._close(self._recorder.running_here())
        return self._recorder.end(self._site, await self._manager.__aexit__(*error))

    def _close(self, last: Operation | None) -> None:
        if self._head and last:
            self._head.block_end, last.code = last.number + 1, self._head.name


def _statement(kind: str, operands: list[str], keywords: dict[str, str], name: str) -> str:
    if kind in _STATEMENTS:
        return _STATEMENTS[kind].format(*operands, name=name)
    if kind in _EXPRESSIONS:
        return f"{name} = {_EXPRESSIONS[kind].format(*operands)}"
    if kind != "call":
        return f"{name} = {imported('operator')}.{kind}({', '.join(operands)})"
    for word, code in keywords.items():
        is_a_name = word.isidentifier() and not keyword.iskeyword(word)
        operands.append(f"{word}={code}" if is_a_name else f"**{{{word!r}: {code}}}")
    return f"{name} = {operands[0]}({', '.join(operands[1:])})"


def _is_the_projects(thing: object) -> bool:
    """Returns whether the project defines this function, method or class."""
    if isinstance(thing, type):
        file = getattr(sys.modules.get(thing.__module__), "__file__", None)
        return bool(file) and not is_installed(str(file))
    function = thing.__func__ if type(thing) is types.MethodType else thing
    return type(function) is types.FunctionType and RECORDER in function.__code__.co_names
