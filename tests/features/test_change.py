"""With a reference, the plugin names the edits whose undoing makes the test pass."""

import itertools
import re
import subprocess
import sysconfig
import textwrap
import venv
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from harness import MARKUP, git, needs_git, posix_only

pytestmark = needs_git

CART = """\
RATE = 9

def label(name):
    return name.title()

def line_cents(cents, count):
    total = cents * count
    if count >= 10:
        total = total * RATE // 10
    return total
"""
REFACTORED = CART.replace("name", "title").replace("RATE", "BULK_RATE")
BROKEN = REFACTORED.replace(">= 10", "> 10")
EUROS = "def euros(*line): return line_cents(*line) / 100\n"
TEST = """
    import cart

    def test_bulk():
        assert cart.label("pen") == "Pen"
        assert cart.line_cents(10, 10) == 90
    """
CALLS = "[getattr(cart, f'used{n}')(1) for n in range(30)]"
CULPRIT = [("cart.py", ["    if count >= 10:"], ["    if count > 10:"])]


@pytest.fixture
def cart(project):
    project.write(TEST)
    project.commit("Passing", {"cart.py": CART})
    project.arguments.append("--minimize-only=change")


def hunks(failure):
    return [(each["file"], each["removed"], each["added"]) for each in failure["change"]["hunks"]]


def assert_the_patch_mends(project, failure, folder="."):
    subprocess.run(failure["change"]["command"], shell=True, check=True, cwd=project.path / folder)
    project.save({})
    assert project.pytest(folder=folder).code == 0


@pytest.mark.slow
def test_command_that_undoes_it_works_from_a_folder_of_a_larger_checkout(project):
    files = {
        "my shop/pytest.ini": "[pytest]\npythonpath = src",
        "my shop/src/cart.py": CART,
        "my shop/tests/test_cart.py": TEST,
    }
    project.commit("Passing", files)
    project.save({"my shop/src/cart.py": BROKEN})
    run = project.minimize("--minimize-only=change", folder="my shop/tests")
    assert f"to undo: {run.failure['change']['command']}\n" in run.output
    assert_the_patch_mends(project, run.failure, "my shop/tests")


def test_one_line_among_uncommitted_edits(project, isolation):
    project.write(TEST)
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": BROKEN})
    run = project.minimize()
    assert hunks(run.failure) == CULPRIT
    assert "edits since HEAD):\n    cart.py:8, in line_cents\n    -    if count >=" in run.output
    assert run.failure["change"]["mends_reproduction"]
    assert (project.path / "cart.py").read_text() == BROKEN
    assert_the_patch_mends(project, run.failure)


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
def test_commit_that_made_the_line_is_named(project):
    project.commit("Rename", {"cart.py": REFACTORED})
    culprit = project.commit("Rework discounts", {"cart.py": BROKEN})
    project.commit("Add a fee", {"cart.py": f"{BROKEN}FEE = 1\n"})
    failure = project.minimize("--minimize-against=HEAD~3").failure
    assert failure["change"]["commits"] == [{"id": culprit, "subject": "Rework discounts"}]
    assert failure["reruns"] <= 40


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
def test_edits_that_are_needed_together(project):
    project.save({"cart.py": BROKEN.replace(".title()", ".upper()")})
    failure = project.minimize().failure
    added = {line.strip() for _, _, lines in hunks(failure) for line in lines}
    assert added == {"def label(title):", "return title.upper()", "if count > 10:"}
    assert_the_patch_mends(project, failure)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (b"a=1\nrate=9\nz=1\n", b"a=2\nrate=8\nz=2\n", (["rate=9"], ["rate=8"])),
        (
            "\ufeffé=1\r\nrate=9\r\n".encode(),
            "\ufeffé=2\r\nrate=8\r\n".encode(),
            (["rate=9"], ["rate=8"]),
        ),
        (
            "é=1\nrate=9".encode("latin-1"),
            "é=2\nrate=8".encode("latin-1"),
            (["rate=9"], ["rate=8"]),
        ),
        (b"\0rate=9", b"\0rate=8", ([], [])),
        (None, b"rate=8\n", ([], ["rate=8"])),
    ],
    ids=["plain", "bom-crlf", "latin-1", "binary", "untracked"],
)
def test_files_that_are_not_python(project, old, new, lines):
    project.write(
        """
        from pathlib import Path

        def test_rate():
            file = Path("shop.cfg")
            assert not file.exists() or b"rate=9" in file.read_bytes()
        """
    )
    project.commit("Passing", {"shop.cfg": old} if old else {})
    project.save({"shop.cfg": new})
    failure = project.minimize("--minimize-only=change").failure
    assert hunks(failure) == [("shop.cfg", *lines)]
    assert_the_patch_mends(project, failure)


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
@pytest.mark.parametrize("layout", ["{imports}{rest}", "{rest}{imports}"])
def test_function_that_has_moved_is_followed(project, layout):
    head, _, rest = CART.partition("def line_cents")
    moved = f"RATE = 9\n\ndef line_cents{rest}".replace(">= 10", "> 10")
    left = layout.format(imports="from prices import line_cents\n", rest=head)
    project.save({"cart.py": left, "prices.py": moved})
    failure = project.minimize().failure
    assert hunks(failure) == [("prices.py", *CULPRIT[0][1:])]
    assert_the_patch_mends(project, failure)


