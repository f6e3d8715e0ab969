"""--minimize-against: a reproduction fails here and passes there."""

import os
import re
import sysconfig
import venv
from pathlib import Path

import pytest

from harness import git, needs_git, posix_only

APP = """
def export(rows):
    return [f"{n}:{'new' if n == 0 and INTENDED else 'row'}" for n in rows if not (BUG and n == 7)]

def validate(rows):
    if 7 in rows and not BUG:
        raise ValueError
"""
TESTS = """
    import app
    ROWS = list(range(1, 30))
    rows = pytest.mark.parametrize("rows", [ROWS], ids=[""])

    @rows
    def test_omission(rows):
        assert app.export(rows) == [f"{n}:row" for n in ROWS]

    @rows
    def test_raises(rows):
        with pytest.raises(ValueError):
            app.validate(rows)
    """


def write_app(path, *, bug):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"BUG = INTENDED = {bug}\n{APP}")


def break_after_a_commit(project, app):
    write_app(project.path / app, bug=False)
    (project.path / ".gitignore").write_text(".*\n__pycache__\n")
    git(project.path, "init", "-q")
    git(project.path, "add", app)
    git(project.path, "commit", "-qm", "Passing")
    write_app(project.path / app, bug=True)
    project.write(TESTS)


def assert_both_reduced(run, reference):
    assert [(f["status"], f["caveats"], f["passes_on"]) for f in run.failures] == [
        ("minimal", [], reference)
    ] * 2, run.output
    assert run.shown("test_omission") == run.shown("test_raises") == "rows = [7]"
    assert run.steps("test_omission")[0].startswith('assert app.export(rows) == ["7:row"]')
    assert f"(passes on {reference}" in run.output
    assert all(failure["file"] for failure in run.failures)


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("app", ["app.py", "src/app/__init__.py"])
def test_revision_runs_todays_test_and_leaves_the_checkout_alone(project, app):
    break_after_a_commit(project, app)
    project.environment["PYTHONPATH"] = str(project.path / "src")
    before = git(project.path, "status", "--porcelain"), (project.path / ".git/index").read_bytes()
    run = project.minimize("--minimize-against=HEAD", "--minimize-duplicates")
    assert_both_reduced(run, "HEAD")
    assert (project.path / ".git/index").read_bytes() == before[1]
    assert git(project.path, "status", "--porcelain") == before[0]
    write_app(project.path / app, bug=False)
    assert [project.replay(failure).code for failure in run.failures] == [0, 0]


@pytest.mark.slow
@needs_git
def test_reference_that_imports_todays_code_is_not_used(project):
    break_after_a_commit(project, "lib/app.py")
    project.write(conftest=f"import sys; sys.path.insert(0, {str(project.path / 'lib')!r})")
    warnings = project.minimize("--minimize-against=HEAD", "-kraises").failure["warnings"]
    assert warnings == [
        "--minimize-against=HEAD was not used: it still imports lib/app.py from today"
    ]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX layout")
def test_other_python_needs_only_pytest(project, tmp_path_factory):
    home = tmp_path_factory.mktemp("python")
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    python = str(home / "bin/python")
    project.write(TESTS)
    # As if a dependency had been upgraded: each Python finds another version of it.
    (project.path / "app.py").write_text(
        f"import sys\nBUG = INTENDED = sys.prefix != {str(home)!r}\n{APP}"
    )
    project.environment["PYTHONPATH"] = ""
    warning = project.minimize(f"--minimize-against={python}", "-kraises").failure["warnings"][0]
    assert warning.endswith("it needs pytest 8.4 or later to be installed")

    wanted = re.compile(r"(_?pytest|pluggy|iniconfig|packaging|pygments|py\.py)(-\d.*)?")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if wanted.fullmatch(path.name):
            (packages / path.name).symlink_to(path)
    assert_both_reduced(project.minimize(f"--minimize-against={python}"), python)

    (project.path / "src").mkdir()  # and only this Python has the project installed
    (project.path / "app.py").rename(project.path / "src/app.py")
    project.write(conftest=f"import sys\nif sys.prefix != {str(home)!r}: sys.path.append('src')")
    assert_both_reduced(project.minimize(f"--minimize-against={python}"), python)


