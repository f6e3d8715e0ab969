"""Many failures: causes, duplicates, the total budget, and going on from a saved result."""

import json

import pytest

from harness import ONE_CULPRIT, any_values, posix_only

APP = """
import os

def _fail(message):
    raise ValueError(message)

def parse(values):
    if "FIXED" in os.environ:
        return
    for value in values:
        if value == -1:
            _fail("bad value")
        if value is None:
            _fail("bad value")
        if isinstance(value, str):
            raise KeyError(f"unknown user {value}")

def load(values):
    return parse(list(values))

def total(values):
    return sum(value for value in values if value not in (7, 13))
"""


def leaders(run):
    return [failure for failure in run.failures if failure["status"] != "duplicate"]


@pytest.mark.slow
@any_values
def test_failures_that_die_in_one_place_are_one_cause(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("n", range(30, 0, -1))
        def test_parse(n):
            app.parse([*range(n), -1])

        @pytest.mark.parametrize("values", [[*range(n), -1] for n in (30, 4, 20)], ids="abc")
        def test_load(values):
            app.load(values)

        def test_missing():
            app.load([1, 2, None])

        @pytest.mark.parametrize("name", ["alice", "bob"])
        def test_user(name):
            app.parse([name])
        """,
        app=APP,
    )
    run = project.minimize()
    widths = [sum(f["same_as"] == each["nodeid"] for f in run.failures) for each in leaders(run)]
    assert widths == [32, 0, 1]
    assert "36 failures, 3 causes" in run.output
    assert run.summary.splitlines()[2].startswith("33 tests: ValueError")
    assert sum(failure["reruns"] for failure in run.failures if failure["same_as"]) == 0


@pytest.mark.slow
def test_cheapest_is_minimized_unless_all_are_asked_for(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("values", [[*range(n), -1] for n in (30, 4)], ids="ab")
        def test_load(values):
            app.load(values)
        """,
        app=APP,
    )
    assert project.minimize().statuses == {"test_load[a]": "duplicate", "test_load[b]": "minimal"}
    assert set(project.minimize("--minimize-duplicates").statuses.values()) == {"minimal"}


@pytest.mark.slow
@pytest.mark.parametrize(("pause", "leader"), [(0.03, "a"), (1.5, "b")])
def test_only_a_test_that_is_much_slower_gives_way_to_a_later_one(project, pause, leader):
    project.write(
        f"""
        import time
        import app

        @pytest.mark.parametrize("values", [[1, -1], [2, -1]], ids="ab")
        def test_load(values):
            spy.note()
            time.sleep({pause} * (spy.count() == 1))
            app.load(values)
        """,
        app=APP,
    )
    run = project.minimize("--minimize-only=inputs")
    assert [each["nodeid"] for each in leaders(run)] == [f"test_it.py::test_load[{leader}]"]


@pytest.mark.slow
def test_cases_of_one_check_are_one_cause_unless_their_small_cases_run_other_lines(project):
    project.write(
        """
        import app

        CASES = [[1, 2, (7, 13, -5)[n % 3], *range(20, 20 + n)] for n in range(30)]

        @pytest.mark.parametrize("values", CASES)
        def test_total(values):
            assert app.total(values) == sum(values)
        """,
        app="""
        def total(values):
            if -5 in values:
                return None
            return sum(value for value in values if value not in (7, 13))
        """,
    )
    run = project.minimize()
    texts = [failure["reproduction"]["text"].partition("  #")[0] for failure in leaders(run)]
    assert sorted(texts) == ["values = [-5]", "values = [7]"]
    assert sum(bool(failure["reruns"]) for failure in run.failures) <= 9


def test_cases_of_one_check_that_cannot_shrink_are_one_cause(project):
    project.write(
        """
        @pytest.mark.parametrize("size", ["", -1, 0.5, (), "wide", None])
        def test_refused(size):
            with pytest.raises(ValueError, match="bad size"):
                str(size)
        """
    )
    run = project.minimize()
    assert len(leaders(run)) == 1
    assert "6 tests: " in run.output


def test_another_test_stands_in_for_one_that_does_not_fail_again(project):
    project.write(
        """
        import app

        @pytest.mark.minimize(only=["inputs"])
        @pytest.mark.parametrize("values", [[1], [2, -1], [3, 4, -1]], ids="abc")
        def test_load(values):
            spy.note()
            app.load([-1] if spy.count() == 1 else values)
        """,
        app=APP,
    )
    assert list(project.minimize().statuses.values()) == ["not-reproduced", "minimal", "duplicate"]


@pytest.mark.slow
def test_total_budget_gives_a_narrow_cause_its_turn(project):
    project.write(
        """
        import app, time

        @pytest.mark.parametrize("values", [list(range(300))] * 3)
        def test_slow(values):
            time.sleep(0.1)
            app.parse([-1] * {*range(0, 300, 7)}.issubset(values))

        @pytest.mark.parametrize("values", [[1, 2, None]])
        def test_quick(values):
            app.parse(values)
        """,
        app=APP,
    )
    run = project.minimize("--minimize-total-budget=8")
    assert run.failure_of("test_quick")["command"]
    assert "--minimize-total-budget" in run.failure_of("test_slow")["reason"]


