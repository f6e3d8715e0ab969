"""Trees arrive whole, whatever the two ends have told each other before."""

import pickle

from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.values.capture import capture
from pytest_minimize.values.transfer import Elements
from pytest_minimize.values.tree import Node, nodes

ROWS = [{"id": n, "tags": [[m] for m in range(40 * (n == 3))]} for n in range(50)]
(TABLE,) = capture({"rows": ROWS}).inputs.children


def sent(tree, sender, receiver):
    payload = pickle.dumps(sender.pack(tree)[1])
    return receiver.unpack(*pickle.loads(payload)), len(payload)


def content(tree):
    return [(n.kind, n.digest, [c for c in n.children if type(c) is not Node]) for n in nodes(tree)]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 60), st.randoms()), max_size=8))
def test_any_exchange_keeps_the_trees(turns):
    ends, tree = [Elements(), Elements()], TABLE
    for turns_round, edits, random in turns:
        rows = random.choices(tree.children, k=45)
        rows[:0] = (Node("dict", ["id", random.random()]) for _ in range(edits))
        wanted = tree.with_children(rows)
        tree, _ = sent(wanted, *ends)
        assert content(tree) == content(wanted)
        ends, tree = (ends[::-1], tree) if turns_round else (ends, wanted)


def test_elements_travel_only_once():
    ours, theirs = Elements(), Elements()
    tree, first = sent(TABLE, theirs, ours)
    _, second = sent(tree.with_children(tree.children[5:]), ours, theirs)
    assert second < first / 10
