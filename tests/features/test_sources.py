"""Values that come from fixtures, files and Hypothesis, and the user's say over them."""

import re

import pytest

from harness import any_values, posix_only


def test_fixture_values_at_every_scope(project, isolation):
    project.write(
        """
        import os

        def test_rows(numbers, names, index):
            assert not (7 in index and "n3" in names) or "FIXED" in os.environ
            numbers.clear()
        """,
        conftest="""
        import pytest, spy

        @pytest.fixture(scope="session")
        def numbers():
            spy.note("session")
            yield list(range(30))

        @pytest.fixture(scope="module")
        def index(numbers):
            return set(numbers)

        @pytest.fixture
        def names():
            return [f"n{n}" for n in range(30)]
        """,
    )
    run = project.minimize()
    assert run.shown() == "numbers = [7]\nnames = ['n3']"
    assert len(project.calls) <= 5
    project.assert_faithful(run.failure)


def test_connections_mocks_spies_and_tmp_path_are_left_alone(project):
    project.write(
        """
        import sqlite3, unittest.mock

        @pytest.fixture
        def services():
            database = sqlite3.connect(":memory:")
            yield database, unittest.mock.Mock(spec=list)
            database.close()

        @pytest.fixture
        def calls(monkeypatch):
            seen = {"count": 0}
            monkeypatch.setattr(spy, "hook", lambda: seen.update(count=1), raising=False)
            return seen

        @pytest.fixture
        def rows():
            return list(range(30))

        def test_rows(services, calls, rows, tmp_path):
            services[0].execute("select 1")
            spy.hook()
            assert calls["count"] and tmp_path.is_dir()
            assert 7 not in rows
        """
    )
    run = project.minimize()
    assert run.shown().endswith("rows = [7]")
    assert "calls: left whole (other code holds the same object; " in run.told
    assert "tmp_path" not in run.summary_of()


def test_data_made_from_a_count_is_shrunk_in_its_place(project):
    project.write(
        """
        @pytest.fixture(params=[500])
        def rows(request):
            return list(range(request.param))

        def test_rows(rows):
            assert 407 not in rows
        """
    )
    assert project.minimize().shown() == "rows = [407]"


