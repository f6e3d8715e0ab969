"""pandas frames and series. pandas is used only if the tests have imported it."""

from __future__ import annotations

import ast
import contextlib
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from ..shape import ROWS, Code, Columns, Naming, Originals, Parts, Shape, laid_out
from ..tree import ATOM_TYPES, Node, child_nodes, node_at


def split(value: Any) -> Parts | None:
    pandas = sys.modules.get("pandas")
    if pandas is None or type(value) not in (pandas.DataFrame, pandas.Series):
        return None
    is_series = type(value) is pandas.Series
    labelled = [(value.name, value)] if is_series else list(value.items())
    index = value.index
    is_counted = type(index) is pandas.RangeIndex and (index.start, index.step) == (0, 1)
    levels = [] if is_counted else [index.get_level_values(n) for n in range(index.nlevels)]
    labels = tuple(label for label, _ in labelled)
    names = tuple(level.name for level in levels)
    columns = [_column(pandas, c) for c in (*levels, *(column for _, column in labelled))]
    if None in columns or len(set(labels)) < len(labels) or not _is_plain((labels, names)):
        return None
    details = {"labels": labels, "index": names, "regular": False}
    if (extras := _extras(pandas, value)) is None:
        return None
    return Parts("series" if is_series else "frame", columns, details | extras)


def _extras(pandas: Any, value: Any) -> dict[str, Any] | None:
    """Returns the details that most frames lack, or None if they cannot be written down."""
    extras: dict[str, Any] = {}
    if value.index.dtype.kind in "mM" and (step := getattr(value.index, "freq", None)) is not None:
        if pandas.tseries.frequencies.to_offset(step.freqstr) != step:  # it has its own holidays
            return None
        extras["freq"] = step.freqstr
    names = tuple(value.columns.names) if value.ndim > 1 else ()
    if any(name is not None for name in names):
        extras["column_names"] = names
    if value.attrs:
        extras["attrs"] = repr(value.attrs)
        try:
            ast.literal_eval(extras["attrs"])
        except (ValueError, SyntaxError):
            return None
    return extras if _is_plain(names) else None


def _is_plain(label: Any) -> bool:
    if type(label) is tuple:
        return all(map(_is_plain, label))
    return type(label) in ATOM_TYPES - {bytes}


def _column(pandas: Any, column: Any) -> Parts | None:
    dtype = column.dtype
    if (name := _name_of(pandas, dtype)) is None:
        return None
    details: dict[str, Any] = {"dtype": name}
    if is_category := name == "category":
        details |= {"categories": tuple(dtype.categories.tolist()), "ordered": bool(dtype.ordered)}
        if not _is_plain(details["categories"]):
            return None
    is_time = dtype.kind in "mM" or name.startswith("period")
    if dtype.kind == "m" and name.endswith("[pyarrow]"):  # which reads no text
        cells = column.astype("int64[pyarrow]").tolist()
    else:
        cells = (column.astype(str) if is_time else column).tolist()
    if is_time or isinstance(dtype, pandas.api.extensions.ExtensionDtype):
        cells = [None if gone else c for c, gone in zip(cells, column.isna().tolist(), strict=True)]
    return Parts("fixed column" if is_time or is_category else "column", cells, details)


def _name_of(pandas: Any, dtype: Any) -> str | None:
    """Returns one that leads back to it. Several kinds of text are all called "string"."""
    storage = getattr(dtype, "storage", None)
    for name in (str(dtype), f"{dtype}[{storage}]", "utf8[pyarrow]"):
        with contextlib.suppress(TypeError, ValueError, NotImplementedError, ImportError):
            found = pandas.api.types.pandas_dtype(name)
            if name == "category" or (type(found) is type(dtype) and found == dtype):
                return name
    return None