@pytest.mark.slow
@needs_git
def test_unusable_reference_is_named_and_the_search_goes_on(project):
    def cause(reference):
        run = project.minimize(f"--minimize-against={reference}", "-kraises")
        assert (run.code, run.failure["status"]) == (1, "declined")
        assert run.failure["warnings"][0] in run.output
        return run.failure["warnings"][0].partition(" was not used: ")[2]

    write_app(project.path / "app.py", bug=True)
    project.write(TESTS)
    project.environment["GIT_CEILING_DIRECTORIES"] = str(project.path.parent)
    assert "not a git repository" in cause("main")
    break_after_a_commit(project, "app.py")
    git(project.path, "commit", "-qam", "Broken")
    assert cause("HEAD").startswith("there, the unchanged test fails (Failed at test_it.py:")
    assert cause("nowhere") == "it is neither a revision here nor an executable file"
    (project.path / ".git/shallow").write_bytes(git(project.path, "rev-parse", "HEAD"))
    assert cause("HEAD~1") == "this clone is shallow and lacks it; fetch it first"
    (project.path / "script").write_text("#!/bin/sh\n")
    (project.path / "script").chmod(0o755)
    assert cause("./script") == "it is not a Python interpreter that runs"
    project.environment["PATH"] = str(project.temp)
    assert cause("HEAD") == "git is not installed"


@pytest.mark.slow
@needs_git
def test_state_that_leaks_only_on_the_reference_does_not_excuse_missing_set_up(project):
    app = """
        tables = set()
        def insert(row):
            if {bug} and row == 7: raise LookupError
            assert "rows" in tables
        """
    project.write(app=app.format(bug=False))
    git(project.path, "init", "-q")
    git(project.path, "add", "app.py")
    git(project.path, "commit", "-qm", "Passing")
    project.write(
        """
        import app

        def test_it():
            app.tables.update(["rows"])
            spare = 1
            app.insert(7)
        """,
        app=app.format(bug=True),
    )
    run = project.minimize("--minimize-against=HEAD")
    assert run.steps() == ['app.tables.update(["rows"])', "app.insert(7)"]
    assert (run.failure["passes_on"], run.failure["caveats"]) == ("HEAD", [])


@pytest.mark.slow
@needs_git
def test_reference_on_which_the_test_passes_once_in_a_process_is_used(project):
    break_after_a_commit(project, "app.py")
    project.write(
        """
        import app
        done = set()

        @pytest.mark.parametrize("rows", [list(range(30))], ids=[""])
        def test_it(rows):
            assert len(app.export(rows)) == len(rows)
            assert not done
            done.add(1)
        """
    )
    run = project.minimize("--minimize-against=HEAD")
    assert (run.shown(), run.failure["passes_on"]) == ("rows = [7]", "HEAD")


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("was_tidy", [True, False])
def test_order_is_held_against_the_reference(project, was_tidy):
    app = "SEEN = []\ndef visit():\n    SEEN.append(1)\n"
    project.write(app=app + "    SEEN.clear()" * was_tidy)
    git(project.path, "init", "-q")
    git(project.path, "add", "app.py")
    git(project.path, "commit", "-qm", "Earlier")
    project.write(
        """
        import app
        def test_unrelated(): pass
        def test_visit(): app.visit()
        def test_victim(): assert not app.SEEN
        """,
        app=app,
    )
    failure = project.minimize("--minimize-against=HEAD").failure
    assert failure["after"] == ["test_it.py::test_visit"]
    assert failure["passes_on"] == ("HEAD" if was_tidy else None)
    assert ("there, the unchanged test fails" in str(failure["warnings"])) != was_tidy


