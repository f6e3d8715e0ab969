"""Candidates that hang, crash or exit, and signals to pytest itself."""

import os
import signal
import sys

import pytest

from harness import ONE_CULPRIT, any_values, junit_outcomes, posix_only, wait_until

pytestmark = any_values

WITHOUT_POSIX = """
    import os, signal
    for name in ("SIGALRM", "SIGVTALRM", "setitimer", "alarm", "pthread_kill"):
        vars(signal).pop(name, None)
    vars(os).pop("fork", None)
    """


def with_mishap(mishap):
    return f"""
        import ctypes, os, re, sys, time

        def swallow_everything():
            while True:
                try:
                    time.sleep(5)
                except BaseException:
                    pass

        @pytest.fixture
        def resource():
            spy.note("up")
            yield
            spy.note("down")

        @pytest.mark.parametrize("rows", [["x", "7"]])
        def test_rows(rows, resource):
            if rows == ["7"]:
                {mishap}
            assert "7" not in rows
        """


def assert_survived(run, note):
    assert (run.code, run.failure["status"]) == (1, "minimal")
    assert run.shown() == "rows = ['', '7']"
    assert note in run.told


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("mishap", "note"),
    [
        ("ctypes.string_at(0)", "1 candidate crashed (its process died of SIGSEGV)"),
        ("os._exit(0)", "1 candidate crashed (its process exited with code 0)"),
        ("os.fork() or swallow_everything(); swallow_everything()", "ran out of time"),
    ],
    ids=["segfault", "exit", "silent-with-child"],
)
@pytest.mark.parametrize("mode", ["fork", "spawn"])
def test_runner_that_dies_or_stays_silent_is_replaced(project, mode, mishap, note):
    project.write(with_mishap(mishap))
    assert_survived(project.minimize(f"--minimize-isolation={mode}"), note)


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["pytest.exit('no')", "sys.exit(3)", "raise KeyboardInterrupt"])
def test_exits_are_inconclusive(project, isolation, mishap):
    project.write(with_mishap(mishap))
    assert_survived(project.minimize(), "1 candidate crashed (it raised")


@pytest.mark.slow
def test_hang_is_ended_so_that_teardown_runs(project, isolation):
    # Windows interrupts only Python code.
    in_c = "re.match('(a+)+$', 'a' * 99 + '!')"
    in_python = "[time.sleep(0.01) for _ in range(9999)]"
    project.write(with_mishap(in_c if os.name == "posix" else in_python))
    assert_survived(project.minimize(), "1 candidate ran out of time")
    assert project.calls.count("'up'") == project.calls.count("'down'")


@pytest.mark.slow
def test_platform_without_fork_or_alarm_signals(project):
    project.write(
        with_mishap("while True: sys.stdout.write('flood' * 1000)"), conftest=WITHOUT_POSIX
    )
    run = project.minimize("-v")
    assert_survived(run, "1 candidate ran out of time")
    assert "reruns used --minimize-isolation=spawn" in run.output
    assert project.calls.count("'up'") == project.calls.count("'down'")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="it has not been tried there")
def test_memory_is_capped(project):
    hog = "hoard = [b'x' * 2**24 for _ in range(16)]; time.sleep(60)"
    # Filling the usual gigabyte can take a busy machine longer than a rerun is given.
    lower_cap = "from pytest_minimize.runner import deadline; deadline._MEMORY_ALLOWANCE = 2**24"
    project.write(with_mishap(hog), conftest=lower_cap)
    assert_survived(project.minimize(), "it took too much memory")


