"""Reruns beside the real packages. They are in the `plugins` dependency group."""

import importlib.util
import json

import pytest

from harness import ONE_CULPRIT, posix_only


@pytest.fixture
def using(project):
    def load(module, entry_point):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
        project.load(entry_point)

    return load


@pytest.mark.parametrize(
    ("module", "name", "fixture"),
    [("pytest_asyncio", "asyncio", "pytest_asyncio"), ("anyio", "anyio", "pytest")],
)
def test_async_tests_and_fixtures(project, isolation, using, module, name, fixture):
    using(module, name)
    if name == "asyncio":  # it warns if this is unset
        settings = "[pytest]\nasyncio_default_fixture_loop_scope = function"
        (project.path / "pytest.ini").write_text(settings)
    project.write(
        f"""
        import asyncio, {module}

        @pytest.fixture
        def anyio_backend():
            yield "asyncio"

        @{fixture}.fixture
        async def rows():
            yield await asyncio.to_thread(list, range(30))

        @pytest.mark.{name}
        @pytest.mark.parametrize("more", [[1, 2, 3]])
        async def test_rows(rows, more):
            await asyncio.sleep(0)
            assert not (7 in rows and 2 in more)
        """
    )
    assert project.minimize().shown() == "more = [2]\nrows = [7]"


def test_django_with_a_database_file_and_a_live_server(project, isolation, using):
    using("pytest_django", "django")
    project.write(
        """
        import urllib.request
        from django.contrib.auth.models import Group

        names = pytest.mark.parametrize("names", [["a", "bb", "c", "d"]], ids=[""])

        def store(names):
            assert not Group.objects.exists()
            Group.objects.bulk_create(Group(name=name) for name in names)

        @names
        def test_rolled_back(db, names):
            store(names)
            assert not Group.objects.filter(name="bb")

        @names
        def test_live(live_server, transactional_db, names):
            store(names)
            with urllib.request.urlopen(live_server.url) as page:
                assert b"bb" not in page.read()
        """,
        site_settings="""
        from django.http import HttpResponse
        from django.urls import path

        def groups(request):
            from django.contrib.auth.models import Group
            return HttpResponse(" ".join(Group.objects.values_list("name", flat=True)))

        urlpatterns = [path("", groups)]
        SECRET_KEY, ROOT_URLCONF, STATIC_URL = "x", __name__, "/static/"
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {
            "ENGINE": "django.db.backends.sqlite3", "NAME": "real.db", "TEST": {"NAME": "test.db"},
        }}
        """,
    )
    run = project.minimize("--ds=site_settings")
    assert run.shown("test_rolled_back") == run.shown("test_live") == "names = ['bb']"
    assert [failure["caveats"] for failure in run.failures] == [[], []]
    assert not list(project.path.glob("*.db"))


@pytest.mark.parametrize("workers", [[], ["-n1"]], ids=["alone", "xdist"])
def test_coverage_figures_are_unchanged(project, isolation, using, workers):
    using("pytest_cov", "pytest_cov")
    project.load("xdist")
    project.write(ONE_CULPRIT + "    spy.note('only candidates get here')")
    (project.path / "pytest.ini").write_text(
        "[pytest]\naddopts = --cov=. --cov-branch --cov-report=json --cov-fail-under=100"
    )

    def totals():
        return json.loads((project.path / "coverage.json").read_text())["totals"]

    project.pytest(*workers)
    plain = totals()
    run = project.minimize(*workers)
    assert (run.shown(), totals()) == ("rows = [77]", plain)
    project.fix_bug()
    assert project.replay(run.failure).code == 0


@posix_only
def test_failure_that_is_a_timeout(project, isolation, using):
    using("pytest_timeout", "timeout")
    project.write(
        """
        @pytest.mark.timeout(0.2)
        @pytest.mark.parametrize("rows", [["a", "b", "c", "d"]])
        def test_rows(rows):
            def spin():
                while "c" in rows:
                    sorted(rows)
                    len(rows)
            spin()
        """
    )
    assert project.minimize().shown() == "rows = ['c']"


