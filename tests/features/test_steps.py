"""Fixtures and statements shrink, wherever in the test code they are."""

import pytest

from harness import STORE

NEEDED = ['store.add("b")', 'store.tag("b", "x")', 'store.rename("b", "c")', "store.sizes()"]
CONFTEST = """
    import pytest
    from app import Store

    @pytest.fixture(scope="{scope}")
    def store():
        store = Store()
        store.add("a")
        store.add("b")
        unused = store.sizes()
        yield store
        store.items.clear()

    @pytest.fixture(autouse=True)
    def samples(store):
        store.add("sample")

    @pytest.fixture
    def tagged(store):
        store.tag("a", "x")
        store.tag("b", "x")

    @pytest.fixture
    def archive(store):
        store.add("old")
    """
BODY = """
    @pytest.mark.usefixtures("tagged")
    def test_sizes(store, archive):
        assert store.sizes()
        store.rename("b", "c")
        store.rename("old", "older")
        store.sizes()
        assert store.items == {"never": "reached"}
    """


@pytest.fixture(autouse=True)
def app(project):
    project.write(app=STORE)


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["function", "session"])
def test_steps_of_fixtures_and_body_in_the_order_that_they_run(project, isolation, scope):
    project.write(BODY, conftest=CONFTEST.format(scope=scope))
    before = {path: path.read_bytes() for path in project.path.glob("*.py")}
    run = project.minimize()
    assert run.steps() == ["store = Store()", *NEEDED, "store.items.clear()  # kept for safety"]
    assert 'conftest.py:8  | store.add("b")' in run.told
    assert "tried without 2 fixtures: archive and samples" in run.told
    assert 'passes without test_it.py:7: store.rename("b", "c")' in run.output
    assert run.failure["caveats"] == []
    assert before == {path: path.read_bytes() for path in before}
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_no_rerun_is_spent_on_an_undefined_name(project):
    project.write(
        """
        from app import Store

        def test_chain():
            store = Store()
            name = "b"
            alias = name
            other = alias + "!"
            store.add(other)
            store.add(alias)
            store.tag(alias, "x")
            store.rename(name, "c")
            store.sizes()
        """,
        conftest="""
        import spy

        def pytest_runtest_makereport(call):
            spy.note(call.excinfo and call.excinfo.typename)
        """,
    )
    assert "other" not in "".join(project.minimize().steps())
    assert set(project.calls) == {"None", "'KeyError'", "'ValueError'"}


@pytest.mark.slow
def test_loops_unroll_branches_flatten_and_helpers_are_reduced_per_call(project):
    project.write(
        """
        import contextlib
        from app import Store

        def act(store, name, new=None):
            store.add(name + ".bak")
            if new:
                store.rename(name, new)
            else:
                store.tag(name, "x")

        def test_sizes():
            store = Store()
            for n in range(1000):
                store.add(f"p{n}")
            with contextlib.nullcontext():
                try:
                    act(store, "p700")
                except OSError:
                    raise
            act(store, "p700", "c")
            store.sizes()
        """
    )
    run = project.minimize()
    assert project.standalone(run.failure).splitlines()[4:] == [
        "    store = Store()",
        '    store.add("p700")',
        '    store.tag("p700", "x")',
        '    store.rename("p700", "c")',
        "    store.sizes()",
    ]
    assert run.failure["reruns"] < 150


