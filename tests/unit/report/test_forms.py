"""Whatever a result holds stays text, and within each form's limits."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness import MARKUP
from pytest_minimize.remarks import Status
from pytest_minimize.report import markdown
from pytest_minimize.report.causes import by_cause
from pytest_minimize.report.github import GitHub
from pytest_minimize.report.result import Explanation, Input, Line, Probe, Result, Whole


def elements(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = (child for token in tokens for child in token.children or ())
    return [token.type for token in (*tokens, *inline) if token.type not in ("text", "code_inline")]


def result_with(text, number=0):
    return Result(
        f"t{text}{number}",
        Status.MINIMAL,
        caveats=[f"a{text}"],
        command=f"pytest {text}",
        failure=f"a{text}",
        expected=f"a{text}",
        inputs=[Input("a", "b", f"a = {text}")],
        steps=[Line(text, "t.py:1")],
        explanation=Explanation(essential=[Probe(f"a{text}", f"a{text}")]),
        notes=[f"a{text}"],
    )


@given(st.lists(st.sampled_from(MARKUP)).map("".join))
def test_no_text_changes_the_structure_of_the_markdown(text):
    page = markdown.render([result_with(text)])
    assert elements(page) == elements(markdown.render([result_with("")]))
    assert page.replace("\n", "").isprintable()


def test_github_limits_hold_for_many_large_results(tmp_path):
    results = [result_with("%\n" * 3000 + "x" * 30_000, number) for number in range(300)]
    summary = tmp_path / "summary.md"
    summary.write_text("x" * 600_000)
    github = GitHub({"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}, tmp_path)
    github.add_to_summary(results)
    assert 700_000 < summary.stat().st_size <= 2**20
    assert summary.read_text("utf-8").endswith("causes did not fit here.\n")
    annotations = list(github.annotations(by_cause(results)))
    assert len(annotations) == 10
    assert all(len(line.split("::", 2)[2]) <= 4096 for line in annotations)


def test_markdown_without_failures_says_so():
    assert markdown.render([]) == "# Minimal reproductions\n\nNo failure was minimized.\n"


def test_markdown_names_what_an_unreduced_test_needs_and_what_stayed_whole():
    whole = [Whole("rows.txt", "it is opened")]
    page = markdown.render(
        [Result("t", Status.SKIPPED, "why", passes_after=["u"], left_whole=whole)]
    )
    assert "It passes after `u`" in page
    assert "`rows.txt`: it is opened" in page
