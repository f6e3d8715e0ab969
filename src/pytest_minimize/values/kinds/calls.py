"""Values that are rebuilt by calling their class, so that its own validation applies."""

from __future__ import annotations

import array
import collections
import dataclasses
import functools
import keyword
import sys
import types
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from ..shape import Code, Fixed, Naming, Originals, Parts, Shape, qualified_name
from ..signatures import parameters_of
from ..tree import Node

_BUILT_IN: tuple[Any, ...] = (list, tuple, set, frozenset)


def call(
    value: object,
    *positional: Any,
    named: Mapping[str, Any] | None = None,
    optional: Collection[str] = (),
    immutable: bool = False,
) -> Parts:
    """Returns a value as a call of its class. An `optional` argument can go back to its default."""
    named = named or {}
    details = {
        "class": qualified_name(type(value)),
        "fields": ("",) * len(positional) + tuple(named),
        "optional": tuple(name for name in named if name in optional),
    }
    return Parts("call", [*positional, *named.values()], details, immutable)


def wrapper(value: object, *positional: Any, **named: Any) -> Parts:
    """Returns a container as a call, whose last positional argument is its content."""
    parts = call(value, *positional, named=named)
    parts.details["content"] = len(positional) - 1
    return parts


def _arguments(node: Node, children: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    pairs = list(zip(node.details["fields"], children, strict=True))
    named = {name: child for name, child in pairs if name and not _is_attribute(name)}
    return [child for name, child in pairs if not name], named


def _attributes(node: Node, children: Sequence[Any]) -> dict[str, Any]:
    """Returns the attributes that are set once the value has been made."""
    pairs = zip(node.details["fields"], children, strict=True)
    return {name[1:]: child for name, child in pairs if _is_attribute(name)}


def _is_attribute(field: str) -> bool:
    return field.startswith(".") and field[1:].isidentifier()


def _made(kind: Any, positional: list[Any], named: dict[str, Any]) -> Any:
    """Calls the class. In another version of the code, a record may lack some of the fields."""
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__"):
        known = _parameters(kind)
        named = named if known is None else {n: part for n, part in named.items() if n in known}
    return kind(*positional, **named)


@functools.lru_cache(1024)
def _parameters(kind: Any) -> Collection[str] | None:
    """Returns the keywords that the constructor takes, or None if it takes any."""
    found = parameters_of(kind.__init__)
    return None if any(each.kind is each.VAR_KEYWORD for each in found.values()) else found


def _complete(value: object, node: Node, children: Sequence[Any]) -> None:
    for name, child in _attributes(node, children).items():
        (object.__setattr__ if node.details.get("frozen") else setattr)(value, name, child)


class CallShape(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        positional, named = _arguments(node, children)
        kind = originals.class_of(node)
        value = kind.__new__(kind) if "bare" in node.details else _made(kind, positional, named)
        _complete(value, node, children)
        if node.origin:  # a replay file before format 4 takes such attributes from the original
            for name, attribute in vars(originals.original(node)).items():
                vars(value).setdefault(name, attribute)
        return value

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if "bare" in node.details:
            return Code(f"{name('builtins:object')}.__new__({name(node.details['class'])})")
        items, named = _arguments(node, children)
        for field, value in named.items():
            plain = field.isidentifier() and not keyword.iskeyword(field)
            items.append(f"{field}={value}" if plain else f"**{{{field!r}: {value}}}")
        return Code(f"{name(node.details['class'])}(", items, ")")

    def afterwards(self, node: Node, children: list[str], variable: str) -> list[str]:
        frozen = node.details.get("frozen")
        return [
            f"object.__setattr__({variable}, {name!r}, {code})"
            if frozen
            else f"{variable}.{name} = {code}"
            for name, code in _attributes(node, children).items()
        ]

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return list(node.details["optional"])

    def slots(self, node: Node) -> Sequence[Hashable]:
        return [name or position for position, name in enumerate(node.details["fields"])]

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        optional = tuple(node.details["optional"][n] for n in kept)
        gone = set(node.details["optional"]).difference(optional)
        fields = {n: name for n, name in enumerate(node.details["fields"]) if name not in gone}
        return node.keeping(fields, fields=tuple(fields.values()), optional=optional)

    def content(self, node: Node) -> int | None:
        return node.details.get("content")

    def alternatives(self, node: Node) -> Iterator[Node]:
        if node.details["class"] in ("datetime:date", "datetime:datetime"):
            # Calendar bugs follow the weekday and the leap year, not the size of the year.
            for year in range(1, 10):
                yield node.with_children((year, 1, 1, *node.children[3:]))
                yield node.with_children((year, *node.children[1:]))

    def shell(self, node: Node, originals: Originals) -> Any:
        kind = originals.class_of(node)
        return kind.__new__(kind)

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        positional, named = _arguments(node, children)
        if "bare" not in node.details:
            shell.__init__(*positional, **named)
        _complete(shell, node, children)

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        kind = name(node.details["class"])
        filling = Code("__init__(", self.code(node, children, name).items, ")")
        return f"{kind}.__new__({kind})", Code("") if "bare" in node.details else filling


SHAPES = {"call": CallShape()}


def split_record(value: Any) -> Parts | None:
    kind = type(value)
    if issubclass(kind, tuple) and hasattr(kind, "_field_defaults"):
        named = dict(zip(value._fields, value, strict=True))
        return call(value, named=named, optional=value._field_defaults, immutable=True)
    if kind is types.SimpleNamespace:
        return call(value, named=vars(value), optional=vars(value))
    if issubclass(kind, type):
        return None
    if dataclasses.is_dataclass(kind):
        return _dataclass(value)
    if hasattr(kind, "__attrs_attrs__"):
        return _attrs(value)
    for module in ("pydantic.main", "pydantic.v1.main"):
        if issubclass(kind, getattr(sys.modules.get(module), "BaseModel", ())):
            return _model(value)
    return None


def _dataclass(value: Any) -> Parts | None:
    fields = [field for field in dataclasses.fields(value) if field.init]
    if not fields or not all(hasattr(value, field.name) for field in fields):
        return None
    unset = dataclasses.MISSING
    optional = [f.name for f in fields if f.default is not unset or f.default_factory is not unset]
    return call(value, named={f.name: getattr(value, f.name) for f in fields}, optional=optional)


def _attrs(value: Any) -> Parts | None:
    fields = {
        getattr(field, "alias", None) or field.name.lstrip("_"): field
        for field in value.__attrs_attrs__
        if field.init
    }
    unset = sys.modules["attr"].NOTHING
    optional = [name for name, field in fields.items() if field.default is not unset]
    named = {name: getattr(value, field.name) for name, field in fields.items()}
    names = [field.name for field in fields.values()]
    return _renamed(call(value, named=named, optional=optional), names) if named else None


def _model(value: Any) -> Parts:
    """Takes a pydantic model apart. Unset fields stay unset, since `exclude_unset` can tell."""
    kind = type(value)
    is_v2 = hasattr(kind, "model_fields")
    fields = kind.model_fields if is_v2 else kind.__fields__
    given = value.model_fields_set if is_v2 else value.__fields_set__
    named, required = {}, set()
    for name, content in value:
        field, argument = fields.get(name), name
        if field is not None:
            aliases = (getattr(field, "validation_alias", None), field.alias, name)
            argument = next(alias for alias in aliases if isinstance(alias, str))
            if field.is_required() if is_v2 else field.required:
                required.add(argument)
        # An unset list may have been filled in place, and a default factory's value may be new.
        is_container = isinstance(content, list | dict | set)
        differs = bool(content) if is_container else bool(field and field.default_factory)
        if name in given or differs:
            named[argument] = content
    return _renamed(call(value, named=named, optional=named.keys() - required), list(dict(value)))


def _renamed(parts: Parts, attributes: list[str]) -> Parts:
    """Notes the attributes of a record, whose arguments need not be named as they are."""
    if not set(attributes).issuperset(parts.details["fields"]):
        parts.details["aliased"] = True
    parts.declared = attributes
    return parts


def split_wrapper(value: Any) -> Parts | None:
    """Takes other containers apart. It goes by the real type: a mock can pass isinstance()."""
    kind = type(value)
    if issubclass(kind, collections.defaultdict):
        return wrapper(value, Fixed(value.default_factory), dict(value))
    if issubclass(kind, collections.deque):
        limit = {} if value.maxlen is None else {"maxlen": Fixed(value.maxlen)}
        return wrapper(value, list(value), **limit)
    if issubclass(kind, collections.ChainMap):
        return call(value, *value.maps)
    if issubclass(kind, collections.UserDict | collections.UserList | collections.UserString):
        return dataclasses.replace(wrapper(value, value.data), declared=["data"])
    if issubclass(kind, dict):
        return wrapper(value, dict(value.items()))
    if kind is types.MappingProxyType:
        parts = wrapper(value, dict(value))
        parts.details["class"] = "types:MappingProxyType"
        return parts
    if issubclass(kind, array.array):
        return wrapper(value, Fixed(value.typecode), value.tolist())
    for base in _BUILT_IN:
        if issubclass(kind, base):
            return wrapper(value, base(value))
    if issubclass(kind, bytes | bytearray) and kind is not bytes:
        return wrapper(value, bytes(value))
    if issubclass(kind, str) and kind is not str:
        return wrapper(value, "".join([*str.__iter__(value)]))
    return None
