"""Which failures count as the same."""

import concurrent.futures
import threading

import pytest

from pytest_minimize.observe.signature import signature_of


def same(function, original, smaller):
    signatures = []
    for value in (original, smaller):
        try:
            function(value)
        except Exception as error:
            signatures.append(signature_of(error, __file__))
    return signatures[0].matches(
        signatures[1], repr(original).lower().__contains__, repr(smaller).lower().__contains__
    )


def complain(message):
    raise ValueError(message)


@pytest.mark.parametrize(
    ("template", "original", "smaller"),
    [
        ("row {} is bad", 1234, 0),
        ("cannot parse {!r}", "it's a long text", ""),
        ("cannot parse {!r}", b"\xff\x00 raw", b"\xff"),
        ("unknown user {}", "alice", "a"),
        ("bad rows {}", [{"name": "x", "on": True}, 2], []),
        ("cannot open {}", "/tmp/one/file.txt", "/tmp/two/file.txt"),
    ],
)
def test_values_in_a_message_may_change(template, original, smaller):
    assert same(lambda value: complain(template.format(value)), original, smaller)


@pytest.mark.parametrize("missing", [None, float("nan"), float("inf")])
def test_missing_values_in_a_message_may_not(missing):
    assert not same(lambda value: complain(f"cannot use {value}"), missing, 0)


def test_wording_may_not_change():
    assert not same(lambda rows: complain("duplicate key" if rows else "empty table"), [1, 1], [])


def test_list_of_faults_may_lose_entries_but_not_gain_them():
    def validate(count):
        faults = ["too long", "wrong type", "missing"][count]
        complain(f"{len(faults)} errors\n" + "\n".join(faults))

    assert same(validate, slice(0, 2), slice(0, 1))
    assert not same(validate, slice(0, 2), slice(2, 3))


def test_another_part_of_the_same_line_is_another_failure():
    assert not same(lambda row: row["user"]["name"], {"user": {}}, {})


def test_depth_of_recursion_does_not_matter():
    def descend(depth):
        return descend(depth - 1) if depth else 1 / 0

    assert same(descend, 50, 0)


def test_stack_may_overflow_anywhere():
    def ping(padding):
        return ping(padding - 1) if padding else pong()

    def pong():
        return ping(0)

    assert same(ping, 0, 1)


def test_cause_is_part_of_the_failure():
    def wrap(cause):
        raise RuntimeError("failed") from cause

    assert same(wrap, KeyError(1), KeyError(2))
    assert not same(wrap, KeyError(1), OSError(1))
    assert not same(wrap, KeyError(1), None)


def test_group_is_its_kinds_of_members():
    def group(members):
        raise ExceptionGroup("several", members)

    assert same(group, [KeyError(1), KeyError(2)], [KeyError(1)])
    assert not same(group, [KeyError(1), OSError()], [KeyError(1)])


def test_explanation_of_an_assert_does_not_matter():
    def check(value):
        assert value == "expected", "mismatch"

    assert same(check, {"some": ["thing"]}, "")


def test_future_fails_in_one_way_whether_or_not_it_was_waited_for():
    def signature(*, is_done):
        future = concurrent.futures.Future()
        timer = threading.Timer(0 if is_done else 0.05, future.set_exception, [KeyError()])
        timer.start()
        if is_done:
            timer.join()
        try:
            future.result()
        except KeyError as error:
            return signature_of(error, __file__)

    assert signature(is_done=True) == signature(is_done=False)
