import pytest

from pytest_minimize.runner.invocation import quoted_for_windows


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("--minimize-replay=.minimize/a.json", "--minimize-replay=.minimize/a.json"),
        ("--url=a&b|c^d", '"--url=a&b|c^d"'),
        (" a b", '" a b"'),
        ("a&b\\", '"a&b\\\\"'),
        ("", '""'),
    ],
)
def test_windows_shell_leaves_a_word_alone(word, typed):
    assert quoted_for_windows(word) == typed
