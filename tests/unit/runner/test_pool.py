"""Reruns that start before anyone asks for them."""

import threading

from pytest_minimize.runner.pool import Pool
from pytest_minimize.runner.process import CannotStart


class FakeLane:
    def __init__(self, is_lost=False):
        self.is_lost = is_lost


def test_round_is_in_flight_at_once_and_each_rerun_answers_once():
    together, ran = threading.Barrier(3, timeout=30), []

    def work(lane, request, check):
        if lane.is_lost:
            raise CannotStart
        ran.append(request)
        if len(ran) <= 3:
            together.wait()
        return request

    pool = Pool([FakeLane(), FakeLane(is_lost=True), FakeLane(), FakeLane()], work)
    for _ in range(2):
        pool.expect([(key, key) for key in "abc"], soon=True)
    assert [pool.take(key, key, lambda: None) for key in "cabb"] == [*"cabb"]
    assert sorted(ran) == [*"abbc"]
    assert len(pool.lanes) == 3