@pytest.mark.slow
def test_set_up_methods_factories_decorators_and_async(project):
    project.write(
        """
        import unittest
        from app import Store

        def wrapped(function):
            def wrapper(*args):
                return function(*args)
            return wrapper

        class Base(unittest.IsolatedAsyncioTestCase):
            def setUp(self):
                self.store = Store()
                self.spare = Store()

        class TestAsync(Base):
            def setUp(self):
                super().setUp()
                self.store.add("a")
                self.store.add("b")

            async def test_async(self):
                store = self.store
                store.tag("b", "x")
                store.add("d")
                store.rename("b", "c")
                store.sizes()

        class TestPlain:
            @wrapped
            def prepare(self):
                self.__store.add("a")
                self.__store.add("b")

            def setup_method(self):
                self.__store = Store()
                self.prepare()

            @pytest.fixture
            def tag(self):
                def tag(name):
                    self.__store.add("extra")
                    self.__store.tag(name, "x")
                return tag

            def test_plain(self, tag):
                tag("a")
                tag("b")
                self.__store.rename("b", "c")
                self.__store.sizes()
        """
    )
    run = project.minimize("--minimize-duplicates")
    for name in ("TestAsync", "TestPlain"):
        steps = "\n".join(run.steps(name))
        assert 'add("b")' in steps
        assert not any(word in steps for word in ('"a"', '"d"', "extra", "spare")), steps
    for failure in run.failures:
        project.standalone(failure)


@pytest.mark.slow
def test_literals_and_constants_shrink_but_limits_do_not(project, isolation):
    project.write(
        """
        from app import slug

        STOP = ["a", "the", "of"]

        def test_slug():
            title = "The old harbour of Malmö in spring"
            assert slug(title, STOP, timeout=30) == b"the whole title"
        """,
        app="""
        import os

        def slug(title, stop, timeout):
            return title.encode("utf-8" if "FIXED" in os.environ else "ascii")
        """,
    )
    run = project.minimize()
    assert (run.shown(), run.steps()) == (
        "STOP = []",
        ['title = "ö"', "slug(title, STOP, timeout=30)"],
    )
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_only_selects_the_kinds(project):
    project.write(
        """
        from app import Store

        @pytest.mark.parametrize("names", [list("abd")], ids=["all"])
        def test_sizes(names):
            store = Store()
            store.add("spare")
            [store.add(name) for name in names]
            store.tag("b", "x")
            store.rename("b", "c")
            store.sizes()
        """
    )
    steps, inputs = (project.minimize(f"--minimize-only={kind}") for kind in ("steps", "inputs"))
    assert (steps.shown(), "spare" in "".join(steps.steps())) == ("", False)
    assert (inputs.shown(), "steps" in inputs.summary_of()) == ("names = ['b']", False)
    assert (
        "expected any of inputs,steps,order,change,env"
        in project.pytest("--minimize-only=stairs").output
    )


FENCES = """
    import os, sqlite3
    from unittest import mock
    import app
    from app import Store

    @pytest.fixture(autouse=True)
    def fence(monkeypatch, tmp_path):
        mode = "a mode that is only for tests"
        monkeypatch.setenv("MODE", mode)
        app.enter(tmp_path)

    @pytest.fixture
    def transaction():
        db = sqlite3.Connection(":memory:")
        db.execute("BEGIN")
        yield
        db.close()

    def test_sizes(transaction):
        store = Store()
        store.add("pinned")  # minimize: keep
        with mock.patch("app.URL", "a server that is only for tests"):
            app.LIMIT = 5
            store.add("spare")
            store.add("b")
        store.tag("b", "x")
        store.rename("b", "c")
        store.sizes()
    """


@pytest.mark.slow
def test_fences_stay_unless_unguarded(project):
    project.write(FENCES, app=STORE + "URL = ''\ndef enter(path): os.chdir(path)")
    run = project.minimize()
    assert [step for step in run.steps() if "  # " in step] == [
        'store.add("pinned")  # kept as asked',
        'with mock.patch("app.URL", "a server that is only for tests"):  # kept for safety',
        "    app.LIMIT = 5  # kept for safety",
    ]
    assert "also kept for safety: fence and transaction" in project.minimize("-v").output
    file = (project.path / run.failure["file"]).read_text()
    for line in FENCES.partition("def test_sizes")[0].splitlines():
        assert not line.startswith(" " * 8) or line.strip() in file
    unguarded = project.minimize("--minimize-unguarded").steps()
    assert unguarded == ["store = Store()", 'store.add("pinned")  # kept as asked', *NEEDED]


