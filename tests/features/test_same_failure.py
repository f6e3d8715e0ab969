"""A smaller test fails for the test's own reason, and what is said about it is true."""

import pytest

from harness import any_values

SERVER = """
import os

class Reply:
    def __init__(self, status_code, text):
        self.status_code, self.text, self.ok = status_code, text, status_code < 400

def post(rows):
    if not rows:
        return Reply(400, "nothing to import")
    wrong = "no such sign" if "FIXED" in os.environ else "+"
    if any("@" not in row["email"] or wrong in row["email"] for row in rows):
        return Reply(400, "bad address")
    return Reply(201, os.urandom(8).hex())

def errors(rows):
    return [] if post(rows).ok else [post(rows).text]
"""


@pytest.mark.parametrize(
    "check",
    [
        "assert app.post(rows).status_code == 201",
        pytest.param("reply = app.post(rows); assert reply.ok", marks=pytest.mark.slow),
        pytest.param("assert app.errors(rows) == []", marks=pytest.mark.slow),
    ],
    ids=["status", "flag", "messages"],
)
def test_refusal_for_another_reason_is_another_failure(project, check):
    project.write(
        f"""
        import app

        ROWS = [{{"email": "a+b@c" if n == 5 else f"n{{n}}@c"}} for n in range(20)]

        @pytest.mark.parametrize("rows", [ROWS], ids=[""])
        def test_import(rows):
            {check}
        """,
        app=SERVER,
    )
    run = project.minimize()
    assert run.shown() == "rows = [{'email': 'a+b@c'}]"
    project.assert_faithful(run.failure)


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["sys.exit(2)", "sys.exit('cannot find the file')"])
def test_child_that_ends_for_another_reason_is_another_failure(project, missing):
    project.write(
        """
        import subprocess, sys

        def test_tool(tmp_path):
            unrelated = 1
            (tmp_path / "settings").write_text("a=b=c")
            subprocess.check_call([sys.executable, "app.py", tmp_path / "settings"])
        """,
        app=f"""
        import os, sys

        if not os.path.exists(sys.argv[1]):
            {missing}
        sys.exit(0 if "FIXED" in os.environ else "too many signs")
        """,
    )
    run = project.minimize()
    assert "write_text" in run.steps()[0]
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_emptied_element_does_not_take_the_place_of_the_bug(project):
    project.write(
        """
        import app

        SQL = [f"select {n}" for n in range(9)] + ["select ';'", "select 9"]

        @pytest.mark.parametrize("statements", [SQL], ids=[""])
        def test_split(statements):
            assert app.split(";\\n".join(statements)) == statements
        """,
        app="""
        import os

        def split(text):
            parts = text.split(";\\n" if "FIXED" in os.environ else ";")
            return [part.strip() for part in parts if part]
        """,
    )
    run = project.minimize()
    assert run.shown() == """statements = ["select ';'"]"""
    project.assert_faithful(run.failure)


@pytest.mark.slow
@pytest.mark.parametrize("guard", ["True", "price"], ids=["empty is refused", "empty is skipped"])
def test_value_that_the_error_quotes_is_not_replaced_by_nonsense(project, guard):
    project.write(
        "import app\ndef test_total(): assert app.total('prices.txt') > 0",
        app=f"""
        import os

        def total(path):
            with open(path) as file:
                prices = [line.strip().partition(";")[2] for line in file]
            if "FIXED" in os.environ:
                prices = [price.replace(",", "") for price in prices]
            return sum(float(price) for price in prices if {guard})
        """,
    )
    lines = [f"nut;{n}.5\n" for n in range(30)]
    lines[17] = "bolt;1,200.50\n"
    (project.path / "prices.txt").write_text("".join(lines))
    run = project.minimize()
    shown = run.failure["reproduction"]["text"]
    assert ";1,200.50" in shown
    assert "nut" not in shown
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_arguments_that_tie_objects_together_stay(project):
    project.write(
        """
        from app import Line, Order

        def test_total():
            book, order = [], Order()
            Line(book, order=order, cents=250, count=2, label="ink")
            Line(book, order=order, cents=250, count=10, label="pen")
            assert order.total() == sum(line.cents * line.count for line in book)
        """,
        app="""
        import os

        class Order:
            def __init__(self):
                self.lines = []

            def total(self):
                most = 99 if "FIXED" in os.environ else 9
                return sum(line.cents * min(line.count, most) for line in self.lines)

        class Line:
            def __init__(self, book, order=None, cents=1, count=1, label=""):
                self.cents, self.count = cents, count
                book.append(self)
                (order or Order()).lines.append(self)
        """,
    )
    run = project.minimize()
    assert "Line(book, order=order, cents=250, count=10)" in "".join(run.steps())
    project.assert_faithful(run.failure)


