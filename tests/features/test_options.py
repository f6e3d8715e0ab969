"""Flags, ini keys and the marker."""

import json

import pytest

from harness import ONE_CULPRIT, any_values

MARKED = """
    pytestmark = pytest.mark.minimize(auto=False, keep=["headers"])
    inputs = pytest.mark.parametrize("headers, rows", [([1, 2], list(range(20)))], ids=[""])

    @inputs
    def test_plain(headers, rows):
        assert 7 not in rows

    @inputs
    @pytest.mark.minimize
    class TestMarked:
        def test_on(self, headers, rows):
            assert 7 not in rows

        @pytest.mark.minimize(False)
        def test_off(self, headers, rows):
            spy.note()
            assert 7 not in rows

    @pytest.mark.minimize(False)
    @pytest.mark.parametrize("rows", [pytest.param([6, 7], marks=pytest.mark.minimize, id="")])
    def test_param(rows):
        assert 7 not in rows
    """


@pytest.mark.slow
def test_marker_needs_no_flag_and_the_closest_one_wins(project):
    project.write(MARKED)
    run = project.minimize("--strict-markers", flag=False)
    assert run.statuses == {
        "TestMarked::test_on[]": "minimal",
        "TestMarked::test_off[]": "skipped",
        "test_param[]": "minimal",
    }
    assert run.shown("TestMarked::test_on") == "rows = [7]"
    assert "# headers: left whole (kept as asked)" in run.told
    assert len(project.calls) == 1


def test_settings_only_marker_waits_for_the_flag(project):
    project.write(MARKED)
    assert project.minimize("-k", "plain").shown() == "rows = [7]"


def test_no_minimize_beats_flag_and_marker(project):
    project.write(MARKED)
    run = project.minimize("--no-minimize")
    assert (run.code, run.failures) == (1, [])
    assert "minimal reproductions" not in run.output


@any_values
def test_match_tells_apart_messages_that_differ_in_a_value(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(40))])
        @pytest.mark.parametrize(
            "_", [pytest.param(None, marks=pytest.mark.minimize(match=m)) for m in ("503", "404")]
        )
        def test_status(rows, _):
            if rows:
                raise OSError(f"status {503 if 17 in rows else 400}")
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [17]"
    assert "does not match '404'" in run.failures[1]["reason"]


@pytest.mark.parametrize(
    ("marker", "flags", "budget"),
    [("", [], "0.001"), ("", ["--minimize-budget=0.002"], "0.002"), ("budget=0.003", [], "0.003")],
)
def test_marker_beats_flag_and_flag_beats_ini(project, marker, flags, budget):
    project.write(ONE_CULPRIT + f"\npytestmark = pytest.mark.minimize({marker})")
    (project.path / "pytest.ini").write_text("[pytest]\nminimize_budget = 0.001")
    flags = flags or ["--minimize-budget=50"] * bool(marker)
    assert f"the budget of {budget} s ran out" in project.minimize(*flags).failure["reason"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--minimize-budget=soon", "--minimize-budget: expected a positive number"),
        ("--minimize-budget=nan", "--minimize-budget: expected a positive number"),
        ("--minimize-repeats=0", "--minimize-repeats: expected a whole number"),
        ("--minimize-jobs=1000", "--minimize-jobs: expected auto or a whole number"),
        ("--minimize-against=--force", "--minimize-against: expected a git revision"),
        ("--minimize-dir=", "--minimize-dir: expected a path"),
        ("--minimize-isolation=thread", "--minimize-isolation: expected one of"),
        ("--minimize-valid=len(", "--minimize-valid: 'len(' is not a Python expression"),
        ("--minimize-report=out.txt", "--minimize-report: out.txt does not end in"),
        ("--minimize-report=spy.py/out.json", "out.json cannot be written"),
        ("--minimize-dir=spy.py", "spy.py is not a folder"),
        ("--minimize-disposable=localhost", "expected HOST:PORT or the absolute path of a socket"),
        ("-ominimize_disposable=db:70000", "minimize_disposable in the configuration: expected"),
        ("-ominimize_junit_properties=perhaps", "minimize_junit_properties: "),
        ("-ominimize_repeats=few", "minimize_repeats in the configuration: "),
    ],
)
def test_bad_option_is_a_one_line_usage_error(project, argument, message):
    run = project.pytest("--minimize", argument)
    assert run.code == 4
    (line,) = run.output.strip().splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'yes'", "the one positional argument is True or False"),
        ("kep=['rows']", "unknown argument 'kep'"),
        ("keep=['row']", "keep: the test has no input named 'row'"),
        ("match='('", "match: '(' is not a regular expression"),
        ("match=KeyError", "match: expected a regular expression"),
        ("keep=[1]", "keep: expected a list of names"),
        ("auto='no'", "auto: expected True or False"),
        ("valid='rows'", "valid: expected a function"),
        ("budget=-1", "budget: expected a positive number"),
        ("valid=lambda row: True", "valid: the test has no input named 'row'"),
    ],
)
def test_bad_marker_is_a_usage_error_before_any_test_runs(project, arguments, message):
    project.write(ONE_CULPRIT.replace("def test", f"@pytest.mark.minimize({arguments})\ndef test"))
    run = project.pytest()
    assert (run.code, project.calls) == (4, [])
    assert f"ERROR: test_it.py::test_rows: @pytest.mark.minimize: {message}" in run.output


def test_when_off_nothing_is_forked_or_imported(project):
    project.write(
        """
        import sys

        def test_fails():
            raise LookupError

        @pytest.mark.minimize(auto=False)
        def test_modules():
            ours = (name for name in sys.modules if name.startswith("pytest_minimize."))
            spy.note(sorted(name.partition(".")[2] for name in ours))
        """,
        conftest="import os, spy\nos.fork = lambda: spy.note('fork')",
    )
    project.pytest()
    assert project.calls == ["['hookspecs', 'internals', 'marker', 'options', 'plugin']"]


def test_report_has_the_documented_fields(project):
    project.write(ONE_CULPRIT)
    failure = project.minimize("--minimize-only=inputs").failure
    assert (project.path / failure["file"]).is_file()
    released = {
        "nodeid": "test_it.py::test_rows[big]",
        "status": "minimal",
        "reason": None,
        "caveats": [],
        "same_as": None,
        "after": [],
        "passes_on": None,
        "warnings": [],
        "size": {"before": 892, "after": 6},
    }
    assert {field: failure[field] for field in released} == released


def test_reports_are_written_also_with_no_failures(project):
    project.write("def test_passes(): pass")
    project.pytest("--minimize-report=a.json", "--minimize-report=new/b.json")
    for name in ("a.json", "new/b.json"):
        assert json.loads((project.path / name).read_text()) == {"format": 1, "failures": []}