@pytest.mark.slow
def test_new_and_removed_methods_are_found(project):
    base = "class Base:\n    def cents(self): return {}\n\nclass Cart(Base):\n    size = 1\n"
    project.write("import cart\ndef test_cents(): assert cart.Cart().cents() == 1")
    override = "    def cents(self): return {}\n"
    project.commit("Passing", {"cart.py": base.format(1)})
    project.save({"cart.py": base.format(1) + override.format(2)})
    assert hunks(project.minimize().failure) == [("cart.py", [], [override.format(2)[:-1]])]
    project.commit("Passing again", {"cart.py": base.format(2) + override.format(1)})
    project.save({"cart.py": base.format(2)})
    assert hunks(project.minimize().failure) == [("cart.py", [override.format(1)[:-1]], [])]


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
def test_changed_test_is_not_blamed(project):
    project.save({"cart.py": BROKEN})
    project.write(TEST.replace("(10, 10) == 90", "(20, 10) == 180"))
    assert hunks(project.minimize().failure) == CULPRIT


@pytest.mark.slow
@pytest.mark.parametrize(
    "misdeed", ["while True: pass", "os._exit(0)", "os.remove(os.environ['PRECIOUS'])"]
)
def test_mix_that_misbehaves_is_inconclusive(project, tmp_path_factory, misdeed):
    (precious := tmp_path_factory.mktemp("outside") / "precious").write_text("kept")
    project.environment["PRECIOUS"] = str(precious)
    code = "import os\nA = {0}\nB = {0}\nif A != B:\n    {1}\ndef works(): return A == 1\n"
    project.write("import app\ndef test_works(): assert app.works()")
    project.commit("Passing", {"app.py": code.format(1, misdeed)})
    project.save({"app.py": code.format(2, misdeed)})
    failure = project.minimize("--minimize-only=change").failure
    assert hunks(failure) == [("app.py", ["A = 1", "B = 1"], ["A = 2", "B = 2"])]
    assert precious.read_text() == "kept"


@pytest.mark.slow
def test_mix_that_passes_only_now_and_then_is_not_taken(project):
    code = """
        import spy
        A = {0}
        B = {0}
        def works():
            if A == B:
                return A == 1
            spy.note()
            return spy.count() % 3 == 1
        """
    project.write("import app\ndef test_works(): assert app.works()")
    project.commit("Passing", {"app.py": code.format(1)})
    project.save({"app.py": code.format(2)})
    failure = project.minimize("--minimize-only=change").failure
    assert project.calls
    assert hunks(failure) == [("app.py", ["A = 1", "B = 1"], ["A = 2", "B = 2"])]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_failures_are_grouped_by_their_change(project, workers):
    project.load("xdist")
    tests = [
        f"def test_bulk_{n}(): assert cart.line_cents({n}0, 10) == {n * 90}" for n in (1, 2, 3)
    ]
    tests += [
        "def test_label(): assert cart.label('pen') == 'Pen'",
        "@pytest.mark.parametrize('n', range(1, 5))",
        "def test_each(n): cart.check(n)",
    ]
    check = "def check(n):\n    if line_cents(n * 10, 10) != n * 90: raise ValueError\n"
    project.write("import cart\n" + "\n".join(tests))
    project.commit("Passing", {"cart.py": CART + check})
    broken = CART.replace(">= 10", "> 10").replace(".title()", ".upper()")
    project.save({"cart.py": broken + check})
    run = project.minimize(f"-n{workers}")
    assert "8 failures, 2 causes" in run.output
    assert "7 tests: " in run.output, run.output
    assert run.output.count("+    if count > 10:") == 1
    assert sum(bool(failure["reruns"]) for failure in run.failures) == 2
    assert all(failure["change"] for failure in run.failures)