def test_retries_neither_repeat_candidates_nor_count_as_failures(project, isolation, using):
    using("pytest_rerunfailures", "rerunfailures")
    flaky = "\ndef test_z(seen=[]): assert seen or seen.append(1)"
    project.write(ONE_CULPRIT + flaky)
    run = project.minimize("--reruns=2")
    assert run.shown() == "rows = [77]"
    assert run.failure["reruns"] == len(project.calls) - 3
    assert "1 failed, 1 passed, 3 rerun" in run.output


def test_random_seed_is_kept(project, isolation, using):
    using("pytest_randomly", "randomly")
    project.write(
        """
        import random

        @pytest.mark.parametrize("rows", [list(range(1, 201))])
        def test_rows(rows):
            assert random.randint(1, 200) not in rows
        """
    )
    run = project.minimize()
    assert "200 -> 1 item" in run.output
    assert "--randomly-seed=" in run.failure["command"]


def test_mocks_are_fresh_for_every_rerun(project, isolation, using):
    using("pytest_mock", "pytest_mock")
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(30))])
        def test_rows(rows, mocker):
            note = mocker.patch("spy.note")
            mocker.patch("builtins.open", side_effect=OSError)
            for row in rows:
                row == 7 and spy.note(row)
            note.assert_not_called()
        """
    )
    assert project.minimize().shown() == "rows = [7]"


def test_snapshot_update_stores_nothing_from_a_candidate(project, isolation, using):
    using("syrupy", "syrupy")
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(9))])
        def test_rows(rows, snapshot):
            assert rows == snapshot
            assert 7 not in rows
        """
    )
    project.pytest("--snapshot-update")
    (file,) = project.path.glob("__snapshots__/*")
    plain = file.read_text()
    file.unlink()
    assert project.minimize("--snapshot-update").failure["status"] != "error"
    assert file.read_text() == plain


def test_snapshot_is_a_fixed_expectation_and_other_snapshots_stay_in_use(project, using):
    using("syrupy", "syrupy")
    project.write(
        """
        import os
        rows = pytest.mark.parametrize("rows", [list(range(30))], ids=["big"])

        @rows
        def test_snapshot(rows, snapshot):
            assert [n for n in rows if n != 7 or "FIXED" in os.environ] == snapshot

        @rows
        def test_rows(rows):
            assert 7 not in rows or "FIXED" in os.environ
        """
    )
    project.fix_bug()
    project.pytest("--snapshot-update")
    del project.environment["FIXED"]
    run = project.minimize()
    assert run.statuses == {"test_snapshot[big]": "declined", "test_rows[big]": "minimal"}
    project.fix_bug()
    assert project.replay(run.failures[1]).code == 0


def test_order_of_pytest_randomly_is_reduced_with_its_seeds(project):
    project.load("randomly")
    project.write(
        """
        import random
        DRAWN = []

        @pytest.mark.parametrize("n", range(30))
        def test_draws(n):
            DRAWN.append(random.random())

        def test_victim():
            spy.note(DRAWN[-1:])
            assert not DRAWN
        """
    )
    failure = project.minimize("-prandomly", "--randomly-seed=5", "--minimize-only=order").failure
    assert len(failure["after"]) == 1
    assert "1 failed, 1 passed" in project.replay(failure).output
    assert project.calls[-1] == project.calls[0]


def test_standalone_file_imports_the_django_models_of_the_tests(project, using):
    using("pytest_django", "django")
    project.write(
        **{
            "tests/__init__": "",
            "tests/settings": "INSTALLED_APPS = ['tests']",
            "tests/models": "from django.db import models\nclass Shelf(models.Model): pass",
            "tests/test_it": "from .models import Shelf\ndef test(): n = 1; assert Shelf().pk",
        }
    )
    failure = project.minimize("--ds=tests.settings").failure
    assert "from tests.models import Shelf" in (project.path / failure["file"]).read_text()