@pytest.mark.slow
def test_passing_candidates_may_be_much_slower_than_the_failure(project):
    project.write(
        """
        import time

        @pytest.mark.parametrize("rows", [[[], "7"]])
        def test_rows(rows):
            assert "7" not in rows
            time.sleep(1.2 * (not rows))
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = ['7']"
    assert "out of time" not in run.told


@pytest.mark.slow
def test_frozen_clocks_in_the_test_do_not_stop_ours(project):
    frozen = "time.monotonic = time.time = time.perf_counter = lambda: 0; time.sleep(99)"
    project.write(with_mishap(frozen))
    assert_survived(project.minimize(), "ran out of time")


@pytest.mark.slow
@posix_only
def test_thread_started_at_import_falls_back_to_a_spawned_runner(project):
    project.write(
        """
        import threading

        worker = threading.Thread(target=threading.Event().wait, daemon=True)
        worker.start()

        @pytest.mark.parametrize("rows", [list(range(30))])
        def test_rows(rows):
            assert worker.is_alive()
            assert 7 not in rows
        """
    )
    run = project.minimize("-v")
    assert run.shown() == "rows = [7]"
    assert "a forked runner did not do, since on its own, the test failed in" in run.output


STUCK = """
    import time

    @pytest.mark.parametrize("rows", [list(range(64))], ids=["big"])
    def test_rows(rows, tmp_path):
        if len(rows) == 8:
            spy.note("stuck")
            while True:
                time.sleep(1)
        assert 3 not in rows
    """


def start_and_get_stuck(project, *arguments):
    project.write(STUCK)
    process = project.start_minimizing("--junitxml=out.xml", *arguments)
    wait_until(lambda: project.calls)
    return process


def assert_ended_with_best_so_far(project, process):
    run = project.finish(process)
    assert (run.code, run.failure["status"]) == (1, "partial")
    assert "before this result could be confirmed" in " ".join(run.failure["caveats"])
    assert " 1 failed in " in run.output
    assert junit_outcomes(project.path / "out.xml") == [("test_rows[big]", ["failure"])]
    project.assert_nothing_left(process)
    assert project.replay(run.failure).code == 1


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_signal_prints_the_best_result_so_far(project, isolation, name):
    process = start_and_get_stuck(project)
    os.killpg(process.pid, getattr(signal, name))
    assert_ended_with_best_so_far(project, process)


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("kill", ["kill", "killpg"])
def test_signal_reaches_xdist_workers(project, kill):
    project.load("xdist")
    process = start_and_get_stuck(project, "-n1")
    getattr(os, kill)(process.pid, signal.SIGTERM)
    assert_ended_with_best_so_far(project, process)


@posix_only
@pytest.mark.parametrize("mode", ["fork", "spawn"])
def test_nothing_outlives_a_killed_pytest(project, mode):
    process = start_and_get_stuck(project, f"--minimize-isolation={mode}")
    process.kill()
    assert project.finish(process).code == -signal.SIGKILL
    project.assert_nothing_left(process)


@pytest.mark.slow
@posix_only
def test_terminal_gets_a_live_progress_line(project):
    project.write(
        ONE_CULPRIT.replace("    spy.note", "    __import__('time').sleep(0.03); spy.note")
    )
    shown = project.minimize_in_a_terminal()
    assert b"\r\x1b[Kminimizing test_it.py::test_rows[big]: down to " in shown
    assert b" s left" in shown


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "crashes"),
    [*((mode, "len(rows) < 3") for mode in ("fork", "spawn", "none")), ("fork", "7 in rows")],
)
def test_crash_leaves_no_temporary_folder_of_another_plugin(project, mode, crashes):
    project.environment["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
    project.write(
        f"""
        import os

        @pytest.mark.parametrize("rows", [list(range(9))])
        def test_it(rows):
            {crashes} and os._exit(3)  # minimize: keep
            assert 7 not in rows
        """,
        conftest="import tempfile\nFOLDER = tempfile.TemporaryDirectory(prefix='other-')",
    )
    assert project.minimize(f"--minimize-isolation={mode}").code in (1, 3)
    assert not list(project.temp.glob("other-*"))


@pytest.mark.slow
def test_file_that_a_rerun_leaves_open_fails_no_later_one(project, isolation):
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [[1, 2, 7, 4]], ids=[""])
        def test_it(rows):
            app.load(rows)
        """,
        app="""
        import gc, os

        def load(rows):
            gc.collect()  # as may happen at any moment
            file = open(os.devnull)
            if 7 in rows:
                raise LookupError
            rows[0]
            file.close()
        """,
    )
    run = project.minimize("-Werror", "--minimize-only=inputs")
    assert (run.shown(), run.failure["notes"]) == ("rows = [7]", [])
