"""Values of every shape: taken apart, rebuilt, printed, saved and shrunk."""

import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import os
import pickle
import types
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.remarks import Phrase
from pytest_minimize.reproduction.file import ValueReader, ValueWriter
from pytest_minimize.values import shape
from pytest_minimize.values.builder import Builder
from pytest_minimize.values.capture import capture
from pytest_minimize.values.intake import drop_unfaithful, take_in
from pytest_minimize.values.originals import KeptOriginals
from pytest_minimize.values.source import source_of
from simulation import smallest


class Color(enum.Enum):
    RED = 1
    GREEN = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(typing.NamedTuple):
    x: object
    y: object = 0


class Stack(list):
    pass


class Name(str):
    __slots__ = ()


@dataclasses.dataclass
class Order:
    count: int
    tags: object = ()

    def __post_init__(self):
        if self.count < 1:
            raise ValueError("an order has at least one item")


@dataclasses.dataclass(eq=False)
class Link:
    label: str
    other: object = None


hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(st.characters()),
    st.binary(),
    st.floats(allow_nan=False),
    st.sampled_from([*Color, Access.READ | Access.WRITE, int, range(1, 9, 2), Name("x")]),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.complex_numbers(allow_nan=False),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.datetimes(timezones=st.sampled_from([None, datetime.UTC, datetime.timezone.max])),
    st.uuids(),
)
values = st.recursive(
    hashables | st.builds(bytearray, st.binary()) | st.sets(hashables) | st.frozensets(hashables),
    lambda inner: st.one_of(
        *(st.lists(inner).map(kind) for kind in (list, tuple, Stack, collections.deque)),
        *(
            st.dictionaries(hashables, inner).map(kind)
            for kind in (dict, collections.OrderedDict, lambda d: collections.defaultdict(list, d))
        ),
        st.builds(Point, inner, inner),
        st.builds(Order, st.integers(1), inner),
        st.builds(types.SimpleNamespace, name=inner),
    ),
    max_leaves=12,
)


def tree_of(value):
    return capture({"value": value}).inputs


def evaluated(inputs):
    source, names = source_of(inputs), {}
    exec("\n".join([*source.imports, *source.statements.values()]), names)
    return names["value"]


def through_a_file(inputs):
    writer = ValueWriter()
    written, parts = json.loads(json.dumps([writer.write(inputs), writer.parts()]))
    return ValueReader(parts).read(written)


def copies_of(value):
    """The value after each way in which it travels."""
    inputs = tree_of(value)
    for moved in (inputs, pickle.loads(pickle.dumps(inputs)), through_a_file(inputs)):
        assert moved == inputs
        yield Builder(moved, KeptOriginals({"value": value}, (), reused=False)).make("value")
    yield evaluated(inputs)


@given(values)
def test_value_comes_back_from_its_tree_its_file_and_its_printed_code(value):
    for copy in copies_of(value):
        assert type(copy) is type(value)
        assert copy == value


@given(values, st.integers(1, 4))
def test_shrunken_value_keeps_its_type_and_prints_as_itself(value, modulus):
    def fails(candidate):
        assert type(candidate) is type(value)
        return tree_of(candidate).size % modulus == tree_of(value).size % modulus

    result = smallest(value, fails)
    assert fails(result)
    assert evaluated(tree_of(result)) == result


def test_atoms_that_json_and_repr_cannot_write():
    value = [10**5000, float("inf"), "\ud83d\ude00", -0.0]
    assert all(pickle.dumps(copy) == pickle.dumps(value) for copy in copies_of(value))
    assert smallest(10**5000, lambda n: n > 99) == 100


def test_equal_values_of_other_types_are_different_candidates():
    assert len({tree_of([value]) for value in (1, 1.0, True, 0.0, -0.0, "1", b"1")}) == 7


@pytest.mark.parametrize(
    ("value", "fails", "expected"),
    [
        (10**30, lambda n: n > 1234, 1235),
        (-987654, lambda n: n < -100, -101),
        (1234.5678, lambda x: x % 1, 0.6),
        ({1, 2, 3, 40}, lambda s: 40 in s, {40}),
        (b"abc\xffdef", lambda b: not b.isascii(), b"\xff"),
        (
            {"a": [1, {"b": (2, 3, 9)}], "c": 4},
            lambda d: 9 in d["a"][-1]["b"],
            {"a": [{"b": (9,)}]},
        ),
        ([[1, 2], [3, 9]], lambda rows: "9" in repr(rows), [[9]]),
        (decimal.Decimal("1234.5678"), lambda d: d > 1000, decimal.Decimal("1001")),
        (fractions.Fraction(355, 113), lambda f: f.denominator > 1, fractions.Fraction(1, 2)),
        (datetime.datetime(2024, 2, 29, 9, 5), lambda d: d.day == 29, datetime.datetime(1, 1, 29)),
        (datetime.timedelta(days=90, seconds=7), lambda t: t.days > 30, datetime.timedelta(31)),
        ([Color.GREEN, 5], lambda v: isinstance(v[0], Color), [Color.RED]),
        (Point([1, 2, 9], "far"), lambda p: 9 in p.x, Point([9])),
        (Order(50, ["gift", "rush"]), lambda o: o.count < 99, Order(1)),
        (Stack(range(20)), lambda s: 9 in s, Stack([9])),
        (array.array("h", range(20)), lambda a: 9 in a, array.array("h", [9])),
        (collections.Counter("abbccc"), lambda c: c["b"], collections.Counter("b")),
        (collections.deque(range(20), 30), lambda d: 9 in d, collections.deque([9], 30)),
    ],
)
def test_exact_minimum(value, fails, expected):
    assert repr(smallest(value, fails)) == repr(expected)


