"""xdist's controller, with made-up workers: who minimizes, and when."""

import pickle
from types import SimpleNamespace
from unittest import mock

import pytest

from pytest_minimize import internals
from pytest_minimize.options import Settings
from pytest_minimize.session.xdist import Controller


class Node:
    def __init__(self, controller, host=None):
        self._controller, self.orders, self.workerinput = controller, [], {}
        spec = SimpleNamespace(popen=False, chdir=None, ssh=host, socket=None, python=None)
        self.gateway = SimpleNamespace(spec=spec, newchannel=lambda: self)
        self.send = self.orders.append
        controller.pytest_configure_node(self)

    def setcallback(self, callback):
        self.say = callback

    def run(self, nodeid, outcome, when="call"):
        report = pytest.TestReport(nodeid, ("", 0, ""), {}, outcome, None, when, node=self)
        self._controller.pytest_runtest_logreport(report)

    def wait(self):
        self.say(("waiting", False))

    def die(self):
        self._controller.pytest_testnodedown(self)

    @property
    def kinds(self):
        return [kind for kind, _ in self.orders]


@pytest.fixture
def controller(monkeypatch, tmp_path):
    monkeypatch.setattr(internals, "on_the_main_thread", lambda config, work: work())
    config = SimpleNamespace(rootpath=tmp_path, invocation_params=SimpleNamespace(dir=tmp_path))
    return Controller(config, Settings(tmp_path, requested=True), [], None, mock.Mock)


def test_one_worker_leads_once_all_have_run_their_tests(controller):
    passing, failing, slow = (Node(controller) for _ in range(3))
    passing.run("a", "passed")
    failing.run("b", "failed")
    passing.wait()
    failing.wait()
    slow.run("c", "failed")
    assert not failing.orders
    slow.wait()
    assert [each.kinds for each in (passing, failing, slow)] == [[], ["lead"], []]
    records = pickle.loads(failing.orders[0][1])
    assert [[ran.nodeid for ran in record.tests] for record in records] == [["a"], ["c"]]
    failing.wait()
    assert [each.kinds[-1] for each in (passing, failing, slow)] == ["done"] * 3


def test_no_one_leads_if_nothing_has_failed(controller):
    (node := Node(controller)).run("a", "passed")
    node.wait()
    assert node.kinds == ["done"]


def test_each_machine_has_its_own_leader(controller):
    nodes = [Node(controller, host) for host in "aab"]
    for node in nodes:
        node.run("test", "failed")
        node.wait()
    assert [node.kinds for node in nodes] == [["lead"], [], ["lead"]]


def test_one_other_takes_over_from_a_leader_that_dies(controller):
    first, second, third = nodes = [Node(controller) for _ in range(3)]
    first.run("a", "failed")
    for node in nodes:
        node.wait()
    first.die()
    assert (second.kinds, third.kinds) == (["lead"], [])
    assert pickle.loads(second.orders[0][1])[0].is_lost
    second.die()
    assert third.kinds == ["done"]