TWO_BUGS = CART.replace(">= 10", "> 10").replace(".title()", ".upper()")


@pytest.mark.slow
@pytest.mark.parametrize("both_comes", ["first", "last"])
def test_change_that_contains_another_is_no_further_cause(project, both_comes):
    tests = [
        "def test_both(): assert (cart.label('pen'), cart.line_cents(10, 10)) == ('Pen', 90)",
        "def test_label(): assert cart.label('pen') == 'Pen'",
        "def test_bulk(): assert cart.line_cents(10, 10) == 90",
    ]
    project.write("\n".join(["import cart", *tests[:: 1 if both_comes == "first" else -1]]))
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": TWO_BUGS})
    run = project.minimize("--minimize-only=change")
    both = run.failure_of("test_both")
    assert (both["status"], len(hunks(both))) == ("duplicate", 2)
    assert hunks(run.failure_of("test_bulk")) == CULPRIT
    assert run.output.count("passes with this undone (1 of 2 edits") == 2
    assert "2 of 2 edits" not in run.output
    assert "more has to be undone for 1 of those tests" in run.output
    assert_the_patch_mends(project, both)


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_failures_and_then_the_edit_are_printed_before_the_test_shrinks(project, workers):
    project.load("xdist")
    project.write(
        """
        import cart, waiting

        @pytest.mark.parametrize("counts", [list(range(20))], ids=[""])
        def test_bulk(counts):
            assert sum(cart.line_cents(10, count) for count in waiting.if_few(counts)) == 1755
        """
    )
    waiting = """
        import os, time

        def if_few(counts):  # in the test itself, the wait would be shrunk away
            while len(counts) < 20 and not os.path.exists(os.environ["GO_ON"]):
                time.sleep(0.01)
            return counts
        """
    project.commit("Passing", {"cart.py": CART, "waiting.py": waiting})
    project.save({"cart.py": BROKEN})
    project.environment["GO_ON"] = str(go_on := project.temp / "pytest-go-on")
    process = project.start_minimizing(f"-n{workers}")
    early = "".join(itertools.takewhile(lambda line: "to undo:" not in line, process.stdout))
    assert not list(project.path.glob(".minimize/*.json")), early
    go_on.touch()
    assert early.index("= FAILURES =") < early.index("minimal repro") < early.index("count > 10")
    late = process.stdout.read()
    assert ("--minimize-replay" in late, "= FAILURES =" in late) == (True, False)


@pytest.mark.slow
def test_edits_that_did_not_run_or_are_only_types_cost_no_search(project):
    def version(types, number):
        idle = (f"def idle{n}():\n    return {number}\n" for n in range(30))
        used = (f"def used{n}(x{types}):\n    '{number}'\n    return x\n" for n in range(30))
        return "".join([*idle, *used])

    project.write(TEST.replace("    assert cart.label", f"    {CALLS}\n        assert cart.label"))
    project.commit("Passing", {"cart.py": CART + version("", 1)})
    project.save({"cart.py": CART.replace(">= 10", "> 10") + version(": int", 2)})
    failure = project.minimize("--minimize-only=change").failure
    assert (hunks(failure), failure["change"]["edits"]) == (CULPRIT, 91)
    assert failure["reruns"] <= 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "needs", ["import cart; RATE = cart.RATE", "RATE = int(os.getenv('RATE', 0))"]
)
def test_library_that_reads_the_project_as_it_is_imported_sees_each_version(project, needs):
    packages = project.temp / "pytest-library/site-packages"
    packages.mkdir(parents=True)
    (packages / "library.py").write_text(f"import os\ntry: {needs}\nexcept Exception: RATE = 0\n")
    project.environment["PYTHONPATH"] = str(packages)
    conftest = "import cart, os\nos.environ['RATE'] = str(cart.RATE)"
    project.write("import library\ndef test_rate(): assert library.RATE == 9", conftest=conftest)
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": CART.replace("RATE = 9", "RATE = 8")})
    failure = project.minimize("--minimize-only=change").failure
    assert hunks(failure) == [("cart.py", ["RATE = 9"], ["RATE = 8"])]


@pytest.mark.slow
def test_file_that_older_code_cannot_import_costs_the_others_nothing(project):
    project.write(TEST, test_new="from cart import euros\ndef test_new(): assert euros(1, 1) == 7")
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": BROKEN + EUROS})
    run = project.minimize("--minimize-only=change")
    assert (hunks(run.failure_of("test_bulk")), run.failure_of("test_new")["change"]) == (
        CULPRIT,
        None,
    )


