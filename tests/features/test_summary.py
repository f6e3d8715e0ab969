"""The summary: one short block for each cause, with a change that can be acted on."""

import datetime
import json
import shlex

import pytest

from harness import needs_git, posix_only

CART = """
    def price(n):
        if n >= 10:
            return n * 9
        return n * 10

    def tax(n):
        return n // 5
    """
ON_THE_CART = """
    import cart

    @pytest.fixture
    def counts():
        return list(range(30))

    def test_tax(counts):
        assert sum(map(cart.tax, counts)) == 75

    @pytest.mark.parametrize("times", [1, 2, 3])
    def test_bulk(times):
        assert cart.price(10) * times == 90 * times
    """


def with_two_mistakes(project):
    project.write(ON_THE_CART, cart=CART)
    project.commit("Add the cart")
    project.save({"cart.py": CART.replace(">= 10", "> 10").replace("// 5", "// 4").lstrip("\n")})


@needs_git
def test_two_causes_fit_on_a_screen_and_the_wider_comes_first(project):
    with_two_mistakes(project)
    summary = project.minimize().summary
    assert summary.index("3 tests") < summary.rindex("1 test"), summary
    assert "4 failures, 2 causes" in summary
    assert len(summary.splitlines()) <= 30
    assert not [word for word in ("skipped", "declined", "reruns") if word in summary]


@pytest.mark.slow
@needs_git
@posix_only
def test_in_a_terminal_the_whole_block_takes_the_place_of_the_early_edit(project):
    with_two_mistakes(project)
    project.environment |= {"COLUMNS": "80", "LINES": "50"}
    shown = project.minimize_in_a_terminal("--color=no").decode()
    rows = []
    for line in shown.partition("minimal reproductions")[2].split("\r\n"):
        for erased in line.split("\x1b[J")[:-1]:
            del rows[-int(erased.rpartition("\x1b[")[2].removesuffix("A")) :]
        rows.append(line.rpartition("\x1b[J")[2].rpartition("\x1b[K")[2])
    starts = ("3 tests", "1 test", "  to undo", "  python -m pytest")
    order = [start for row in rows for start in starts if row.startswith(start)]
    assert order == [starts[0], *starts[2:], *starts[1:]]
    assert shown.count("to undo") > 2


def test_test_that_was_small_already_takes_two_lines_and_names_its_own_line(project):
    project.write(
        """
        import app

        def test_order():
            lines = [1, 2]
            app.place(lines)
            assert lines
        """,
        app="""
        import contextlib

        @contextlib.contextmanager
        def atomic():
            yield

        @atomic()
        def place(lines, *, channel):
            pass
        """,
    )
    run = project.minimize()
    first, second = run.summary.splitlines()
    assert first.startswith("test_it.py::test_order is small already: TypeError at test_it.py:8")
    assert second == f"  {run.failure['command']}"


@pytest.mark.slow
def test_long_test_that_does_not_shrink_is_not_printed_again(project):
    fields = {f"field_number_{n}": "string" for n in range(30)}
    project.write(
        f"""
        import app

        def test_schema():
            found = app.describe(30)
            assert found == {fields}
        """,
        app="def describe(count): return {f'field_number_{n}': 'text' for n in range(count)}",
    )
    run = project.minimize()
    first, second = run.summary.splitlines()
    assert first.startswith("test_it.py::test_schema does not shrink: AssertionError")
    assert second == f"  {run.failure['command']}"


@pytest.mark.slow
@needs_git
def test_long_change_is_named_by_its_places(project):
    def table(word):
        return {"app.py": "TABLE = (\n" + "".join(f"    '{word}{n}'\n" for n in range(40)) + ")\n"}

    project.write("import app\ndef test_table(): assert 'new' not in app.TABLE")
    project.commit("Passing", table("old"))
    project.save(table("new"))
    summary = project.minimize().summary
    assert "    app.py:2\n  to undo: " in summary
    assert "old0" not in summary


def test_only_what_the_failure_needs_is_listed(project):
    project.write(
        """
        import app

        @pytest.fixture(autouse=True)
        def own_home(tmp_path, monkeypatch):
            home = tmp_path / "home"
            home.mkdir()
            monkeypatch.setenv("HOME", str(home))

        @pytest.mark.parametrize("rows, tier", [(list(range(30)), "gold")], ids=["all"])
        def test_it(rows, tier):
            app.load(rows, tier)
        """,
        app="def load(rows, tier): return [1 / (n - 17) for n in rows]",
    )
    run = project.minimize("--minimize-valid=True")
    assert "rows = [17]" in run.summary
    assert not [word for word in ("gold", "HOME", "matter") if word in run.summary]
    assert "does not matter" in run.failure["reproduction"]["text"]


@pytest.mark.slow
@needs_git
def test_paths_lead_to_their_files_from_where_pytest_was_started(project):
    test = "import cart\ndef test_bulk():\n    assert cart.price(10) == 90\n"
    files = {"pytest.ini": "[pytest]\npythonpath = .", "cart.py": CART, "tests/test_a.py": test}
    project.commit("Add the cart", files)
    project.save({"cart.py": CART.replace(">= 10", "> 10")})
    summary = project.minimize(folder="tests").summary
    assert "    ../cart.py:3, in price\n" in summary
    assert "  test_a.py::test_bulk " in summary


LINK = """
    def connect():
        return "host", "utf-8", 80

    def address():
        host, encoding, port = connect()
        return f"{host}:{port}"
    """
