"""Packed files come apart by their content, go together again, and are refused past a limit."""

import bz2
import contextlib
import gzip
import io
import lzma
import sqlite3
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.values import contents
from pytest_minimize.values.capture import capture
from pytest_minimize.values.inputs import resolved
from pytest_minimize.values.kinds import databases
from pytest_minimize.values.shape import LeftWhole
from pytest_minimize.values.text import calendars, sql
from pytest_minimize.values.tree import Node

MEMBERS = st.dictionaries(
    st.sampled_from(["a.txt", "b/c.bin", "../outside", "/root"]), st.binary(max_size=30), min_size=1
)
CELLS = st.none() | st.integers(-(2**63), 2**63 - 1) | st.text() | st.binary()


def tree_of(content):
    parts = contents.file_parts("entry", "data", content)
    return resolved(capture({"file": parts}).inputs, "file")


def repacked(content):
    return contents.content_of(tree_of(content), build=None)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(mode="w", fileobj=(buffer := io.BytesIO())) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@given(st.binary(max_size=50), st.sampled_from([gzip, bz2, lzma]))
def test_compressed_content_survives(content, method):
    assert tree_of(packed := method.compress(content)).children[0].kind == "compressed"
    assert method.decompress(repacked(packed)) == content


@given(MEMBERS)
def test_members_survive_whatever_their_names(members):
    with zipfile.ZipFile(io.BytesIO(repacked(zipped(members)))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members
    with tarfile.open(fileobj=io.BytesIO(repacked(tarred(members)))) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == members


@given(st.lists(st.tuples(CELLS, CELLS), max_size=4))
def test_rows_survive(rows):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute('create table "odd ""name" (a, b)')
        database.executemany('insert into "odd ""name" values (?, ?)', rows)
        database.commit()
        content = database.serialize()
        assert tree_of(content).children[0].kind == "database"
        database.deserialize(repacked(content))
        assert database.execute('select * from "odd ""name"').fetchall() == rows


def test_a_saved_database_cannot_reach_another_file(tmp_path):
    node = Node("database", [], {"later": (f"ATTACH '{tmp_path / 'other'}' AS other",)})
    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        databases.pack(node)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: gzip.compress(bytes(2000)), "unpacks to more"),
        (lambda: zipped({"a": gzip.compress(bytes(600)), "b": bytes(600)}), "unpacks to more"),
        (lambda: zipped({str(n): b"" for n in range(11)}), "more than 10 members"),
        (lambda: tarred({str(n): b"" for n in range(11)}), "more than 10 members"),
    ],
)
def test_refused_past_a_limit(monkeypatch, make, why):
    monkeypatch.setattr(contents, "MOST_UNPACKED", 1000)
    monkeypatch.setattr(contents, "MOST_MEMBERS", 10)
    with pytest.raises(LeftWhole, match=why):
        tree_of(make())


def test_a_damaged_archive_stays_bytes():
    damaged = zipped({"a": b"\xff" * 40})[:-12]
    assert tree_of(damaged).children == (damaged,)


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [
        ("SELECT a FROM t", True),
        ("SELECT 1; SELECT b FROM (SELECT 1)", True),
        ("SELECT FROM t", False),
        ('SELECT a FROM ""', False),
        ("SELECT a FROM(SELECT 1)", False),
    ],
)
def test_sql_stays_readable(text, is_accepted):
    accepts = sql.accepting("SELECT a, count(b) FROM (SELECT a, b FROM t) GROUP BY a")
    assert accepts(text) is is_accepted


@pytest.mark.parametrize(
    ("inside", "is_accepted"),
    [
        ("", True),
        ("BEGIN:VEVENT\nUID:1\nEND:VEVENT\n", True),
        ("BEGIN:VEVENT\nUID:\nEND:VEVENT\n", False),
        ("BEGIN:VEVENT\nUID:1\n", False),
        ("UID:1\n", False),
    ],
)
def test_a_calendar_keeps_its_nesting_and_names(inside, is_accepted):
    calendar = "BEGIN:VCALENDAR\n{}END:VCALENDAR\n".format
    accepts = calendars.accepting(calendar("BEGIN:VEVENT\nUID:12\nSUMMARY:x\nEND:VEVENT\n"))
    assert accepts(calendar(inside)) is is_accepted


@given(st.lists(st.sampled_from([0o600, 0o644, 0o755, 0o444]), min_size=1, max_size=3))
def test_modes_in_archives_survive(modes):
    members = [contents.Member(f"file{n}", b"x", mode) for n, mode in enumerate(modes)]
    with zipfile.ZipFile(io.BytesIO(repacked(contents._write_zip(members)))) as archive:
        assert [each.external_attr >> 16 for each in archive.infolist()] == modes
    with tarfile.open(fileobj=io.BytesIO(repacked(contents._write_tar(members)))) as archive:
        assert [each.mode for each in archive] == modes


@given(
    st.sampled_from(
        ["", "primary key", "integer primary key", "integer primary key autoincrement"]
    ),
    st.sets(st.integers(1, 5)),
)
def test_rowids_and_sequences_survive(key, deleted):
    def state(content):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(content)
            database.execute("insert into t (b) values ('new')")
            return database.execute("select rowid, * from t order by rowid").fetchall()

    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.execute(f"create table t (a {key}, b)")
        database.executemany("insert into t values (?, 'old')", [(n,) for n in range(1, 6)])
        database.executemany("delete from t where a = ?", [(n,) for n in deleted])
        content = database.serialize()
    assert state(repacked(content)) == state(content)
