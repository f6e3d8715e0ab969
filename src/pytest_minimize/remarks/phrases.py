"""The remarks that are no whole sentences."""

from __future__ import annotations

from enum import member

from .remark import RemarkKind
from .text import LIFT, counted, ended, listed, shortened

_TEACH = "the hook pytest_minimize_take_apart can teach how"


def _budget_spent(seconds: float, is_share: bool, stopped_at: float | None) -> str:
    budget, flag = f"the budget of {seconds:g} s", "--minimize-budget"
    if is_share:
        budget = f"its share of {seconds:.0f} s of the total budget"
        flag = "--minimize-total-budget"
    if stopped_at is None or stopped_at >= seconds:
        return f"{budget} ran out; raise {flag}"
    return (
        f"the search stopped at {stopped_at:.1f} s, to leave time for the final checks within "
        f"{budget}; raise {flag}"
    )


class Phrase(RemarkKind):
    """A part of another remark, of a listing or of the progress line."""

    STOPPED_BY = "{signal} stopped the search"
    BUDGET_SPENT = member(_budget_spent)
    OTHER_FAILURE = "failed in another way ({failure})"
    FAILS = "fails ({failure})"
    ENDED = member(lambda ending, detail: ended(ending) + (f" ({detail})" if detail else ""))
    RAISED = "fails in another way ({exception})"
    LETS_THROUGH = "any harmless input is also let through, unless valid= says which to refuse"
    FITS_ONLY_THIS = member(
        lambda line, holders: (
            f"line {line} checks for {listed(holders) or 'a fixed result'}, which fits only this "
            "input, so a smaller one would fail without the bug"
        )
    )
    NO_TWIN = "no test like it was found to pass, so a smaller one might fail without the bug"
    KEPT_AS_ASKED = "kept as asked"
    KEPT_FOR_SAFETY = "kept for safety"
    LEAKS = "this leaks"
    AND_ITS_USES = "and what uses it"
    EXPECTED_VALUE = member(
        lambda reference: (
            f"expected value as on {reference}" if reference else "expected value inferred"
        )
    )
    COMPUTED = member(lambda code: f"from {shortened(code, 40)}")
    IS_LIMIT = "a timeout or tolerance is never shrunk"
    IS_CONSTANT = "is {value}"
    IS_OPAQUE = "a {kind} cannot be taken apart; " + _TEACH
    IS_SHARED = "other code holds the same object; hand the test a copy"
    HOLDS_A_SECRET = "it holds a secret, so no copy of it is saved"
    CANNOT_REDIRECT = (
        "no copy can take its place where it is read; pass its path as a parameter or a fixture"
    )
    IS_PROTECTIVE = "a step that is kept for safety reads it; " + LIFT
    COULD_MISLEAD = "a smaller one could mislead, without a version on which the test passes"
    DIFFERS_THERE = "a rebuilt copy does not pass on the reference; " + _TEACH
    CANNOT_TAKE_APART = "taking it apart raised {error}; " + _TEACH
    CANNOT_REBUILD = "rebuilding it raised {error}; " + _TEACH
    CHANGED_BY_CONSTRUCTOR = "its constructor changes the data that it is given; " + _TEACH
    CHANGED_BY_REBUILDING = "a rebuilt copy does not fail in the same way; " + _TEACH
    UNCHANGED = "unchanged"
    EMPTIED = "does not matter"
    WAS = member(lambda number: f"was {shortened(number, 30)}" if number else "was far larger")
    SHRANK = member(lambda before, after, unit: f"{before:,} -> {counted(after, unit)}")
    NOT_NEEDED = "not needed"
    LEFT_WHOLE = "left whole ({why})"
    OWN_RESULT = "its own result"
    WITHOUT = "without {part}"
    WITHOUT_LINE = "without line {line} of {name}"
    WITHOUT_STEP = member(lambda place, code: f"without {place}: {shortened(code, 80)}")
    WITH_BLANK = "with {name} = {blank}"
    STILL_FAILS = "fails in the same way"
    PASSES = "passes"
    FAILS_ON_REFERENCE = "also fails on the reference"
    NOT_SHOWN = "does not show this failure"
    FAILS_THERE = "there, the unchanged test {how}; name a version on which it passes"
    NEEDS_RELEASES = "there, the unchanged test {how}; name a release of {unmet} too"
    FAILS_THERE_AGAIN = (
        "it passed there once, but as a rerun it {how}; --minimize-keep leaves an input alone"
    )
    PASSES_IN_A_COPY = (
        "set up in the same way, today's code passes too, so the cause is not in the code: it may "
        "be a path, a database or what the run has left behind"
    )
    DIFFERS_IN_A_COPY = "in a copy of today's checkout, the test {how}"
    NONE_PASSED = member(
        lambda tried: (
            f"the test does not pass on {listed(tried, 10)} either"
            if tried
            else "no earlier commit differs in anything that the test uses"
        )
    )
    NO_MIX_PASSED = "the test still fails with each part of it undone that was tried"
    NO_TIME_FOR = member(lambda name: f"the time ran out on {name or 'a copy of the checkout'}")
    DID_NOT_END = "it had not ended on {name} after {seconds:.0f} s"
    NAME_A_REFERENCE = "if you know one, name it with --minimize-against"
    MIXES_DISAGREED = "reruns disagreed on which edits matter"
    NOT_THE_PACKAGES = member(
        lambda python: (
            "with those packages in this Python, the test does not pass"
            + (f"; that one is Python {python}" if python else "")
        )
    )
    FILE_TOO_LARGE = "its data is still too large to be written as source"
    FILE_UNCHECKED = "it was not checked in time"
    FILE_FAULT = "writing it raised {error}"
    FILE_ENDS_OTHERWISE = "on its own it {how}"
    FILE_FAILS_THERE = "it does not pass on {reference}"
    FILE_DOES_NOT_RUN = "it does not run on its own: {complaint}"
    NOT_PUBLISHED = "it would need a package that was not installed from an index"
    CANNOT_BE_WRITTEN = "the call gets an object that cannot be written as source"
    NO_CALL_SHOWS_IT = "no single call that the project makes shows the fault"
    NEEDS_THE_PROJECT = "without the project, the same calls end in another way"
    DIFFERS_WHEN_RECORDED = "the test ends in another way while it is recorded"
    TOO_LONG = "it would have {characters:,} characters"
    WRITING_A_SCRIPT = "writing a script for {package}, {left:.0f} s left"
    ONLY_THIS_PROCESS = "--minimize-isolation=none has only this process"
    DEPENDS_ON_LOAD = "an intermittent failure may depend on the load"
    NO_SECOND_RUNNER = "no second runner would start"
    DIFFERS_SIDE_BY_SIDE = "side by side, the unchanged test went another way in {misses} of {runs}"
    SHARED_TARGET = "every runner would {verb} {target}"
    DISAGREED_SIDE_BY_SIDE = "reruns disagreed while they ran side by side"
    NOT_COLLECTED = "the worker that took over has not collected it"
    NO_WORKER_LEFT = "no other worker could take it over"
    UNKNOWN_DEATH = "it is not known how that died"
    LOOKING_BACK = "looking for a commit that passes, {left:.0f} s left"
    SHRINKING = member(
        lambda size, left: (
            (f"down to {counted(size, 'character')}" if size else "rerunning it")
            + f", {left:.0f} s left"
        )
    )
    HALVING = member(
        lambda suspects, left: f"down to {counted(suspects, 'earlier test')}, {left:.0f} s left"
    )
    UNDOING = member(lambda count, left: f"down to {counted(count, 'edit')}, {left:.0f} s left")
    INSIDE_PACKAGES = "passes with the old {names}; looking for the lines, {left:.0f} s left"
    CHECKING = "checking the reproduction"
