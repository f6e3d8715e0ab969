"""Named tuples, dataclasses, attrs classes and pydantic models."""

from __future__ import annotations

import dataclasses
import sys
import types
from typing import Any

from ..shape import Parts
from .calls import call


def split(value: Any) -> Parts | None:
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
    return call(value, named=named, optional=optional) if named else None


def _model(value: Any) -> Parts:
    """Fields that were never set stay unset, since `exclude_unset` can tell."""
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
    return call(value, named=named, optional=named.keys() - required)
