"""Failures that need earlier tests."""

import json
import re
import shutil

import pytest

from harness import posix_only

APP = """
import os
SETTINGS = {}

def change(key):
    if "FIXED" not in os.environ:
        SETTINGS[key] = True

def force(key):
    SETTINGS[key] = True

def reset(key):
    SETTINGS.pop(key, None)

def faulty_reset(key):
    if "FIXED" in os.environ:
        reset(key)

def require_default(*keys):
    assert not all(SETTINGS.get(key) for key in keys)
"""
VICTIM = "import app\ndef test_victim():\n    app.require_default('debug')\n"
MANY = """
import app

@pytest.mark.parametrize("n", range({count}))
def test_feature(n):
    spy.note(n)
    if n in {actions}:
        action, key = {actions}[n]
        getattr(app, action)(key)
"""


@pytest.fixture
def suite(project):
    project.write(app=APP, test_z=VICTIM)
    return project


def assert_faithful(project, failure):
    tests = 1 + sum("::" in name for name in failure["after"])
    assert re.search(rf"1 failed(, {tests - 1} passed)? in", project.replay(failure).output)
    project.fix_bug()
    assert f" {tests} passed" in project.replay(failure).output


def test_polluter_is_found_and_one_that_was_cleaned_up_is_not_blamed(suite, isolation):
    actions = {3: ("force", "debug"), 9: ("reset", "debug"), 21: ("change", "debug")}
    suite.write(MANY.format(count=40, actions=actions))
    run = suite.minimize("--minimize-only=order")
    failure = run.failure
    assert (failure["status"], failure["caveats"]) == ("minimal", [])
    assert failure["after"] == ["test_it.py::test_feature[21]"]
    assert "without it, it passes after the other earlier tests (39)" in run.told
    assert failure["size"]["after"] < failure["size"]["before"] / 5
    assert_faithful(suite, failure)


@pytest.mark.slow
def test_two_that_are_needed_together_cost_a_few_replays(suite):
    suite.write(test_z=VICTIM.replace("'debug'", "'debug', 'cache'"))
    suite.write(MANY.format(count=400, actions={30: ("change", "debug"), 350: ("change", "cache")}))
    failure = suite.minimize("--minimize-only=order").failure
    assert failure["after"] == ["test_it.py::test_feature[30]", "test_it.py::test_feature[350]"]
    assert len(suite.calls) < 12 * 400
    assert_faithful(suite, failure)


def test_second_polluter_is_mentioned(suite):
    suite.write(MANY.format(count=12, actions={2: ("change", "debug"), 9: ("change", "debug")}))
    run = suite.minimize("--minimize-only=order")
    assert run.failure["after"] == ["test_it.py::test_feature[9]"]
    assert "there is another polluter" in run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "steps"),
    [
        (
            "app.force('debug'); app.reset('debug'); app.change('a'); app.change('debug'); len('')",
            ["app.change('debug')  # this leaks"],
        ),
        (
            "app.force('a'); app.force('debug'); app.reset('a'); app.faulty_reset('debug')",
            ["app.force('debug')  # this leaks", "app.faulty_reset('debug')"],
        ),
        (
            "app.SETTINGS['a'] = 1; app.change('debug'); app.SETTINGS['b'] = 2",
            ["app.SETTINGS['a'] = 1  # kept for safety", "app.change('debug')  # this leaks"],
        ),
    ],
    ids=["cleaned-up-earlier", "faulty-clean-up", "patches"],
)
def test_polluter_shrinks_to_the_leak_that_it_really_has(suite, body, steps):
    suite.write("import app\ndef test_admin():\n    " + body.replace("; ", "\n    "))
    run = suite.minimize()
    assert [step.replace('"', "'") for step in run.steps()] == steps
    assert_faithful(suite, run.failure)


@pytest.mark.slow
def test_polluters_input_shrinks_and_the_victim_stays_whole(suite):
    suite.write(
        """
        import app

        @pytest.fixture(scope="module")
        def shared():
            spy.note("shared")
            unused = 1
            return []

        @pytest.mark.parametrize("keys", [[*"abcdefgh", "debug", *"ijkl"]], ids=["all"])
        def test_admin(keys, shared):
            for key in keys:
                app.change(key)

        def test_victim(shared):
            spy.note("victim")
            app.require_default("debug")
        """,
        test_z="",
    )
    run = suite.minimize()
    assert run.shown() == "keys = ['debug']"
    assert "unused = 1" in run.steps()
    assert_faithful(suite, run.failure)


