"""The data files that a test, a fixture or the code under test opens by itself."""

import gzip
import io
import json
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest

APP = """
import json, os

def check(words):
    if "bad" in words and "FIXED" not in os.environ:
        raise LookupError("bad word")

def read(path):
    with open(path) as file:
        check(file.read().split())
"""
WORDS = "".join(f"word{n}\n" for n in range(70)) + "bad\n" + "more\n" * 30


def save(project, files):
    for name, content in files.items():
        (path := project.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return lambda: {name: (project.path / name).stat().st_mtime_ns for name in files}


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        'app.read("data/words.txt")',
        'app.check((DATA / "words.txt").read_text().split())',
        pytest.param(
            'app.read(os.path.join(os.path.dirname(__file__), "data", "words.txt"))',
            marks=pytest.mark.slow,
        ),
        pytest.param('app.read(shutil.copy(DATA / "words.txt", tmp_path))', marks=pytest.mark.slow),
    ],
)
def test_a_file_shrinks_however_its_path_is_made(project, isolation, body):
    project.write(
        f"""
        import os, shutil, app
        from pathlib import Path
        DATA = Path(__file__).resolve().parent / "data"

        def test_words(tmp_path):
            {body}
        """,
        app=APP,
    )
    times = save(project, {"data/words.txt": WORDS})
    before, run = times(), project.minimize()
    assert f"# data/words.txt: {len(WORDS)} -> 4 characters" in run.output
    assert run.failure["size"]["before"] > len(WORDS)
    assert '.write_text("bad\\n")' in project.standalone(run.failure)
    assert times() == before


@pytest.mark.slow
def test_whole_files_go_from_a_listed_folder_even_those_not_yet_read(project):
    project.write(
        """
        import app
        from pathlib import Path

        def test_all():
            for path in sorted(Path("pages").rglob("*.txt")):
                app.read(path)
        """,
        app=APP,
    )
    save(project, {f"pages/a/{n:02}.txt": WORDS if n == 9 else "fine" for n in range(30)})
    run = project.minimize()
    assert "# pages: 30 -> 1 file" in run.output
    assert project.standalone(run.failure).count("write_text") == 1


@pytest.mark.slow
def test_an_included_file_that_is_no_longer_read_is_not_shown(project):
    project.write(
        """
        import app

        def test_site():
            app.include("site/main.txt")
        """,
        app=APP
        + """
def include(path):
    with open(path) as file:
        for name in file.read().split():
            read(os.path.join(os.path.dirname(file.name), name))
""",
    )
    parts = {f"site/{name}.txt": "fine " * 100 for name in "abc"} | {"site/d.txt": WORDS}
    save(project, {"site/main.txt": "a.txt\nb.txt\nc.txt\nd.txt\n", **parts})
    run = project.minimize()
    assert "site/a.txt" not in run.summary_of()
    assert project.standalone(run.failure).count("write_text") == 2


@pytest.mark.slow
def test_a_read_in_set_up_class_is_repeated_for_each_copy(project):
    project.write(
        """
        import unittest, app

        class TestWords(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                with open("words.txt") as file:
                    cls.words = file.read().split()

            def test_words(self):
                app.check(self.words)
        """,
        app=APP,
    )
    save(project, {"words.txt": WORDS})
    assert '.write_text("bad\\n")' in project.standalone(project.minimize().failure)


@pytest.mark.slow
def test_a_read_at_import_shrinks_as_a_constant(project):
    project.write(
        """
        import json, app
        with open("words.json") as file:
            WORDS = json.load(file)

        def test_words():
            app.check(WORDS)
        """,
        app=APP,
    )
    save(project, {"words.json": json.dumps(WORDS.split())})
    assert 'WORDS = ["bad"]' in project.standalone(project.minimize().failure)


@pytest.mark.slow
def test_a_cache_does_not_make_a_file_seem_idle(project):
    project.write(
        """
        import app

        def test_words():
            app.check(app.load())
        """,
        app=APP
        + """
import functools, pathlib

@functools.cache
def load():
    return pathlib.Path(__file__).with_name("words.txt").read_text().split()
""",
    )
    save(project, {"words.txt": WORDS})
    run = project.minimize()
    assert "-> 4 characters" in run.output
    assert "open_instead(" in (project.path / run.failure["file"]).read_text()
    project.assert_faithful(run.failure)
    save(project, {"words.txt": "mended"})
    replayed = project.replay(run.failure)
    assert replayed.code == 0
    assert "words.txt has changed" in replayed.output


