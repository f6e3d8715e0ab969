"""All that can be said about a failure, as data. `report.wording` puts it into words."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from enum import auto
from typing import Any


class Status(enum.StrEnum):
    """From the most useful to the least."""

    MINIMAL = "minimal"
    PARTIAL = "partial"
    UNCONDITIONAL = "unconditional"
    DECLINED = "declined"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    SKIPPED = "skipped"
    ERROR = "error"
    DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Remark:
    kind: RemarkKind
    facts: Mapping[str, Any]


class RemarkKind(enum.Enum):
    """Calling a member with its facts makes a remark. Its class says where a report puts it."""

    def __call__(self, **facts: object) -> Remark:
        return Remark(self, facts)


class Reason(RemarkKind):
    """Why a failure has its status."""

    OPTED_OUT = auto()
    NOTHING_RAISED = auto()
    NOT_A_FUNCTION = auto()
    OTHER_MESSAGE = auto()
    UPDATES_SNAPSHOTS = auto()
    GENERATED = auto()
    NO_EXAMPLE_FAILED = auto()
    RUN_INTERRUPTED = auto()
    SIGNAL_FIRST = auto()
    TOTAL_SPENT = auto()
    SAME_PLACE = auto()
    SAME_CHANGE = auto()
    SAME_FAILURE = auto()
    SAME_POLLUTERS = auto()
    LOST = auto()
    FAULT = auto()
    CANNOT_START = auto()
    CANNOT_SAVE = auto()
    REACHES_SERVERS = auto()
    CODE_CHANGED = auto()
    NOTHING_YET = auto()
    MAY_SHRINK = auto()
    INVALID_ORIGINAL = auto()
    NEEDS_A_COPY = auto()
    NOTHING_TO_REDUCE = auto()
    PASSED_ALONE = auto()
    HUNG_ALONE = auto()
    OTHERWISE_ALONE = auto()
    DISAGREED = auto()
    LEFT_OUT = auto()
    WITHHELD = auto()
    ALL_STOPPED = auto()
    LINE_FAILS = auto()
    NO_SMALLER = auto()
    FAILS_WHEN_EMPTY = auto()
    NOT_IN_A_NEW_PYTEST = auto()
    PASSED_IN_A_NEW_PYTEST = auto()
    NO_ORDER = auto()
    ORDER_TOO_LONG = auto()
    ORDERS_DISAGREED = auto()
    NO_ORDER_PASSED = auto()


class Doubt(RemarkKind):
    """A caveat: why a reproduction might mislead."""

    INFERRED = auto()
    NEEDS_EARLIER_TESTS = auto()
    READS_CHANGED_FILES = auto()
    UNWATCHED_INPUT = auto()
    CODE_CHANGED = auto()
    STATISTICAL = auto()
    STATISTICAL_ORDER = auto()
    UNCONFIRMED = auto()
    UNCONFIRMED_ORDER = auto()
    UNCHECKED_COMMAND = auto()
    FAILED_ON_REFERENCE = auto()


class Note(RemarkKind):
    """What happened on the way."""

    VALUES_WHOLE = auto()
    STEPS_KEPT = auto()
    TRY_A_REFERENCE = auto()
    DISAGREED = auto()
    ISOLATED = auto()
    MISHAPS = auto()
    UNWATCHED = auto()
    NO_FILE = auto()
    NOT_PUT_BACK = auto()
    FILE_USES_ORIGINALS = auto()
    UNWRITABLE = auto()
    HASH_SEED = auto()
    SAME_DRAWS = auto()
    LEAVES_CHANGED = auto()
    POLLUTERS_WROTE = auto()
    OTHERS_UNTRIED = auto()
    OTHER_POLLUTER = auto()
    NO_OTHER_POLLUTER = auto()
    SHALLOW = auto()
    PARTIAL_CLONE = auto()
    NO_CHANGE = auto()


class Caution(RemarkKind):
    """A warning: something that the user would expect has not been done."""

    NO_REFERENCE = auto()
    NO_TIME_FOR_A_REFERENCE = auto()
    NO_TIME_FOR_THE_CHANGE = auto()
    FAULT_IN_THE_SEARCH = auto()
    UPGRADED = auto()
    ONE_RUNNER = auto()
    DROPPED_FILE = auto()
    STAYED_ON_WORKER = auto()


class Detail(RemarkKind):
    """Only for -v."""

    ISOLATION = auto()
    FORK_FAILED = auto()
    NO_REGRESSION_TEST = auto()
    NO_SCRIPT = auto()
    NO_CHANGE = auto()
    NO_REFERENCE = auto()
    TEXT = auto()


class Clue(RemarkKind):
    """A part of the explanation. Each stands for reruns."""

    ESSENTIAL = auto()
    NEAR_NUMBER = auto()
    PASSES_AFTER = auto()
    TIME_ZONE = auto()
    LOCALE = auto()
    MOMENT = auto()
    VARIABLE = auto()
    UNNEEDED_VARIABLES = auto()


class Phrase(RemarkKind):
    """A part of another remark, of a listing or of the progress line."""

    STOPPED_BY = auto()
    BUDGET_SPENT = auto()
    OTHER_FAILURE = auto()
    FAILS = auto()
    ENDED = auto()
    RAISED = auto()
    LETS_THROUGH = auto()
    FITS_ONLY_THIS = auto()
    NO_TWIN = auto()
    KEPT_AS_ASKED = auto()
    KEPT_FOR_SAFETY = auto()
    LEAKS = auto()
    AND_ITS_USES = auto()
    EXPECTED_VALUE = auto()
    COMPUTED = auto()
    IS_LIMIT = auto()
    IS_CONSTANT = auto()
    IS_OPAQUE = auto()
    IS_SHARED = auto()
    HOLDS_A_SECRET = auto()
    CANNOT_REDIRECT = auto()
    IS_PROTECTIVE = auto()
    COULD_MISLEAD = auto()
    DIFFERS_THERE = auto()
    CANNOT_TAKE_APART = auto()
    CANNOT_REBUILD = auto()
    CHANGED_BY_CONSTRUCTOR = auto()
    CHANGED_BY_REBUILDING = auto()
    UNCHANGED = auto()
    EMPTIED = auto()
    WAS = auto()
    SHRANK = auto()
    NOT_NEEDED = auto()
    LEFT_WHOLE = auto()
    OWN_RESULT = auto()
    WITHOUT = auto()
    WITHOUT_LINE = auto()
    WITHOUT_STEP = auto()
    WITH_BLANK = auto()
    STILL_FAILS = auto()
    PASSES = auto()
    FAILS_ON_REFERENCE = auto()
    NOT_SHOWN = auto()
    FAILS_THERE = auto()
    FAILS_THERE_AGAIN = auto()
    PASSES_IN_A_COPY = auto()
    DIFFERS_IN_A_COPY = auto()
    NONE_PASSED = auto()
    NO_MIX_PASSED = auto()
    NO_TIME_FOR = auto()
    DID_NOT_END = auto()
    NAME_A_REFERENCE = auto()
    MIXES_DISAGREED = auto()
    NOT_THE_PACKAGES = auto()
    FILE_TOO_LARGE = auto()
    FILE_UNCHECKED = auto()
    FILE_FAULT = auto()
    FILE_ENDS_OTHERWISE = auto()
    FILE_FAILS_THERE = auto()
    FILE_DOES_NOT_RUN = auto()
    NOT_PUBLISHED = auto()
    CANNOT_BE_WRITTEN = auto()
    NO_CALL_SHOWS_IT = auto()
    NEEDS_THE_PROJECT = auto()
    DIFFERS_WHEN_RECORDED = auto()
    TOO_LONG = auto()
    WRITING_A_SCRIPT = auto()
    ONLY_THIS_PROCESS = auto()
    DEPENDS_ON_LOAD = auto()
    NO_SECOND_RUNNER = auto()
    DIFFERS_SIDE_BY_SIDE = auto()
    SHARED_TARGET = auto()
    DISAGREED_SIDE_BY_SIDE = auto()
    NOT_COLLECTED = auto()
    NO_WORKER_LEFT = auto()
    UNKNOWN_DEATH = auto()
    LOOKING_BACK = auto()
    SHRINKING = auto()
    HALVING = auto()
    UNDOING = auto()
    INSIDE_PACKAGES = auto()
    CHECKING = auto()


def shortened(text: str, longest: int) -> str:
    """Cuts between two words, unless that would lose half of what fits."""
    if len(text) <= longest:
        return text
    words = text[: longest - 2].rpartition(" ")[0]
    return (words if len(words) > longest // 2 else text[: longest - 3]) + "..."
