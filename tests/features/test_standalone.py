"""The standalone file: only what it needs, tidy, and verified."""

import textwrap

import pytest

from harness import STORE, any_values

CHECK = """
import os

def check(value):
    if "bad" in repr(value) and "FIXED" not in os.environ:
        raise LookupError
"""


@pytest.mark.slow
@any_values
def test_fixtures_are_inlined_and_only_needed_definitions_come_along(project):
    project.write(
        '''
        """About these tests."""
        import json, os
        from dataclasses import dataclass
        from conftest import NEW_NAME

        @dataclass
        class Item:
            """Not shown."""
            name: str  # nor this
            size: int = 1

        class Unused:
            pass

        @pytest.mark.slow
        @pytest.mark.parametrize("item", [Item("b", 400)], ids=["b"])
        def test_sizes(tagged, item, tmp_path):
            json.dumps(os.getcwd())
            tagged.rename(item.name, NEW_NAME)
            tagged.sizes()
        ''',
        app=STORE,
        conftest="""
        import pytest
        from app import Store

        NEW_NAME = "c"

        @pytest.fixture
        def store():
            made = Store()
            return made

        @pytest.fixture
        def tagged(store):
            item = "b"
            store.add(item)
            store.tag(item, "x")
            return store
        """,
    )
    (project.path / "pytest.ini").write_text("[pytest]\nmarkers = slow\n")
    assert project.standalone(project.minimize().failure) == textwrap.dedent(
        """\
        from dataclasses import dataclass

        from app import Store


        @dataclass
        class Item:
            name: str
            size: int = 1


        NEW_NAME = "c"


        def test_sizes():
            item = Item(name="b")
            store = Store()
            item_2 = "b"
            store.add(item_2)
            store.tag(item_2, "x")
            tagged = store
            tagged.rename(item.name, NEW_NAME)
            tagged.sizes()
        """
    )


@pytest.mark.slow
def test_data_fixtures_files_and_async_become_plain(project):
    (project.path / "rows.csv").write_bytes("a;é\r\nbad;2\r\n".encode("utf-16"))
    project.write(
        """
        import asyncio, pathlib
        from app import check

        @pytest.fixture
        def rows():
            return [f"row {n}" for n in range(50)] + ["bad"]

        def test_data(rows):
            check(rows)

        @pytest.mark.parametrize("path", [pathlib.Path("rows.csv")])
        def test_file(path):
            check(path.read_text("utf-16"))

        async def test_await():
            await asyncio.sleep(0)
            check("a bad and rather long value")

        async def later(value):
            check(value)

        async def test_needs_await():
            await later("bad")
        """,
        app=CHECK,
        conftest="""
        import asyncio, inspect

        def pytest_pyfunc_call(pyfuncitem):
            if inspect.iscoroutinefunction(pyfuncitem.obj):
                asyncio.run(pyfuncitem.obj())
                return True
        """,
    )
    run = project.minimize("--minimize-duplicates")
    names = ("test_data", "test_file", "test_await", "test_needs_await")
    data, file, plain, waiting = (project.standalone(run.failure_of(name)) for name in names)
    assert data.endswith('def test_data():\n    rows = ["bad"]\n    check(rows)\n')
    assert 'path = tmp_path / "rows.csv"' in file
    assert plain.endswith('\ndef test_await():\n    check("bad")\n')
    assert "asyncio.run(main())" in waiting


@pytest.mark.slow
def test_protective_steps_come_along(project):
    project.write(
        """
        from unittest import mock
        from app import check

        @mock.patch("app.os.remove")
        def test_it(remove):
            check("a bad and rather long value")
        """,
        app=CHECK,
        conftest="""
        import os, pytest
        os.environ["DATABASE"] = "test"

        @pytest.fixture(autouse=True)
        def home(monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
        """,
    )
    text = project.standalone(project.minimize().failure)
    for step in ('os.environ["DATABASE"] = "test"', "monkeypatch.chdir(", '@mock.patch("app.os'):
        assert step in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conftest", "value", "reason"),
    [
        ("import app\narmed = app.arm()", "[1, 'bad']", "on its own it passed"),
        (
            "import os\ndef pytest_configure(config): os.environ['DB'] = config.rootpath.name",
            "[1, 'bad']",
            "pytest_configure in conftest.py sets up its surroundings",
        ),
    ],
    ids=["unverified", "hook"],
)
def test_says_why_there_is_none(project, conftest, value, reason):
    project.write(
        f"""
        import app

        @pytest.mark.parametrize("rows", [{value}], ids=["rows"])
        def test_it(rows):
            app.run(rows)
        """,
        app=f"""
        armed = [{"arm" not in conftest}]
        def arm(): armed[0] = True
        def run(rows):
            if armed[0] and len(rows) == 2: raise LookupError
        """,
        conftest=conftest,
    )
    run = project.minimize()
    assert (run.failure["status"], run.failure["file"]) == ("minimal", None)
    assert f"no standalone file: {reason}" in run.told
    assert not list(project.path.glob(".minimize/repro_*.py"))


