"""What a step does is learnt from a rerun. The names in the code under test have no say."""

import json
import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from harness import any_values

# Each of these sounds like a patch, a clean-up, a limit, a seed or a check.
TELLING = [
    *("patch", "mock_up", "add_transaction", "rollback", "begin", "backup", "seed", "sleep"),
    *("roundtrip", "wait", "approx", "skip", "fail", "raises", "reset", "register", "pop"),
    *("is_valid", "equals", "expected", "fake_it", "keys", "print", "suppress", "snapshot"),
]
ROLES = ["fill", "note", "look", "spoil", "sound", "ledger"]
APP = """
import os

{ledger} = []

class Bank:
    def __init__(self):
        self.amounts, self.total = [], 0

    def {fill}(self, amounts):
        self.amounts += amounts
        self.total += sum(amounts)

    def {note}(self, text):
        {ledger}.append(text)

    def {look}(self):
        return len(self.amounts)

    def {spoil}(self, amount):
        self.total += amount in self.amounts and "FIXED" not in os.environ

    def {sound}(self):
        return self.total == sum(self.amounts)
"""
TEST = """
from app import Bank

def test_bank():
    bank = Bank()
    bank.{note}("opened")
    bank.{fill}([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12])
    count = bank.{look}()
    bank.{fill}([21, 22, 23, 24, 25, 26, 27, 28, 29, 30])
    bank.{note}("filled")
    bank.{spoil}(27)
    bank.{note}("done")
    assert bank.{sound}()
"""


@pytest.mark.slow
def test_renaming_the_code_under_test_does_not_change_the_result(project):
    def result(names):
        roles = dict(zip(ROLES, names, strict=True))
        project.write(TEST.format(**roles), app=APP.format(**roles))
        project.environment["PYTHONDONTWRITEBYTECODE"] = "1"
        run = project.minimize(f"--minimize-dir=.{'-'.join(names)}")
        back = {name: role for role, name in roles.items()}
        steps = [re.sub(r"(?<=bank\.)\w+", lambda name: back[name[0]], s) for s in run.steps()]
        return steps, run.failure["status"], run.failure["caveats"]

    plain = result(ROLES)
    assert len(plain[0]) == 4

    @settings(max_examples=5, suppress_health_check=list(HealthCheck))
    @given(st.permutations(TELLING))
    def check(names):
        assert result(names[: len(ROLES)]) == plain

    check()


PLACES = ["module", "variable", "parameter", "fixture"]
SOUNDING = [
    *("coverage_rules", "pytest_rules", "hypothesis_rules", "mock_rules", "xdist_rules"),
    *("ret", "code", "status", "returncode", "expected", "actual", "want", "patch", "seed"),
    *("snapshot", "mocker", "db", "golden", "response"),
]
LOADING = """
import os

def errors(rows):
    return sum(n == 17 and "FIXED" not in os.environ for n in rows)

def load(rows):
    return [1 / (n - 17 or "FIXED" in os.environ) for n in rows]
"""
ON_LOADING = """
import {module}

@pytest.fixture
def {fixture}():
    return list(range(30))

@pytest.mark.parametrize("{parameter}", [list(range(30))], ids=["all"])
def test_raises({parameter}):
    {module}.load({parameter})

def test_counts({fixture}):
    {variable} = {module}.errors({fixture})
    assert {variable} == 0
"""


@pytest.mark.slow
def test_renaming_modules_variables_parameters_and_fixtures_changes_nothing(project):
    def result(names):
        roles = dict(zip(PLACES, names, strict=True))
        project.write(ON_LOADING.format(**roles), **{roles["module"]: LOADING})
        run = project.minimize(f"--minimize-dir=.{'-'.join(names)}")
        (project.path / f"{roles['module']}.py").unlink()
        values = [run.shown(test).partition(" = ")[2] for test in ("test_raises", "test_counts")]
        frames = [f["reproduction"]["actual"] for f in run.failures]
        return values, run.statuses, frames, [failure["caveats"] for failure in run.failures]

    plain = result(PLACES)
    assert plain[0] == ["[17]", "[17]"]

    @settings(max_examples=5, suppress_health_check=list(HealthCheck))
    @given(st.permutations(SOUNDING))
    @example(["coverage_rules", "ret", "expected", "patch"])
    def check(names):
        assert result(names[: len(PLACES)]) == plain

    check()