@pytest.mark.slow
def test_backup_of_a_file_that_the_test_overwrites_is_never_dropped(project):
    (project.path / "settings").write_text("irreplaceable")
    project.write(
        """
        import pathlib
        import app
        from app import Store

        @pytest.fixture(autouse=True)
        def set_aside():
            app.put_away()
            yield
            app.bring_back()

        def test_sizes():
            store = Store()
            pathlib.Path("settings").write_text("temporary")
            store.add("b")
            store.tag("b", "x")
            store.rename("b", "c")
            store.sizes()
        """,
        app=STORE
        + "def put_away(): os.replace('settings', 'aside')\n"
        + "def bring_back(): os.replace('aside', 'settings')",
    )
    assert "also kept for safety: set_aside" in project.minimize("-v").output
    assert (project.path / "settings").read_text() == "irreplaceable"


@pytest.mark.slow
def test_function_whose_source_has_changed_is_left_whole(project):
    edit = """
    def pytest_collection_finish(session):
        file = session.items[0].path
        if not session.config.getoption("minimize_replay"):
            file.write_text(file.read_text().replace('"older"', '"elder"'))
    """
    project.write(BODY.replace("never", "#").partition("assert store.items")[0])
    project.write(conftest=CONFTEST.format(scope="function") + edit)
    run = project.minimize("--minimize-isolation=fork")
    assert "test_sizes: left whole (its source has changed since it was imported)" in run.told
    assert "no standalone file: the test's source cannot be used" in run.told
    assert "tried without 1 fixture: samples" in run.told


@pytest.mark.slow
def test_replay_follows_edits_of_the_test_code(project):
    project.write(BODY, conftest=CONFTEST.format(scope="function"))
    failure = project.minimize().failure
    project.write("\n\n" + BODY.replace('store.rename("old", "older")', "spy.note(store.items)"))
    run = project.replay(failure)
    assert "KeyError" in run.output
    assert "test_it.py::test_sizes has changed" in run.output
    assert project.calls == ["{'c': 1}"]


@pytest.mark.slow
def test_doctest_examples(project, isolation):
    (project.path / "guide.txt").write_text(
        """
        >>> from app import Store
        >>> store = Store()
        >>> store.add("a")
        >>> store.add("b")
        >>> store.tag("b", "x")
        >>> store.sizes()
        {'x': 1}
        >>> store.rename("b", "c")
        >>> store.sizes()
        {'x': 1}
        >>> store.add("late")
        """
    )
    run = project.minimize("--doctest-glob=*.txt")
    assert run.steps() == ["from app import Store", "store = Store()", *NEEDED]
    assert "guide.txt:10 | store.sizes()" in run.told
    project.assert_faithful(run.failure)
    project.standalone(run.failure)


@pytest.mark.slow
def test_value_that_a_protective_step_restores_from_is_no_input(project):
    project.write(
        BODY,
        conftest=CONFTEST.format(scope="function")
        + """
    @pytest.fixture(scope="session")
    def saved():
        pytest.MonkeyPatch().setenv("MODE", "test")
        return [("MODE", "test"), ("LEVEL", "a rather long value")]

    @pytest.fixture(autouse=True)
    def reset(saved, monkeypatch):
        for name, value in saved:
            monkeypatch.setenv(name, value)
    """,
    )
    run = project.minimize()
    assert run.shown() == ""
    text = project.standalone(run.failure)
    assert 'pytest.MonkeyPatch().setenv("MODE", "test")' in text
    assert "a rather long value" in text


@pytest.mark.slow
def test_branch_for_other_cases_and_unreached_inner_generator_go(project):
    project.write(
        """
        @pytest.mark.parametrize("is_forward", [True])
        def test_it(is_forward):
            seen = []
            if is_forward:
                seen.extend("ab")
            else:
                seen.extend("ba")
            assert "".join(seen) == "abc"

            def later():
                yield seen
        """
    )
    assert project.minimize().steps() == [
        "seen = []",
        'seen.extend("ab")',
        'assert "".join(seen) == "abc"',
    ]