@pytest.mark.slow
def test_lambda_parameter_and_a_hook_that_sets_up_are_written_out(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize(
            "rows, pick", [([1], lambda rows: rows), pytest.param([1, 7, 3], lambda rows: rows[:2])]
        )
        def test_it(rows, pick):
            app.run(pick(rows))
        """,
        app="""
        import os
        def run(rows):
            assert os.environ["DB"] == "test"
            if 7 in rows and "FIXED" not in os.environ: raise LookupError
        """,
        conftest="import os\ndef pytest_configure(config): os.environ['DB'] = 'test'",
    )
    text = project.standalone(project.minimize().failure)
    assert "pick = lambda rows: rows[:2]\n    rows = [7]\n" in text


@pytest.mark.slow
def test_fixture_that_a_class_overrides_is_left_out(project):
    project.write(
        """
        import app

        @pytest.fixture
        def names():
            return iter(["overridden"])

        class TestIt:
            @pytest.fixture
            def names(self):
                return iter(["wanted"])

            def test_it(self, names):
                spare = 1
                assert app.first(names) == "wanted"
        """,
        app="""
        import os
        def first(names): return next(names) if "FIXED" in os.environ else None
        """,
    )
    run = project.minimize()
    assert "overridden" not in "".join(run.steps()) + project.standalone(run.failure)


@pytest.mark.slow
def test_override_that_only_a_base_class_calls_is_kept(project):
    project.write(
        """
        import unittest
        import app

        class Cases:
            def row(self):
                raise NotImplementedError

            def rows(self):
                return [self.row()]

            def test_it(self):
                spare = 1
                app.run(self.rows())

        class TestSeven(unittest.TestCase, Cases):
            def row(self):
                return int("7")
        """,
        app="""
        import os
        def run(rows):
            if 7 in rows and "FIXED" not in os.environ: raise LookupError
        """,
    )
    run = project.minimize()
    assert run.steps() == ["app.run(self.rows())"]
    assert 'return int("7")' in project.standalone(run.failure)


@pytest.mark.slow
def test_own_path_stays_absolute_and_own_name_gets_no_file(project):
    project.write(
        """
        import app

        def test_path():
            spare = 1
            assert app.is_absolute(__file__)

        def test_name():
            spare = 1
            assert app.logged(__name__) == "ERROR in test_it"
        """,
        app="""
        import os
        def is_absolute(path): return os.path.isabs(path) and "FIXED" in os.environ
        def logged(name): return "ERROR"
        """,
    )
    run = project.minimize()
    assert 'os.path.abspath("test_it.py")' in project.standalone(run.failure_of("test_path"))
    assert "no standalone file: its check names the test's own module" in run.told


@pytest.mark.slow
def test_what_test_code_does_to_its_definitions_comes_along(project):
    (project.path / "suite").mkdir()
    project.write(
        app=CHECK,
        **{
            "suite/__init__": "",
            "suite/test_tables": """
            def enrol(table):
                table["enrolled"] = "d"

            TABLE = {}
            TABLE["stored"] = "b"
            TABLE.update(updated="a")
            enrol(TABLE)
            if __name__ == "__main__":
                TABLE.clear()

            class Word:
                '''Nothing but this.'''

            def word():
                return Word() and "".join(TABLE.values())
            """,
            "suite/test_words": """
            import app
            from .test_tables import word

            def test_word():
                words = ["unrelated"]
                words.append(word())
                app.check(words)
            """,
        },
    )
    text = project.standalone(project.minimize("--minimize-only=steps").failure)
    assert 'TABLE["stored"] = "b"\nTABLE.update(updated="a")\nenrol(TABLE)' in text
    assert "__main__" not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "wanted", "written"),
    [
        ("shout('a')", "'A'", """assert repr(shout("a")) == "'A'\""""),
        ("print(shout('a'))", "A", 'assert str(shout("a")) == "A"'),
        ("print(shout('a'), 1)", "A 1", "its example is about what is printed"),
        ("shout('abc')", "'A...'", "its example does not spell out what it expects"),
    ],
    ids=["value", "printed", "several", "ellipsis"],
)
def test_doctest_with_wrong_output_becomes_an_assertion(project, example, wanted, written):
    project.write(
        app=f"""
        import os

        def shout(word):
            '''
            >>> unrelated = 1
            >>> {example}
            {wanted}
            '''
            return word.upper() if "FIXED" in os.environ else word
        """
    )
    run = project.minimize("--doctest-modules", "app.py")
    project.assert_faithful(run.failure)
    if written.startswith("assert"):
        assert written in project.standalone(run.failure)
    else:
        assert f"no standalone file: {written}" in run.told
