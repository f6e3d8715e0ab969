"""What could not shrink is named, and is never passed off as something that does not matter."""

import pytest

APP = """
import os

def load(path="rows.txt"):
    with open(path) as file:
        return file.read().split()

def check(rows):
    if "7" in rows and "FIXED" not in os.environ:
        raise LookupError

class Model:
    def __init__(self):
        self.check = lambda rows: check(["7"])
"""


def whole(failure):
    return [each["what"] for each in failure["left_whole"]]


@pytest.mark.slow
def test_file_and_opaque_object_are_named_and_counted(project):
    (project.path / "rows.txt").write_text(" ".join(map(str, range(500))))
    project.write(
        """
        import app

        def test_file():
            app.check(app.load())

        @pytest.mark.parametrize("model, rows", [(app.Model(), [1, 2, 3])], ids=[""])
        def test_model(model, rows):
            model.check(rows)
        """,
        app=APP,
    )
    run = project.minimize("--minimize-duplicates", "--minimize-keep=rows.txt")
    file, model = run.failure_of("test_file"), run.failure_of("test_model")
    assert (file["status"], whole(file)) == ("skipped", ["rows.txt"])
    assert file["size"]["before"] > (project.path / "rows.txt").stat().st_size
    assert whole(model) == ["model"]
    assert model["status"] != "unconditional"
    assert "# rows.txt: left whole (" in run.told
    assert "pytest_minimize_take_apart" in model["left_whole"][0]["why"]


@pytest.mark.slow
def test_file_of_a_dropped_step_is_not_named(project):
    (project.path / "rows.txt").write_text("1 2")
    project.write(
        """
        import app

        def test_it():
            spare = app.load()
            app.check(["1", "7", "a long text that is worth shrinking"])
        """,
        app=APP,
    )
    assert whole(project.minimize().failure) == []


def test_result_in_which_nothing_went_says_so(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [[0]])
        def test_it(rows):
            assert not rows
        """
    )
    assert "is small already" in project.minimize().output


@pytest.mark.slow
def test_another_test_stands_for_a_cause_if_the_cheapest_cannot_shrink(project):
    project.write(
        """
        import app

        def test_first():
            app.Model().check(None)

        @pytest.mark.parametrize("rows", [list("123456789")], ids=[""])
        def test_later(rows):
            app.check(rows)
        """,
        app=APP,
    )
    assert project.minimize().statuses == {"test_first": "duplicate", "test_later[]": "minimal"}


@pytest.mark.slow
def test_no_failure_is_lost_among_stand_ins_that_end_alike(project):
    (project.path / "rows.txt").write_text("7")
    project.write(
        """
        import app

        @pytest.mark.parametrize("spare", ["one", "two", "three", "four"])
        def test_it(spare):
            unrelated = 1
            app.check(app.load())
        """,
        app=APP,
    )
    run = project.minimize()
    (first,) = (failure["nodeid"] for failure in run.failures if not failure["same_as"])
    assert [failure["same_as"] for failure in run.failures].count(first) == 3
