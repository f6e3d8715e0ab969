"""The statements that keep a test away from real data, or clean up, as far as their source tells.

Patches, mocks and transactions are known by what they were seen to call: see `observe.effects`.
"""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
import types
from collections.abc import Collection, Iterator, Mapping

from ..paths import is_a_library, is_in, is_installed
from ..values.state import CODE
from ..values.tree import Tree, size
from .effects import Owner, seen_call
from .function import Function
from .syntax import OWNERS, FunctionDef, Try, With, called_by, dotted, header, parameters, yields

_MOCKING = (
    *("unittest.mock", "mock", "pytest_mock", "flexmock", "mockito", "freezegun", "time_machine"),
    *("responses", "respx", "requests_mock", "pytest_httpx", "aioresponses", "httpretty", "vcr"),
    *("pyfakefs", "moto", "fakeredis", "mongomock", "dotenv"),
)
TRANSACTION = re.compile(
    r"\s*(?:begin|start(?= transaction))"
    r"(?: (?:deferred|immediate|exclusive|work|transaction\b[\w ,]*))*;?\s*"
    r"|\s*(?:rollback|savepoint)(?: [\w ]+)?;?\s*",
    re.IGNORECASE,
)
# No rerun shows that a setting keeps a test safe, until the harm is done. So these are known by
# their whole names, as keywords and attributes, and as the last words of a key.
_SWITCHES = (
    r"dry_?run|sandbox|testing|test_(?:mode|db|database)|mock|fake|rollback|dependency_overrides"
)
_SWITCH = re.compile(_SWITCHES, re.IGNORECASE)
_SWITCH_KEY = re.compile(rf"(?:\w+_)?(?:{_SWITCHES}|(?:database|db)_ur[il]|databases?)", re.I)
MOCK_DATA = ("return_value", "side_effect", "read_data")
_BODIES = ("json", "body", "text", "content", "html", "payload")  # as HTTP mocks take them
_LONGEST_SETTING = 60  # characters; it may be an address or a name
_OF_THE_PROCESS = (os.environ, os.chdir, os.putenv, sys.path, sys.modules, setattr, delattr)
_CLEAN_UP_CALL = re.compile(r"addfinalizer|add(?:Async|Class|Module)?Cleanup")
_TEARDOWN_FUNCTION = re.compile(r"(?:async)?tear_?down", re.IGNORECASE)


def is_switch(name: object) -> bool:
    return isinstance(name, str) and _SWITCH.fullmatch(name) is not None


def is_protective(statement: ast.stmt, own_names: Collection[str]) -> bool:
    """Returns whether it sets a switch or a global, or sends the SQL for a transaction."""
    if isinstance(statement, ast.Assert | ast.Import | ast.ImportFrom | ast.Return):
        return False
    for node in header(statement):
        if isinstance(node, ast.Call):
            first = getattr(node.args[0], "value", None) if node.args else None
            is_sql = isinstance(first, str) and TRANSACTION.fullmatch(first)
            if is_sql or any(is_switch(keyword.arg) for keyword in node.keywords):
                return True
        elif _is_stored_into(node):
            root, *attributes = dotted(node).split(".")
            key = getattr(getattr(node, "slice", None), "value", "")
            is_global = root and root not in own_names and root not in OWNERS
            if is_global or any(map(is_switch, attributes)) or _SWITCH_KEY.fullmatch(str(key)):
                return True
    return isinstance(statement, ast.Global)


def acts_on_import(
    statement: ast.stmt, namespace: Mapping[str, object], *, is_early: bool = True
) -> bool:
    """Returns whether a call acts, going by what its names are bound to: no rerun sees an import.

    Any call of the project may be a set-up, if it `is_early` and comes before the tests.
    """
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call):
        return False
    root, *rest = dotted(call).split(".")
    thing = namespace.get(root, vars(builtins).get(root))
    while rest and type(thing) is types.ModuleType and rest[0] in vars(thing):
        thing = vars(thing)[rest.pop(0)]
    if any(thing is each for each in _OF_THE_PROCESS):
        return True
    module = str(getattr(thing if isinstance(thing, CODE) else type(thing), "__module__", ""))
    file = getattr(sys.modules.get(module), "__file__", None)
    is_other_file = isinstance(file, str) and file != namespace.get("__file__")
    is_project = is_other_file and not is_installed(str(file))
    return (is_project and is_early) or is_for_mocking(module)


