"""The reasons for a status."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, member

from .remark import RemarkKind
from .text import LIFT, SETTLE, counted, edited_meanwhile, ended, last_line, listed, shortened

_DUPLICATES = "--minimize-duplicates minimizes it too"


def _passed_alone(ending: Enum, is_intermittent: bool, tries_orders: bool) -> str:
    advice = "" if is_intermittent else " (try --minimize-intermittent)"
    order = "" if tries_orders else ", or depend on earlier tests"
    return f"on its own, the test {ended(ending)}, so it may be flaky{advice}{order}"


def _nothing_to_reduce(left_whole: Sequence[str]) -> str:
    if not left_whole:
        return "nothing to reduce: it has no input, and no step that could go"
    return f"nothing could shrink, and {listed(left_whole)} stayed whole"


def _disagreed(failures: int, runs: int, candidates: int, is_intermittent: bool) -> str:
    if failures < runs or not candidates:
        what = f"the unchanged test failed in {failures} of {counted(runs, 'rerun')}"
    else:
        what = f"smaller inputs failed only sometimes ({candidates} did)"
    if is_intermittent:
        return f"reruns disagreed: {what}, too rarely or too randomly to tell inputs apart"
    return f"reruns disagreed: {what}; --minimize-intermittent reduces it statistically"


def _fails_when_empty(names: Sequence[str], has_rule: bool) -> str:
    how = "as small as valid= allows" if has_rule else "emptied"
    return f"it also fails with {listed(names)} {how}, so look at the code that it always runs"


def _no_order(
    alone: str,
    ending: Enum,
    tried: int,
    files: int,
    opted_out: int,
    is_first: bool,
    is_worker: bool,
    changed: Sequence[str],
) -> str:
    facts, ways = [alone], []
    if tried:
        ways.append(f"after the {counted(tried, 'test')} that ran before it")
    if files:
        ways.append(f"with the {counted(files, 'other file')} imported")
    if ways:
        has_run = ending.name in ("PASSED", "FAILED")
        how = "did not fail in that way" if has_run else ended(ending)
        facts.append(f"it {how} {' and '.join(ways)}")
    if opted_out:
        facts.append(f"{counted(opted_out, 'earlier test')} marked minimize(False) did not run")
    if is_first:
        facts.append("no test ran before it")
    if is_worker:
        facts.append("tests on other xdist workers were not tried")
    if changed:
        facts.append(f"the guard saw changes to {listed(changed)}")
    return "; ".join(facts)


def _order_too_long(
    flaky: str | None,
    blocked: str | None,
    tests: int,
    seconds: float,
    budget: float,
    wanted: int,
    needs_total: bool,
) -> str:
    facts = [flaky or "it does not fail on its own"]
    if blocked:
        what = shortened(blocked, 100)
        facts.append(f"the guard stopped a shorter order that was about to {what}")
    facts.append(
        f"one replay of the {counted(tests, 'test')} before it takes about {seconds:.1f} s: "
        f"too long for the budget of {budget:.3g} s"
    )
    total = " and raise --minimize-total-budget" if needs_total else ""
    return "; ".join([*facts, f"use --minimize-budget={wanted}{total}"])


def _reaches_servers(servers: Sequence[str], setting: str, earlier: str | None) -> str:
    start = f"{earlier}; it was not tried after the tests that reach" if earlier else "it reaches"
    return (
        f"{start} {listed(servers)}, where a rerun could change your data; "
        f"if nothing there matters, {setting}"
    )


class Reason(RemarkKind):
    """Why a failure has its status."""

    OPTED_OUT = "it is marked minimize(False)"
    NOTHING_RAISED = "it failed without raising anything, as a strict xpass does"
    NOT_A_FUNCTION = "nothing to reduce: it is not a test function"
    OTHER_MESSAGE = "its message does not match {pattern!r}; check match="
    UPDATES_SNAPSHOTS = "reruns in this process could update snapshots; use another isolation"
    GENERATED = "Hypothesis has already shrunk this generated example"
    NO_EXAMPLE_FAILED = "no @example of this Hypothesis test failed"
    RUN_INTERRUPTED = "the run was interrupted"
    SIGNAL_FIRST = "not tried: {signal} came first"
    TOTAL_SPENT = "not tried: the total of {total:g} s ran out; raise --minimize-total-budget"
    SAME_PLACE = "it fails in the same place as {first}; " + _DUPLICATES
    SAME_CHANGE = "the change that breaks {first} breaks it too; " + _DUPLICATES
    SAME_FAILURE = "it fails in the same way as {first}; " + _DUPLICATES
    SAME_POLLUTERS = "it passes on its own, and fails after {names} too"
    LOST = "lost with its worker: {why}; run it again with --minimize"
    FAULT = member(lambda error: f"{last_line(error)} (-v shows the traceback)")
    CANNOT_START = member(lambda error: last_line(error))
    CANNOT_SAVE = (
        "a rerun would change {path}; have the test work in tmp_path, or let reruns change it "
        "with --minimize-unguarded"
    )
    REACHES_SERVERS = member(_reaches_servers)
    CODE_CHANGED = member(lambda files: f"{edited_meanwhile(files)}; run pytest again")
    NOTHING_YET = "nothing smaller yet when {cut}"
    MAY_SHRINK = "it may shrink further: {cut}"
    INVALID_ORIGINAL = "for the original inputs, {why}"
    NEEDS_A_COPY = "{why}; --minimize-isolation=auto needs no copy"
    NOTHING_TO_REDUCE = member(_nothing_to_reduce)
    PASSED_ALONE = member(_passed_alone)
    HUNG_ALONE = (
        "on its own, the test had not ended when its time was up: it may wait for something that "
        "is gone by now, or need a larger --minimize-budget"
    )
    PASSES_WHEN_TRACED = (
        "it fails on its own, but passes under a tracer such as a debugger's, "
        "and without one it cannot be shrunk"
    )
    OTHERWISE_ALONE = "on its own, the test {how}: it may need something that is gone by now"
    DISAGREED = member(_disagreed)
    LEFT_OUT = "it fails on its own, and only its {kinds} may shrink"
    WITHHELD = "{why}; " + SETTLE
    ALL_STOPPED = member(
        lambda count, example: (
            f"nothing could shrink: the guard stopped {counted(count, 'candidate')} "
            f"(one was about to {shortened(example, 200)}); {LIFT}"
        )
    )
    LINE_FAILS = "line {line} fails on its own, so look at what it runs"
    NO_SMALLER = "nothing to reduce: no smaller {names} is possible"
    FAILS_WHEN_EMPTY = member(_fails_when_empty)
    NOT_IN_A_NEW_PYTEST = (
        "in a new pytest the reproduction {how}: the failure may depend on state in this "
        "process, or on chance"
    )
    PASSED_IN_A_NEW_PYTEST = "on its own in a new pytest, it passed"
    NO_ORDER = member(_no_order)
    ORDER_TOO_LONG = member(_order_too_long)
    ORDERS_DISAGREED = member(
        lambda is_intermittent: (
            "reruns disagreed on whether earlier tests break it, so it is flaky"
            + ("" if is_intermittent else "; --minimize-intermittent allows for that")
        )
    )
    NO_ORDER_PASSED = (
        "{alone}; it fails in this way after {names}, but no order passed, so none is blamed"
    )