ON_THE_LINK = """
    import link

    def test_real():
        assert link.address() == "host:80"

    def test_stubbed(monkeypatch):
        monkeypatch.setattr(link, "connect", lambda: ("x", "utf-8", 1))
        assert link.address() == "x:1"
    """


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("needs_the_change", [False, True])
def test_undo_spares_passing_tests_or_names_those_that_it_breaks(project, needs_the_change):
    project.write(ON_THE_LINK)
    project.commit("Link", {"link.py": LINK})
    project.save({"link.py": LINK.replace('"utf-8", ', "").replace("encoding, ", "")})
    if needs_the_change:
        project.save({"test_new.py": "import link\ndef test_pair():\n    a, b = link.connect()"})
    run = project.minimize()
    change, broken = run.failure["change"], ["test_new.py::test_pair"] * needs_the_change
    assert len(change["breaks"]) == len(broken)
    assert ("undoing it breaks 1 test that passed" in run.summary) == needs_the_change
    project.git(*shlex.split(change["command"])[1:])
    project.save({})
    failed = [n.split()[1] for n in project.pytest().output.splitlines() if n.startswith("FAILED")]
    assert failed == change["breaks"]


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("name", ["n", "count"])
def test_line_is_found_inside_the_function_that_took_the_work_over(project, name):
    project.write("import cart\ndef test_bulk():\n    assert cart.price(10) == 90")
    project.commit("Add the cart", {"cart.py": CART})
    moved = f"""
        BULK_FROM = 10

        def each({name}):
            return 9 if {name} > BULK_FROM else 10

        def price(n):
            return n * each(n)
        """
    project.save({"cart.py": moved})
    (hunk,) = project.minimize().failure["change"]["hunks"]
    assert (hunk["within"], hunk["removed"]) == ("each", [f"    return 9 if {name} >= 10 else 10"])


ON_SOME_DAYS = """
    import app

    @pytest.mark.parametrize("orders", [[n == 7 for n in range(20)]], ids=["week"])
    def test_policy(orders):
        app.deadlines(orders)
    """
DEADLINES = """
    import datetime

    def deadlines(orders):
        today = datetime.date.today()
        return [today.replace(day=today.day + {}) for is_refundable in orders if is_refundable]
    """
ON_A_DAY = "import os, time_machine\ntime_machine.travel(os.environ['DAY'] + ' 12:00').start()"


@pytest.mark.slow
@pytest.mark.parametrize("days", [3, 40])
def test_command_and_kept_test_run_on_the_day_of_the_failure_if_that_matters(project, days):
    pytest.importorskip("time_machine")
    project.write(ON_SOME_DAYS, app=DEADLINES.format(days), clock=ON_A_DAY)
    project.load("clock")
    project.environment["DAY"] = "2027-01-30"
    run = project.minimize()
    assert ("it fails at 2027-01-30 12:00" in run.summary) == (days == 3)
    assert "time zone" not in run.summary
    project.environment["DAY"] = "2027-02-10"
    assert "ValueError" in project.replay(run.failure).output
    project.save({"test_kept.py": (project.path / run.failure["regression_test"]).read_text()})
    assert "ValueError" in project.pytest("test_kept.py").output


@pytest.mark.slow
def test_without_time_machine_the_summary_says_what_to_install(project):
    hiding = "import sys\nsys.modules['time_machine'] = None"
    project.write(ON_SOME_DAYS, app=DEADLINES.format(40), conftest=hiding)
    run = project.minimize()
    assert "pip install time-machine" in run.summary
    saved = json.loads((project.path / run.failure["command"].partition("=")[2]).read_text())
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(saved["moment"])
    assert age.days == 0


@pytest.mark.slow
@pytest.mark.parametrize("day", ["today()", "fromordinal(5)"])
def test_date_that_was_read_on_import_is_named(project, day):
    project.write(
        "import app\ndef test_it():\n    app.due([1, 2, 7])",
        app=f"import datetime\nDAY = datetime.date.{day}\ndef due(n): DAY.replace(day=9 * max(n))",
    )
    is_named = "app.DAY holds the date of this run" in project.minimize().summary
    assert is_named == (day == "today()")


@pytest.mark.slow
def test_helper_is_listed_with_its_own_parameters(project):
    project.write(
        """
        import app

        def check(first: int, *more: int, scale: int = 2, **options: str):
            rows = [scale * each for each in (first, *more)]
            print("checking")
            app.load(rows, **options)

        @pytest.mark.parametrize("rows", [[1, 7, 5]])
        def test_it(rows):
            for row in rows:
                check(row, 3, mode="a")
        """,
        app="""
        def load(rows, **options):
            if 14 in rows:
                raise LookupError
        """,
    )
    assert "def check(first, *more, scale=2, **options):" in project.minimize().summary


@pytest.mark.slow
@needs_git
def test_victims_of_one_edit_are_one_cause(project):
    project.write(
        """
        import app

        def test_first():
            app.settings().update(tries=9)

        def test_one():
            assert app.settings()["tries"] == 3

        def test_other():
            assert app.settings() == {"tries": 3}
        """
    )
    app = "DEFAULTS = {{'tries': 3}}\ndef settings():\n    return {}\n"
    project.commit("Settings", {"app.py": app.format("dict(DEFAULTS)")})
    project.save({"app.py": app.format("DEFAULTS")})
    run = project.minimize()
    assert list(run.statuses.values()) == ["minimal", "duplicate"]
    assert (run.summary.count("with this undone"), "2 tests" in run.summary) == (1, True)