def feeds_a_mock(statement: ast.stmt) -> bool:
    """Returns whether it reads data that a stand-in hands out, not the place that is patched."""
    for node in header(statement):
        if getattr(node, "arg", None) in MOCK_DATA or getattr(node, "attr", None) in MOCK_DATA:
            return True
        if seen := seen_call(node):
            makes_one = seen.makes_an_object and seen.owner is Owner.TEST
            is_mocking = is_for_mocking(seen.module) and not seen.name.startswith("_patch")
            if makes_one or seen.name == "setattr" or (is_mocking and seen.name != "patch"):
                return True
    return False


def payloads_in(statement: ast.stmt) -> list[ast.expr]:
    """Returns the expressions that give what a stand-in hands out."""
    nodes = list(header(statement))
    is_mocking = any(is_for_mocking(seen.module) for seen in map(seen_call, nodes) if seen)
    names = (*MOCK_DATA, *(_BODIES if is_mocking else ()))
    found = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in names]
    found += (node.body for node in nodes if isinstance(node, ast.Lambda))
    if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "attr", "") in MOCK_DATA:
        found.append(statement.value)
    return found


def is_payload(tree: Tree) -> bool:
    """Returns whether it is more than a path, an address or a setting that may keep a test safe."""
    is_one_word = isinstance(tree, str) and len(tree.split()) == 1 and tree[:1] not in "[{<"
    return size(tree) > _LONGEST_SETTING and not is_one_word


def _is_stored_into(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def protective(function: Function) -> Iterator[int]:
    own_names = {*function.locals, *parameters(function.definition)}
    imported = (s.names for s in function.statements if isinstance(s, ast.Import | ast.ImportFrom))
    own_names -= {alias.asname or alias.name for names in imported for alias in names}
    declared = {name for s in function.statements if isinstance(s, ast.Global) for name in s.names}
    for number, statement in enumerate(function.statements):
        stored = (n for n in header(statement) if isinstance(n, ast.Name))
        rebinds = any(isinstance(n.ctx, ast.Store) and n.id in declared for n in stored)
        if rebinds or is_protective(statement, own_names):
            yield number


def _inside(function: Function, holder: int) -> Iterator[int]:
    later = range(holder + 1, len(function.statements))
    return (number for number in later if holder in function.lineage(number))


def in_a_finally(function: Function) -> Iterator[int]:
    """Yields the simple statements in `finally` blocks."""
    for number, statement in enumerate(function.statements):
        if isinstance(statement, Try) and not function.atomic:
            yield from (each for each in function.inner[number][-1] if not function.inner[each])


def made_by(function: Function) -> set[str]:
    """Returns the variables that only ever hold an object which this function has made."""
    made, others = set[str](), set(parameters(function.definition))
    for statement in function.statements:
        value = getattr(statement, "value", None) if isinstance(statement, ast.Assign) else None
        call = seen_call(value)
        is_new = isinstance(value, ast.List | ast.Dict | ast.Set) or (call and call.makes_an_object)
        names = (node for node in header(statement) if isinstance(node, ast.Name))
        (made if is_new else others).update(n.id for n in names if isinstance(n.ctx, ast.Store))
    return made - others


def teardown(function: Function) -> Iterator[int]:
    """Yields what follows a `yield`, sits in a `finally`, or is registered to run later."""
    is_all = bool(_TEARDOWN_FUNCTION.match(function.name))
    pauses: list[int] = []
    final: set[int] = set()
    for number, statement in enumerate(function.statements):
        if isinstance(statement, Try) and not function.atomic:
            final.update(function.inner[number][-1])
        decorators = getattr(statement, "decorator_list", ())
        if _CLEAN_UP_CALL.fullmatch(called_by(statement)):
            final.add(number)
            registered = {n.id for n in ast.walk(statement) if isinstance(n, ast.Name)}
            for earlier, other in enumerate(function.statements[:number]):
                if isinstance(other, FunctionDef) and other.name in registered:
                    yield from _inside(function, earlier)
        elif any(_CLEAN_UP_CALL.search(dotted(each)) for each in decorators):
            yield from _inside(function, number)
        after_yield = not all(function.are_alternatives(pause, number) for pause in pauses)
        if is_all or after_yield or final.intersection(function.lineage(number)):
            yield number
        elif yields(statement) and not function.is_nested(number):
            following = function.statements[number + 1 : number + 2]
            is_inner = function.parents[number] is not None
            leaves = is_inner and any(isinstance(each, ast.Return) for each in following)
            if not (leaves or isinstance(statement, With) or function.name.startswith("test")):
                pauses.append(number)


def is_for_mocking(module: str) -> bool:
    return is_in(module, _MOCKING) and is_a_library(module)
