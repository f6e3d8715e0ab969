"""The digest of an object, and the state that a constructor does not give."""

import copy
import dataclasses
import sqlite3

from hypothesis import given
from hypothesis import strategies as st
from test_shapes import copies_of

from pytest_minimize.values.capture import capture
from pytest_minimize.values.state import state_of

values = st.recursive(
    st.integers(0) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@given(values, values)
def test_digests_are_equal_for_equal_content(one, other):
    assert state_of(one).digest == state_of(copy.deepcopy(one)).digest
    assert state_of([one]).digest != state_of([one, other]).digest


def test_no_code_of_the_object_runs():
    class Touchy:
        def __getattribute__(self, name):
            raise SystemExit

        __eq__ = __hash__ = __iter__ = __len__ = __getattribute__

    touchy = Touchy()
    before = state_of(touchy)
    object.__setattr__(touchy, "mark", 1)
    assert state_of(touchy).digest != before.digest


def test_what_is_out_of_sight_is_said_to_be():
    assert state_of([[1]] * 10).is_whole
    assert not state_of(list(range(100_000))).is_whole
    assert state_of(list(range(100_000))).objects <= 1_000
    connection = sqlite3.connect(":memory:")
    assert not state_of([connection]).is_whole
    connection.close()


@dataclasses.dataclass(frozen=True)
class Order:
    cents: list
    total: int = dataclasses.field(init=False)
    notes: list = dataclasses.field(init=False, default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "total", sum(self.cents))


def test_field_outside_init_is_kept_unless_the_constructor_derives_it():
    (order := Order([1, 2])).notes.append("late")
    assert capture({"order": order}).inputs.children[0].details["fields"] == ("cents", ".notes")
    assert all(each == order for each in copies_of(order))
