"""Each failure ends with an honest status."""

import pytest

from harness import ONE_CULPRIT, any_values


def test_failures_that_are_not_reduced_say_why(project, isolation):
    project.write(
        """
        rows = pytest.mark.parametrize("rows", [list(range(50))], ids=["big"])
        polluted = []

        @rows
        def test_anything(rows):
            raise NotImplementedError

        @rows
        def test_once(rows):
            spy.note()
            assert spy.count() > 1

        def test_no_inputs():
            raise LookupError

        @rows
        @pytest.mark.xfail(strict=True)
        def test_xpass(rows):
            pass

        @rows
        @pytest.mark.xfail
        def test_xfail(rows):
            raise LookupError
        """
    )
    run = project.minimize()
    assert run.statuses == {
        "test_anything[big]": "unconditional",
        "test_once[big]": "not-reproduced",
        "test_no_inputs": "unconditional",
        "test_xpass[big]": "skipped",
    }
    for failure in run.failures:
        assert failure["command"] is None
        assert f"{failure['nodeid']} - {failure['status']}: {failure['reason']}\n" in run.output
    assert not list(project.path.glob(".minimize/*.json"))


@any_values
def test_spurious_failures_shrink_nothing_and_are_counted(project):
    project.write(
        ONE_CULPRIT.replace("if 77 in rows and", "if (77 in rows or spy.count() == 8) and")
    )
    run = project.minimize()
    assert run.shown() == "rows = [77]"
    assert "reruns disagreed on 1 of " in run.told


SOMETIMES = ONE_CULPRIT.replace("77 in rows", "77 in rows and spy.count() % 3")


def test_failure_that_comes_and_goes_is_inconclusive(project):
    project.write(SOMETIMES)
    failure = project.minimize().failure
    assert failure["status"] == "inconclusive"
    assert "the unchanged test failed in " in failure["reason"]
    assert "--minimize-intermittent" in failure["reason"]


@pytest.mark.slow
def test_intermittent_mode_reduces_it_with_a_caveat(project):
    project.write(SOMETIMES)
    run = project.minimize("--minimize-intermittent")
    assert run.shown() == "rows = [77]"
    assert "statistical" in run.failure["caveats"][0]


LEAK = """
    poisoned = []

    @pytest.mark.parametrize("rows", [list(range(50))])
    def test_rows(rows):
        poisoned.extend(row for row in rows if row == 7)
        assert not poisoned
    """


@any_values
@pytest.mark.slow
def test_leaked_state_gets_a_fresh_runner_per_rerun(project):
    project.write(LEAK)
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    assert "each was set up afresh" in run.told


def test_leaked_state_with_no_isolation_gives_no_answer(project):
    project.write(LEAK)
    assert project.minimize("--minimize-isolation=none").failure["command"] is None


@any_values
@pytest.mark.slow
def test_budget_ends_the_search_with_a_confirmed_result(project):
    project.write(
        """
        import time

        @pytest.mark.parametrize("rows", [list(range(5000))])
        def test_rows(rows):
            time.sleep(0.05)
            assert not set(range(0, 2000, 10)) <= set(rows)
        """
    )
    failure = project.minimize("--minimize-budget=4").failure
    assert (failure["status"], failure["caveats"]) == ("partial", [])
    assert "--minimize-budget" in failure["reason"]
    assert failure["size"]["after"] < failure["size"]["before"]


@pytest.mark.parametrize(
    "module",
    [
        "values.passes.schedule._Schedule.run",
        "runner.loop.Loop._run",
        "inputs.arguments.Parameters.begin_rerun",
    ],
)
def test_fault_of_ours_ends_one_reduction_and_not_the_run(project, module):
    path, kind, method = module.rsplit(".", 2)
    fault = f"from pytest_minimize.{path} import {kind}\n{kind}.{method} = lambda *_: 1 / 0"
    project.write(ONE_CULPRIT, conftest=fault)
    run = project.minimize()
    assert (run.code, run.failure["status"]) == (1, "error")
    assert "ZeroDivisionError" in run.failure["reason"]
    assert " 1 failed in " in run.output


@pytest.mark.slow
def test_code_that_looks_for_a_debugger_is_not_called_flaky(project):
    project.write(
        """
        import app

        def test_first(): ...
        def test_folder(): assert app.folder() == "here"
        """,
        app="import sys\ndef folder(): return 'here' if sys.gettrace() else 'there'",
    )
    failure = project.minimize().failure
    assert failure["status"] == "skipped"
    assert "passes under a tracer" in failure["reason"]
