"""The manual's examples run, and its reference is that of the real options."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ONE_CULPRIT, SCHEMA, STORE, needs_git
from pytest_minimize import hookspecs
from pytest_minimize.remarks import Status

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def test_reference_lists_the_real_options_statuses_and_hooks(project):
    help_text, reference = project.pytest("--help").output, page("reference.md")
    flags = re.findall(r"^  (--(?:no-)?minimize\S*)", help_text, re.MULTILINE)
    assert sorted(re.findall(r"^\| `(--\S+)` \|", reference, re.MULTILINE)) == sorted(flags)
    statuses = re.findall(
        r"^\| `(\S+)`", reference.partition("## Statuses")[2].partition("##")[0], re.M
    )
    assert {*statuses} == {*Status} == {*SCHEMA["$defs"]["failure"]["properties"]["status"]["enum"]}
    hooks = {name for name in vars(hookspecs) if name.startswith("pytest_")}
    assert {*re.findall(r"`(pytest_minimize_\w+)", reference)} == hooks


def test_links_lead_to_pages_and_headings():
    for file in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
            text = (file.parent / path if path else file).read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            assert not anchor or anchor in (re.sub(r"\W+", "-", h.lower()) for h in headings)


def test_architecture_names_only_files_that_exist():
    files = re.findall(r"`((?!tests/)[\w/]+(?:\.py|/))`", page("architecture.md"))
    source = Path(hookspecs.__file__).parent
    assert len(files) > 30
    assert [file for file in files if not (source / file).exists()] == []


@pytest.mark.slow
@needs_git
def test_commands_of_the_ci_recipes_find_the_change(project):
    github, gitlab = map(yaml.safe_load, examples("ci.md", "yaml"))
    lines = [step.get("run", "") for step in github["jobs"]["test"]["steps"]]
    commands = [line for line in lines + gitlab["test"]["script"] if line.startswith("pytest")]
    assert len(commands) == 2
    project.write("import app\ndef test_rate(): assert app.RATE == 1")
    project.commit("Passing", {"app.py": "RATE = 1\n"})
    project.commit("Raise the rate", {"app.py": "RATE = 2\n"})
    for command in commands:
        run = project.pytest(*shlex.split(command)[1:])
        assert run.code == 1
        assert '"Raise the rate"):\n    app.py:1\n    -RATE = 1\n    +RATE = 2' in run.output


def test_examples_of_the_hooks(project):
    project.write(
        """
        from graphs import Graph

        @pytest.mark.parametrize("graph", [Graph([(1, 2), (0, 0), (2, 3)])], ids=["loop"])
        def test_walk(graph):
            graph.walk()
        """,
        graphs="""
        class Graph:
            def __init__(self, edges): self.edges = tuple(edges)
            from_edges = classmethod(lambda cls, edges: cls(edges))
            def walk(self): return [1 / (a - b) for a, b in self.edges]
        """,
        conftest="\n".join(examples("extending.md", "python")),
    )
    run = project.minimize()
    assert "3 -> 1 item" in run.output
    assert (project.path / "commands.txt").read_text() == run.failure["command"] + "\n"


def assert_shown(sample, output):
    for line in sample.splitlines():
        assert line.replace("  pytest --", "pytest --") in output, output


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_tutorial_from_start_to_end(project):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page("tutorial.md"), re.MULTILINE | re.DOTALL)
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"  # two edits may fall in one second
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    output = ""
    for language, text in blocks:
        first, _, rest = text.partition("\n")
        if language == "python":
            with open(project.path / re.search(r"\w+\.py", first)[0], "a") as file:
                file.write(rest if "at the end" in first else text)
        elif language == "diff":
            old, new = (line[1:] for line in rest.splitlines())
            path = project.path / first.removeprefix("--- ")
            path.write_text(path.read_text().replace(old, new))
        elif language == "text":
            assert_shown(text, output)
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if program == "git":
                subprocess.run(["git", *identity, *words], cwd=project.path, check=True)
            else:
                output = project.pytest(*words).output
    assert_shown(examples("../README.md", "text")[0], output)


@pytest.mark.slow
def test_commands_of_the_other_pages_are_accepted(project):
    project.write(ONE_CULPRIT)
    blocks = [*examples("trust.md", "sh"), *examples("summary.md", "sh")]
    for command in "".join(blocks).splitlines():
        assert "rows = [77]" in project.pytest(*shlex.split(command, comments=True)[1:]).summary


def test_examples_of_the_marker_are_accepted(project):
    (markers,) = examples("reference.md", "python")
    each = [m for m in re.split(r"^(?=@)", markers, flags=re.MULTILINE) if m]
    tests = [f"{marker}def test_{n}(rows, schema): ...\n" for n, marker in enumerate(each)]
    others = [*examples("inputs.md", "python"), *examples("safety.md", "python")]
    tests += [example for example in others if example.startswith("@")]
    fixtures = "rows = pytest.fixture(lambda: [], name='rows')\n"
    project.write(fixtures + fixtures.replace("rows", "schema") + "".join(tests))
    assert f" {len(tests)} passed" in project.minimize("--strict-markers").output


@pytest.mark.slow
def test_sample_of_the_steps_page(project):
    project.write(
        conftest="""
        import pytest
        from app import Store

        @pytest.fixture
        def store():
            store = Store()
            store.add("logo", 31)
            store.add("notes", 2)
            store.tag("notes", "draft")
            store.tag("logo", "blue")
            store.rename("logo", "brand")
            store.add("index", 7)
            yield store
            store.items.clear()
        """,
        test_it="def test_sizes(store):\n    assert store.sizes() == {'blue': 31, 'draft': 2}",
        app=STORE,
    )
    assert_shown(examples("steps.md", "text")[0], project.minimize().output)


def test_sample_of_the_order_page(project):
    project.write(
        app="mode = []\ndef change(to): mode.append(to)",
        test_a="""
        import app

        def test_admin():
            users = ["root"]
            app.change("debug")
            assert users

        def test_guest():
            pass
        """,
        test_z="import app\ndef test_victim():\n    assert not app.mode",
    )
    assert_shown(examples("order.md", "text")[0], project.minimize().output)