@pytest.mark.slow
@needs_git
def test_intended_change_in_a_record_is_not_taken_for_the_bug(project):
    app = """
        def summarize(rows):
            shown = [f"row {n}" for n in rows if not (CHANGED and n == 7)]
            has_hint = CHANGED and len(rows) < 10 and 7 not in rows
            return {"rows": shown} | ({"hint": "few"} if has_hint else {})
        """
    project.write(app=app.replace("CHANGED", "False"))
    git(project.path, "init", "-q")
    git(project.path, "add", "app.py")
    git(project.path, "commit", "-qm", "Passing")
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(1, 30))], ids=[""])
        def test_summary(rows):
            assert app.summarize(rows) == {"rows": [f"row {n}" for n in range(1, 30)]}
        """,
        app=app.replace("CHANGED", "True"),
    )
    run = project.minimize("--minimize-against=HEAD")
    assert (run.shown(), run.failure["passes_on"]) == ("rows = [7]", "HEAD")


def commit_everything(project, ignored=""):
    (project.path / ".gitignore").write_text(f".*\n__pycache__\n{ignored}")
    git(project.path, "init", "-q")
    git(project.path, "add", "--all")
    git(project.path, "commit", "-qm", "Passing")


@pytest.mark.slow
@needs_git
@pytest.mark.parametrize("home", ["checks", "base"])
def test_todays_test_runs_there_whatever_its_file_is_called(project, home):
    (project.path / "pytest.ini").write_text("[pytest]\npython_files = checks.py\n")
    write_app(project.path / "app.py", bug=True)
    test = """
        import app, pytest

        @pytest.mark.parametrize("rows", [[7]])
        def test_it(rows):
            assert len(app.export(rows)) {} 1
    """
    project.write(**{"checks": "from base import test_it", home: test.format("<=")})
    commit_everything(project)
    project.write(**{home: test.format("==")})
    failure = project.minimize("--minimize-against=HEAD").failure
    assert failure["passes_on"] is None
    assert "there, the unchanged test fails" in failure["warnings"][0]


@pytest.mark.slow
@needs_git
def test_todays_doctest_runs_there_on_the_old_code(project):
    source = (
        "def double(n):\n    '''\n    >>> n = 1\n    >>> double(2)\n    {}\n    '''\n    return {}"
    )
    project.write(app=source.format(4, "2 * n"))
    commit_everything(project)
    project.write(app=source.format(5, "2 * n"))
    assert not project.minimize("--doctest-modules", "--minimize-against=HEAD").failure["passes_on"]
    project.write(app=source.format(4, "3 * n"))
    assert project.minimize("--doctest-modules", "--minimize-against=HEAD").failure["passes_on"]


@pytest.mark.slow
@needs_git
def test_ignored_folders_are_there_too(project):
    project.write(**{"made/__init__": "", "made/names": "SEVEN = 7"})
    (project.path / "assets").mkdir()
    (project.path / "assets/logo").touch()
    write_app(project.path / "app.py", bug=False)
    commit_everything(project, "made/\nassets/")
    write_app(project.path / "app.py", bug=True)
    project.write(TESTS, conftest="import made.names, os; os.stat('assets/logo')")
    assert project.minimize("--minimize-against=HEAD", "-kraises").failure["passes_on"] == "HEAD"


@pytest.mark.slow
@needs_git
@posix_only
@pytest.mark.parametrize("through", ["argument", "variable", "tracked-link"])
def test_paths_may_lead_through_links(project, tmp_path_factory, through):
    (link := tmp_path_factory.mktemp("links") / "project").symlink_to(project.path)
    write_app(project.path / "src/app.py", bug=False)
    (project.path / "lib").symlink_to(project.path / "src")
    commit_everything(project)
    write_app(project.path / "src/app.py", bug=True)
    project.write(TESTS)
    homes = {"argument": project.path / "src", "variable": link / "src"}
    project.environment["PYTHONPATH"] = str(homes.get(through, project.path / "lib"))
    where = [str(link / "test_it.py")] if through == "argument" else []
    failure = project.minimize("--minimize-against=HEAD", "-kraises", *where).failure
    assert (failure["passes_on"], failure["warnings"]) == ("HEAD", [])
