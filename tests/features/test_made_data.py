"""Data that test code makes: computed values, objects, what mocks hand out, and stored rows."""

import pytest

APP = """
import os

def fetch():
    raise NotImplementedError

def check(rows):
    if any(row["id"] == 77 for row in rows) and "FIXED" not in os.environ:
        raise LookupError("bad row")

def check_fetched():
    check(fetch())

def numbered(count):
    return [{"id": n if "FIXED" not in os.environ else -n} for n in range(count)]

def refuse(rows):
    if any(row["id"] == 77 for row in rows):
        raise LookupError("bad row")

def send(data):
    if len(data) > 4096 and "FIXED" not in os.environ:
        raise OverflowError("too long")

class Line:
    def __init__(self, sku, count=1):
        self.sku, self.count = sku, count

class Money:
    def __init__(self, euros):
        self.cents = round(euros * 100)

def prices(lines):
    if "FIXED" not in os.environ:
        return [1 / getattr(line, "count", getattr(line, "cents", 1)) for line in lines]
"""
HELPER = """
        import app

        def make_rows(count):
            return [{"id": n, "name": f"row {n}"} for n in range(count)]
"""
ROWS = str([{"id": n} for n in range(70, 80)])
slow = pytest.mark.slow


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "rows = make_rows(2000); app.check(rows)",
        pytest.param("app.check(make_rows(2000))", marks=slow),
        pytest.param("rows = make_rows(70); rows[60]['id'] = 77; app.check(rows)", marks=slow),
        pytest.param("rows = make_rows(99); assert len(rows) == 99; app.check(rows)", marks=slow),
    ],
)
def test_a_computed_value_is_written_out(project, isolation, body):
    lines = body.replace("; ", "\n            ")
    project.write(f"{HELPER}\n        def test_rows():\n            {lines}", app=APP)
    failure = project.minimize().failure
    assert failure["size"]["before"] > 1000
    assert project.standalone(failure).endswith('():\n    app.check([{"id": 77}])\n')
    project.assert_faithful(failure)


@pytest.mark.slow
def test_an_expression_stays_where_it_reads_shorter(project):
    project.write("import app\ndef test_long():\n    app.send(bytes(range(256)) * 99)", app=APP)
    run = project.minimize()
    assert "bytes(range(" in run.steps()[0]
    assert run.failure["reruns"] < 300


@pytest.mark.slow
def test_a_value_of_the_code_under_test_is_not_written_out(project):
    project.write("import app\ndef test_rows():\n    app.refuse(app.numbered(200))", app=APP)
    run = project.minimize()
    assert run.steps() == ["app.refuse(app.numbered(78))"]
    project.assert_faithful(run.failure)


@pytest.mark.slow
@pytest.mark.parametrize(
    "test",
    [
        f"def test_it():\n    with mock.patch('app.fetch', return_value={ROWS}):\n    STEP",
        f"@mock.patch('app.fetch', return_value={ROWS})\ndef test_it(fetch):\nSTEP",
        *(
            pytest.param(each, marks=slow)
            for each in [
                f"def test_it():\n    with mock.patch('app.fetch', side_effect=[{ROWS}]):"
                "\n    STEP",
                f"@mock.patch('app.fetch')\ndef test_it(f):\n    f.return_value = {ROWS}\nSTEP",
                f"def test_it(monkeypatch):\n    rows = {ROWS}\n    PATCH lambda: rows)\nSTEP",
                f"ROWS = {ROWS}\ndef test_it(monkeypatch):\n    PATCH lambda: ROWS)\nSTEP",
                "def test_it(monkeypatch):\n    PATCH lambda: [{'id': n} for n in range(99)])"
                "\nSTEP",
            ]
        ),
    ],
)
def test_the_patch_stays_and_its_payload_shrinks(project, test):
    test = test.replace("STEP", "    app.check_fetched()")
    test = test.replace("PATCH", "monkeypatch.setattr(app, 'fetch',")
    project.write(f"import app\nfrom unittest import mock\n{test}", app=APP)
    text = project.standalone(project.minimize().failure)
    assert '[{"id": 77}]' in text
    assert "fetch" in text.replace("check_fetched", "")


@slow
def test_a_path_that_a_mock_hands_out_stays(project):
    path = "/".join(["folder"] * 12)
    project.write(
        f"""
        import app
        from unittest import mock

        def test_it():
            with mock.patch("app.fetch", return_value="{path}"):
                spy.note(app.fetch())
                app.check({ROWS})
        """,
        app=APP,
    )
    assert project.minimize().failure["status"] == "minimal"
    assert set(project.calls) == {repr(path)}


@pytest.mark.parametrize(
    ("lines", "shown", "has_caveat"),
    [
        ("app.Line(f's{n}', n % 77) for n in range(1, 99)", 'Line(sku="s77", count=0)', False),
        pytest.param("app.Money(n % 77) for n in range(1, 99)", ".cents = 0", False, marks=slow),
    ],
)
def test_ordinary_objects_shrink_by_their_state(project, lines, shown, has_caveat):
    project.write(
        f"""
        import app

        @pytest.fixture
        def lines():
            return [{lines}]

        def test_prices(lines):
            app.prices(lines)
        """,
        app=APP,
    )
    failure = project.minimize().failure
    assert shown in project.standalone(failure)
    assert bool(failure["caveats"]) == has_caveat


@pytest.mark.slow
def test_opaque_parts_keep_the_code_that_made_them(project):
    project.write(
        """
        import threading, app

        @pytest.fixture
        def rows():
            return [{"id": n, "lock": threading.Lock()} for n in range(99)]

        def test_rows(rows):
            app.check([row for row in rows if not row["lock"].locked()])
        """,
        app=APP,
    )
    text = project.standalone(project.minimize().failure)
    assert 'rows = [{"id": 77, "lock": rows[77]["lock"]}]' in text


@pytest.mark.slow
def test_a_fixture_that_stores_what_it_returns_shrinks_by_its_steps(project):
    project.write(
        """
        import sqlite3, app

        @pytest.fixture
        def db():
            db = sqlite3.connect(":memory:")
            db.row_factory = sqlite3.Row
            db.execute("create table item (id)")
            yield db
            db.close()

        @pytest.fixture
        def items(db):
            ids = list(range(200))
            for each in ids:
                db.execute("insert into item values (?)", [each])
            return ids

        def test_stored(db, items):
            app.check(db.execute("select id from item").fetchall())
        """,
        app=APP,
    )
    run = project.minimize()
    assert "does not matter" not in run.told
    assert any("[77]" in step for step in run.steps())
    assert any("insert into item" in step for step in run.steps())
    project.standalone(run.failure)


@slow
def test_a_fixture_keeps_its_steps_where_only_the_amount_matters(project):
    project.write(
        """
        import app

        @pytest.fixture
        def names():
            return [f"name number {n}" for n in range(9000)]

        def test_many(names):
            app.send(set(names))
        """,
        app=APP.replace("4096", "400"),
    )
    failure = project.minimize().failure
    assert "range(401)" in project.standalone(failure)
    assert failure["reruns"] < 400
