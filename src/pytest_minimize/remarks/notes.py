"""The remarks that go with a result, whatever its status."""

from __future__ import annotations

from enum import Enum, member

from .remark import RemarkKind
from .text import LIFT, SETTLE, counted, edited_meanwhile, ended, last_line, listed, shortened


def _mishaps(ending: Enum, count: int, example: str) -> str:
    fate = ended(ending).replace("was", "were") if count > 1 else ended(ending)
    note, example = f"{counted(count, 'candidate')} {fate}", shortened(example, 200)
    if ending.name == "BLOCKED":
        return f"{note} (one was about to {example}); {LIFT}"
    return f"{note} ({example})" if example else note


def _needs_a_moment(moment: str, other: str | None) -> str:
    if other is None:
        return (
            f"it reads the date, which was {moment[:16]}; pip install time-machine to have other "
            "days tried, and the command run at that moment"
        )
    return f"it depends on the clock: it fails at {moment[:16]}, and passes at {other[:16]}"


def _set_to(name: str, code: str) -> str:
    is_a_name = name[0].isalpha() or name[0] == "_"
    return f"{name} = {code}" if is_a_name else f"{code} in place of {name}"


def _others(count: int) -> str:
    return f"the other earlier tests ({count:,})" if count > 1 else "the other earlier test"


def _them(count: int) -> str:
    return "it" if count == 1 else "them"


class Doubt(RemarkKind):
    """A caveat: why a reproduction might mislead."""

    INFERRED = (
        "the expected value on line {line} is inferred from the original difference; " + SETTLE
    )
    NEEDS_EARLIER_TESTS = (
        "on its own, its check sees other values than it did in this run, so it may need earlier "
        "tests in order to pass"
    )
    READS_CHANGED_FILES = (
        "the guard saw it read {paths}, which changed during this run: an earlier test "
        "may have left what breaks it"
    )
    UNWATCHED_INPUT = (
        "the guard cannot see what {programs} did with the test's data, so short texts "
        "could go, but not change"
    )
    CODE_CHANGED = member(lambda files: f"{edited_meanwhile(files)}, so this may be out of date")
    STATISTICAL = (
        "the unchanged test fails in about {rate:.0%} of its runs, so this result is "
        "statistical, and the command may need several tries"
    )
    STATISTICAL_ORDER = (
        "it fails only in some runs, so this result is statistical, and the command may need "
        "several tries"
    )
    UNCONFIRMED = "the search was stopped before this result could be confirmed"
    UNCONFIRMED_ORDER = "the search was stopped before this order was confirmed"
    UNCHECKED_COMMAND = member(
        lambda was_interrupted: (
            "the command was not checked in a fresh process: "
            + ("it was interrupted" if was_interrupted else "the budget ran out first")
        )
    )
    FAILED_ON_REFERENCE = "it passed on {name}, but not in the final check"


