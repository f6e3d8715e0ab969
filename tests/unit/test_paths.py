"""Which files are test code."""

from pathlib import Path

import pytest

from pytest_minimize import paths

ROOT = Path("/shop").absolute()


@pytest.mark.parametrize(
    ("test", "python_files", "other", "is_test_code"),
    [
        ("cart/tests.py", ["tests.py"], "cart/models.py", False),
        ("cart/check_cart.py", ["check_*.py"], "cart/check_helpers.py", True),
        ("cart/test_cart.py", [], "cart/check_helpers.py", False),
        ("cart/test_cart.py", ["*.py"], "cart/models.py", False),
        ("tests/unit/test_cart.py", [], "tests/factories.py", True),
        ("tests/unit/test_cart.py", [], "tests/.venv/lib/site-packages/six.py", False),
        ("cart/test_cart.py", [], "conftest.py", True),
    ],
)
def test_test_code_is_found_as_pytest_is_configured(test, python_files, other, is_test_code):
    files = paths.TestFiles([ROOT / test], ROOT, python_files)
    assert str(ROOT / test) in files
    assert (str(ROOT / other) in files) is is_test_code
