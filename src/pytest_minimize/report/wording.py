"""Every remark in words. Each entry takes the facts of its remark by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..change.summary import Upgrade
from ..remarks import (
    Caution,
    Clue,
    Detail,
    Doubt,
    Note,
    Phrase,
    Reason,
    Remark,
    RemarkKind,
    shortened,
)
from ..runner.invocation import command_line
from ..runner.scenario import Ending
from .text import counted, listed

_SETTLE = "a version on which the test passes would settle that"
_LIFT = "--minimize-unguarded lifts it"
_TEACH = "the hook pytest_minimize_take_apart can teach how"
_DUPLICATES = "--minimize-duplicates minimizes it too"
_ENDINGS = {
    Ending.PASSED: "passed",
    Ending.FAILED: "failed",
    Ending.SKIPPED: "was skipped",
    Ending.INVALID: "was invalid",
    Ending.BLOCKED: "was stopped by the guard",
    Ending.UNSAVED: "would have changed what cannot be copied",
    Ending.HUNG: "ran out of time",
    Ending.CRASHED: "crashed",
    Ending.SPENT: "needs a fresh runner",
    Ending.BROKEN: "could not run",
}


def worded(remark: Remark) -> str:
    return WORDING[remark.kind](**{name: _fact(fact) for name, fact in remark.facts.items()})


def asks_for_a_reference(text: str) -> bool:
    return text.endswith(_SETTLE)


def _fact(fact: object) -> Any:
    if isinstance(fact, dict):
        return {name: _fact(each) for name, each in fact.items()}
    return worded(fact) if isinstance(fact, Remark) else fact


def _last_line(text: str) -> str:
    return text.strip().splitlines()[-1]


def _passed_alone(ending: Ending, is_intermittent: bool, tries_orders: bool) -> str:
    advice = "" if is_intermittent else " (try --minimize-intermittent)"
    order = "" if tries_orders else ", or depend on earlier tests"
    return f"on its own, the test {_ENDINGS[ending]}, so it may be flaky{advice}{order}"


def _nothing_to_reduce(left_whole: Mapping[str, str]) -> str:
    if not left_whole:
        return "nothing to reduce: it has no input, and no step that could go"
    return f"nothing could shrink, and {listed(list(left_whole))} stayed whole"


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


def _budget_spent(seconds: float, is_share: bool, stopped_at: float | None) -> str:
    budget, flag = f"the budget of {seconds:g} s", "--minimize-budget"
    if is_share:
        budget, flag = (
            f"its share of {seconds:.0f} s of the total budget",
            "--minimize-total-budget",
        )
    if stopped_at is None or stopped_at >= seconds:
        return f"{budget} ran out; raise {flag}"
    return (
        f"the search stopped at {stopped_at:.1f} s, to leave time for the final checks within "
        f"{budget}; raise {flag}"
    )


def _no_order(
    alone: str,
    ending: Ending,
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
        has_run = ending in (Ending.PASSED, Ending.FAILED)
        how = "did not fail in that way" if has_run else _ENDINGS[ending]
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


def _changed(files: Sequence[str]) -> str:
    return f"{listed(files)} changed while pytest was running, as by an edit or a switch of branch"


def _mishaps(ending: Ending, count: int, example: str) -> str:
    fate = _ENDINGS[ending].replace("was", "were") if count > 1 else _ENDINGS[ending]
    note, example = f"{counted(count, 'candidate')} {fate}", shortened(example, 200)
    if ending is Ending.BLOCKED:
        return f"{note} (one was about to {example}); {_LIFT}"
    return f"{note} ({example})" if example else note


def _needs_a_moment(moment: str, other: str | None) -> str:
    if other is None:
        return (
            f"it reads the date, which was {moment[:16]}; pip install time-machine to have other "
            "days tried, and the command run at that moment"
        )
    return f"it depends on the clock: it fails at {moment[:16]}, and passes at {other[:16]}"


def _upgraded(upgrades: Sequence[Upgrade]) -> str:
    moves = listed([f"{each.name} ({each.old} -> {each.new})" for each in upgrades], 5)
    option = "--minimize-against=" + ",".join(f"{each.name}=={each.old}" for each in upgrades)
    return f"no commit passes, but it runs {moves}; to try that, add {command_line([option])}"


def _expected(holders: Sequence[str]) -> str:
    return listed(holders) or "a fixed result"


def _others(count: int) -> str:
    return f"the other earlier tests ({count:,})" if count > 1 else "the other earlier test"


def _them(count: int) -> str:
    return "it" if count == 1 else "them"


WORDING: dict[RemarkKind, Callable[..., str]] = {
    Reason.OPTED_OUT: lambda: "it is marked minimize(False)",
    Reason.NOTHING_RAISED: lambda: "it failed without raising anything, as a strict xpass does",
    Reason.NOT_A_FUNCTION: lambda: "nothing to reduce: it is not a test function",
    Reason.OTHER_MESSAGE: lambda pattern: f"its message does not match {pattern!r}; check match=",
    Reason.UPDATES_SNAPSHOTS: lambda: (
        "reruns in this process could update snapshots; use another isolation"
    ),
    Reason.GENERATED: lambda: "Hypothesis has already shrunk this generated example",
    Reason.NO_EXAMPLE_FAILED: lambda: "no @example of this Hypothesis test failed",
    Reason.RUN_INTERRUPTED: lambda: "the run was interrupted",
    Reason.SIGNAL_FIRST: lambda signal: f"not tried: {signal} came first",
    Reason.TOTAL_SPENT: lambda total: (
        f"not tried: the total of {total:g} s ran out; raise --minimize-total-budget"
    ),
    Reason.SAME_PLACE: lambda first: f"it fails in the same place as {first}; {_DUPLICATES}",
    Reason.SAME_CHANGE: lambda first: (
        f"the change that breaks {first} breaks it too; {_DUPLICATES}"
    ),
    Reason.SAME_FAILURE: lambda first: f"it fails in the same way as {first}; {_DUPLICATES}",
    Reason.SAME_POLLUTERS: lambda names: (
        f"it passes on its own, and fails after {listed(names)} too"
    ),
    Reason.LOST: lambda why: f"lost with its worker: {why}; run it again with --minimize",
    Reason.FAULT: lambda error: f"{_last_line(error)} (-v shows the traceback)",
    Reason.CANNOT_START: lambda error: _last_line(error),
    Reason.CANNOT_SAVE: lambda path: (
        f"a rerun would change {path}; have the test work in tmp_path, or let reruns change it "
        "with --minimize-unguarded"
    ),
    Reason.REACHES_SERVERS: _reaches_servers,
    Reason.CODE_CHANGED: lambda files: f"{_changed(files)}; run pytest again",
    Reason.NOTHING_YET: lambda cut: f"nothing smaller yet when {cut}",
    Reason.MAY_SHRINK: lambda cut: f"it may shrink further: {cut}",
    Reason.INVALID_ORIGINAL: lambda why: f"for the original inputs, {why}",
    Reason.NEEDS_A_COPY: lambda why: f"{why}; --minimize-isolation=auto needs no copy",
    Reason.NOTHING_TO_REDUCE: _nothing_to_reduce,
    Reason.PASSED_ALONE: _passed_alone,
    Reason.HUNG_ALONE: lambda: (
        "on its own, the test had not ended when its time was up: it may wait for something that "
        "is gone by now, or need a larger --minimize-budget"
    ),
    Reason.OTHERWISE_ALONE: lambda how: (
        f"on its own, the test {how}: it may need something that is gone by now"
    ),
    Reason.DISAGREED: _disagreed,
    Reason.LEFT_OUT: lambda kinds: f"it fails on its own, and only its {listed(kinds)} may shrink",
    Reason.WITHHELD: lambda why: f"{why}; {_SETTLE}",
    Reason.ALL_STOPPED: lambda count, example: (
        f"nothing could shrink: the guard stopped {counted(count, 'candidate')} "
        f"(one was about to {shortened(example, 200)}); {_LIFT}"
    ),
    Reason.LINE_FAILS: lambda line: f"line {line} fails on its own, so look at what it runs",
    Reason.NO_SMALLER: lambda names: f"nothing to reduce: no smaller {listed(names)} is possible",
    Reason.FAILS_WHEN_EMPTY: _fails_when_empty,
    Reason.NOT_IN_A_NEW_PYTEST: lambda how: (
        f"in a new pytest the reproduction {how}: the failure may depend on state in this "
        "process, or on chance"
    ),
    Reason.PASSED_IN_A_NEW_PYTEST: lambda: "on its own in a new pytest, it passed",
    Reason.NO_ORDER: _no_order,
    Reason.ORDER_TOO_LONG: _order_too_long,
    Reason.ORDERS_DISAGREED: lambda is_intermittent: (
        "reruns disagreed on whether earlier tests break it, so it is flaky"
        + ("" if is_intermittent else "; --minimize-intermittent allows for that")
    ),
    Reason.NO_ORDER_PASSED: lambda alone, names: (
        f"{alone}; it fails in this way after {listed(names)}, but no order passed, so none is "
        "blamed"
    ),
    Doubt.INFERRED: lambda line: (
        f"the expected value on line {line} is inferred from the original difference; {_SETTLE}"
    ),
    Doubt.NEEDS_EARLIER_TESTS: lambda: (
        "on its own, its check sees other values than it did in this run, so it may need earlier "
        "tests in order to pass"
    ),
    Doubt.READS_CHANGED_FILES: lambda paths: (
        f"the guard saw it read {listed(paths)}, which changed during this run: an earlier test "
        "may have left what breaks it"
    ),
    Doubt.UNWATCHED_INPUT: lambda programs: (
        f"the guard cannot see what {listed(programs)} did with the test's data, so short texts "
        "could go, but not change"
    ),
    Doubt.CODE_CHANGED: lambda files: f"{_changed(files)}, so this may be out of date",
    Doubt.STATISTICAL: lambda rate: (
        f"the unchanged test fails in about {rate:.0%} of its runs, so this result is "
        "statistical, and the command may need several tries"
    ),
    Doubt.STATISTICAL_ORDER: lambda: (
        "it fails only in some runs, so this result is statistical, and the command may need "
        "several tries"
    ),
    Doubt.UNCONFIRMED: lambda: "the search was stopped before this result could be confirmed",
    Doubt.UNCONFIRMED_ORDER: lambda: "the search was stopped before this order was confirmed",
    Doubt.UNCHECKED_COMMAND: lambda was_interrupted: (
        "the command was not checked in a fresh process: "
        + ("it was interrupted" if was_interrupted else "the budget ran out first")
    ),
    Doubt.FAILED_ON_REFERENCE: lambda name: f"it passed on {name}, but not in the final check",
    Note.VALUES_WHOLE: lambda why: f"its values stay whole: {why}",
    Note.STEPS_KEPT: lambda count, line: (
        f"kept {counted(count, 'step')} that line {line} may rely on"
    ),
    Note.TRY_A_REFERENCE: lambda: _SETTLE,
    Note.DISAGREED: lambda count, candidates: (
        f"reruns disagreed on {count} of {counted(candidates, 'candidate')}; no such rerun shrank "
        "anything"
    ),
    Note.ISOLATED: lambda: "state may leak from one rerun to the next, so each was set up afresh",
    Note.MISHAPS: _mishaps,
    Note.UNWATCHED: lambda programs: (
        f"the guard cannot see what {listed(programs)} did, nor undo it"
    ),
    Note.NO_FILE: lambda why: f"no standalone file: {why}",
    Note.FILE_USES_ORIGINALS: lambda names: (
        f"the standalone file uses the whole of {listed([name[2:] for name in names])}, "
        "which the code finds by itself"
    ),
    Note.NOT_PUT_BACK: lambda paths: (
        f"the command changes a copy of {listed(paths)}, but the standalone file does not"
    ),
    Note.SHALLOW: lambda: (
        "this clone is shallow: after git fetch --unshallow, a commit on which the test passes may "
        "be found"
    ),
    Note.PARTIAL_CLONE: lambda: (
        "this clone lacks older files: after git fetch --refetch --no-filter, a commit on which "
        "the test passes may be found"
    ),
    Note.NO_CHANGE: lambda since, why: (
        f"the change since {since} was not reduced: {_last_line(why)}"
    ),
    Note.UNWRITABLE: lambda folder: f"{folder} cannot be written",
    Note.HASH_SEED: lambda seed: (
        "it depends on the order of a set: the command runs with "
        f"PYTHONHASHSEED={seed}; set that for a standalone file too"
    ),
    Note.SAME_DRAWS: lambda generators: (
        f"it draws from {listed(generators)} with no seed, so the command restores the state that "
        "the failing run had"
    ),
    Clue.TIME_ZONE: lambda name, other: f"it needs the time zone {name}: it passes with TZ={other}",
    Clue.LOCALE: lambda name, other: f"it needs the locale {name}: it passes with LC_ALL={other}",
    Note.LEAVES_CHANGED: lambda test, names: (
        f"{shortened(test, 60)} leaves {listed(names)} changed"
    ),
    Note.POLLUTERS_WROTE: lambda paths: f"the guard saw those tests change {listed(paths)}",
    Note.OTHERS_UNTRIED: lambda others, blamed: (
        f"there was no time to try {_others(others)} without {_them(blamed)}"
    ),
    Note.OTHER_POLLUTER: lambda others: (
        f"it also fails after {_others(others)}: there is another polluter"
    ),
    Note.NO_OTHER_POLLUTER: lambda others, blamed: (
        f"without {_them(blamed)}, it passes after {_others(others)}"
    ),
    Caution.NO_REFERENCE: lambda name, why: (
        f"--minimize-against={name} was not used: {_last_line(why)}"
    ),
    Caution.NO_TIME_FOR_A_REFERENCE: lambda why: (
        f"no edit is named, since {why}; raise --minimize-budget"
    ),
    Caution.NO_TIME_FOR_THE_CHANGE: lambda since: (
        f"it passes on {since}, but the time ran out before the edit was found; raise "
        "--minimize-budget"
    ),
    Caution.FAULT_IN_THE_SEARCH: lambda error: (
        f"the search for the edit ended with {_last_line(error)} (-v shows the traceback)"
    ),
    Caution.UPGRADED: _upgraded,
    Caution.ONE_RUNNER: lambda why: f"--minimize-jobs: went on with one runner, since {why}",
    Caution.DROPPED_FILE: lambda name, why: f"dropped the saved reproduction {name}: {why}",
    Caution.STAYED_ON_WORKER: lambda why: f"its files stayed on the worker: {why}",
    Detail.ISOLATION: lambda mode: f"reruns used --minimize-isolation={mode}",
    Detail.FORK_FAILED: lambda why: f"a forked runner did not do, since {why}",
    Detail.NO_REGRESSION_TEST: lambda why: f"no regression test: {why}",
    Detail.NO_SCRIPT: lambda package, why: f"no script for {package}: {why}",
    Detail.NO_CHANGE: lambda since, why: f"no change since {since} was found: {_last_line(why)}",
    Detail.NO_REFERENCE: lambda why: f"no reference: {_last_line(why)}",
    Detail.TEXT: lambda text: text,
    Clue.NEAR_NUMBER: lambda changes: " and ".join(
        f"{name} = {code}" if name[0].isalpha() or name[0] == "_" else f"{code} in place of {name}"
        for name, code in changes
    ),
    Clue.MOMENT: _needs_a_moment,
    Clue.UNNEEDED_VARIABLES: lambda names: f"tried without the environment's {listed(names, 6)}",
    Phrase.STOPPED_BY: lambda signal: f"{signal} stopped the search",
    Phrase.BUDGET_SPENT: _budget_spent,
    Phrase.OTHER_FAILURE: lambda failure: f"failed in another way ({failure})",
    Phrase.FAILS: lambda failure: f"fails ({failure})",
    Phrase.ENDED: lambda ending, detail: _ENDINGS[ending] + (f" ({detail})" if detail else ""),
    Phrase.RAISED: lambda exception: f"fails in another way ({exception})",
    Phrase.LETS_THROUGH: lambda: (
        "any harmless input is also let through, unless valid= says which to refuse"
    ),
    Phrase.FITS_ONLY_THIS: lambda line, holders: (
        f"line {line} checks for {_expected(holders)}, which fits only this input, so a smaller "
        "one would fail without the bug"
    ),
    Phrase.NO_TWIN: lambda: (
        "no test like it was found to pass, so a smaller one might fail without the bug"
    ),
    Phrase.KEPT_AS_ASKED: lambda: "kept as asked",
    Phrase.KEPT_FOR_SAFETY: lambda: "kept for safety",
    Phrase.LEAKS: lambda: "this leaks",
    Phrase.AND_ITS_USES: lambda: "and what uses it",
    Phrase.EXPECTED_VALUE: lambda reference: (
        f"expected value as on {reference}" if reference else "expected value inferred"
    ),
    Phrase.COMPUTED: lambda code: f"from {shortened(code, 40)}",
    Phrase.IS_LIMIT: lambda: "a timeout or tolerance is never shrunk",
    Phrase.IS_CONSTANT: lambda value: f"is {value}",
    Phrase.IS_OPAQUE: lambda kind: f"a {kind} cannot be taken apart; {_TEACH}",
    Phrase.IS_SHARED: lambda: "other code holds the same object; hand the test a copy",
    Phrase.HOLDS_A_SECRET: lambda: "it holds a secret, so no copy of it is saved",
    Phrase.CANNOT_REDIRECT: lambda: (
        "no copy can take its place where it is read; pass its path as a parameter or a fixture"
    ),
    Phrase.IS_PROTECTIVE: lambda: f"a step that is kept for safety reads it; {_LIFT}",
    Phrase.COULD_MISLEAD: lambda: (
        "a smaller one could mislead, without a version on which the test passes"
    ),
    Phrase.DIFFERS_THERE: lambda: f"a rebuilt copy does not pass on the reference; {_TEACH}",
    Phrase.CANNOT_TAKE_APART: lambda error: f"taking it apart raised {error}; {_TEACH}",
    Phrase.CANNOT_REBUILD: lambda error: f"rebuilding it raised {error}; {_TEACH}",
    Phrase.CHANGED_BY_CONSTRUCTOR: lambda: (
        f"its constructor changes the data that it is given; {_TEACH}"
    ),
    Phrase.CHANGED_BY_REBUILDING: lambda: f"a rebuilt copy does not fail in the same way; {_TEACH}",
    Phrase.UNCHANGED: lambda: "unchanged",
    Phrase.EMPTIED: lambda: "does not matter",
    Phrase.WAS: lambda number: f"was {shortened(number, 30)}" if number else "was far larger",
    Phrase.SHRANK: lambda before, after, unit: f"{before:,} -> {counted(after, unit)}",
    Phrase.NOT_NEEDED: lambda: "not needed",
    Phrase.LEFT_WHOLE: lambda why: f"left whole ({why})",
    Phrase.OWN_RESULT: lambda: "its own result",
    Phrase.WITHOUT: lambda part: f"without {part}",
    Phrase.WITHOUT_LINE: lambda line, name: f"without line {line} of {name}",
    Phrase.WITHOUT_STEP: lambda place, code: f"without {place}: {shortened(code, 80)}",
    Phrase.WITH_BLANK: lambda name, blank: f"with {name} = {blank}",
    Phrase.STILL_FAILS: lambda: "fails in the same way",
    Phrase.PASSES: lambda: "passes",
    Phrase.FAILS_ON_REFERENCE: lambda: "also fails on the reference",
    Phrase.NOT_SHOWN: lambda: "does not show this failure",
    Phrase.FAILS_THERE: lambda how, unmet: (
        f"there, the unchanged test {how}; "
        + (
            f"name a release of {listed(unmet)} too"
            if unmet
            else "name a version on which it passes"
        )
    ),
    Phrase.FAILS_THERE_AGAIN: lambda how: (
        f"it passed there once, but as a rerun it {how}; --minimize-keep leaves an input alone"
    ),
    Phrase.PASSES_IN_A_COPY: lambda: (
        "set up in the same way, today's code passes too, so the cause is not in the code: it may "
        "be a path, a database or what the run has left behind"
    ),
    Phrase.DIFFERS_IN_A_COPY: lambda how: f"in a copy of today's checkout, the test {how}",
    Phrase.NONE_PASSED: lambda tried: (
        f"the test does not pass on {listed(tried, 10)} either"
        if tried
        else "no earlier commit differs in anything that the test uses"
    ),
    Phrase.NO_MIX_PASSED: lambda: "the test still fails with each part of it undone that was tried",
    Phrase.NO_TIME_FOR: lambda name: f"the time ran out on {name or 'a copy of the checkout'}",
    Phrase.DID_NOT_END: lambda name, seconds: f"it had not ended on {name} after {seconds:.0f} s",
    Phrase.NAME_A_REFERENCE: lambda: "if you know one, name it with --minimize-against",
    Phrase.MIXES_DISAGREED: lambda: "reruns disagreed on which edits matter",
    Phrase.NOT_THE_PACKAGES: lambda python: (
        "with those packages in this Python, the test does not pass"
        + (f"; that one is Python {python}" if python else "")
    ),
    Phrase.FILE_TOO_LARGE: lambda: "its data is still too large to be written as source",
    Phrase.FILE_UNCHECKED: lambda: "it was not checked in time",
    Phrase.FILE_FAULT: lambda error: f"writing it raised {error}",
    Phrase.FILE_ENDS_OTHERWISE: lambda how: f"on its own it {how}",
    Phrase.FILE_FAILS_THERE: lambda reference: f"it does not pass on {reference}",
    Phrase.FILE_DOES_NOT_RUN: lambda complaint: f"it does not run on its own: {complaint}",
    Phrase.NOT_PUBLISHED: lambda: "it would need a package that was not installed from an index",
    Phrase.CANNOT_BE_WRITTEN: lambda: "the call gets an object that cannot be written as source",
    Phrase.NO_CALL_SHOWS_IT: lambda: "no single call that the project makes shows the fault",
    Phrase.NEEDS_THE_PROJECT: lambda: "without the project, the same calls end in another way",
    Phrase.DIFFERS_WHEN_RECORDED: lambda: "the test ends in another way while it is recorded",
    Phrase.TOO_LONG: lambda characters: f"it would have {characters:,} characters",
    Phrase.WRITING_A_SCRIPT: lambda package, left: (
        f"writing a script for {package}, {left:.0f} s left"
    ),
    Phrase.ONLY_THIS_PROCESS: lambda: "--minimize-isolation=none has only this process",
    Phrase.DEPENDS_ON_LOAD: lambda: "an intermittent failure may depend on the load",
    Phrase.NO_SECOND_RUNNER: lambda: "no second runner would start",
    Phrase.DIFFERS_SIDE_BY_SIDE: lambda misses, runs: (
        f"side by side, the unchanged test went another way in {misses} of {runs}"
    ),
    Phrase.SHARED_TARGET: lambda verb, target: f"every runner would {verb} {target}",
    Phrase.DISAGREED_SIDE_BY_SIDE: lambda: "reruns disagreed while they ran side by side",
    Phrase.NOT_COLLECTED: lambda: "the worker that took over has not collected it",
    Phrase.NO_WORKER_LEFT: lambda: "no other worker could take it over",
    Phrase.UNKNOWN_DEATH: lambda: "it is not known how that died",
    Phrase.LOOKING_BACK: lambda left: f"looking for a commit that passes, {left:.0f} s left",
    Phrase.SHRINKING: lambda size, left: f"down to {counted(size, 'character')}, {left:.0f} s left",
    Phrase.HALVING: lambda suspects, left: (
        f"down to {counted(suspects, 'earlier test')}, {left:.0f} s left"
    ),
    Phrase.UNDOING: lambda count, left: f"down to {counted(count, 'edit')}, {left:.0f} s left",
    Phrase.INSIDE_PACKAGES: lambda names, left: (
        f"passes with the old {listed(names)}; looking for the lines, {left:.0f} s left"
    ),
    Phrase.CHECKING: lambda left: "checking the reproduction",
}
