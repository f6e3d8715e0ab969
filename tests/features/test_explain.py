"""What is said about a failure, beyond its smallest form."""

import pytest

from harness import ONE_CULPRIT, any_values

APP = """
def price(order):
    total = 0
    for item in order["items"]:
        if item["count"] >= 100:
            total -= 1
        total += 1
    if order["coupon"] and not total:
        return 1 / total
    return total
"""


@any_values
def test_each_part_and_number_is_backed_by_a_rerun(project, isolation):
    project.write(
        """
        import app

        ITEMS = [{"count": 250, "name": "nail"}]

        @pytest.mark.parametrize("items, coupon, note", [(ITEMS * 9, "yes", "gift")], ids=["a"])
        def test_price(items, coupon, note):
            if items:
                app.price({"items": items, "coupon": coupon, "note": note})
        """.replace("ITEMS * 9", "[dict(ITEMS[0]) for _ in range(9)]"),
        app=APP,
    )
    failure = project.minimize("--minimize-only=inputs").failure
    found = failure["explanation"]
    outcomes = {trial["change"]: trial["outcome"] for trial in found["essential"]}
    assert outcomes["without items[0]"] == "passes"
    assert outcomes["without items[0]['count']"] == "fails in another way (KeyError)"
    assert outcomes["with coupon = ''"] == "passes"
    assert found["nearest_passing"] == ["items[0]['count'] = 99"]
    assert "tried with an empty note" in found["not_needed"]
    assert failure["reproduction"]["actual"] == "ZeroDivisionError: division by zero"
    assert (failure["original"]["parts"], failure["original"]["depth"]) == (50, 3)


def test_needed_variables_are_named_and_secrets_are_not_shown(project):
    project.environment |= {"MODE": "strict", "API_TOKEN": "hunter2-4f9a", "REGION": "eu"}
    project.environment["DATABASE"] = "postgres://app:s3cr3tpw@db/app"
    project.write(
        """
        import os

        def test_settings():
            get = os.environ.get
            get("REGION")
            if get("MODE") == "strict" and get("DATABASE") and get("API_TOKEN"):
                raise ValueError(f"refused {get('API_TOKEN')} at {get('DATABASE')}")
        """
    )
    refused = project.minimize("--minimize-only=env")
    assert (refused.code, "needs --minimize-unguarded" in refused.output) == (4, True)

    run = project.minimize("--minimize-only=env", "--minimize-unguarded", "--tb=no", "-rN")
    assert run.failure["status"] == "minimal"
    assert "needs from the environment: API_TOKEN, DATABASE, MODE='strict'" in run.output
    assert "tried without the environment's REGION" in run.failure["explanation"]["not_needed"]
    saved = "".join(file.read_text() for file in project.path.glob(".minimize/*"))
    for secret in ("hunter2", "s3cr3tpw"):
        assert secret not in run.output + str(run.failure) + saved


@pytest.mark.parametrize(
    "broken",
    [
        "neighbours.Neighbours.__init__",
        "reference.ReferenceSearch.run",
    ],
)
def test_fault_in_a_hint_or_in_the_search_for_the_edit_costs_only_that(project, broken):
    module = f"pytest_minimize.reduction.{broken.partition('.')[0]}"
    project.write(
        ONE_CULPRIT, conftest=f"import {module}\npytest_minimize.reduction.{broken} = None"
    )
    run = project.minimize("-v")
    assert (run.failure["status"], run.shown().partition("\n")[0]) == ("minimal", "rows = [77]")
    assert "TypeError: 'NoneType' object is not callable" in run.output
