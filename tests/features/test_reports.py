"""Markdown, JUnit and GitHub's outputs. Whatever a test holds stays text in each."""

import re
import xml.etree.ElementTree as ET

import pytest

from harness import MARKUP, ONE_CULPRIT, junit_outcomes

HOSTILE = f"""
TEXT = {"".join(MARKUP)!a}

@pytest.mark.parametrize("rows", [[1, 2, TEXT]], ids=["$(touch x) `a`|<b>##[error]'"])
def test_hostile(rows):
    if TEXT in rows:
        raise ValueError(TEXT)

def test_fine(): pass
"""


def test_markdown_has_every_section(project):
    project.write(ONE_CULPRIT)
    failure = project.minimize("--minimize-report=out/report.md").failure
    page = (project.path / "out" / "report.md").read_text("utf-8")
    assert re.findall(r"^### (.*)", page, re.MULTILINE) == [
        *("Reproduction", "What is essential", "What was removed", "How it was reduced"),
        "Next steps",
    ]
    assert f"```sh\n{failure['command']}\n```" in page
    assert f"pytest {pytest.__version__}; configured by `pytest.ini`" in page


@pytest.mark.slow
def test_junit_gets_the_reproduction_and_keeps_its_counts(project):
    project.write(HOSTILE)
    project.pytest("--junitxml=plain.xml", "--junit-prefix=ci")
    options = ["--junitxml=ours.xml", "--junit-prefix=ci", "-ojunit_family=xunit1"]
    failure = project.minimize(*options).failure
    plain, ours = (ET.parse(project.path / name) for name in ("plain.xml", "ours.xml"))
    for count in ("tests", "failures", "errors", "skipped"):
        assert ours.find("testsuite").get(count) == plain.find("testsuite").get(count)
    assert [tags for _, tags in junit_outcomes(project.path / "ours.xml")] == [
        ["failure"],
        [],
    ]
    text, before = (tree.find(".//failure").text for tree in (ours, plain))
    assert text.startswith(before)
    assert failure["command"] in text
    assert ours.find(".//property[@name='minimize_command']").get("value") == failure["command"]
    assert project.replay(failure).code == 1


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ([], ["failure"]),
        (["-ojunit_family=xunit1", "-ominimize_junit_properties=false"], ["failure"]),
        (["-ominimize_junit_properties=true"], ["properties", "failure"]),
    ],
    ids=["xunit2", "off", "on"],
)
def test_junit_has_properties_where_they_are_valid_or_asked_for(project, options, parts):
    project.write(HOSTILE)
    failure = project.minimize("--junitxml=out.xml", *options).failure
    case = ET.parse(project.path / "out.xml").find(".//testcase")
    assert [part.tag for part in case] == parts
    assert failure["command"] in case[-1].text


@pytest.mark.slow
def test_github_gets_an_annotation_and_a_summary_that_no_value_can_forge(project):
    summary = project.path / "summary.md"
    summary.write_text("earlier step\n")
    project.environment |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    project.environment["GITHUB_WORKSPACE"] = str(project.path.parent)
    project.write(HOSTILE)
    run = project.minimize("--tb=no", "-rN")
    stop, resume, notice = (n for n in run.output.splitlines() if n.lstrip().startswith("::"))
    assert resume == f"::{stop.removeprefix('::stop-commands::')}::"
    assert notice.startswith(f"::notice file={project.path.name}/test_it.py,line=9,title=")
    assert f"%0A  {run.failure['command']}%0A" in notice
    assert not re.search(r"##\[|\x1b|\x00", run.output)
    assert summary.read_text("utf-8").startswith("earlier step\n\n# Minimal reproductions")


def test_markdown_names_variables_and_duplicates(project):
    project.environment["MODE"] = "strict"
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [[1, 7], [1, 2, 7]], ids="ab")
        def test_rows(rows):
            app.load(rows)
        """,
        app="""
        import os

        def load(rows):
            for row in rows:
                if row == 7 and os.environ.get("MODE"):
                    row = None
                row + 1
        """,
    )
    project.minimize("--minimize-report=a.md", "--minimize-only=inputs,env", "--minimize-unguarded")
    page = (project.path / "a.md").read_text("utf-8")
    assert "It needs the environment variable `MODE='strict'`" in page
    assert "### 1 more test with this cause\n\n`test_it.py::test_rows[b]`" in page
