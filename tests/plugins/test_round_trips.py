"""A table that is taken apart, and then built or written as code, is the same table."""

import datetime
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.values import contents
from pytest_minimize.values.builder import built
from pytest_minimize.values.capture import capture
from pytest_minimize.values.inputs import resolved
from pytest_minimize.values.source import source_of

pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
arrow = pytest.importorskip("pyarrow")
pytest.importorskip("pyarrow.parquet")

NUMBERS = st.lists(st.none() | st.integers(0, 10**13), min_size=1, max_size=4)
PANDAS = {
    "Int64": int,
    "int64[pyarrow]": int,
    "double[pyarrow]": float,
    "string[python]": str,
    "string[pyarrow]": str,
    "utf8[pyarrow]": str,
    "category": str,
    "datetime64[ns]": pandas.Timestamp,
    "timestamp[ns][pyarrow]": pandas.Timestamp,
    "date32[pyarrow]": lambda n: datetime.date.fromordinal(n % 10**5 + 7 * 10**5),
    "duration[ns][pyarrow]": pandas.Timedelta,
}


def copies(value):
    inputs = capture({"value": value}).inputs
    source, names = source_of(inputs), {}
    exec("\n".join([*source.imports, source.statements["value"]]), names)
    return built(resolved(inputs, "value")), names["value"]


def frame(dtype, numbers):
    cells = [None if n is None else PANDAS[dtype](n) for n in numbers]
    return pandas.DataFrame({"a": pandas.Series(cells, dtype=dtype)})


@pytest.mark.parametrize("dtype", PANDAS)
@given(NUMBERS.map(lambda numbers: [*numbers, 1]))
def test_pandas_keeps_its_dtypes(dtype, numbers):
    for copy in copies(original := frame(dtype, numbers)):
        pandas.testing.assert_frame_equal(copy, original)


@given(st.sampled_from([polars.Datetime("ns"), polars.Duration("ns"), polars.Time]), NUMBERS)
def test_polars_keeps_nanoseconds(dtype, numbers):
    original = polars.DataFrame({"a": polars.Series(numbers, dtype=polars.Int64).cast(dtype)})
    for copy in copies(original):
        assert (copy.schema, copy.equals(original)) == (original.schema, True)


@given(st.sampled_from([arrow.int64(), arrow.timestamp("ns")]), st.booleans(), NUMBERS)
def test_arrow_keeps_its_schema(kind, is_nullable, numbers):
    schema = arrow.schema([("a", kind, is_nullable)])
    original = arrow.table({"a": [n or 1 for n in numbers]}, schema=schema)
    assert all(copy.equals(original) for copy in copies(original))


@given(st.sampled_from(["Int64", "string[python]", "datetime64[ns]"]), NUMBERS)
def test_parquet_keeps_the_index_and_dtypes_of_pandas(dtype, numbers):
    days = pandas.date_range("2024-01-01", periods=len(numbers), name="day")
    content = frame(dtype, numbers).set_axis(days).to_parquet()
    tree = resolved(capture({"file": contents.file_parts("entry", "a", content)}).inputs, "file")
    assert tree.children[0].kind == "parquet"
    both = (pandas.read_parquet(io.BytesIO(c)) for c in (contents.content_of(tree, built), content))
    pandas.testing.assert_frame_equal(*both)
