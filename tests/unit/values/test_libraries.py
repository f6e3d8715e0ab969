"""Values of attrs, pydantic, numpy and pandas."""

import pytest
from test_shapes import copies_of

from simulation import smallest

attrs = pytest.importorskip("attrs")
np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
pydantic = pytest.importorskip("pydantic")


@attrs.define
class Job:
    _steps: list = attrs.field(validator=attrs.validators.min_len(2))
    retries: int = 3


class Stop(pydantic.BaseModel):
    code: str = pydantic.Field(min_length=3, alias="stop-code")
    platform: int | None = None


class Trip(pydantic.BaseModel):
    stops: list[Stop] = pydantic.Field(min_length=1)
    notes: list[str] = pydantic.Field(default=[])


def test_attrs_class_is_rebuilt_through_its_validators():
    result = smallest(Job([1, 2, 9, 4], retries=7), lambda job: 9 in job._steps)
    assert all(copy == Job([0, 9]) for copy in copies_of(result))


def test_pydantic_model_stays_valid_and_fields_return_to_their_defaults():
    stops = [Stop(**{"stop-code": f"st!{n}" if n == 5 else "plain"}, platform=n) for n in range(9)]
    result = smallest(Trip(stops=stops, notes=["late"]), lambda t: "!" in t.model_dump_json())
    for copy in copies_of(result):
        assert copy.model_dump(exclude_unset=True) == {"stops": [{"code": "st!"}]}


@pytest.mark.parametrize(
    "value",
    [
        np.arange(24, dtype="int16").reshape(2, 3, 4),
        np.array([1.5, np.nan, -np.inf], dtype="float32"),
        np.array(["2024-01-02", "NaT"], dtype="datetime64[D]"),
        np.array([("a", 1.5)], dtype=[("name", "U3"), ("size", "f8")]),
        np.array([[1], "two", None], dtype=object),
        np.array([1 + 2j]),
        np.array(5),
        np.zeros((0, 3), dtype=bool),
        np.uint8(200),
    ],
    ids=lambda value: f"{value.dtype.name}{value.shape}",
)
def test_array_comes_back_the_same(value):
    for copy in copies_of(value):
        assert (type(copy), copy.dtype, repr(copy)) == (type(value), value.dtype, repr(value))


def test_array_shrinks_along_every_axis():
    result = smallest(np.arange(600, dtype="int16").reshape(10, 6, 10), lambda a: 345 in a)
    assert (result.tolist(), result.dtype) == ([[[345]]], "int16")


def frame():
    return pd.DataFrame(
        {
            "when": pd.date_range("2024-03-30", periods=4, freq="17h", tz="UTC"),
            "span": pd.to_timedelta([1, None, 3, 4], unit="s"),
            "kind": pd.Categorical(["a", None, "b", "a"], categories=["b", "a", "c"], ordered=True),
            "count": pd.array([1, None, 3, 4], dtype="Int32"),
            "name": ["x", None, "z", ""],
            7: [0.5, np.nan, 2.0, 3.0],
            "extra": [[1], {"a": 2}, None, True],
        }
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda f: f,
        lambda f: f.iloc[[3, 1]],
        lambda f: f.set_index(["name", "count"]),
        lambda f: f.set_axis(pd.date_range("2024-01-01", periods=4, name="day")),
        lambda f: f["kind"],
        lambda f: f.set_index("when")[7].rename(None),
    ],
    ids=["plain", "rows", "multi-index", "regular", "series", "indexed-series"],
)
def test_frame_comes_back_the_same(view):
    value = view(frame())
    check = pd.testing.assert_frame_equal if value.ndim == 2 else pd.testing.assert_series_equal
    for copy in copies_of(value):
        check(copy, value)


def test_frame_loses_rows_and_columns_and_keeps_dtypes():
    result = smallest(frame(), lambda f: ((f["kind"] == "b") & (f["count"] > 1)).any())
    assert result.to_dict("list") == {"kind": ["b"], "count": [2]}
    assert list(result.dtypes) == list(frame().dtypes[["kind", "count"]])


class Ticket(pydantic.BaseModel):
    name: str
    _seen: list = pydantic.PrivateAttr(default_factory=list)


def test_private_attributes_of_a_model_come_back():
    ticket = Ticket(name="a")
    ticket._seen.append(1)
    assert {str(each._seen) for each in copies_of(ticket)} == {"[1]"}


def test_fortran_order_comes_back():
    assert all(each.flags.fnc for each in copies_of(np.asfortranarray(np.ones((2, 3)))))


def test_frame_keeps_its_frequency_attrs_and_name_of_columns():
    frame = pd.DataFrame({"a": [1, 2]}, index=pd.bdate_range("2024-01-01", periods=2))
    frame.columns.name, frame.attrs = "kind", {"unit": ["m"]}
    for each in copies_of(frame):
        pd.testing.assert_frame_equal(each, frame)
        assert (each.attrs, each.index.freqstr) == (frame.attrs, "B")
