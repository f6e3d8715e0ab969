"""The statements that keep a test away from real data, clean up, or make it repeatable."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from .function import Function
from .syntax import (
    OWNERS,
    FunctionDef,
    Try,
    With,
    called_by,
    callee,
    dotted,
    header,
    parameters,
    yields,
)

_PROTECTIVE_NAME = re.compile(
    r"monkey_?patch|mock|^patch(?:er)?(?:\.|$)|(?:^|[._])(?:fake|stub)|^responses\b|freeze_time"
    r"|\.(?:return_value|side_effect)\b|create_autospec|dependency_overrides"
    r"|environ\.(?!get|copy|items)|(?:put|set|unset|del)_?env|load_dotenv|chdir|isolated_filesystem"
    r"|^sys\.(?:path|modules)\.|^(?:set|del)attr$|(?:override|modify)_settings"
    r"|\.begin(?:_nested)?$|rollback|savepoint|\batomic\b|transaction$|back_?up"
    r"|dry_?run|sandbox|\btesting$|use_test|test_(?:mode|db|database)\b",
    re.IGNORECASE,
)
_PROTECTIVE_TEXT = re.compile(
    r"\s*(?:begin|rollback|savepoint|start transaction)\b(?!.*\bend\b)", re.I
)
_PROTECTIVE_KEY = re.compile(r"testing|dry_?run|sandbox|database|db_?ur[il]", re.IGNORECASE)
_MOCK_DATA = re.compile(r"return_value|side_effect|read_data|Mock|Fake|Stub|responses|setattr")
_CLEAN_UP_CALL = re.compile(r"addfinalizer|add(?:Async|Class|Module)?Cleanup")
_TEARDOWN_FUNCTION = re.compile(r"(?:async)?tear_?down", re.IGNORECASE)
_SEEDING_CALL = re.compile(
    r"(?:random|faker|rng|rnd)\.(?:seed|set_?state)$|^seed$|seed_(?:all|everything|instance)$"
    r"|(?:manual|set|random)_seed$|(?:set|use)_(?:clock|timer)$|time_machine\.travel",
    re.IGNORECASE,
)
_SOURCE = re.compile(
    r"(?:^|_)(?:clock|timer|rng|rnd|random|random_state|seed|entropy)$"
    r"|(?:clock|time|now)_(?:fn|func|source|provider)",
    re.IGNORECASE,
)


def is_protective(statement: ast.stmt, own_names: Collection[str]) -> bool:
    """A patch, a mock, a change of environment or folder, or a transaction."""
    if isinstance(statement, ast.Assert | ast.Import | ast.ImportFrom | ast.Return):
        return False
    if isinstance(statement, ast.Global):
        return True
    for node in header(statement):
        if isinstance(node, ast.Call):
            name = dotted(node)
            if _PROTECTIVE_NAME.search(name) and not callee(node).startswith("assert"):
                return True
            if any(_PROTECTIVE_NAME.search(keyword.arg or "") for keyword in node.keywords):
                return True
            first = getattr(next(ast.walk(node.args[0])), "value", None) if node.args else None
            if callee(node).startswith("exec") and _PROTECTIVE_TEXT.match(str(first)):
                return True
        elif _is_stored_into(node):
            root, key = dotted(node).partition(".")[0], getattr(node, "slice", None)
            is_global = root and root not in own_names and root not in OWNERS
            if is_global or _PROTECTIVE_NAME.search(dotted(node)):
                return True
            if _PROTECTIVE_KEY.search(str(getattr(key, "value", ""))):
                return True
    return False


def feeds_a_mock(statement: ast.stmt) -> bool:
    words = (getattr(node, "arg", None) or dotted(node) for node in header(statement))
    return any(map(_MOCK_DATA.search, words))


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


def teardown(function: Function) -> Iterator[int]:
    """What follows a `yield`, sits in a `finally`, or is registered to run later."""
    after_yield = bool(_TEARDOWN_FUNCTION.match(function.name))
    final: set[int] = set()
    for number, statement in enumerate(function.statements):
        if isinstance(statement, Try) and not function.atomic:
            final.update(function.inner[number][-1])
        if _CLEAN_UP_CALL.fullmatch(called_by(statement)):
            final.add(number)
            registered = {n.id for n in ast.walk(statement) if isinstance(n, ast.Name)}
            for earlier, other in enumerate(function.statements[:number]):
                if isinstance(other, FunctionDef) and other.name in registered:
                    yield from _inside(function, earlier)
        elif any(
            _CLEAN_UP_CALL.search(dotted(d)) for d in getattr(statement, "decorator_list", ())
        ):
            yield from _inside(function, number)
        if after_yield or final.intersection(function.lineage(number)):
            yield number
        elif yields(statement) and not function.is_nested(number):
            following = function.statements[number + 1 : number + 2]
            leaves = function.parents[number] is not None and any(
                isinstance(s, ast.Return) for s in following
            )
            after_yield = not (
                leaves or isinstance(statement, With) or function.name.startswith("test")
            )


def steadies(keyword: ast.keyword) -> bool:
    """As in `Cache(timer=clock)` or `Token(now=0)`."""
    names = (keyword.arg or "", dotted(keyword.value).replace(".", "_"))
    return keyword.arg in ("now", "today") or any(map(_SOURCE.search, names))


def steadying(function: Function) -> Iterator[int]:
    """As in `random.seed(1)` or `cache.timer = clock`.

    Without one, a variant runs on real time or chance, and shrinks to values that fail only now.
    """
    for number, statement in enumerate(function.statements):
        calls = (dotted(node) for node in header(statement) if isinstance(node, ast.Call))
        stored = (t.attr for t in getattr(statement, "targets", ()) if isinstance(t, ast.Attribute))
        if any(map(_SEEDING_CALL.search, calls)) or any(map(_SOURCE.search, stored)):
            yield number
