"""Reruns beside the real packages. They are in the `plugins` dependency group."""

import html
import json
import re

import pytest

from harness import ONE_CULPRIT, posix_only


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
    assert run.shown("test_rolled_back") == run.shown("test_live") == "names = ['bb']", run.output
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
            assert spin() == 4
            assert len(rows) == 4
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = ['c']"
    assert run.steps()[-1] == "spin()"  # checks that it never got to would fail after the fix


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


THREE_TESTS = ONE_CULPRIT + "\ndef test_a(): pass\ndef test_z(): pass"


@pytest.mark.parametrize("from_ini", [False, True], ids=["flag", "addopts"])
def test_allure_hears_only_of_the_real_run(project, isolation, using, from_ini):
    using("allure_pytest", "allure_pytest")
    attach = "    with allure.step('load'): allure.attach(str(rows))  # minimize: keep\n"
    project.write("import allure" + THREE_TESTS.replace("    spy.note", attach + "    spy.note"))
    options = ["--alluredir=allure", "--clean-alluredir"]
    (project.path / "pytest.ini").write_text("[pytest]\naddopts = " + " ".join(options) * from_ini)
    run = project.minimize(*([] if from_ini else options))
    assert (run.shown(), "guard" in run.told) == ("rows = [77]", False)
    results = [json.loads(f.read_text()) for f in project.path.glob("allure/*-result.json")]
    assert sorted(result["status"] for result in results) == ["broken", "passed", "passed"]
    assert len(list(project.path.glob("allure/*attachment*"))) == 1


def test_html_report_has_only_the_real_run(project, isolation, using):
    using("pytest_html", "html")
    project.load("html_fixtures", "metadata")
    project.write(THREE_TESTS)

    def rows():
        page = (project.path / "out.html").read_text()
        tests = json.loads(html.unescape(re.search('data-jsonblob="(.*?)"', page)[1]))["tests"]
        return {name: [each["result"] for each in runs] for name, runs in tests.items()}

    project.pytest("--html=out.html")
    plain = rows()
    run = project.minimize("--html=out.html")
    assert (run.shown(), rows(), len(plain)) == ("rows = [77]", plain, 3)
    assert "--html" not in run.failure["command"]


def test_ctrf_report_has_only_the_real_run(project, isolation, using):
    using("ctrf", "ctrf.main")
    project.write(THREE_TESTS)
    assert project.minimize("--ctrf=out.json").shown() == "rows = [77]"
    tests = json.loads((project.path / "out.json").read_text())["results"]["tests"]
    assert [test["status"] for test in tests] == ["failed", "passed", "passed"]


def test_benchmarks_are_those_of_the_real_run(project, isolation, using):
    using("pytest_benchmark", "benchmark")
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_rows(rows, benchmark):
            assert 7 not in benchmark(sorted, rows)
        """
    )
    run = project.minimize("--benchmark-json=out.json", "--benchmark-max-time=0.001")
    assert run.shown() == "rows = [7]"
    assert len(json.loads((project.path / "out.json").read_text())["benchmarks"]) == 1
    assert run.failure["command"].split()[3:-1] == ["--benchmark-max-time=0.001"]


def test_variables_of_pytest_env_are_set_once_and_secrets_masked(project, isolation, using):
    using("pytest_env", "env")
    settings = "[pytest]\nenv =\n  MODE={MODE}-test\n  API_TOKEN=madeUp-0123456789"
    (project.path / "pytest.ini").write_text(settings)
    project.environment["MODE"] = "ci"
    noting = ONE_CULPRIT.replace("len(rows)", "os.environ['MODE']")
    project.write(noting.replace('"bad row"', "os.environ['API_TOKEN']"))
    failure = project.minimize().failure
    assert set(project.calls) == {"'ci-test'"}
    assert failure["failure"].endswith(": ***")


@pytest.mark.parametrize("option", ["--disable-socket", "--allow-hosts=127.0.0.2"])
def test_sockets_stay_disabled(project, isolation, using, option):
    using("pytest_socket", "socket")
    project.environment["PYTHONWARNINGS"] = "error,ignore::UserWarning"
    patched = "socket.socket.__module__ + getattr(socket.socket.connect, '__module__', '')"
    project.write(
        "import socket" + ONE_CULPRIT.replace("len(rows)", f"'pytest_socket' in {patched}")
    )
    run = project.minimize(option)
    assert (run.shown(), set(project.calls)) == ("rows = [77]", {"True"})
    assert option in run.failure["command"]


@pytest.mark.parametrize("fixture", ["fs", "fs_module"])
def test_fake_file_system(project, isolation, using, fixture):
    using("pyfakefs", "fakefs")
    project.write(
        f"""
        import os, pathlib

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_rows(rows, {fixture}):
            pathlib.Path(__file__).parent.mkdir(parents=True, exist_ok=True)
            (file := pathlib.Path(__file__).with_name("fake")).write_bytes(bytes(rows))
            assert 7 not in file.read_bytes() or "FIXED" in os.environ
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    project.assert_faithful(run.failure)
    assert not (project.path / "fake").exists()


def test_time_machine(project, isolation, using):
    using("time_machine", "time_machine")
    project.write(
        """
        import datetime, pathlib, time_machine

        @pytest.fixture(scope="module", autouse=True)
        def past():
            with time_machine.travel(86400, tick=False):
                yield

        @pytest.mark.parametrize("years", [list(range(1950, 1990))])
        def test_years(years):
            pathlib.Path("count").write_text(str(len(years)))  # minimize: keep
            assert datetime.date.today().year not in years
        """
    )
    assert project.minimize().shown() == "years = [1970]"
    assert (project.path / "count").read_text() == "40"