@pytest.mark.slow
def test_value_that_is_new_in_every_runner_is_not_pinned(project):
    project.write(
        """
        import os

        @pytest.fixture
        def server():
            yield {"pid": os.getpid(), "name": "local"}

        @pytest.mark.parametrize("rows", [list(range(9))])
        def test_rows(server, rows):
            assert server["pid"] == os.getpid()
            assert 7 not in rows
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    assert "server: left whole" in run.told


@any_values
@pytest.mark.slow
def test_one_shot_iterators_are_whole_in_every_rerun(project):
    project.write(
        """
        @pytest.mark.parametrize("rows, lazy", [([1, 7, iter("abc")], (c for c in "xyz"))])
        def test_rows(rows, lazy):
            spy.note("".join(lazy) + "".join(rows[-1]))
            assert 7 not in rows
        """
    )
    assert project.minimize().shown().startswith("rows = [7, <opaque str")
    assert set(project.calls) == {"'xyzabc'"}


SPREADSHEET = "Orders 2024\r\n\r\nid;item;price\r\n" + "".join(
    f"{n};Café {n};{'3,5' if n == 21 else n}\r\n" for n in range(40)
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.slow
@any_values
def test_data_file_shrinks_as_a_copy_in_its_own_encoding(project, encoding):
    original = project.path / "my orders.csv"
    original.write_bytes(SPREADSHEET.encode(encoding))
    project.write(
        f"""
        import os, pathlib

        @pytest.mark.parametrize("path", [pathlib.Path("my orders.csv")])
        def test_prices(path):
            assert path.name == "my orders.csv"
            lines = path.read_bytes().decode({encoding!r}).split("\\r\\n")
            header = next(n for n, line in enumerate(lines) if "price" in line)
            for line in filter(None, lines[header + 1 :]):
                if "é" in line and "," in line.split(";")[-1] and "FIXED" not in os.environ:
                    raise ValueError
        """
    )
    run = project.minimize()
    assert original.read_bytes() == SPREADSHEET.encode(encoding)
    saved = project.path / re.search(r"path = Path\('(.*)'\)", run.output)[1]
    assert saved.name == original.name
    assert saved.read_bytes() == "price\r\né,".encode(encoding)
    project.assert_faithful(run.failure)


def test_folder_loses_files_and_then_content(project, isolation):
    for n in range(12):
        (file := project.path / f"site/pages/{n}.json").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'{{"title": "Page", "rank": {-n if n == 5 else n}}}')
    project.write(
        """
        import json, pathlib

        @pytest.fixture
        def site():
            return "./site"

        def test_ranks(site):
            assert isinstance(site, str)
            for page in pathlib.Path(site).glob("*/*.json"):
                assert json.loads(page.read_text())["rank"] >= 0
        """
    )
    run = project.minimize()
    (saved,) = project.path.glob(".minimize/*/site/*/*")
    assert (saved.name, saved.read_text()) == ("5.json", '{ "rank": -5}')
    assert "12 -> 1 file" in run.output
    assert len(list(project.path.glob("site/pages/*"))) == 12


@pytest.mark.slow
def test_hypothesis_example_is_shrunk_and_generated_one_is_shown(project, isolation):
    pytest.importorskip("hypothesis")
    project.write(
        """
        import os
        from hypothesis import example, given, settings, strategies as st

        class TestWords:
            @pytest.mark.parametrize("needle", ["zq"])
            @settings(database=None)
            @given(st.lists(st.sampled_from("ab")))
            @example(["fine"])
            @example(["one", "zq", "two"] * 9)
            def test_explicit(self, needle, words):
                spy.note()
                assert needle != "zq" or "zq" not in words or "FIXED" in os.environ

        @settings(database=None)
        @given(st.integers())
        def test_generated(number):
            assert number < 1000
        """
    )
    run = project.minimize()
    explicit, generated = run.failures
    assert run.shown("TestWords") == "needle = 'zq'\nwords = ['zq']"
    assert len(project.calls) <= explicit["reruns"] + 2
    assert (generated["status"], generated["reruns"]) == ("skipped", 0)
    assert "number=1000" in run.summary
    project.assert_faithful(explicit)


SORTED = """
    @pytest.fixture
    def other():
        return list(range(5))

    @pytest.fixture(name="rows")
    def make_rows():
        return list(range(30))

    {}
    def test_rows(rows, other):
        spy.note(len(rows))
        assert 7 not in rows
    """


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decorator", "flags"),
    [
        ("@pytest.mark.minimize(valid=lambda rows: rows[2] > rows[1], keep='other')", []),
        ("", ["--minimize-valid=rows[2] > rows[1]", "--minimize-keep=other"]),
    ],
    ids=["marker", "flags"],
)
def test_valid_is_checked_before_a_rerun_is_spent(project, decorator, flags):
    project.write(SORTED.format(decorator))
    run = project.minimize(*flags)
    assert run.shown() == "rows = [0, 0, 7]"
    assert min(map(int, project.calls)) == 3
    assert run.failure["reruns"] == len(project.calls) - 1


def test_rule_applies_only_to_tests_that_have_its_inputs(project):
    project.write(SORTED.format(""))
    assert project.minimize("--minimize-valid=len(lines) > 2").shown() == "rows = [7]"


def test_rule_that_rejects_the_original_is_reported(project):
    project.write(SORTED.format(""))
    assert "rule does not hold" in project.minimize("--minimize-valid=not rows").failure["reason"]


@pytest.mark.slow
@any_values
def test_hook_teaches_a_type(project, isolation):
    project.write(
        """
        import os
        from graphs import Graph

        @pytest.mark.parametrize("graphs", [[Graph([(n, 9 - n // 2) for n in range(9)])]])
        def test_no_loops(graphs):
            assert all(a != b for g in graphs for a, b in g.edges) or "FIXED" in os.environ
        """,
        graphs="class Graph:\n    def __init__(self, edges): self.edges = edges",
        conftest="""
        from graphs import Graph

        def pytest_minimize_take_apart(value):
            if isinstance(value, Graph):
                return value.edges, Graph
        """,
    )
    run = project.minimize()
    assert run.shown() == "from graphs import Graph\ngraphs = [Graph([(0, 0)])]"
    project.assert_faithful(run.failure)


@any_values
def test_folder_keeps_its_empty_folders_and_binary_files(project):
    (project.path / "store/locks").mkdir(parents=True)
    (project.path / "store/notes.txt").write_text("unrelated")
    (project.path / "store/blob").write_bytes(bytes(range(256)))
    project.write(
        """
        from pathlib import Path

        @pytest.mark.parametrize("store", [Path("store")])
        def test_store(store):
            (store / "locks").stat()
            if 200 in (store / "blob").read_bytes():
                raise LookupError
        """
    )
    project.minimize("--minimize-only=inputs")
    (saved,) = project.path.glob(".minimize/*/store")
    assert sorted(path.name for path in saved.iterdir()) == ["blob", "locks"]
    assert (saved / "blob").read_bytes() == bytes([200])


@posix_only
def test_folder_with_a_link_is_not_copied(project):
    (project.path / "store").mkdir()
    (project.path / "store/notes.txt").write_text("unrelated")
    (project.path / "store/link").symlink_to(project.path / "store/notes.txt")
    project.write(
        """
        from pathlib import Path

        @pytest.mark.parametrize("store, rows", [(Path("store"), list(range(20)))])
        def test_store(store, rows):
            spy.note(str(store))
            if 7 in rows and (store / "link").exists():
                raise LookupError
        """
    )
    assert "rows = [7]" in project.minimize("--minimize-only=inputs").shown()
    assert set(project.calls) == {"'store'"}


def test_fixture_value_a_thousand_deep(project):
    project.write(
        """
        import functools, app

        @pytest.fixture
        def value():
            return functools.reduce(lambda inner, _: [inner, 1], range(1000), 7)

        def test_it(value):
            app.check(value)
        """,
        app="""
        def check(value):
            while isinstance(value, list) and value:
                value = value[0]
            if value == 7:
                raise LookupError
        """,
    )
    assert project.minimize().shown() == "value = [7]"