def test_loop_over_computed_rows_keeps_only_the_one_that_fails(project):
    project.write(
        """
        def test_it():
            for text in [str(1), repr(1), hex(1), format(1)]:
                assert text == "1"
        """
    )
    assert project.minimize().steps() == ["for text in [hex(1)]:", '    assert text == "1"']


@pytest.mark.slow
def test_variable_of_a_loop_that_is_gone_is_not_listed_unless_it_is_read(project):
    project.write(
        """
        def test_it():
            seen = []
            for _ in range(12):
                seen.append("a")
            assert not seen
        """
    )
    assert project.minimize().steps() == ["seen = []", 'seen.append("a")', "assert not seen"]


def test_loop_over_an_input_that_has_shrunk_keeps_its_turns(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(40))], ids=["rows"])
        def test_it(rows):
            for row in rows:
                assert row != 30 or 20 not in rows
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [20, 30]"
    assert "for turn" not in run.told


def test_later_assertion_goes_although_the_message_quotes_a_name_in_it(project):
    project.write(
        """
        from app import Shelf

        def test_it():
            assert Shelf().books == []
            assert Shelf.size == 0
        """,
        app="class Shelf: size = 0",
    )
    assert project.minimize().steps() == ["assert Shelf().books == []"]


JOBS = """
RUNNING = []
def start(name): RUNNING.append(name); return name
def stop(job): RUNNING.remove(job)
def run(task, **_):
    if task == "bad" and "needed" in RUNNING: raise LookupError
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decorator", "call"),
    [("", "request.addfinalizer(tidy)"), ("@request.addfinalizer", "")],
    ids=["called", "decorated"],
)
def test_finalizer_goes_only_with_what_it_cleans_up(project, decorator, call):
    project.write(
        f"""
        import app

        @pytest.fixture
        def server(request):
            job = app.start("needed")
            {decorator}
            def tidy():
                app.stop(job)
            {call}

        def test_it(server, request):
            spare = app.start("spare")
            {decorator}
            def tidy():
                app.stop(spare)
            {call}
            app.run("bad")
        """,
        app=JOBS,
    )
    run = project.minimize("--minimize-only=steps")
    text = (project.path / run.failure["file"]).read_text()
    assert "app.stop(job)" in text
    assert text.count("addfinalizer") == 1
    assert "spare" not in text


def test_switches_for_testing_stay(project):
    project.write(
        """
        import app

        def test_it():
            settings = {}
            settings["TESTING"] = True
            app.run("prepare", dry_run=True)
            app.run("unrelated")
            app.start("needed")
            app.run("bad")
        """,
        app=JOBS,
    )
    steps = project.minimize("--minimize-only=steps").steps()
    assert 'settings["TESTING"] = True  # kept for safety' in steps
    assert 'app.run("prepare", dry_run=True)  # kept for safety' in steps
    assert "unrelated" not in str(steps)


def test_finally_keeps_only_what_cleans_up(project):
    project.write(
        """
        import app

        def test_rows():
            notes = []
            app.OPEN.append("file")
            try:
                app.use()
            finally:
                notes.append("done")
                notes.append("really")
                app.OPEN.clear()
        """,
        app="OPEN = []\ndef use():\n    if OPEN: raise LookupError",
    )
    steps = "\n".join(project.minimize().steps())
    assert "app.OPEN.clear()" in steps
    assert "notes" not in steps


@pytest.mark.slow
def test_other_branch_of_a_fixture_is_no_teardown(project):
    project.write(
        """
        import sys, warnings

        @pytest.fixture(autouse=True)
        def quiet():
            if hasattr(sys, "audit"):
                with warnings.catch_warnings():
                    yield
            else:
                yield

        def test_it():
            rows = []
            rows.append(3)
            assert 3 not in rows
        """
    )
    assert project.minimize().steps() == ["rows = []", "rows.append(3)", "assert 3 not in rows"]
