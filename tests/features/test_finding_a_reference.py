"""With no flag, the plugin looks for a commit on which the test passes."""

import ctypes
import sys

import pytest

from harness import free_port, git, needs_git, posix_only

pytestmark = needs_git

GOOD = "def total(rows):\n    return sum(n for n in rows)\n"
BAD = "def total(rows):\n    return sum(n for n in rows if n != 7)\n"
TEST = """
    import app

    @pytest.mark.parametrize("rows", [list(range(20))], ids=[""])
    def test_total(rows):
        spy.note(app.__file__)
        assert app.total(rows) == 190
    """


@pytest.fixture
def good(project):
    """The id of a commit on which the test passes."""
    project.write(TEST)
    return project.commit("Passing", {"app.py": GOOD})


def busy_commits(project, count, text=BAD):
    for number in range(count):
        project.commit(f"Edit {number}", {"app.py": f"{text}EDIT = {number}\n"})


def state(project):
    asked = ("for-each-ref", "status --porcelain", "stash list", "count-objects")
    index = (project.path / ".git/index").read_bytes()
    return index, [project.git("--no-optional-locks", *words.split()) for words in asked]


def runs_in_copies(project):
    return sum(str(project.path) not in call for call in project.calls)


@pytest.mark.slow
def test_uncommitted_work_is_held_against_head(project, good, isolation):
    project.save({"app.py": BAD})
    (project.path / "spy.py").touch()  # which a git diff would note in the index
    before = state(project)
    run = project.minimize()
    assert (run.failure["passes_on"], run.shown()) == ("HEAD", "rows = [7]")
    assert "(passes on HEAD)" in run.output
    assert state(project) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "origin/main"),
        ({"GITHUB_BASE_REF": "release"}, "origin/release"),
        ({"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "release"}, "origin/release"),
    ],
)
def test_a_branch_is_held_against_its_target(project, good, variables, name):
    for branch in ("main", "release"):
        project.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    project.git("switch", "-q", "--detach")
    project.git("branch", "-qD", "main")
    busy_commits(project, 3)
    project.environment |= variables
    assert project.minimize("--minimize-against=").failure["passes_on"] == name
    if not variables:
        assert project.minimize("--minimize-against=main").failure["passes_on"] == name


@pytest.mark.slow
def test_only_an_ancestor_is_used(project, good):
    project.commit("Later", {"app.py": GOOD + "LATER = 1\n"})
    project.git("switch", "-q", "-c", "work", good)
    busy_commits(project, 1)
    assert project.minimize().failure["passes_on"] == good


@pytest.mark.slow
def test_steps_grow_and_skip_what_does_not_matter(project, good):
    busy_commits(project, 12, f"import spy; spy.note('imported')\n{BAD}")
    for number in range(10):
        project.commit("Notes", {"notes.md": str(number), "unused.py": f"A = {number}"})
    assert project.minimize("--minimize-only=inputs").failure["passes_on"] == good
    # Four commits are tried in vain. The rest: the real run, today's copy twice, and three checks.
    assert project.calls.count("'imported'") <= 10


@pytest.mark.slow
def test_it_may_pass_only_between_two_steps(project):
    project.write(TEST)
    busy_commits(project, 6, text="")  # total() does not exist yet
    good = project.commit("Add", {"app.py": GOOD})
    busy_commits(project, 5)
    assert project.minimize().failure["passes_on"] == good


@pytest.mark.slow
def test_new_test_of_an_old_bug_costs_little_and_warns_of_nothing(project):
    project.write(TEST)
    busy_commits(project, 8)
    project.commit("Notes", {"notes.md": ""})
    run = project.minimize("-v")
    assert (run.failure["status"], run.failure["warnings"]) == ("declined", [])
    assert "no reference: the test does not pass on " in run.output
    assert runs_in_copies(project) <= 6


@pytest.mark.slow
def test_off_runs_no_older_code_unless_a_revision_has_that_name(project, good):
    project.save({"app.py": BAD})
    assert project.minimize("--minimize-against=off").failure["status"] == "declined"
    assert runs_in_copies(project) == 0
    project.git("tag", "off")
    assert project.minimize("--minimize-against=off").failure["passes_on"] == "off"


@pytest.mark.slow
def test_without_a_history_only_verbose_says_why(project):
    def reason():
        assert "no reference" not in project.minimize().output
        run = project.minimize("-v")
        assert (run.failure["status"], run.failure["warnings"]) == ("declined", [])
        return run.output.partition("no reference: ")[2].partition("\n")[0]

    project.write(TEST, app=BAD)
    assert reason().startswith("git says: not a git repository")
    project.git("init", "-q")
    assert reason() == "this checkout has no commit"
    project.environment["PATH"] = ""
    assert reason() == "git is not installed"


