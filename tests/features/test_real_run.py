"""The real run ends as it would have without the plugin."""

import socket

import pytest

from harness import ONE_CULPRIT, any_values, junit_outcomes, posix_only

NOISY = """
    import logging, os, sys, warnings

    @pytest.mark.parametrize("rows", [list(range(50)), [1], list(range(20))], ids=list("abc"))
    def test_rows(rows, tmp_path, record_property, record_testsuite_property):
        (tmp_path / "kept").touch()
        record_property("rows", len(rows))
        record_testsuite_property("rows", len(rows))
        print("chatter", len(rows))
        os.write(2, b"raw chatter")
        logging.getLogger().warning("logged chatter")
        warnings.warn(f"warned chatter {len(rows)}")
        assert 7 not in rows
    """


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["-xs", "-o", "log_cli=true"]], ids=["all", "x-s-live"])
def test_everything_observable_is_as_after_a_plain_run(project, isolation, arguments):
    project.write(NOISY)
    project.environment["PYTHONWARNINGS"] = "error,default::UserWarning"
    files = ["--junitxml=out.xml", "-ojunit_family=xunit1", "--log-file=out.log", "--basetemp=base"]

    def observe(run):
        return {
            "code": run.code,
            "counts": run.output.splitlines()[-1].strip("= ").partition(" in ")[0],
            "chatter": sum("chatter" in x for x in run.output.splitlines() if " | " not in x),
            "junit": junit_outcomes(project.path / "out.xml"),
            "properties": (project.path / "out.xml").read_text().count('<property name="rows"'),
            "log": (project.path / "out.log").read_text(),
            "last failed": (project.path / ".pytest_cache/v/cache/lastfailed").read_text(),
            "basetemp": sorted(project.path.glob("base/**/*")),
        }

    plain = observe(project.pytest(*files, *arguments))
    run = project.minimize(*files, *arguments, "--minimize-duplicates")
    assert set(run.statuses.values()) == {"minimal"}
    assert observe(run) == plain


def test_pdb_opens_once_for_the_real_failure(project, isolation):
    project.write(ONE_CULPRIT)
    run = project.minimize("--pdb", keys="c\n")
    assert run.output.count("entering PDB") == 1
    assert run.shown() == "rows = [77]"


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["cacheprovider", "terminal", "logging", "capture", "tmpdir"])
def test_built_in_plugins_may_be_off(project, isolation, plugin):
    project.write(ONE_CULPRIT)
    assert project.minimize("-p", f"no:{plugin}").failure["status"] == "minimal"


def test_tests_see_no_child_process_of_ours(project):
    project.write(
        """
        import os

        def test_childless():
            with pytest.raises(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)
        """
    )
    assert project.minimize().code == 0


def test_interrupted_run_is_not_minimized(project):
    project.write(ONE_CULPRIT + "\ndef test_quit(): pytest.exit('enough')")
    run = project.minimize()
    assert (run.code, run.failure["status"], len(project.calls)) == (2, "skipped", 1)


@pytest.mark.slow
def test_read_only_checkout_saves_to_a_temporary_folder(project):
    # Permissions do not stop root, so refuse the writes in a way that stops anyone.
    read_only = """
        import errno, os, sys

        def refuse(event, arguments):
            if event == "os.mkdir" and str(arguments[0]).startswith(os.path.dirname(__file__)):
                raise OSError(errno.EROFS, "Read-only file system")

        sys.addaudithook(refuse)
        """
    project.write(ONE_CULPRIT, conftest=read_only)
    project.environment["PYTHONWARNINGS"] = "error,ignore:could not create cache path"
    run = project.minimize("-p", "no:cacheprovider")
    assert ".minimize cannot be written" in run.output
    project.assert_faithful(run.failure)


@pytest.mark.slow
@any_values
def test_xdist_workers_minimize_and_the_controller_prints(project, isolation):
    project.load("xdist")
    project.write(ONE_CULPRIT.replace('[list(range(200))], ids=["big"]', "[[1, 77], [77, 2]]"))
    run = project.minimize("-n2", "--dist=loadgroup", "--minimize-duplicates")
    assert run.output.count("rows = [77]  # 2 -> 1 item") == 2
    assert " 2 failed in " in run.output
    assert "-n" not in run.failures[0]["command"].split()
    project.assert_faithful(run.failures[0])


@pytest.mark.slow
def test_marker_works_under_xdist_with_no_flag(project):
    project.load("xdist")
    project.write(ONE_CULPRIT + "\npytestmark = pytest.mark.minimize")
    assert project.minimize("-n1", "-x", flag=False).shown() == "rows = [77]"


def test_unittest_class(project, isolation):
    project.write(
        """
        import unittest

        @pytest.fixture
        def rows():
            return list(range(30))

        class Rows(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def take(self, rows):
                self.rows = rows

            def test_rows(self):
                self.assertNotIn(7, self.rows)
        """
    )
    assert project.minimize().shown() == "rows = [7]"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="new in pytest 9")