@pytest.mark.slow
def test_new_test_that_no_commit_passes_gets_the_change_of_another(project):
    project.write(
        TEST
        + """
    def test_euros(): assert cart.euros(10, 10) == 0.9
    def test_unrelated(): assert cart.euros(10, 1) == 7
    """
    )
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": BROKEN + EUROS})
    _, euros, unrelated = project.minimize().failures
    assert hunks(euros) == CULPRIT
    assert unrelated["change"] is None


@pytest.mark.slow
def test_small_test_keeps_clear_of_an_edit_that_the_whole_test_does_not_meet(project):
    project.write(
        """
        from cart import total

        @pytest.mark.parametrize("counts", [list(range(40))], ids=[""])
        def test_total(counts):
            assert total(counts) == 780
        """
    )
    cart = "def total(counts):\n    fee = {}\n    return fee + sum({})\n"
    fee = "100 * (len(counts) < 3)"
    project.commit("Passing", {"cart.py": cart.format("0", "counts")})
    project.save({"cart.py": cart.format(fee, "n for n in counts if n != 7")})
    failure = project.minimize().failure
    assert (failure["passes_on"], failure["change"]["mends_reproduction"]) == ("HEAD", True)
    assert failure["size"]["after"] < failure["size"]["before"] / 2
    for intended in ("0", fee):
        project.save({"cart.py": cart.format(intended, "counts")})
        assert project.replay(failure).code == 0


BASKET = """
    from cart import euros, label

    @pytest.mark.parametrize("counts", [list(range(40))], ids=[""])
    def test_basket(counts):
        assert label("pen", "!") == "Pen!"
        assert round(sum(euros(10, count) for count in counts)) == TOTAL
    """


def with_a_new_feature(text):
    return text.replace("(title):", "(title, end):").replace("title()", "title() + end") + EUROS


@pytest.mark.slow
def test_test_that_needs_new_code_is_held_against_that_code_less_the_change(project, isolation):
    project.write(BASKET.replace("TOTAL", "71"))
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": with_a_new_feature(REFACTORED.replace(">= 10", ">= 20"))})
    run = project.minimize()
    assert hunks(run.failure) == [("cart.py", ["    if count >= 10:"], ["    if count >= 20:"])]
    assert (run.failure["passes_on"], run.failure["caveats"]) == (None, [])
    assert "expected value as on the code without the change" in run.output
    assert run.failure["size"]["after"] < run.failure["size"]["before"] / 2
    assert project.replay(run.failure).code == 1
    assert_the_patch_mends(project, run.failure)
    assert project.replay(run.failure).code == 0


@pytest.mark.slow
def test_new_code_that_is_wrong_by_itself_gets_no_change(project):
    project.write(BASKET.replace("TOTAL", "7"))
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": with_a_new_feature(REFACTORED)})
    run = project.minimize("-v")
    assert (run.failure["change"], run.failure["notes"]) == (None, [])
    assert "no change since HEAD was found" in run.output


@pytest.mark.slow
def test_reproduction_does_not_move_on_to_an_intended_change(project):
    project.write(
        """
        import words

        @pytest.mark.parametrize("number", [57], ids=[""])
        def test_spelled(number):
            assert words.spelled(number) == "57th"
        """
    )
    text = 'def spelled(n):\n    text = f"{n}th"\n    return text\n'
    project.commit("Passing", {"words.py": text})
    intended = '    if n == 0:\n        return "none"\n    return'
    project.save({"words.py": text.replace("    return", intended).replace("}th", "}st")})
    run = project.minimize()
    assert (run.failure["passes_on"], run.shown()) == ("HEAD", "number = 1")
    assert run.failure["change"]["mends_reproduction"] is True


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="new in pytest 9")
@pytest.mark.parametrize("skipped_before", ["gpu", "gpu cpu"])
def test_subtest_that_is_always_skipped_does_not_hide_a_pass(project, skipped_before):
    project.write(
        """
        import unittest
        import cart

        class TestCart(unittest.TestCase):
            def test_bulk(self):
                for backend, count in (("plain", 1), ("gpu", 10), ("cpu", 10)):
                    with self.subTest(backend):
                        if backend in cart.MISSING:
                            self.skipTest(backend)
                        assert cart.line_cents(10, count) in (10, 90)
        """
    )
    project.commit("Passing", {"cart.py": f"{CART}MISSING = '{skipped_before}'\n"})
    project.save({"cart.py": f"{BROKEN}MISSING = 'gpu'\n"})
    failure = project.minimize("--minimize-only=change").failure
    assert hunks(failure) == CULPRIT  # and not the line that would skip the failing subtest