@pytest.mark.slow
def test_shallow_clone_is_told_how_to_get_more(project, good):
    busy_commits(project, 2)
    git(project.path, "clone", "-q", "--depth=1", project.path.as_uri(), "clone")
    run = project.minimize(folder="clone")
    assert run.output.count("git fetch --unshallow") == 1
    assert (project.path / "clone/.git/shallow").exists()


@pytest.mark.slow
def test_refused_reference_is_not_advised_again(project, good):
    busy_commits(project, 1)
    failure = project.minimize("--minimize-against=HEAD").failure
    assert "there, the unchanged test fails (AssertionError" in failure["warnings"][0]
    assert "--minimize-against" not in failure["reason"]


@pytest.mark.slow
def test_a_test_that_passes_in_any_copy_has_no_reference(project):
    project.write(TEST)
    project.commit("Passing", {"app.py": GOOD})
    place = f"if __file__ == {str(project.path / 'app.py')!r}:\n"
    project.save({"app.py": f"{GOOD}{place}    total = len\n"})
    run = project.minimize("-v")
    assert (run.failure["passes_on"], "today's code passes too" in run.output) == (None, True)


@pytest.mark.slow
def test_a_new_data_file_can_be_the_cause(project):
    app = """
        import pathlib
        def total(rows):
            left_out = [int(p.read_text()) for p in pathlib.Path(__file__).parent.glob("*.rule")]
            return sum(n for n in rows if n not in left_out)
        """
    project.write(TEST)
    project.commit("Passing", {"app.py": app})
    project.save({"seven.rule": "7"})
    assert project.minimize("--minimize-keep=seven.rule").failure["passes_on"] == "HEAD"


@pytest.mark.slow
@posix_only
def test_older_code_starts_no_program_of_its_own(project, tmp_path_factory):
    mark = tmp_path_factory.mktemp("outside") / "mark"
    touching = f"    import subprocess; subprocess.run(['touch', {str(mark)!r}])\n    return"
    project.write(TEST)
    project.commit("Passing", {"app.py": GOOD.replace("    return", touching)})
    project.save({"app.py": BAD})
    assert (project.minimize().failure["passes_on"], mark.exists()) == (None, False)


@pytest.mark.slow
def test_failures_of_all_workers_get_their_reference(project, good):
    project.load("xdist")
    project.write(test_two=(project.path / "test_it.py").read_text().replace("190", "189 + 1"))
    project.save({"app.py": BAD})
    run = project.minimize("-n2", "--dist=loadfile", "--minimize-duplicates")
    assert [failure["passes_on"] for failure in run.failures] == ["HEAD", "HEAD"]


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("resource", ["port", "lock"])
def test_sides_take_turns_at_a_fixed_port_or_lock(project, good, resource, tmp_path_factory):
    port = free_port()
    lock = str(tmp_path_factory.mktemp("outside") / "lock")
    only_one = "fcntl.LOCK_EX | fcntl.LOCK_NB"
    holding = {
        "port": f"with socket.create_server(('127.0.0.1', {port})):",
        "lock": f"with open({lock!r}, 'a') as f:\n        fcntl.flock(f, {only_one})",
    }[resource]
    fixture = "@pytest.fixture(scope='session', autouse=True)\ndef held():"
    conftest = f"import fcntl, pytest, socket\n{fixture}\n    {holding}\n        yield\n"
    project.save({"app.py": BAD, "conftest.py": conftest})
    run = project.minimize("--minimize-keep=held")
    assert (run.failure["passes_on"], run.shown()) == ("HEAD", "rows = [7]")


@pytest.mark.slow
def test_input_whose_class_lacks_a_field_there(project):
    record = "import dataclasses\n@dataclasses.dataclass\nclass Row:\n    n: int\n"
    project.write(TEST.replace("list(range(20))", "list(map(app.Row, range(20)))"))
    project.commit("Passing", {"app.py": record + GOOD.replace("(n for", "(n.n for")})
    bad = BAD.replace("(n for", "(n.n for").replace("n !=", "n.n !=")
    project.save({"app.py": f"{record}    unit: str = 'kg'\n{bad}"})
    run = project.minimize()
    assert (run.failure["passes_on"], run.failure["left_whole"]) == ("HEAD", [])
    assert "rows = [Row(n=7)]" in run.shown()


@pytest.fixture
def uploads(project):
    """An ignored folder that is too large to be copied as a matter of course."""
    project.write(TEST)
    project.commit("Start", {"app.py": "import os, subprocess"})
    project.save({".gitignore": "__pycache__\n.report.json\nuploads/"})
    project.save({f"uploads/{n}.txt": "precious" for n in range(1001)})
    return lambda: len(list(project.path.glob("uploads/*.txt")))


