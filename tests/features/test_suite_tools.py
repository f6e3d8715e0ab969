"""A suite's own machinery: comparing functions, shared helpers, and fixtures that only protect."""

import json

import pytest

from harness import any_values

APP = """
import os

class Doubled:
    "Lazy: nothing is computed until it is compared."
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        for row in self.rows:
            if row == 7 and "FIXED" not in os.environ:
                raise LookupError("bad row")
            yield 2 * row

def column(table, name):
    if "FIXED" not in os.environ and name:
        raise LookupError("no such field")
    return name and table[0].index(name)

def doubled(rows):
    return [2 * row + (row == 7 and "FIXED" not in os.environ) for row in rows]

class Table:
    def __init__(self):
        self.is_made = False

    def insert(self, row):
        if row == 7 and "FIXED" not in os.environ:
            raise LookupError("bad row")
        assert self.is_made
"""
HELPERS = """
from itertools import zip_longest

def same_cell(expected, actual):
    assert expected == actual, f"{expected} != {actual}"

def same_rows(expected, actual):
    for one, other in zip_longest(expected, actual):
        same_cell(one, other)

def prepare(table):
    if not table.is_made:
        table.is_made = True
    return table
"""


def write(project, test):
    project.write(app=APP)
    (project.path / "pytest.ini").write_text("[pytest]\npythonpath = . tests\n")
    header = "import app\nfrom helpers import prepare, same_rows\n"
    project.write(**{"tests/helpers": HELPERS, "tests/test_it": header + test})


@pytest.mark.slow
def test_own_comparing_function_counts_as_one_assertion(project):
    write(
        project,
        "def test_it():\n"
        f"    rows = {list(range(1, 40))}\n"
        f"    expected = {list(range(2, 80, 2))}\n"
        "    same_rows(expected, app.doubled(rows))\n",
    )
    run = project.minimize()
    assert run.steps() == [
        "rows = [7]",
        "same_rows([14], app.doubled(rows))  # expected value inferred",
    ]
    assert "the expected value on line 6 is inferred" in run.failure["caveats"][0]
    project.assert_faithful(run.failure)


@pytest.mark.slow
@any_values
def test_exception_inside_a_comparison_leaves_its_expected_value_unchecked(project):
    write(
        project,
        "def test_it():\n"
        f"    rows = {list(range(1, 40))}\n"
        f"    same_rows({list(range(2, 80, 2))}, app.Doubled(rows))\n",
    )
    run = project.minimize()
    assert run.steps() == [
        "rows = [7]",
        "try:",
        "    same_rows([], app.Doubled(rows))",
        "except AssertionError:",
        "    pass",
    ]
    project.assert_faithful(run.failure)


PREPARED = """
def test_it():
    table = prepare(app.Table())
    table.insert(1)
    table.insert(7)
"""


@pytest.mark.slow
def test_shared_helper_without_data_is_neither_edited_nor_listed(project):
    write(project, PREPARED)
    run = project.minimize()
    assert run.steps() == ["table = prepare(app.Table())", "table.insert(7)"]
    project.assert_faithful(run.failure)


def test_file_in_format_2_may_edit_a_shared_helper(project):
    write(project, PREPARED)
    test = {"path": "tests/test_it.py", "names": ["test_it"], "position": None, "example": None}
    only_returns = {"statements": ["2ff67cf2", "371c93d6", "e79d2d7d"], "steps": [{"statement": 2}]}
    saved = {"format": 2, "test": test, "inputs": {}, "shared": {}, "parts": [], "may_destroy": []}
    saved |= {"functions": {"tests/helpers.py::prepare": only_returns}, "dropped_fixtures": []}
    (project.path / "old.json").write_text(json.dumps(saved))
    output = project.pytest("--minimize-replay=old.json").output
    assert "assert self.is_made" in output
    assert "has changed" not in output


def test_unused_fixture_that_only_protects_is_named_and_not_counted(project):
    project.write(
        """
        import os

        @pytest.fixture(autouse=True)
        def quiet_clients(monkeypatch):
            for name in ["A_LONG_NAME_OF_A_SETTING", "ANOTHER_LONG_NAME_OF_A_SETTING"] * 2:
                monkeypatch.setenv(name, "a value that keeps the clients from calling home")

        @pytest.fixture(autouse=True)
        def only_for_doctests(request, monkeypatch, tmp_path):
            if not hasattr(request.config, "option"):
                yield
                return
            if hasattr(request.node, "dtest"):
                monkeypatch.chdir(tmp_path)
            yield

        def test_it():
            spare = 1
            int("x")
        """
    )
    run = project.minimize("-v")
    assert run.steps() == ['int("x")']
    assert "not needed: only_for_doctests; also kept for safety: quiet_clients" in run.output
    assert run.failure["size"]["after"] == len('int("x")')


@pytest.mark.slow
def test_names_inside_a_comparing_function_do_not_make_a_property(project):
    write(
        project,
        "def test_it():\n"
        "    rows, spare = [5, 6, 7], 1\n"
        "    expected = [10, 12, 14]\n"
        "    actual = iter(app.doubled(rows))\n"
        "    same_rows(expected, actual)\n"
        "    assert spare\n",
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_table_that_the_bug_never_reads_stays_whole(project):
    write(
        project,
        "def test_it():\n"
        "    table = [('id', 'name'), (1, 'Ada'), (2, 'Grace')]\n"
        "    app.column(table, 'name')\n",
    )
    run = project.minimize()
    assert run.steps()[0] == 'table = [("id", "name"), (1, "Ada"), (2, "Grace")]'
    project.assert_faithful(run.failure)
