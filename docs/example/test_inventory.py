"""Fails on purpose. Run it with: pytest docs/example --minimize"""

import random

import pytest
from inventory import Movement, stock_levels


@pytest.fixture
def december():
    """2,000 movements, as a month's export would hold."""
    dice = random.Random(12)
    shelves = [f"{aisle}{bay:02}" for aisle in "ABCDEFGH" for bay in range(60)]
    return [
        Movement(
            product=dice.choice(["bolt-m4", "bolt-m6", "hinge", "bracket", "washer"]),
            quantity=dice.randint(1, 500),
            source=dice.choice([None, dice.choice(shelves)]),
            target=dice.choice([None, dice.choice(shelves)]),
            note=dice.choice(["", "night shift", "recount"]),
        )
        for _ in range(2000)
    ]


def test_stock_is_deliveries_less_sales(december):
    arrived = sum(move.quantity for move in december if move.target)
    left = sum(move.quantity for move in december if move.source)
    assert sum(stock_levels(december).values()) == arrived - left
