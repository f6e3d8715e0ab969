"""The layouts and settings of other people's Pythons, checkouts and CI jobs."""

import hashlib
import os
import shlex
import subprocess
import sys

import pytest

from harness import git, needs_git, posix_only

pytestmark = [posix_only, needs_git]

CART = "def price(n):\n    if n >= 10:\n        return n * 9\n    return n * 10\n"
BROKEN = CART.replace(">=", ">")
TEST = "import cart\ndef test_bulk(): assert cart.price(10) == 90"
new_python = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")


def change_in(project, *arguments, **options):
    run = project.minimize("--minimize-only=change", *arguments, **options)
    assert run.failure["change"], run.output
    return run.failure["change"]


def test_standard_library_behind_a_link_is_not_the_project(tmp_path):
    (link := tmp_path / "opt").symlink_to(sys.base_prefix)
    code = f"""
import json, sys
sys.base_prefix = sys.base_exec_prefix = {str(link)!r}
from pytest_minimize.paths import owner_of
print(owner_of(json.__file__).name)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "PYTHON\n"


def test_settings_for_blame_do_not_hide_the_commit(project):
    project.write(TEST)
    project.commit("Passing", {"cart.py": CART})
    commit = project.commit("Bulk", {"cart.py": BROKEN})
    project.git("config", "blame.coloring", "highlightRecent")
    project.git("config", "blame.markIgnoredLines", "true")
    assert change_in(project)["commits"] == [{"id": commit, "subject": "Bulk"}]


@pytest.mark.slow
def test_hook_in_a_linked_worktree(project):
    project.commit("Passing", {"a/cart.py": CART, "a/test_it.py": TEST, "a/pytest.ini": ""})
    project.git("worktree", "add", "-q", linked := project.temp / "pytest-linked")
    (linked / "a/cart.py").write_text(BROKEN)
    project.environment["GIT_DIR"] = git(linked, "rev-parse", "--absolute-git-dir").decode().strip()
    assert change_in(project, folder=linked / "a")["hunks"][0]["line"] == 2


@pytest.mark.slow
def test_older_file_comes_from_the_store_of_git_lfs(project):
    digest = hashlib.sha256(b"9").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 1\n"
    project.write("import pathlib\ndef test_it(): assert pathlib.Path('rate').read_text() == '9'")
    project.commit("Passing", {"rate": pointer})
    project.save({"rate": "10", f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "9"})
    assert change_in(project)["hunks"][0]["removed"] == ["9"]


@pytest.mark.slow
def test_blobless_clone_gets_advice_that_works(project):
    project.write(TEST)
    project.commit("Passing", {"cart.py": CART})
    project.commit("Bulk", {"cart.py": BROKEN})
    project.git("config", "uploadpack.allowFilter", "true")
    clone = project.temp / "pytest-clone"
    project.git("clone", "-q", "--filter=blob:none", f"file://{project.path}", clone)
    assert "git fetch --refetch --no-filter" in project.minimize(folder=clone).summary
    git(clone, "fetch", "--refetch", "--no-filter")
    assert change_in(project, folder=clone)["hunks"]


@pytest.mark.slow
def test_patch_applies_through_a_clean_filter(project):
    project.write(TEST)
    project.commit("Start", {".gitattributes": "cart.py filter=upper\n"})
    for way in ("clean", "smudge"):
        project.git("config", f"filter.upper.{way}", "tr a-zA-Z A-Za-z")
    project.commit("Passing", {"cart.py": CART})
    project.save({"cart.py": BROKEN})
    subprocess.run(shlex.split(change_in(project)["command"]), cwd=project.path, check=True)
    assert (project.path / "cart.py").read_text() == CART


@pytest.mark.slow
def test_editable_install_with_a_renamed_folder(project):
    finder = f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, *_):
                file = {str(project.path / "lib/__init__.py")!r}
                if name == "cart":
                    return importlib.util.spec_from_file_location(name, file)
        sys.meta_path.append(Finder)
        """
    site = project.temp / "pytest-env/site-packages"
    project.save({site / "sitecustomize.py": finder})
    project.environment["PYTHONPATH"] = str(site)
    project.write(TEST)
    project.commit("Passing", {"lib/__init__.py": CART})
    project.save({"lib/__init__.py": BROKEN})
    assert change_in(project)["hunks"][0]["file"] == "lib/__init__.py"


def test_annotation_is_on_the_line_of_the_pull_requests_head(project):
    project.write(TEST)
    project.commit("Passing", {"cart.py": CART})
    project.git("switch", "-qc", "feature")
    project.commit("Bulk", {"cart.py": BROKEN})
    project.git("switch", "-q", "main")
    project.commit("Others", {"cart.py": f"A = 1\nB = 2\n\n\n{CART}"})
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    project.environment |= {"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/pull/1/merge"}
    run = project.minimize("--minimize-only=change")
    assert run.failure["change"]["hunks"][0]["line"] == 6
    assert "::notice file=cart.py,line=2," in run.output


def test_fork_does_not_call_a_replaced_exit(project):
    conftest = """
        import os, spy
        real = os._exit
        os._exit = lambda code: (spy.note("exit"), real(code))
        """
    project.write("@pytest.mark.parametrize('n', [[1, 0]])\ndef test_it(n): 1 / min(n)")
    project.write(conftest=conftest)
    assert (project.minimize().failure["status"], project.calls) == ("minimal", [])


def test_names_that_differ_in_case_share_a_copy_where_they_are_one_file(tmp_path, monkeypatch):
    from pytest_minimize.guard import disk, overlay

    for ignores_case, wanted in ((True, "Data.txt"), (False, "data.TXT")):
        monkeypatch.setattr(disk, "ignores_case", lambda folder, answer=ignores_case: answer)
        files = overlay.Overlay(str(tmp_path / "overlay"))
        files.claims[str(tmp_path / "Data.txt")] = overlay.Use.CHANGE
        path, _ = files.resolve(str(tmp_path / "data.TXT"), follow=True)
        assert os.path.basename(path) == wanted


@new_python
def test_annotation_may_name_what_only_the_type_checker_imports(project):
    project.write(
        """
        import dataclasses, hypothesis

        @dataclasses.dataclass
        class Line:
            count: int
            price: Decimal | int

        @hypothesis.example([Line(n - 3, n) for n in range(9)])
        @hypothesis.given(hypothesis.strategies.just([]))
        def test_it(lines: list[Decimal]):
            [line.price / line.count for line in lines]
        """
    )
    assert "[Line(count=0" in project.minimize().shown()


@new_python
def test_template_string_stays_whole(project):
    project.write(
        """
        def test_it():
            unused, count = [1, 2, 3], 0
            [100 // part.value for part in t"there are {count} items".interpolations]
        """
    )
    assert 't"there are {count} items"' in project.minimize().steps()[-1]


@pytest.mark.slow
def test_verbose_flag_in_addopts_leaves_the_summary_short(project):
    project.write("@pytest.mark.parametrize('n', [[1, 0]])\ndef test_it(n): 1 / min(n)")
    project.save({"pytest.ini": "[pytest]\naddopts = -rA -vv"})
    assert "reruns used" not in project.minimize().summary
    assert "reruns used" in project.minimize("-v").summary