def doing(source, work):
    return f"import os, subprocess\n{source}".replace("    return", f"    {work}\n    return")


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    "work",
    [
        "subprocess.run('rm -f uploads/*.{}', shell=True)",
        "subprocess.run('rm -f ' + os.environ['HOME_OF_IT'] + '/*.{}', shell=True)",
        "subprocess.run(['sh'], input=b'rm -f $HOME_OF_IT/*.{}')",
        "print('rm -f $HOME_OF_IT/*.{}', file=(f := open('x', 'w'))); f.close(); os.system('sh x')",
        "os.system('. ./outer.sh'); '{}'",
        "[os.remove('uploads/' + n) for n in os.listdir('uploads') if n.endswith('{}')]; "
        "os.system('true')",
    ],
    ids=["link", "path", "input", "written-script", "tracked-script", "python"],
)
def test_older_code_reaches_none_of_the_users_folders(project, uploads, work):
    def version(source, ending):
        scripts = {"outer.sh": ". ./inner.sh", "inner.sh": f"rm -f $HOME_OF_IT/*.{ending}"}
        return {"app.py": doing(source, work.format(ending)), **scripts}

    project.environment["HOME_OF_IT"] = str(project.path / "uploads")
    project.commit("Passing", version(GOOD, "txt"))
    project.save(version(BAD, "tmp"))
    assert project.minimize("--minimize-against=HEAD").failure["status"] != "error"
    assert uploads() == 1001


def has_landlock():
    """Asks Linux for the version of that interface."""
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) >= 3


@pytest.mark.slow
@pytest.mark.skipif(not has_landlock(), reason="only Linux can stop native code")
@pytest.mark.parametrize("call", ["unlink(path)", "truncate(path, 0)", "creat(path, 0o600)"])
def test_native_calls_of_older_code_change_no_real_file(project, call):
    project.write(TEST)
    (real := project.path / "precious").write_text("precious")
    if call.startswith("creat"):  # the project lies among the temporary files
        project.environment["TMPDIR"] = str(project.path.parent)
    work = f"import ctypes; path = {bytes(real)!r}; ctypes.CDLL(None).{call}"
    project.commit("Passing", {"app.py": doing(GOOD, work)})
    project.save({"app.py": doing(BAD, "pass")})
    assert project.minimize().failure["passes_on"] == "HEAD"
    assert real.read_text() == "precious"


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    "work", ["os.stat('uploads/0.txt')", "subprocess.check_output(['cat', 'uploads/0.txt'])"]
)
def test_older_code_can_read_a_large_ignored_folder(project, uploads, work):
    project.commit("Passing", {"app.py": doing(GOOD, work)})
    project.save({"app.py": doing(BAD, work)})
    assert project.minimize().failure["passes_on"] == "HEAD"


@pytest.mark.slow
def test_commits_that_differ_only_in_functions_that_did_not_run_are_not_tried(project):
    project.write(TEST)
    for number in range(12):
        project.commit("Work", {"app.py": f"{BAD}def other():\n    return {number}\n"})
    assert project.minimize().failure["passes_on"] is None
    assert runs_in_copies(project) == 2  # on today's code, and again to see what it runs


@pytest.mark.slow
def test_function_that_runs_only_on_import_counts_as_run(project):
    code = "def make():\n    return {}\nSKIP = make()\n" + BAD.replace("7", "SKIP")
    project.write(TEST)
    good = project.commit("Passing", {"app.py": code.format(None)})
    project.commit("Break", {"app.py": code.format(7)})
    assert project.minimize().failure["passes_on"] == good


@pytest.mark.slow
def test_summary_says_that_head_was_never_finished(project):
    project.write(TEST)
    project.commit("Slow", {"app.py": f"import time\ntime.sleep(60)\n{GOOD}"})
    project.save({"app.py": BAD})
    assert "no edit is named, since it had not ended on HEAD" in (
        project.minimize("--minimize-budget=9").output
    )


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("surroundings", ["program", "bytecode"])
def test_what_each_new_pytest_does_as_it_starts_costs_no_reference(project, surroundings):
    if surroundings == "program":
        project.write(conftest="import subprocess\nsubprocess.run(['true'])")
    else:
        cache = str(project.temp / "pytest-cache")
        project.environment |= {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    project.write("import app\ndef test_it():\n    assert app.total([1, 2, 7, 4]) == 14")
    project.commit("Total", {"app.py": "def total(rows):\n    return sum(rows)"})
    project.save({"app.py": "def total(rows):\n    return sum(rows) - (7 in rows)"})
    run = project.minimize()
    assert ("(passes on HEAD)" in run.summary, run.failure["caveats"]) == (True, [])
