"""polars frames and Arrow tables. Each library is used only if the tests have imported it."""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any

from ..shape import ROWS, Code, Columns, Naming, Originals, Parts, Shape, check_size, laid_out
from ..spelled import evaluate, with_names
from ..tree import Node, child_nodes

_ARROW_MAKERS = {
    *("type_for_alias", "timestamp", "decimal128", "decimal256", "binary"),
    *("list_", "large_list", "struct", "map_", "dictionary"),
}


def split(value: Any) -> Parts | None:
    polars, arrow = sys.modules.get("polars"), sys.modules.get("pyarrow")
    if polars and type(value) is polars.DataFrame:
        library, labels, types = "polars", value.columns, value.dtypes
    elif arrow and type(value) is arrow.Table and not value.schema.metadata:
        library, labels, types = "pyarrow", value.column_names, value.schema.types
    else:
        return None
    check_size(math.prod(value.shape))
    codes = tuple(_code_of(library, each) for each in types)
    if None in codes or len(set(labels)) < len(labels):
        return None
    columns = [Parts("cells", _cells(library, value[label])) for label in labels]
    details = {"library": library, "labels": tuple(labels), "types": codes}
    required = tuple(f.name for f in value.schema if not f.nullable) if library == "pyarrow" else ()
    return Parts("table", columns, details | ({"required": required} if required else {}))


def _cells(library: str, column: Any) -> list[Any]:
    """Returns the cells. Python's times have no nanoseconds, so times that do become numbers."""
    if library == "polars":
        kind = column.dtype
        has_nanoseconds = getattr(kind, "time_unit", "") == "ns" or str(kind) == "Time"
        numbers = column.to_physical().to_list() if has_nanoseconds else []
    else:
        has_nanoseconds = getattr(column.type, "unit", "") == "ns"
        numbers = column.cast("int64").to_pylist() if has_nanoseconds else []
    if any(number % 1000 for number in filter(None, numbers)):
        return list(numbers)
    cells = column.to_list() if library == "polars" else column.to_pylist()
    # Arrow gives pandas' own classes for that unit.
    for method in ("to_pydatetime", "to_pytimedelta") if has_nanoseconds else ():
        cells = [getattr(each, method)() if hasattr(each, method) else each for each in cells]
    return list(cells)


def _code_of(library: str, kind: Any) -> str | None:
    """Returns the code for a column's type, if it leads back to that type."""
    with contextlib.suppress(Exception):
        code = repr(kind) if library == "polars" else _arrow_code(kind)
        if _type(library, code) == kind:
            return code
    return None


def _arrow_code(kind: Any) -> str:
    is_a = sys.modules["pyarrow"].types
    if is_a.is_timestamp(kind):
        return f"timestamp({kind.unit!r}, {kind.tz!r})"
    if is_a.is_decimal(kind):
        return str(kind)
    if is_a.is_fixed_size_binary(kind):
        return f"binary({kind.byte_width})"
    if is_a.is_struct(kind):
        return f"struct([{', '.join(f'({f.name!r}, {_arrow_code(f.type)})' for f in kind)}])"
    if is_a.is_map(kind):
        return f"map_({_arrow_code(kind.key_type)}, {_arrow_code(kind.item_type)})"
    if is_a.is_dictionary(kind):
        return f"dictionary({_arrow_code(kind.index_type)}, {_arrow_code(kind.value_type)})"
    if is_a.is_list(kind) or is_a.is_large_list(kind):
        return f"{'list_' if is_a.is_list(kind) else 'large_list'}({_arrow_code(kind.value_type)})"
    return f"type_for_alias({str(kind)!r})"


def _library(name: str) -> Any:
    return importlib.import_module("polars" if name == "polars" else "pyarrow")


def _type(library: str, code: str) -> Any:
    module = _library(library)

    def look_up(name: str) -> Any:
        found = getattr(module, name)
        is_type = name in _ARROW_MAKERS if library == "pyarrow" else isinstance(found, type)
        if not is_type or (library == "polars" and not issubclass(found, module.DataType)):
            raise LookupError(name)
        return found

    return evaluate(code, look_up)


class Cells(Shape):
    """A column. Only its table can delete from it."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return children

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        return Code("[", children, "]")


class Table(Columns):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        library, labels = node.details["library"], node.details["labels"]
        columns = dict(zip(labels, children, strict=True))
        types = (_type(library, code) for code in node.details["types"])
        schema, module = dict(zip(labels, types, strict=True)), _library(library)
        if library == "polars":
            return module.DataFrame(columns, schema=schema)
        required = node.details.get("required", ())
        fields = [(label, kind, label not in required) for label, kind in schema.items()]
        return module.table(columns, schema=module.schema(fields))

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        library = node.details["library"]

        def by_label(codes: Sequence[str]) -> str:
            pairs = zip(node.details["labels"], codes, strict=True)
            return laid_out(Code("{", [f"{label!r}: {code}" for label, code in pairs], "}"))

        def spelled(code: str) -> str:
            if code.startswith("type_for_alias"):  # a schema takes the bare name too
                return code.removeprefix("type_for_alias")[1:-1]
            return with_names(code, lambda each: name(f"{library}:{each}"))

        types = list(map(spelled, node.details["types"]))
        schema = by_label(types)
        if required := node.details.get("required"):
            pairs = zip(node.details["labels"], types, strict=True)
            fields = [f"({label!r}, {kind}, {label not in required})" for label, kind in pairs]
            schema = laid_out(Code("[", fields, "]"))
        if library == "polars":
            make = name("polars:DataFrame")
        else:
            make, schema = name("pyarrow:table"), f"{name('pyarrow:schema')}({schema})"
        return Code(f"{make}(", [by_label(children), f"schema={schema}"], ")")

    def slots(self, node: Node) -> Sequence[Hashable]:
        return list(node.details["labels"])

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        if axis == ROWS:
            return node.with_children(each.keeping(kept) for each in child_nodes(node))
        details = {key: tuple(node.details[key][n] for n in kept) for key in ("labels", "types")}
        return node.keeping(kept, **details)


SHAPES = {"table": Table(counts="row"), "cells": Cells()}