SHOP = """
import os, sqlite3

LIVE = True

def go_quiet():
    global LIVE
    LIVE = False

class Shop:
    def __init__(self, mailer=print, title=""):
        self.mailer, self.db = mailer, sqlite3.connect(":memory:", isolation_level=None)
        self.orders = []

    def hold(self):
        self.db.execute("BEGIN")

    def pay(self):
        self.db.execute("BEGIN")
        self.db.execute("COMMIT")

    def order(self, name):
        self.orders.append(name)

    def close(self):
        self.db.close()
        if "b" in self.orders and "FIXED" not in os.environ:
            raise OverflowError
"""


def test_protective_steps_are_known_by_what_they_do(project):
    project.write(
        """
        from unittest.mock import patch as swap
        import app

        class Postbox:
            pass

        def test_shop():
            app.go_quiet()
            swap("os.getlogin").start()
            shop = app.Shop(title="corner", mailer=Postbox())
            shop.pay()
            shop.hold()
            shop.mailer = Postbox()
            shop.order("a")
            shop.order("b")
            shop.order("c")
            shop.close()
        """,
        app=SHOP,
    )
    steps = [step.partition("  # ") for step in project.minimize().steps()]
    assert [code for code, _, remark in steps if remark == "kept for safety"] == [
        "app.go_quiet()",
        'swap("os.getlogin").start()',
        'shop = app.Shop(title="corner", mailer=Postbox())',
        "shop.hold()",
        "shop.mailer = Postbox()",
    ]
    assert [code for code, _, remark in steps if not remark][-2:] == [
        'shop.order("b")',
        "shop.close()",
    ]


@pytest.mark.slow
def test_stand_in_is_never_left_out_of_a_call(project):
    project.write(
        """
        import app

        def test_shop():
            shop = app.Shop(title="corner", mailer=lambda text: None)
            shop.order("b")
            shop.close()
        """,
        app=SHOP,
    )
    assert project.minimize().steps()[0] == "shop = app.Shop(mailer=lambda text: None)"


@pytest.mark.slow
@any_values
def test_number_that_says_how_long_to_wait_stays(project):
    project.write(
        """
        import app

        def test_late():
            unrelated = 1
            app.settle(7, [1, 2, 3])
        """,
        app="""
        import time

        def settle(milliseconds, rows):
            time.sleep(milliseconds / 1000)
            if 2 in rows:
                raise LookupError
        """,
    )
    assert project.minimize().steps() == ["app.settle(7, [2])"]


@pytest.mark.slow
@any_values
def test_file_in_format_3_numbers_fewer_literals(project):
    project.write(
        """
        import app

        def test_it():
            app.check(app.roundtrip([1, 2]), [3, 4, 5], timeout=9)
        """,
        app="""
        import spy

        roundtrip = list

        def check(*given, timeout):
            spy.note((given, timeout))
            assert 4 not in given[1]
        """,
    )
    command = project.minimize().failure["command"]
    file = project.path / command.partition("=")[2]
    saved = json.loads(file.read_text()) | {"format": 3}
    (step,) = saved["functions"]["test_it.py::test_it"]["steps"]
    assert len(step["literals"]) == 3
    step["literals"] = [{"type": "list", "items": [4]}]
    file.write_text(json.dumps(saved))
    assert project.replay({"command": command}).code == 1
    assert project.calls[-1] == "(([1, 2], [4]), 9)"