@pytest.mark.slow
def test_change_that_makes_an_earlier_test_leak(project):
    code = "SEEN = []\ndef use():\n    SEEN.append(1)\n    SEEN.clear()\n"
    project.write("import app\ndef test_use(): app.use()\ndef test_clean(): assert not app.SEEN")
    project.commit("Passing", {"app.py": code})
    project.save({"app.py": code.replace("    SEEN.clear()\n", "") + "OTHER = 1\n"})
    failure = project.minimize().failure
    assert failure["after"] == ["test_it.py::test_use"]
    assert hunks(failure) == [("app.py", ["    SEEN.clear()"], [])]


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
def test_every_report_has_it_as_text(project):
    comment = "".join(each for each in MARKUP if each.isprintable() and "##" not in each)
    project.save({"cart.py": BROKEN.replace("> 10:", f"> 10:  # \x1b[2J{comment}")})
    project.environment["GITHUB_ACTIONS"] = "true"
    run = project.minimize(
        "--minimize-report=report.md", "--junitxml=out.xml", "-ojunit_family=xunit1"
    )
    assert "\x1b" not in run.output
    assert "::notice file=cart.py,line=8,title=Passes with this undone" in run.output
    found = ET.parse(project.path / "out.xml").find(".//property[@name='minimize_change']")
    assert comment in found.get("value")
    page = (project.path / "report.md").read_text("utf-8")
    assert comment in re.search(r"^(`{3,})diff\n(.*?)^\1$", page, re.MULTILINE | re.DOTALL)[2]


def python_with(home, packages):
    """A Python that has pytest, and these made-up distributions."""
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    wanted = re.compile(
        r"_?(pytest|pluggy|psutil|iniconfig|packaging|pygments|py\.py|.*pytest_minimize).*"
    )
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if wanted.fullmatch(path.name):
            (site / path.name).symlink_to(path)
    for name, (version, code) in packages.items():
        (site / name).mkdir()
        (site / name / "__init__.py").write_text(textwrap.dedent(code))
        (info := site / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n{info.name}/METADATA,,\n")
    return str(home / "bin/python"), site


@pytest.mark.slow
@posix_only
def test_upgrade_names_the_package_and_then_the_line(project, tmp_path_factory):
    old, _ = python_with(
        tmp_path_factory.mktemp("old"), {"cart": ("1.0", CART), "other": ("1.0", "A = 1")}
    )
    project.python, site = python_with(
        tmp_path_factory.mktemp("new"), {"cart": ("2.0", BROKEN), "other": ("1.1", "A = 2")}
    )
    project.write(f"\n    import other{TEST}")
    run = project.minimize(f"--minimize-against={old}")
    assert "passes with cart 1.0 in place of 2.0, of 2 packages that differ" in run.output
    assert hunks(run.failure) == [("cart/__init__.py", *CULPRIT[0][1:])]
    assert (site / "cart/__init__.py").read_text() == BROKEN
    git(site.parents[2], "init", "-q")  # there, a bare git apply would skip the package
    assert_the_patch_mends(project, run.failure)


@pytest.mark.slow
@pytest.mark.usefixtures("cart")
def test_search_that_is_cut_short_is_no_error_and_names_only_what_mends(project):
    project.save({"cart.py": f"import time\ntime.sleep(0.5)\n{BROKEN}"})
    failure = project.minimize("--minimize-against=HEAD", "--minimize-budget=7").failure
    assert failure["status"] == "skipped"
    if failure["change"]:
        assert_the_patch_mends(project, failure)
    else:
        assert "raise --minimize-budget" in "".join(failure["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [True, False])
def test_statement_that_has_moved_into_or_out_of_a_block_is_one_edit(project, is_new):
    bare, inside = "    seen.append(n)\n", "    if n > 0:\n        seen.append(n)\n"
    old, new = (bare, inside) if is_new else (inside, bare)
    project.write(f"import app\ndef test_note(): assert bool(app.note([], 0)) is {is_new}")
    project.commit(
        "Passing", {"app.py": (code := "def note(seen, n):\n{}    return seen\n").format(old)}
    )
    project.save({"app.py": code.format(new)})
    failure = project.minimize("--minimize-only=change").failure
    assert hunks(failure) == [("app.py", old.splitlines(), new.splitlines())]
