"""The expected value that is rebuilt for a smaller case."""

from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.policy.discrepancy import Discrepancy
from pytest_minimize.steps.literals import tree_of


@given(st.lists(st.integers(), min_size=5, unique=True), st.data())
def test_rebuilt_expectation_is_what_correct_code_gives(rows, data):
    culprit = data.draw(st.sampled_from(rows))
    kept = [row for row in rows if data.draw(st.booleans())]

    def lines(rows, bug):
        return tree_of("".join(f"{'wrong' if bug and n == culprit else n}\n" for n in rows))

    rebuilt = Discrepancy(lines(rows, True), lines(rows, False)).rebuilt(lines(kept, True))
    assert rebuilt == ((lines(kept, False),) if culprit in kept else None)