def test_ids_keep_pointing_at_what_they_named():
    shop = {"users": {4711: "ann", 815: "bob"}, "orders": [{"user": 815}, {"user": 4711}]}
    result = smallest(shop, lambda s: [s["users"][order["user"]] for order in s["orders"]])
    assert result == {"users": {0: ""}, "orders": [{"user": 0}]}


def test_positions_are_renumbered():
    parents = [0] * 60
    parents[20], parents[45] = 45, 20

    def has_loop(p):
        return max(p) < len(p) and any(p[p[n]] == n != p[n] for n in range(len(p)))

    assert smallest(parents, has_loop) == [1, 0]


def test_length_field_follows_its_list():
    message = {"count": 40, "items": list(range(100, 140))}
    result = smallest(message, lambda m: m["count"] == len(m["items"]) and 117 in m["items"])
    assert result == {"count": 1, "items": [117]}


def test_numbers_are_merged():
    assert len(smallest(list(range(100, 140)), lambda v: sum(v) == 4780)) == 1


def test_branch_of_an_expression_becomes_a_leaf():
    tree = ("+", ("*", 3, 4), ("/", ("+", 5, 6), ("-", ("*", 2, 6), ("+", 5, 7))))

    def value(node):
        if isinstance(node, int):
            return node
        left, right = value(node[1]), value(node[2])
        if node[0] == "/" and right == 0 != node[2]:
            found.append(node)
        return {"+": left + right, "-": left - right, "*": left * right, "/": 1}[node[0]]

    found = []
    result = smallest(tree, lambda t: found.clear() or (value(t), found)[1])
    assert result == ("/", 0, ("-", 0, 0))


def test_series_of_floats_never_becomes_constant():
    result = smallest([n + 0.25 for n in range(9)], lambda v: len(v) >= 4)
    assert sorted(result) == [0.0, 1.0, 2.0, 3.0]


def test_shared_references_survive():
    row = list(range(20))
    result = smallest(
        [[1], row, [2], row], lambda v: v[-1] is v[-2 if len(v) < 3 else 1] and 9 in v[-1]
    )
    for copy in copies_of(result):
        assert copy == [[9], [9]]
        assert copy[0] is copy[1]


def test_cycles_survive():
    ring = [1, 2, {"label": "x"}]
    ring[2]["back"] = ring
    for copy in copies_of(smallest(ring, lambda r: r[-1]["back"] is r)):
        assert len(copy) == len(copy[0]) == 1
        assert copy[0]["back"] is copy

    one = Link("one")
    one.other = Link("two", one)
    for copy in copies_of(smallest(one, lambda link: link.other.other is link is not link.other)):
        assert (copy.label, copy.other.label, copy.other.other) == ("", "", copy)


def nested(depth):
    value = [7]
    for level in range(depth):
        value = [level + 10, value]
    return value


def innermost(value):
    depth = 0
    while isinstance(value[-1], list):
        value, depth = value[-1], depth + 1
    return depth, value


def test_depth_of_a_thousand_needs_no_recursion():
    assert [innermost(copy) for copy in copies_of(nested(1000))] == [(1000, [7])] * 4
    assert smallest(nested(1000), lambda v: innermost(v)[1] == [7]) == [7]


def test_value_past_the_limits_is_left_whole_with_a_reason():
    given = {"deep": nested(shape.MOST_DEPTH), "wide": [0] * (shape.MOST_ELEMENTS + 1), "ok": [1]}
    intake = take_in(KeptOriginals(given, (), reused=False), keep=())
    assert intake.inputs.details["names"] == ("ok",)
    assert intake.left_whole == {
        "deep": "it is nested more than 2,000 deep",
        "wide": "it has more than 20,000,000 elements",
    }


def test_constructor_that_changes_its_data_is_not_trusted():
    @dataclasses.dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    originals = KeptOriginals({"price": Price(5)}, (), reused=False)
    drop_unfaithful(intake := take_in(originals, keep=()), originals)
    assert intake.left_whole["price"] == Phrase.CHANGED_BY_CONSTRUCTOR()


def test_opaque_object_is_shown_as_such():
    assert source_of(tree_of([object()])).statements == {
        "value": "value = [<opaque object object>]"
    }


def test_printed_names_do_not_clash_with_the_inputs():
    day = datetime.date(2024, 1, 2)
    source = source_of(capture({"date": day, "value": [day.replace(day=3)]}).inputs)
    assert source.imports == ["from datetime import date as date2"]


def test_environment_is_never_spelled_out():
    assert source_of(capture({"value": [os.environ]}).inputs).statements == {
        "value": "value = [<opaque os.environ>]"
    }
