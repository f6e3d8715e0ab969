"""Exporting a large repository, and finding one edit among many."""

import os
import subprocess
import time

from running import minimize, project

from pytest_minimize.versions.copy import Copy
from pytest_minimize.versions.export import Export
from pytest_minimize.versions.repository import Repository

FILES, CHANGED = 50_000, 200
MODULES, FUNCTIONS = 200, 10


def commit(folder):
    for words in ("init -q", "add --all", "-c user.name=benchmark -c user.email= commit -qm work"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)


def export(folder):
    root, temp = folder / "repository", folder / "temp"
    temp.mkdir()
    for version, count in enumerate((FILES, CHANGED, CHANGED)):
        for number in range(count):
            (path := root / f"part{number % 500}" / f"m{number}.py").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(f"VALUE = {number, version}\n" * 50)
        commit(root)
    began = time.perf_counter()
    repository = Repository(root, os.environ, temp, lambda: None)
    Export(repository, (), lambda: None).into(temp / "copy")
    copy = Copy(temp / "copy", temp, root)
    for name, measure in (("HEAD~1", "The first export"), ("HEAD~2", "Each further commit")):
        differences = repository.differences(repository.named(name).id)
        copy.show(repository.contents({file: each.then for file, each in differences.items()}))
        assert len(differences) == CHANGED
        yield f"{measure}, {FILES:,} files", f"{time.perf_counter() - began:.2f} s", ""
        began = time.perf_counter()


def change(folder):
    def write(body):
        for module in range(MODULES):
            functions = (f"def f{n}(x):\n    return {body(module, n)}\n" for n in range(FUNCTIONS))
            (folder / f"m{module}.py").write_text("\n".join(functions))

    test = f"""
        import importlib

        def test_it():
            modules = [importlib.import_module(f"m{{n}}") for n in range({MODULES})]
            for n in range({FUNCTIONS}):
                assert all(getattr(module, f"f{{n}}")(1) == 1 + n for module in modules)
        """
    project(folder, test_it=test)
    (folder / ".gitignore").write_text("__pycache__\nreport.json\n")
    write(lambda module, n: f"x + {n}")
    commit(folder)
    write(lambda module, n: f"{n} - x" if (module, n) == (137, 3) else f"{n} + x")
    seconds, (failure,) = minimize(folder, "--minimize-only=change", "--minimize-budget=60")
    (hunk,) = failure["change"]["hunks"]
    assert (hunk["file"], hunk["added"]) == ("m137.py", ["    return 3 - x"])
    measured = f"{seconds:.1f} s, {failure['reruns']} reruns"
    yield f"One edit among {failure['change']['edits']:,}, in {MODULES} files", measured, ""
