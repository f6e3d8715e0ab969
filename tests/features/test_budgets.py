"""Budgets cover the checks, and the reasons say what really happened."""

import re

import pytest

from harness import ONE_CULPRIT, any_values, posix_only


@pytest.mark.slow
@posix_only
def test_check_that_never_starts_ends_with_the_budget(project):
    lock = """
        import atexit, fcntl
        atexit.register((LOCK := open(__file__)).close)
        fcntl.flock(LOCK, fcntl.LOCK_EX)
        """
    project.write(ONE_CULPRIT, conftest=lock)
    failure = project.minimize("--minimize-budget=8").failure
    assert failure["caveats"] == [
        "the command was not checked in a fresh process: the budget ran out first"
    ]
    project.assert_faithful(failure)


@pytest.mark.slow
@any_values
def test_failure_that_is_slow_only_on_its_own_is_reproduced(project):
    project.write(
        """
        import functools, time, app

        def test_warms_up():
            app.load()

        @pytest.mark.parametrize("rows", [[3, 7]])
        def test_rows(rows):
            app.load()
            assert 7 not in rows
        """,
        app="import functools, time\nload = functools.cache(lambda: time.sleep(6))",
    )
    assert project.minimize("--minimize-budget=100").shown() == "rows = [7]"


@pytest.mark.slow
def test_search_that_stops_early_says_when_and_why(project):
    project.write(
        """
        import time

        @pytest.mark.parametrize("rows", [list(range(5000))], ids=["big"])
        def test_rows(rows):
            time.sleep(0.2)
            if {3, 300, 700, 900, 1200, 1500, 1900} <= set(rows):
                raise LookupError
        """
    )
    reason = project.minimize("--minimize-budget=9", "--minimize-only=inputs").failure["reason"]
    found = re.search(r"stopped at (.+) s, to leave time .* the budget of 9 s; raise", reason)
    assert found, reason