@pytest.mark.slow
@any_values
def test_library_that_marks_shared_syntax_nodes_does_not_cost_the_file(project):
    project.write(
        """
        import ast
        import app

        for node in ast.walk(tree := ast.parse("a + b")):
            for child in ast.iter_child_nodes(node):
                child.parent = node

        def test_rows():
            app.check([1, 2, 3] + [4])
        """,
        app="import os\ndef check(rows): assert 2 not in rows or 'FIXED' in os.environ",
    )
    assert "[2]" in project.standalone(project.minimize().failure)


def test_hints_are_python_for_the_reproduction(project):
    project.write(
        """
        import datetime
        import app

        USERS = [{"since": datetime.date(2000 + n, 1, 1), "age": 30 + n} for n in range(9)]

        @pytest.mark.parametrize("users", [USERS], ids=[""])
        def test_users(users):
            app.check(users)
        """,
        app="""
        def check(users):
            for user in users:
                if user["since"].year % 4 == 0 and user["age"] > 33:
                    raise OverflowError
        """,
    )
    run = project.minimize()
    hints = run.failure["explanation"]["nearest_passing"]
    assert len(hints) > 1
    for hint in hints:
        names = {}
        exec((project.path / "app.py").read_text() + f"\n{run.shown()}\n{hint}", names)
        assert names["check"](names["users"]) is None


@pytest.mark.slow
def test_state_that_a_constructor_does_not_give_shrinks_and_is_written_out(project):
    project.write(
        """
        import app

        def calendar():
            made = app.Component({f"key{n}": n for n in range(20)})
            made.parts += range(20)
            return made

        @pytest.mark.parametrize("component", [calendar()], ids=[""])
        def test_it(component):
            app.check(component)
        """,
        app="""
        import os

        class Component(dict):
            def __init__(self, *given):
                super().__init__(*given)
                self.parts = []

        def check(component):
            assert component.parts
            if 7 in component.parts and "FIXED" not in os.environ:
                raise LookupError
        """,
    )
    failure = project.minimize().failure
    assert ".parts = [7]" in project.standalone(failure)
    project.assert_faithful(failure)


@pytest.mark.slow
def test_loop_and_branch_that_the_result_never_enters_go(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows, extras", [(list(range(20)), [30, 31])], ids=[""])
        def test_total(rows, extras):
            wanted = 0
            for extra in extras:
                rows.append(extra)
            for row in rows:
                if row > 15:
                    wanted += 2 * row
                else:
                    wanted += row
            assert app.total(rows) == wanted
        """,
        app="""
        import os

        def total(rows):
            return sum(n * (1 + (n > 15)) + (n == 7 and "FIXED" not in os.environ) for n in rows)
        """,
    )
    run = project.minimize()
    assert run.steps()[:-1] == ["wanted = 0", "for row in rows:", "    wanted += row"]
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_docstring_that_a_decorator_reads_stays(project):
    project.write(
        """
        import app

        def test_help():
            unrelated = 1

            @app.command
            def greet():
                '''Says hello.'''

            assert "hello" in greet
        """,
        app="""
        import os

        def command(function):
            return (function.__doc__ or "") if "FIXED" in os.environ else ""
        """,
    )
    failure = project.minimize().failure
    project.assert_faithful(failure)
    assert "Says hello." in project.standalone(failure)


@pytest.mark.slow
def test_list_that_is_read_from_its_end_keeps_its_earlier_elements(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("cells", [["a", "b", "c", "same", *"defghijk"]], ids=[""])
        def test_fill(cells):
            app.fill(cells)
        """,
        app="""
        import os

        def fill(given):
            cells, width = [], 2 if "FIXED" in os.environ else 4
            for cell in given:
                cells.append(cells[-width] if cell == "same" else cell)
        """,
    )
    project.assert_faithful(project.minimize().failure)