@pytest.mark.slow
def test_state_in_a_fixture_and_a_polluter_that_fails(suite):
    suite.write(
        """
        @pytest.fixture(scope="session")
        def rows():
            return []

        @pytest.mark.minimize(auto=False, only=["order"])
        def test_fills(rows):
            rows.append(1)
            raise KeyError

        def test_between(): pass

        def test_victim(rows):
            assert not rows
        """,
        test_z="",
    )
    failure = suite.minimize().failure_of("test_victim")
    assert failure["after"] == ["test_it.py::test_fills"]
    assert " 2 failed" in suite.replay(failure, "-x").output


@pytest.mark.slow
@pytest.mark.parametrize("tests", ["def test_other(): pass", ""], ids=["tests", "no-tests"])
def test_importing_a_module_is_enough(suite, isolation, tests):
    suite.write(test_a="def test_a(): pass", test_m=f"import app\napp.change('debug')\n{tests}")
    failure = suite.minimize("--minimize-repeats=1").failure
    assert (failure["status"], failure["after"]) == ("minimal", ["test_m.py"])
    assert_faithful(suite, failure)


@pytest.mark.slow
def test_an_import_and_a_test_are_needed_together(suite):
    suite.write(
        test_a="import app\ndef test_a(): app.change('cache')",
        test_m="import app\napp.change('debug')",
        test_z=VICTIM.replace("'debug'", "'debug', 'cache'"),
    )
    failure = suite.minimize("--minimize-only=order").failure
    assert failure["after"] == ["test_m.py", "test_a.py::test_a"]


@pytest.mark.slow
def test_many_victims_are_one_finding(suite):
    victims = "".join(f"def test_{n}():\n    assert not app.SETTINGS\n" for n in range(12))
    suite.write(
        MANY.format(count=30, actions={4: ("change", "debug")}), test_z="import app\n" + victims
    )
    first, *others = suite.minimize().failures
    assert first["status"] == "minimal"
    assert {(f["status"], f["same_as"], *f["after"]) for f in others} == {
        ("duplicate", first["nodeid"], "test_it.py::test_feature[4]")
    }
    assert max(failure["reruns"] for failure in others) < 10


@pytest.mark.slow
def test_order_is_the_real_one_and_replays_in_another_checkout(suite, tmp_path_factory):
    suite.write(
        conftest="def pytest_collection_modifyitems(items):\n    items.reverse()",
        test_a=VICTIM,
        test_z="import app\ndef test_z(): app.change('debug')\ndef test_not(): app.change('debug')",
    )
    failure = suite.minimize("-k", "not test_not").failure
    assert failure["after"] == ["test_z.py::test_z"]
    copy = shutil.copytree(suite.path, tmp_path_factory.mktemp("other") / "checkout")
    (suite.path / "test_z.py").unlink()
    assert "1 failed, 1 passed" in suite.replay(failure, folder=copy).output


@pytest.mark.slow
def test_xdist_worker_uses_its_own_order(suite):
    suite.load("xdist")
    suite.write(
        """
        import app

        @pytest.mark.xdist_group("b")
        def test_elsewhere(): app.change("debug")

        @pytest.mark.xdist_group("a")
        def test_here(): app.change("debug")

        @pytest.mark.xdist_group("a")
        def test_victim(): app.require_default("debug")
        """,
        test_z="",
    )
    failure = suite.minimize("-n2", "--dist=loadgroup").failure
    assert failure["after"] == ["test_it.py::test_here"]


@pytest.mark.slow
def test_what_a_polluter_patches_does_not_reach_the_search(suite):
    suite.write(
        """
        import app, os, subprocess, time
        from unittest import mock

        def test_leaks(tmp_path):
            app.change("debug")
            mock.patch("subprocess.Popen").start()
            mock.patch("time.monotonic", side_effect=OSError).start()
            os.chdir(tmp_path)
        """
    )
    assert suite.minimize().failure["after"] == ["test_it.py::test_leaks"]


