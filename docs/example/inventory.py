"""Stock levels from a warehouse's log of movements. It has one bug."""

from dataclasses import dataclass


@dataclass
class Movement:
    product: str
    quantity: int
    source: str | None = None  # None for a delivery
    target: str | None = None  # None for a sale
    note: str = ""


def stock_levels(movements: list[Movement]) -> dict[tuple[str, str], int]:
    levels: dict[tuple[str, str], int] = {}
    for move in movements:
        at_source = levels.get((move.product, move.source or ""), 0)
        at_target = levels.get((move.product, move.target or ""), 0)
        if move.source:
            levels[move.product, move.source] = at_source - move.quantity
        if move.target:
            levels[move.product, move.target] = at_target + move.quantity
    return levels