class Note(RemarkKind):
    """What happened on the way."""

    VALUES_WHOLE = "its values stay whole: {why}"
    STEPS_KEPT = member(
        lambda count, line: f"kept {counted(count, 'step')} that line {line} may rely on"
    )
    TRY_A_REFERENCE = SETTLE
    DISAGREED = member(
        lambda count, candidates: (
            f"reruns disagreed on {count} of {counted(candidates, 'candidate')}; "
            "no such rerun shrank anything"
        )
    )
    ISOLATED = "state may leak from one rerun to the next, so each was set up afresh"
    MISHAPS = member(_mishaps)
    UNWATCHED = "the guard cannot see what {programs} did, nor undo it"
    NO_FILE = "no standalone file: {why}"
    NOT_PUT_BACK = "the command changes a copy of {paths}, but the standalone file does not"
    FILE_USES_ORIGINALS = member(
        lambda names: (
            f"the standalone file uses the whole of {listed([name[2:] for name in names])}, "
            "which the code finds by itself"
        )
    )
    UNWRITABLE = "{folder} cannot be written"
    HASH_SEED = (
        "it depends on the order of a set: the command runs with "
        "PYTHONHASHSEED={seed}; set that for a standalone file too"
    )
    SAME_DRAWS = (
        "it draws from {generators} with no seed, so the command restores the state that "
        "the failing run had"
    )
    LEAVES_CHANGED = member(
        lambda test, names: f"{shortened(test, 60)} leaves {listed(names)} changed"
    )
    POLLUTERS_WROTE = "the guard saw those tests change {paths}"
    OTHERS_UNTRIED = member(
        lambda others, blamed: f"there was no time to try {_others(others)} without {_them(blamed)}"
    )
    OTHER_POLLUTER = member(
        lambda others: f"it also fails after {_others(others)}: there is another polluter"
    )
    NO_OTHER_POLLUTER = member(
        lambda others, blamed: f"without {_them(blamed)}, it passes after {_others(others)}"
    )
    SHALLOW = (
        "this clone is shallow: after git fetch --unshallow, a commit on which the test passes may "
        "be found"
    )
    PARTIAL_CLONE = (
        "this clone lacks older files: after git fetch --refetch --no-filter, a commit on which "
        "the test passes may be found"
    )
    NO_CHANGE = member(
        lambda since, why: f"the change since {since} was not reduced: {last_line(why)}"
    )


class Caution(RemarkKind):
    """A warning: something that the user would expect has not been done."""

    NO_REFERENCE = member(
        lambda name, why: f"--minimize-against={name} was not used: {last_line(why)}"
    )
    UNUSABLE_REFERENCE = member(
        lambda why: f"smaller tests could not be tried on the version that passes: {last_line(why)}"
    )
    NO_TIME_FOR_A_REFERENCE = "no edit is named, since {why}; raise --minimize-budget"
    NO_TIME_FOR_THE_CHANGE = (
        "it passes on {since}, but the time ran out before the edit was found; raise "
        "--minimize-budget"
    )
    FAULT_IN_THE_SEARCH = member(
        lambda error: (
            f"the search for the edit ended with {last_line(error)} (-v shows the traceback)"
        )
    )
    UPGRADED = "no commit passes, but it runs {moves}; to try that, add {option}"
    ONE_RUNNER = "--minimize-jobs: went on with one runner, since {why}"
    DROPPED_FILE = "dropped the saved reproduction {name}: {why}"
    STAYED_ON_WORKER = "its files stayed on the worker: {why}"


class Detail(RemarkKind):
    """A remark that only -v prints."""

    ISOLATION = "reruns used --minimize-isolation={mode}"
    FORK_FAILED = "a forked runner did not do, since {why}"
    NO_REGRESSION_TEST = "no regression test: {why}"
    NO_SCRIPT = "no script for {package}: {why}"
    NO_CHANGE = member(lambda since, why: f"no change since {since} was found: {last_line(why)}")
    NO_REFERENCE = member(lambda why: f"no reference: {last_line(why)}")
    TEXT = "{text}"


class Clue(RemarkKind):
    """A part of the explanation. Each stands for reruns."""

    ESSENTIAL = ""  # the report gives its facts fields of their own
    NEAR_NUMBER = member(lambda changes: " and ".join(_set_to(*each) for each in changes))
    PASSES_AFTER = ""  # the report gives its facts fields of their own
    TIME_ZONE = "it needs the time zone {name}: it passes with TZ={other}"
    LOCALE = "it needs the locale {name}: it passes with LC_ALL={other}"
    MOMENT = member(_needs_a_moment)
    STORED_DATE = "{name} holds the date of this run, so the test may pass on another day"
    VARIABLE = ""  # the report gives its facts fields of their own
    UNNEEDED_VARIABLES = member(lambda names: f"tried without the environment's {listed(names, 6)}")


SURROUNDINGS = (Clue.TIME_ZONE, Clue.LOCALE, Clue.MOMENT, Clue.STORED_DATE)