@pytest.mark.slow
def test_too_small_a_budget_names_one_that_would_do(suite):
    suite.write(
        """
        import app, time
        def test_first(): app.change("debug")
        def test_slow(): time.sleep(2.5)
        def test_last(): pass
        """
    )
    failure = suite.minimize("--minimize-budget=2").failure
    assert (failure["status"], failure["after"]) == ("skipped", [])
    assert re.search(r"one replay of the 3 tests .* use --minimize-budget=\d\d$", failure["reason"])


@pytest.mark.slow
def test_failed_search_says_what_was_considered(suite):
    suite.write(
        """
        import app
        def test_plain(): pass

        @pytest.mark.minimize(False)
        def test_real_side_effect():
            spy.note()
            app.change("debug")
        """
    )
    failure = suite.minimize().failure
    assert failure["status"] == "not-reproduced"
    assert "after the 1 test that ran before it" in failure["reason"]
    assert "1 earlier test marked minimize(False) did not run" in failure["reason"]
    assert len(suite.calls) == 1


def test_flaky_test_gets_no_one_blamed(suite):
    suite.write(
        """
        @pytest.mark.parametrize("n", range(10))
        def test_innocent(n): pass

        def test_flaky():
            spy.note()
            assert spy.count() not in (1, 5, 6, 7, 8, 9)
        """,
        test_z="",
    )
    failure = suite.minimize().failure
    assert (failure["status"], failure["after"]) == ("inconclusive", [])


@pytest.mark.slow
def test_test_that_never_passes_blames_no_one(suite):
    suite.write(
        """
        STATE = {}
        def test_sets_up(): STATE["count"] = 1
        def test_victim(): assert STATE["count"] == 2
        """,
        test_z="",
    )
    failure = suite.minimize().failure
    assert (failure["status"], failure["after"]) == ("not-reproduced", [])
    assert "no order passed" in failure["reason"]


@pytest.mark.slow
def test_file_left_by_an_earlier_test_is_named(suite):
    source = """
        import pathlib
        FLAG = pathlib.Path("flag.txt")
        def test_writes(): FLAG.write_text("on")
        def test_innocent(): pass
        def test_victim():
            assert not (FLAG.exists() and FLAG.read_text())
        """
    suite.write(source + "def test_tidies(): FLAG.unlink()", test_z="")
    failure = suite.minimize().failure
    assert (failure["status"], failure["after"]) == ("minimal", ["test_it.py::test_writes"])
    assert "the guard saw those tests change flag.txt" in failure["notes"]
    assert suite.replay(failure).code == 1
    assert not (suite.path / "flag.txt").exists()

    suite.write(source)
    failure = suite.minimize().failure
    assert failure["after"] == []
    assert "the guard saw it read flag.txt" in json.dumps(failure)


@pytest.mark.slow
@posix_only
def test_test_without_its_predecessor_cannot_delete_what_the_real_order_left(suite):
    (suite.path / "build").mkdir()
    (suite.path / "build" / "precious").touch()
    suite.write(
        """
        import app, os, shutil
        def test_moves(tmp_path):
            os.chdir(tmp_path)
            os.mkdir("build")
        def test_cleans(): shutil.rmtree("build", ignore_errors=True)
        def test_leaks(): app.change("debug")
        def test_last(): pass
        """
    )
    failure = suite.minimize("--minimize-only=order").failure
    assert failure["after"] == ["test_it.py::test_leaks"]
    assert (suite.path / "build" / "precious").exists()


@pytest.mark.slow
def test_polluter_that_fails_before_its_clean_up_keeps_what_its_check_needs(project):
    project.write(
        """
        import os
        columns = []

        def test_polluter():
            rows = []
            for name in ["a", "b", "c"]:
                rows.append(name)
            spare = 1
            columns.append("extra")
            assert len(rows) == (3 if "FIXED" in os.environ else 4)
            columns.pop()

        def test_victim():
            assert not columns
        """
    )
    victim = project.minimize().failure_of("test_victim")
    assert victim["after"] == ["test_it.py::test_polluter"]
    project.fix_bug()
    assert " 2 passed" in project.replay(victim).output
