"""Elements that can go only in pairs, or only if others are rewritten."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulation import smallest

NESTED = st.recursive(
    st.just(["leaf"]),
    lambda inner: st.lists(inner, max_size=3).map(lambda parts: ["up", *sum(parts, []), "down"]),  # noqa: RUF017
)


def is_guilty(kinds):
    depth, found = 0, False
    for kind in kinds:
        depth += {"up": 1, "down": -1, "leaf": 0, "bug": 0}[kind]
        assert depth >= 0
        found |= kind == "bug" and depth > 0
    return found and not depth


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (lambda kinds: [(kind, 7) for kind in kinds], lambda rows: [row[0] for row in rows]),
        (lambda kinds: [{"n": 1, "is": k} for k in kinds], lambda rows: [r["is"] for r in rows]),
        ("\n".join, str.splitlines),
    ],
    ids=["tuples", "records", "lines"],
)
@given(NESTED, NESTED)
def test_balanced_list_ends_as_one_pair(write, read, before, after):
    value = write(["up", *before, "up", "bug", *after, "down", "down"])
    assert read(smallest(value, lambda each: is_guilty(read(each)))) == ["up", "bug", "down"]


def test_row_in_the_middle_of_a_chain_can_go():
    def has_a_dear_child(rows):
        known = {None}
        for row in rows:
            assert row["id"] not in known
            assert row["parent"] in known
            known.add(row["id"])
        return any(row["parent"] is not None and row.get("dear") for row in rows)

    rows = [{"id": f"row {n}", "parent": f"row {n - 1}" if n else None} for n in range(12)]
    rows[-1]["dear"] = True
    assert len(smallest(rows, has_a_dear_child)) == 2


def test_folder_in_the_middle_of_a_path_can_go():
    def writes_in_a_folder(operations):
        folders = {""}
        for _, path in operations:
            assert path[0] != "/"
            assert path.rpartition("/")[0] in folders
            folders.add(path)
        return operations[-1][0] == "write" and "/" in path

    operations = [("make", "srv"), ("make", "srv/app"), ("make", "srv/app/log")]
    found = smallest([*operations, ("write", "srv/app/log/today")], writes_in_a_folder)
    assert [path for _, path in found] == ["s", "s/"]