@any_values
def test_first_failing_subtest_is_the_target(project, isolation):
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(1, 30))])
        def test_rows(rows, subtests):
            for row in rows:
                with subtests.test(row=row):
                    assert row != 7
                    1 / (row - 20)
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    assert " 3 failed" in run.output


@any_values
def test_candidate_that_xfails_or_skips_does_not_reproduce(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(30))])
        def test_rows(rows, request):
            if len(rows) < 2:
                pytest.skip("too short")
            if 3 not in rows:
                request.applymarker(pytest.mark.xfail)
            assert 7 not in rows
        """
    )
    assert project.minimize().shown() == "rows = [3, 7]"


@posix_only
def test_parked_copy_holds_no_socket_pipe_or_lock(project):
    project.write(
        """
        import fcntl, socket, subprocess
        server = socket.create_server(("127.0.0.1", 0))
        cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)

        @pytest.mark.minimize
        def test_all_are_released():
            address = server.getsockname()
            server.close()
            socket.create_server(address).close()
            assert cat.communicate(b"x", timeout=20)[0] == b"x"
            lock.close()
            with open("lock") as again:
                fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
        """
    )
    assert project.pytest().code == 0


@pytest.mark.slow
@posix_only
@any_values
def test_test_that_uses_a_connection_from_import_gets_a_new_pytest(project):
    project.write(
        """
        import atexit, socket
        near, far = socket.socketpair()
        atexit.register(near.close), atexit.register(far.close)

        @pytest.mark.parametrize("rows", [[3, 7]])
        def test_rows(rows):
            near.send(bytes([*rows, 0]))
            assert 7 not in far.recv(9)
        """
    )
    run = project.minimize("-v", "--minimize-only=inputs")
    assert run.shown() == "rows = [7]"
    assert "use a connection that was opened before the first test" in run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    "opening",
    ["", pytest.param("os.path.exists('outcomes') and os.remove('outcomes')", marks=posix_only)],
)
def test_report_that_a_conftest_opens_at_import(project, isolation, opening):
    report = f"""
        import atexit, os, pytest
        {opening}
        atexit.register((LOG := open("outcomes", "w")).close)

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(call):
            report = yield
            print(call.when, report.outcome, file=LOG, flush=call.when == "call")
            return report

        def pytest_unconfigure():
            print("done", file=LOG)
        """
    project.write(ONE_CULPRIT, conftest=report)
    assert project.minimize().shown() == "rows = [77]"
    lines = (project.path / "outcomes").read_text().splitlines()
    assert lines == ["setup passed", "call failed", "teardown passed", "done"]


def test_plugin_that_sends_each_result_to_a_server_sends_only_the_real_ones(project, isolation):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        sender = f"""
            import pytest, socket

            def send(news):
                with socket.socket(type=socket.SOCK_DGRAM) as line:
                    line.sendto(news, {server.getsockname()})

            @pytest.hookimpl(hookwrapper=True)
            def pytest_runtest_makereport(call):
                yield
                call.when == "call" and send(b"made")

            @pytest.hookimpl(wrapper=True)
            def pytest_runtest_protocol():
                result = yield
                send(b"over")
                return result

            def pytest_runtest_logreport(report):
                report.when == "call" and send(b"logged")
            """
        project.write(ONE_CULPRIT, conftest=sender)
        assert project.minimize().shown() == "rows = [77]"
        server.setblocking(False)
        assert [server.recv(9) for _ in range(3)] == [b"made", b"logged", b"over"]
        with pytest.raises(BlockingIOError):
            server.recv(9)


@pytest.mark.slow
@pytest.mark.parametrize("parser", ["parser", "parser.getgroup('terminal reporting')"])
def test_options_of_the_project_reach_every_process_whatever_their_names(project, parser):
    options = f"""
        import spy

        def pytest_addoption(parser):
            {parser}.addoption("--db-profile", default="production")
            {parser}.addoption("--html", action="store_true")
            parser.addini("console_host", "")

        def pytest_configure(config):
            given = config.option.db_profile, config.option.html, config.getini("console_host")
            assert spy.note(given) is None
        """
    project.write(ONE_CULPRIT.replace("spy.note", "len([]) and print"), conftest=options)
    given = ["--db-profile", "scratch", "--html", "-o", "console_host=here"]
    failure = project.minimize(*given, "--tb=short", "--minimize-isolation=spawn").failure
    assert set(project.calls) == {"('scratch', True, 'here')"}
    assert failure["command"].split()[3:-1] == given
    assert failure["file"]


@pytest.mark.parametrize("file", ["test_it.py", pytest.param("app.py", marks=pytest.mark.slow)])
def test_edit_of_the_code_during_the_run_is_named(project, file):
    project.write(
        f"""
        import pathlib, app

        def test_it():
            rows = [3, 7]
            app.check(rows)

        def test_stands_in_for_the_editor():
            (file := pathlib.Path({file!r})).write_text("# edited\\n" * 3 + file.read_text())
        """,
        app="def check(rows): assert 7 not in rows",
    )
    failure = project.minimize().failure
    said = [failure["reason"] or "", *failure["caveats"]]
    assert any(each.startswith(f"{file} changed while pytest was running") for each in said)