@pytest.mark.slow
def test_a_file_that_is_written_or_hidden_or_kept_stays_whole(project):
    project.write(
        """
        import app
        from pathlib import Path

        def test_words():
            Path("out.txt").write_text(Path(".env").read_text() + Path("kept.txt").read_text())
            app.read("out.txt")
        """,
        app=APP,
    )
    save(project, {".env": "A=1\n" * 50, "kept.txt": WORDS})
    run = project.minimize("--minimize-keep=kept.txt")
    assert [each["what"] for each in run.failure["left_whole"]] == ["kept.txt"]
    assert ".env:" not in run.output.partition("minimal reproductions")[2]


@pytest.mark.slow
def test_a_file_that_a_child_is_given_shrinks(project):
    project.write(
        """
        import subprocess, sys

        def test_tool():
            subprocess.run([sys.executable, "tool.py", "words.txt"], check=True)
        """,
        app=APP,
        tool="import sys, app\napp.read(sys.argv[1])",
    )
    save(project, {"words.txt": WORDS})
    run = project.minimize()
    assert "-> 4 characters" in run.output
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_an_expected_file_never_shrinks_without_a_reference(project):
    project.write(
        """
        import app
        from pathlib import Path

        def test_golden():
            expected = Path("out.txt").read_text()
            assert app.count(Path("in.txt").read_text()) == expected
        """,
        app="def count(text):\n    return str(len(text.split()))",
    )
    save(project, {"in.txt": WORDS, "out.txt": "102"})
    assert project.minimize().failure["status"] == "declined"


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in members.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def database(words):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table word (id integer primary key, text not null)")
        db.executemany("insert into word (text) values (?)", zip(words))
        db.commit()
        return db.serialize()


MEMBERS = {"a.txt": "fine", "../../escaped.txt": WORDS}
PACKED = {
    "gzip": (gzip.compress(WORDS.encode()), "gzip.open(path)", "packed.read().decode().split()"),
    "zipfile": (
        zipped(MEMBERS),
        "zipfile.ZipFile(path)",
        "[w for n in packed.namelist() for w in packed.read(n).decode().split()]",
    ),
    "tarfile": (
        tarred(MEMBERS),
        "tarfile.open(path)",
        "[w for m in packed for w in packed.extractfile(m).read().decode().split()]",
    ),
    "sqlite3": (
        database(WORDS.split()),
        "contextlib.closing(sqlite3.connect(path))",
        "[text for text, in packed.execute('select text from word')]",
    ),
}


@pytest.mark.parametrize(
    "module", [pytest.param(m, marks=[pytest.mark.slow] * (m != "sqlite3")) for m in PACKED]
)
def test_a_packed_file_shrinks_by_what_it_holds(project, module):
    content, opening, words = PACKED[module]
    project.write(
        """
        import app

        def test_packed():
            app.unpack("words.bin")
        """,
        app=f"""{APP}
import contextlib, {module}

def unpack(path):
    with {opening} as packed:
        check({words})
""",
    )
    save(project, {"words.bin": content})
    text = project.standalone(project.minimize().failure)
    assert "bad" in text
    assert "word1" not in text
    assert "fine" not in text
    assert (project.path / "words.bin").read_bytes() == content
    assert not list(project.temp.parent.rglob("escaped.txt"))


@pytest.mark.slow
def test_a_file_that_unpacks_past_the_limit_is_left_whole(project):
    project.write(
        """
        import gzip, app

        def test_packed():
            with gzip.open("zeros.gz") as file:
                app.check([file.read(3).decode()])
        """,
        app=APP,
    )
    save(project, {"zeros.gz": gzip.compress(b"bad" + bytes(51_000_000), 1)})
    (whole,) = project.minimize().failure["left_whole"]
    assert whole == {"what": "zeros.gz", "why": "it unpacks to more than 50,000,000 bytes"}
