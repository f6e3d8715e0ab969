"""What the user keeps: a regression test, a script for a maintainer, and a summary to read."""

import ast
import re
import shutil
import tomllib
from importlib import metadata

import pytest

from harness import ONE_CULPRIT, STORE, needs_git, posix_only

CONFTEST = """
    import pytest
    from app import Store

    @pytest.fixture
    def store(request):
        assert request.node.get_closest_marker("shop")
        return Store()
    """


def kept(project, failure, folder="."):
    """The regression test's text, once it has failed beside the test, and passed after the fix."""
    copy = shutil.copy(project.path / failure["regression_test"], project.path / folder)
    name = failure["regression_test"].rpartition("/")[2].removesuffix(".py")
    assert " 1 failed" in project.pytest("-k", name).output
    project.fix_bug()
    assert " 1 passed" in project.pytest("-k", name, f"--rootdir={project.path}").output
    with open(copy, encoding="utf-8") as file:
        return file.read()


@pytest.mark.slow
def test_regression_test_uses_the_projects_fixtures_and_helpers(project, isolation):
    project.write(app=STORE)
    project.save(
        {
            "pytest.ini": "[pytest]\nmarkers = shop\npythonpath = .",
            "tests/conftest.py": CONFTEST,
            "tests/helpers.py": "def stock(store, name):\n    store.add(name)",
            "tests/shop/names.txt": "logo",
            "tests/shop/test_shop.py": """
                from pathlib import Path
                import pytest
                from helpers import stock

                @pytest.mark.shop
                def test_sizes(store):
                    name = Path(__file__).with_name("names.txt").read_text()
                    stock(store, "notes")
                    stock(store, name)
                    store.tag("notes", "draft")
                    store.tag(name, "blue")
                    store.rename(name, "brand")
                    store.sizes()
                """,
        }
    )
    run = project.minimize("--minimize-only=steps")
    assert f"copy beside the test: {run.failure['regression_test']}" in run.output
    assert not list(project.path.glob("tests/shop/test_sizes*"))
    text = kept(project, run.failure, "tests/shop")
    assert "def test_sizes(store):" in text
    assert "from helpers import stock" in text
    assert "Store" not in text
    assert "notes" not in text
    assert "with_name(" in text


