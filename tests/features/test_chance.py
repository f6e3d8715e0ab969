"""Failures that need a hash seed, a random state, a time zone, a locale or a later test."""

import re

import pytest

from harness import posix_only

UNIQUE = """
import os

def unique(words):
    return list(dict.fromkeys(words) if "FIXED" in os.environ else set(words))
"""
KEEPS_ORDER = """
from app import unique

@pytest.mark.parametrize("words", [[f"word{n}" for n in range(20)]], ids=[""])
def test_order(words):
    assert unique(words) == sorted(set(words), key=words.index)
"""


@pytest.mark.slow
def test_command_keeps_the_hash_seed_that_shows_the_failure(project, isolation):
    project.environment["PYTHONHASHSEED"] = "random"
    project.write(KEEPS_ORDER, app=UNIQUE)
    failure = project.minimize().failure
    for seed in range(4):
        project.environment["PYTHONHASHSEED"] = str(seed)
        replay = project.replay(failure)
        assert replay.code == 1
        assert re.search(r"replaying .* with PYTHONHASHSEED=\d", replay.output)
    project.assert_faithful(failure)


@pytest.mark.slow
def test_seed_is_named_where_another_one_passes(project):
    project.environment["PYTHONHASHSEED"] = "1"
    project.write(KEEPS_ORDER, app=UNIQUE)
    assert "the command runs with PYTHONHASHSEED=" in project.minimize().output


@pytest.mark.parametrize(
    "generator", ["random", pytest.param("numpy.random", marks=pytest.mark.slow)]
)
def test_command_draws_what_the_failing_run_drew(project, isolation, generator):
    project.write(
        """
        import app

        @pytest.fixture(scope="module")
        def first():
            return app.draw()

        def test_earlier(first):
            app.draw()

        def test_draws(first):
            unrelated = 1
            app.fail_with(app.draw(), first)
        """,
        app=f"""
        import {generator.partition(".")[0]}, spy

        def draw():
            return {generator}.random()

        def fail_with(*drawn):
            spy.note(drawn)
            raise OverflowError
        """,
    )
    failure = project.minimize("--minimize-keep=first").failure
    assert f"it draws from {generator} with no seed" in failure["notes"][-1]
    assert project.replay(failure).code == 1
    assert project.calls[-1] == project.calls[0]
    assert f"{generator}.seed(0)" in (project.path / failure["file"]).read_text()


@posix_only
@pytest.mark.slow
def test_time_zone_and_locale_are_named_only_if_it_needs_them(project):
    project.environment |= {"TZ": "EAST-9", "LC_ALL": "C", "PYTHONUTF8": "0"}
    project.write(
        """
        import datetime, locale

        def test_zone():
            assert datetime.datetime.fromtimestamp(0).hour == 0

        def test_locale():
            assert locale.getencoding() == "UTF-8"

        def test_neither():
            assert datetime.datetime.fromtimestamp(90_000).year == 0
        """.replace("            assert", "            unrelated = 1\n            assert")
    )
    run = project.minimize()
    assert [failure["explanation"]["surroundings"] for failure in run.failures] == [
        ["it needs the time zone EAST-9: it passes with TZ=UTC"],
        ["it needs the locale C: it passes with LC_ALL=C.UTF-8"],
        [],
    ]


CODECS = """
CODECS = {}

def enable(name):
    CODECS[name] = str.upper
"""


@pytest.mark.slow
def test_later_test_whose_state_it_needs_is_named(project):
    project.write(
        """
        import app

        def test_early():
            assert app.CODECS["c7"]("a") == "A"

        def test_broken():
            assert app.CODECS["none"]

        @pytest.mark.parametrize("n", range(30))
        def test_enable(n):
            app.enable(f"c{n}")
        """,
        app=CODECS,
    )
    run = project.minimize()
    assert [f["passes_after"] for f in run.failures] == [["test_it.py::test_enable[7]"], []]
    assert "passes after test_it.py::test_enable[7]" in run.output


def test_global_that_a_polluter_leaves_changed_is_named(project):
    project.write(
        """
        import app

        def test_polluter(monkeypatch):
            monkeypatch.setattr(app, "enable", app.enable)
            app.enable("loud")

        def test_victim():
            assert not app.CODECS
        """,
        app=CODECS,
    )
    assert "test_polluter leaves app.CODECS changed" in project.minimize().failure["notes"]


@pytest.mark.slow
def test_later_test_that_would_touch_other_files_is_left_out(project):
    project.write(
        """
        import pathlib
        import app

        def test_early():
            assert app.CODECS["c"]

        def test_writes():
            pathlib.Path("output").write_text("x")
            spy.note("wrote")

        def test_enable():
            app.enable("c")
        """,
        app=CODECS,
    )
    assert project.minimize().failure["passes_after"] == ["test_it.py::test_enable"]
    assert project.calls == ["'wrote'"]