class Column(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        pandas, dtype = importlib.import_module("pandas"), node.details["dtype"]
        if dtype == "category":
            categories = list(node.details["categories"])
            dtype = pandas.CategoricalDtype(categories, node.details["ordered"])
        return pandas.Series(children, dtype=dtype)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        dtype = repr(node.details["dtype"])
        if "categories" in node.details:
            ordered = ", ordered=True" if node.details["ordered"] else ""
            categories = list(node.details["categories"])
            dtype = f"{name('pandas:CategoricalDtype')}({categories}{ordered})"
        return Code(f"{name('pandas:Series')}([", children, f"], dtype={dtype})")


class Frame(Columns):
    """The children are the levels of the index, unless it just counts, and then the columns."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        pandas = importlib.import_module("pandas")
        names, labels = node.details["index"], node.details["labels"]
        levels, columns = children[: len(names)], children[len(names) :]
        if node.kind == "series":
            table = columns[0].rename(labels[0])
        else:
            table = pandas.DataFrame(dict(zip(labels, columns, strict=True)))
        if len(levels) > 1:
            table = table.set_axis(pandas.MultiIndex.from_arrays(levels, names=list(names)))
        elif levels and (step := _frequency(node)):
            index = type(pandas.Index(levels[0]))(levels[0], name=names[0], freq=step)
            table = table.set_axis(index)
        elif levels:
            table = table.set_axis(pandas.Index(levels[0], name=names[0]))
        if "column_names" in node.details and labels:
            table.columns.names = list(node.details["column_names"])
        if "attrs" in node.details:
            table.attrs = ast.literal_eval(node.details["attrs"])
        return table

    def afterwards(self, node: Node, children: list[str], variable: str) -> list[str]:
        statements = []
        if "column_names" in node.details and node.details["labels"]:
            statements.append(f"{variable}.columns.names = {list(node.details['column_names'])}")
        if "attrs" in node.details:
            statements.append(f"{variable}.attrs = {node.details['attrs']}")
        return statements

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        names, labels = node.details["index"], node.details["labels"]
        levels, columns = children[: len(names)], children[len(names) :]
        if node.kind == "series":
            table = Code(columns[0] if labels[0] is None else f"{columns[0]}.rename({labels[0]!r})")
        else:
            items = [f"{label!r}: {column}" for label, column in zip(labels, columns, strict=True)]
            table = Code(f"{name('pandas:DataFrame')}({{", items, "})")
        if len(levels) > 1:
            make = f"{name('pandas:MultiIndex')}.from_arrays(["
            index = laid_out(Code(make, levels, f"], names={list(names)})"))
        elif levels:
            regular = _frequency(node) and _index_class(node)
            options = [] if names[0] is None else [f"name={names[0]!r}"]
            if regular:
                options.append(f"freq={_frequency(node)!r}")
            index = laid_out(Code(f"{name(regular or 'pandas:Index')}(", [*levels, *options], ")"))
        else:
            return table
        return Code(f"{laid_out(table)}.set_axis(", [index], ")")

    def axes(self, node: Node) -> int:
        return 1 if node.kind == "series" else 2

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        if axis == ROWS:
            has_gaps = bool(kept) and kept[-1] - kept[0] + 1 != len(kept)
            details = {"freq": None} if has_gaps and "freq" in node.details else {}
            return node.with_children((each.keeping(kept) for each in child_nodes(node)), **details)
        levels, labels = len(node.details["index"]), tuple(node.details["labels"][n] for n in kept)
        return node.keeping([*range(levels), *(levels + n for n in kept)], labels=labels)


def _frequency(node: Node) -> str | None:
    """Returns the index's frequency. A replay file before format 4 says only that it had one."""
    return "infer" if node.details["regular"] else node.details.get("freq")


def _index_class(node: Node) -> str:
    dtype = node_at(node, (0,)).details["dtype"]
    return "pandas:DatetimeIndex" if dtype.startswith("datetime") else "pandas:TimedeltaIndex"


SHAPES = {
    "frame": Frame(counts="row"),
    "series": Frame(counts="row"),
    "column": Column(),
    "fixed column": Column(editable=False),  # an edit would only break its times or categories
}
