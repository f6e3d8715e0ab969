"""Saved reproductions, and the command that runs them."""

import json
import subprocess

import pytest

from harness import ONE_CULPRIT, any_values


def saved_file(project):
    (file,) = project.path.glob(".minimize/*.json")
    return file


def test_replay_runs_one_test_and_works_with_pdb(project):
    project.write(ONE_CULPRIT + "\ndef test_other(): spy.note('other')")
    failure = project.minimize().failure
    before = len(project.calls)
    run = project.replay(failure, "--pdb", keys="p 'seen', rows\nc\n")
    assert "('seen', [77])" in run.output
    assert project.calls[before:] == ["1"]


@pytest.mark.slow
def test_replay_survives_edits_and_deselection(project):
    pytest.importorskip("xdist")
    project.load("xdist")
    project.write(ONE_CULPRIT)
    failure = project.minimize().failure
    project.write("# moved down\n\n" + ONE_CULPRIT.replace("200", "5"))
    (project.path / "pytest.ini").write_text("[pytest]\naddopts = -n2 -m slow --minimize")
    run = project.replay(failure)
    assert "LookupError: bad row" in run.output
    assert "workers" not in run.output
    assert "minimal reproductions" not in run.output


@pytest.mark.slow
def test_command_carries_only_the_arguments_that_it_needs(project):
    project.write(
        """
        import warnings

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_option(rows, request):
            assert not (7 in rows and request.config.getoption("backend") == "my sql")

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_warning(rows):
            if 7 in rows:
                warnings.warn("old row", UserWarning)
        """,
        conftest="def pytest_addoption(parser): parser.addoption('--backend')",
    )
    project.environment["PYTHONWARNINGS"] = ""
    noise = [
        "-vv",
        "--tb",
        "short",
        "-k",
        "test",
        "--junitxml=out.xml",
        "--maxfail=5",
        "test_it.py",
    ]
    run = project.minimize("--backend", "my sql", "-W", "error", "-Wignore:slow", *noise)
    commands = [failure["command"].partition(" --minimize-replay")[0] for failure in run.failures]
    assert commands == [
        "python -m pytest --backend 'my sql' -Wignore:slow",
        "python -m pytest --backend 'my sql' -W error -Wignore:slow",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "arguments"), [("inner/tests", []), (".", ["inner/tests"])])
def test_command_runs_from_where_pytest_was_started(project, folder, arguments):
    project.write(
        **{"inner/tests/test_deep": "import pytest" + ONE_CULPRIT.replace("spy.note", "")}
    )
    (project.path / "inner/pytest.ini").write_text("[pytest]\n")
    failure = project.minimize(*arguments, folder=folder).failure
    run = project.replay(failure, folder=folder)
    assert "LookupError: bad row" in run.output
    assert f"rootdir: {project.path / 'inner'}\n" in run.output


def test_folder_ignores_itself_and_is_never_collected(project):
    project.write(ONE_CULPRIT)
    project.minimize("--minimize-dir=saved here")
    (project.path / "saved here/test_stray.py").write_text("def test_stray(): pass")
    assert "stray" not in project.pytest("--collect-only").output
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    status = subprocess.run(["git", "status", "-s"], cwd=project.path, capture_output=True)
    assert b"test_it.py" in status.stdout
    assert b"saved" not in status.stdout


def test_folder_with_the_users_own_files_is_not_hidden(project):
    project.write(ONE_CULPRIT)
    assert project.minimize("--minimize-dir=.").failure["status"] == "minimal"
    assert not (project.path / ".gitignore").exists()


@pytest.mark.slow
def test_unusable_replay_file_gets_a_one_line_error(project):
    project.write(ONE_CULPRIT)
    failure = project.minimize().failure
    file = saved_file(project)
    text = file.read_text()
    damages = {
        "damaged: it is not valid JSON": text[:40],
        "damaged, or not a replay file": "[]",
        "damaged: 'inputs' is missing": text.replace('"inputs"', '"other"'),
        "damaged: unknown type 'lost'": text.replace('"list"', '"lost"'),
        "its format 6 is newer than 5": text.replace('"format": 5', '"format": 6'),
        "the test's file gone.py is gone": text.replace("test_it.py", "gone.py"),
        "the test test_it.py::test_rows[old] is gone": text.replace("[big]", "[old]"),
        "the test no longer has the parameter lines": text.replace('"rows"', '"lines"'),
        "damaged: test_it.py::test_rows has no statement 9": text.replace('ment": 1', 'ment": 9'),
        "no such file": None,
    }
    for message, content in damages.items():
        file.unlink() if content is None else file.write_text(content)
        run = project.replay(failure, "-qq")
        (line,) = run.output.strip().splitlines()
        assert run.code == 4
        assert f"{file.name}: {message}" in line


def test_replay_does_not_pass_because_its_statements_are_gone(project):
    project.write(ONE_CULPRIT)
    failure = project.minimize().failure
    project.write(ONE_CULPRIT.partition("    if 77")[0])
    run = project.replay(failure)
    assert run.code == 4
    assert "a statement that it runs is gone from test_it.py::test_rows" in run.output


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_replay_file_may_be_saved_again_by_an_editor(project, encoding):
    project.write(ONE_CULPRIT)
    failure = project.minimize().failure
    file = saved_file(project)
    file.write_text(json.dumps(json.loads(file.read_text()), indent=4), encoding, newline="\r\n")
    assert "LookupError: bad row" in project.replay(failure).output


@any_values
def test_hostile_text_stays_text(project):
    project.write(
        r"""
        @pytest.mark.parametrize("text", ["pad \x1b[2J\ud800\n pad"], ids=["a b';$(x)"])
        def test_text(text):
            if "\x1b[2J\ud800\n" in text:
                raise LookupError(text)
        """
    )
    run = project.minimize("--tb=no", "-rN")
    assert run.shown() == r"text = '\x1b[2J\ud800\n'"
    assert "\x1b" not in run.output
    assert project.replay(run.failure).code == 1


def test_file_in_format_1_still_replays(project):
    project.write(ONE_CULPRIT)
    rows = {"source": "parameter", "value": {"type": "list", "items": [77]}}
    test = {"path": "test_it.py", "names": ["test_rows[big]"], "position": None, "example": None}
    saved = {"format": 1, "test": test, "inputs": {"rows": rows}, "shared": {}, "functions": {}}
    saved |= {"dropped_fixtures": [], "parts": [], "may_destroy": []}
    (project.path / "old.json").write_text(json.dumps(saved))
    assert project.pytest("--minimize-replay=old.json").code == 1
    assert project.calls == ["1"]