@pytest.mark.slow
def test_thousands_of_failures_fit_on_a_screen(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("n", range(600))
        def test_parse(n):
            app.parse([n, -1])

        @pytest.mark.minimize(False)
        @pytest.mark.parametrize("n", range(600))
        def test_left_alone(n):
            assert not app
        """,
        app=APP,
    )
    run = project.minimize("--tb=no", "-rN")
    assert len(run.output.partition(" minimal reproductions ")[2].splitlines()) < 30
    assert "and 599 more like it" in run.output
    assert len(run.failures) == 1200


@pytest.mark.slow
def test_xdist_finds_a_cause_once(project):
    project.load("xdist")
    project.write(
        """
        import app

        @pytest.mark.parametrize("values", [[*range(n), -1] for n in range(12)])
        def test_parse(values):
            app.parse(values)
        """,
        app=APP,
    )
    run = project.minimize("-n2")
    (leader,) = leaders(run)
    assert [failure["same_as"] for failure in run.failures].count(leader["nodeid"]) == 11
    assert sum(bool(failure["reruns"]) for failure in run.failures) == 1
    project.assert_faithful(leader)


@pytest.mark.slow
def test_later_run_proposes_what_was_saved_first(project):
    project.write(ONE_CULPRIT)
    first, second = project.minimize().failure, project.minimize().failure
    assert second["reruns"] < first["reruns"]
    for field in ("status", "command", "file", "reproduction", "size"):
        assert second[field] == first[field]


@pytest.mark.slow
def test_saved_result_that_no_longer_fails_is_not_believed(project):
    project.write(ONE_CULPRIT.replace("77", "int(os.environ['ROW'])"))
    for row in ("77", "33"):
        project.environment["ROW"] = row
        assert project.minimize().shown() == f"rows = [{row}]"


@posix_only
@pytest.mark.slow
def test_partial_result_goes_on_where_it_stopped(project):
    project.write(
        """
        import app, os, signal
        app.PYTEST = os.getpid()

        @pytest.mark.parametrize("rows", [list(range(512))], ids=["big"])
        def test_rows(rows):
            spy.note(len(rows))
            if 0 < len(rows) < 40 and "STOP" in os.environ:
                os.kill(app.PYTEST, signal.SIGTERM)
            app.parse([-1] * (77 in rows))  # minimize: keep
        """,
        app=APP,
    )
    project.environment["STOP"] = "1"
    stopped = project.minimize("--minimize-unguarded").failure
    assert stopped["status"] == "partial"
    del project.environment["STOP"]
    project.spy_log.unlink()
    assert project.minimize("--minimize-unguarded").shown() == "rows = [77]"
    assert int(next(size for size in project.calls if size != "512")) in range(40, 129)


@pytest.mark.slow
def test_damaged_store_is_dropped_with_a_message(project):
    project.write(ONE_CULPRIT)
    project.minimize()
    (file,) = project.path.glob(".minimize/*.json")
    file.write_bytes(file.read_bytes()[:90])
    run = project.minimize()
    assert run.failure["status"] == "minimal"
    assert "dropped the saved reproduction .minimize/test_rows-" in run.output


@pytest.mark.slow
def test_later_run_tries_a_saved_order_first(project):
    project.write(
        """
        SEEN = []

        @pytest.mark.parametrize("n", range(20))
        def test_early(n):
            SEEN.append(n)

        def test_victim():
            assert 3 not in SEEN
        """
    )
    first, second = project.minimize().failure, project.minimize().failure
    assert second["after"] == first["after"] == ["test_it.py::test_early[3]"]
    assert second["reruns"] < first["reruns"]


def test_hook_gets_each_result_and_cannot_change_the_exit_code(project):
    project.write(
        ONE_CULPRIT,
        conftest="""
        import json

        def pytest_minimize_result(config, result):
            (config.rootpath / "got.json").write_text(json.dumps(result))
            raise RuntimeError("oops")
        """,
    )
    run = project.minimize()
    assert json.loads((project.path / "got.json").read_text()) == run.failure
    assert run.code == 1
    assert "pytest_minimize_result failed: RuntimeError('oops')" in run.output


def test_cases_that_differ_only_in_a_value_that_does_not_matter_are_one_cause(project):
    project.write(
        """
        @pytest.mark.parametrize("note", [4, "text"])
        @pytest.mark.parametrize("rows", [list(range(30))], ids=["rows"])
        def test_it(rows, note):
            assert 7 not in rows, str(note)[:0]
        """
    )
    assert sorted(project.minimize().statuses.values()) == ["duplicate", "minimal"]


def test_causes_that_the_total_budget_leaves_out_say_so(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("values", [[1, -1], [2, -1]], ids="ab")
        def test_parse(values):
            spy.note()
            app.parse(values)
        """,
        app=APP,
    )
    run = project.minimize("--minimize-total-budget=1e-9")
    assert sorted(run.statuses.values()) == ["duplicate", "skipped"]
    assert "ran out; raise --minimize-total-budget" in leaders(run)[0]["reason"]
    assert (run.code, len(project.calls)) == (1, 2)
