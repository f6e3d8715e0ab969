"""The manual's examples run, and its reference is that of the real options."""

import re
import shlex
from pathlib import Path

import yaml

from harness import ONE_CULPRIT, SCHEMA
from pytest_minimize import hookspecs
from pytest_minimize.report.result import Status

DOCS = Path(__file__).parents[1] / "docs"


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


def test_commands_of_the_ci_recipes_run_where_the_base_commit_is_missing(project):
    github, gitlab = map(yaml.safe_load, examples("ci.md", "yaml"))
    lines = [step.get("run", "") for step in github["jobs"]["test"]["steps"]]
    commands = [line for line in lines + gitlab["test"]["script"] if line.startswith("pytest")]
    assert len(commands) == 2
    project.write(ONE_CULPRIT)
    for command in commands:
        run = project.pytest(*shlex.split(command.replace("$BASE", "0" * 40))[1:])
        assert (run.code, run.shown()) == (1, "rows = [77]")
        assert "was not used" in run.output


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