@pytest.mark.slow
@needs_git
def test_regression_test_asserts_what_the_reference_gives(project):
    code = "import os\ndef total(rows): return sum(n for n in rows if {})"
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(20))], ids=[""])
        def test_total(rows):
            assert app.total(rows) == 190
        """
    )
    project.commit("Passing", {"app.py": code.format("True")})
    project.save({"app.py": code.format("n != 7 or 'FIXED' in os.environ")})
    text = kept(project, project.minimize("--minimize-only=inputs,steps").failure)
    assert "[7]" in text
    assert ") == 7\n" in text


def test_no_regression_test_where_pytest_would_collect_it(project):
    project.write(ONE_CULPRIT)
    project.save({"saved/notes.txt": "mine"})
    run = project.minimize("--minimize-dir=saved", "-v")
    assert run.failure["regression_test"] is None
    assert "no regression test: pytest would collect it" in run.output
    assert " 1 failed in" in project.pytest().output


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["", "tmp_path"])
def test_file_about_a_dependency_runs_as_a_script(project, fixture):
    iniconfig = pytest.importorskip("iniconfig")
    project.write(
        f"""
        import iniconfig

        def test_read({fixture}):
            text = "[a]\\nb = 1\\n[c]\\nd = 2\\n[a]\\ne = 3\\n" + "# comment\\n" * 9
            iniconfig.IniConfig({fixture or "'name'"}, text)
        """
    )
    file = project.path / project.minimize("--minimize-only=inputs").failure["file"]
    header = re.match(r"# /// script\n((?:#.*\n)+?)# ///\n", file.read_text())[1]
    wanted = [f"iniconfig=={metadata.version(iniconfig.__name__)}", *["pytest"] * bool(fixture)]
    assert tomllib.loads(re.sub("(?m)^# ", "", header)) == {"dependencies": wanted}
    run = project.finish(project.start_python(file, cwd=project.temp))
    assert run.code == 1
    assert "duplicate section" in run.output


@pytest.mark.slow
def test_unittest_file_needs_no_pytest_and_holds_a_long_text_as_it_is(project):
    pytest.importorskip("iniconfig")
    text = "".join(f"[s{n}]\n" for n in range(8))
    project.write(
        f"""
        import iniconfig, unittest

        TEXT = {text!r}

        class Reading(unittest.TestCase):
            def test_read(self):
                unused = 1
                self.assertEqual(len(iniconfig.IniConfig("name", TEXT).sections), 9)
        """
    )
    file = project.path / project.minimize("--minimize-only=steps").failure["file"]
    assert 'TEXT = """\\\n[' in file.read_text()
    assert "pytest" not in file.read_text()
    run = project.finish(project.start_python(file, cwd=project.temp))
    assert run.code == 1
    assert "8 != 9" in run.output


def long_shop(in_the_fixture, in_the_test):
    """A test whose fixture needs a dozen lines, and has room for one more statement."""
    settings = "".join(f"\n            settings.append(settings[-1] + {n})" for n in range(12))
    return f"""
        import app

        @pytest.fixture
        def shop():
            settings = [0]{settings}
            shop = app.Shop(settings)
            {in_the_fixture}
            return shop

        def test_sell(shop):
            {in_the_test}
            shop.sell()
        """


@pytest.mark.slow
@pytest.mark.parametrize("unneeded", [0, 1, 9])
def test_long_result_only_names_set_up_that_may_run_as_written(project, unneeded):
    project.write(
        long_shop("; ".join(["shop.sweep()"] * unneeded), "shop.sweep()"),
        app="""
        import os

        class Shop:
            def __init__(self, settings): self.count = len(settings)
            def sweep(self): pass
            def sell(self): return 1 / (self.count - 13 * ("FIXED" not in os.environ))
        """,
    )
    run = project.minimize("--minimize-only=steps")
    texts, is_named = run.failure["reproduction"], unneeded < 9
    assert ("# with shop as written" in texts["short_text"]) == is_named
    assert ("app.Shop(" in run.summary) != is_named
    assert ("app.Shop(" in texts["short_text"]) != is_named
    assert "app.Shop(" in texts["text"]
    assert "app.Shop(" in project.minimize("-v", "--minimize-only=steps").summary
    project.assert_faithful(run.failure)
    assert "shop.sell()" in kept(project, run.failure)


@pytest.mark.slow
def test_set_up_is_shown_if_the_small_test_would_pass_with_it_as_written(project):
    project.write(
        long_shop("shop.open()", "shop.close()"),
        app="""
        class Shop:
            def __init__(self, settings): self.count, self.is_open = len(settings), False
            def open(self): self.is_open = True
            def close(self): self.is_open = False
            def sell(self): return 1 / (self.count - 13 + self.is_open)
        """,
    )
    run = project.minimize("--minimize-only=steps")
    assert "shop.close()" not in run.steps()
    assert "as written" not in run.failure["reproduction"]["short_text"]


def test_quiet_summary_is_one_short_block(project):
    project.write(ONE_CULPRIT)
    run = project.minimize("-q", "--tb=no")
    block = run.output.partition(" minimal reproductions ")[2].splitlines()[1:-3]
    assert block == [
        f"1 test: {run.failure['failure']}",
        "  smallest test, from test_it.py::test_rows[big]:",
        "    rows = [77]  # 200 -> 1 item",
        f"  {run.failure['command']}",
    ]


def test_value_stays_the_same_in_a_terminal_that_lacks_its_characters(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [["a", "\\u4e2d\\t", "b"]], ids=[""])
        def test_rows(rows):
            if "\\u4e2d\\t" in rows:
                raise LookupError
        """
    )
    project.environment["PYTHONIOENCODING"] = "cp1252"
    shown = project.minimize("--minimize-only=inputs", "--tb=no").shown()
    assert ast.literal_eval(shown.removeprefix("rows = ")) == ["\u4e2d\t"]


@pytest.mark.slow
@posix_only
def test_terminal_gets_sentences_broken_between_words(project):
    project.write(
        """
        @pytest.mark.parametrize("rows", [list(range(30))], ids=[""])
        def test_rows(rows): assert sum(rows) == 870
        """
    )
    reason = project.minimize().failure["reason"]
    project.environment["COLUMNS"] = "50"
    shown = project.minimize_in_a_terminal("--color=no", "--tb=no")
    text = shown.decode()
    assert reason in " ".join(text.split())
    assert (
        max(map(len, text[text.index("declined:") : text.index("--minimize-against")].splitlines()))
        <= 50
    )
