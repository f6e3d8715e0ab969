"""The real run ends as it would have without the plugin."""

import pytest

from harness import ONE_CULPRIT, junit_outcomes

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
def test_xdist_workers_minimize_and_the_controller_prints(project, isolation):
    project.load("xdist")
    project.write(ONE_CULPRIT.replace('[list(range(200))], ids=["big"]', "[[1, 77], [77, 2]]"))
    run = project.minimize("-n2", "--dist=loadgroup", "--minimize-duplicates")
    assert run.output.count("rows = [77]  # 2 -> 1 item") == 2
    assert " 2 failed in " in run.output
    assert "-n" not in run.failures[0]["command"].split()
    project.assert_faithful(run.failures[0])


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


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="new in pytest 9")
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
