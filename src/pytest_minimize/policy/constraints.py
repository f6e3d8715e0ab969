"""What a policy is given, and what it answers."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from ..inputs.candidate import Candidate
from ..observe.operands import Seen
from ..remarks import Remark
from ..search.gate import Focus
from ..search.view import View
from ..steps.code import Line, TestCode
from ..steps.dropping import Editor
from ..steps.movable import Kept, Movable
from ..steps.plan import Plan, Site, Step
from ..steps.syntax import Comparison
from ..values.tree import Node, Tree
from .discrepancy import Discrepancy
from .failure import Failing, Manner

if TYPE_CHECKING:
    from .values import Values

Condition: TypeAlias = Callable[[Candidate], bool]
Permission: TypeAlias = Callable[[Step], bool]
# The expected value for an actual one, given what the reference has in its place, if there is one.
ExpectedRule: TypeAlias = Callable[[Node, Node | None], Node | None]


def always(_: object) -> bool:
    return True


def never(_: object) -> bool:
    return False


class Reruns(Protocol):
    """What reruns have shown, beyond their verdicts."""

    @property
    def last_passing(self) -> Candidate | None: ...

    @property
    def passed_with_data(self) -> bool:
        """A candidate passed whose inputs were not all empty."""

    @property
    def failed_in_other_words(self) -> bool:
        """A candidate raised the same exception in the same place, with another message."""

    @property
    def failed_in_other_places(self) -> bool:
        """A candidate raised the same exception somewhere else."""

    @property
    def failed_otherwise(self) -> bool:
        """A candidate raised another exception, or the same one somewhere else."""

    def operands(self, candidate: Candidate, comparison: Site) -> Seen: ...

    def message(self, candidate: Candidate) -> str:
        """With which it reproduced."""

    def chances(self, candidate: Candidate) -> set[str]:
        """Who reads a clock in it, or draws from a generator that it has not seeded."""

    def lines_run(self, candidate: Candidate) -> Mapping[Line, int]:
        """Of test code, with how often."""

    def recorded(self, candidate: Candidate) -> Mapping[tuple[Site, int], Tree]:
        """The values of the expressions that its steps record."""

    def files_read(self, candidate: Candidate) -> Collection[str]:
        """Those of its inputs, as it last reproduced."""

    def derive_expected(self, rule: ExpectedRule) -> None:
        """From now on, for every candidate whose comparison is PROBING."""


@dataclass(frozen=True)
class Target:
    """One test that is being shrunk, and the ways to ask about it."""

    gate: Focus[Candidate]
    reruns: Reruns
    movable: Movable
    only: Collection[str]
    failing: Failing = field(default_factory=Failing)
    has_rule: bool = False  # the user's valid= says which inputs are meant

    @property
    def code(self) -> TestCode:
        return self.movable.code

    def editor(self, kept: Kept, is_safe: Callable[[Plan], bool] = always) -> Editor:
        def put(plan: Plan) -> Candidate | None:
            return self.gate.best.with_plan(plan) if is_safe(plan) else None

        return Editor(View(self.gate, self.gate.best.plan, put), self.movable.keeping(kept))

    def same_operands(self) -> Condition:
        """The failing assertion compares what it compares now."""
        site, operands = self.failing.site, self.reruns.operands
        if site is None or self.failing.manner is not Manner.ASSERTED:
            return always
        start = self.gate.best
        sides = functools.cache(lambda: operands(start, site).sides)
        return lambda candidate: not any(sides()) or operands(candidate, site).sides == sides()


class ExpectationKind(enum.Enum):
    PROPERTY = enum.auto()  # both sides follow an input
    GENERAL = enum.auto()  # a condition or constant that other inputs meet too
    FIXED = enum.auto()  # written for this input


@dataclass
class Expectation:
    kind: ExpectationKind
    comparison: Comparison | None = None
    seen: Seen = field(default_factory=Seen)
    side: int = 1  # the expected one
    is_side_known: bool = False
    holders: set[str] = field(default_factory=set)  # the inputs that make the expected side
    shared: set[str] = field(default_factory=set)  # the inputs that reach both sides
    is_condition: bool = True  # as opposed to expecting some value or content
    holds_for_a_part: bool = False  # the test passed on part of its input

    @property
    def operands(self) -> tuple[Tree, Tree] | None:
        """The actual and the expected value of an equality, if they are plain trees."""
        actual, expected = self.seen.sides[1 - self.side], self.seen.sides[self.side]
        if not (self.comparison and self.comparison.is_equality and actual and expected):
            return None
        if len(actual.children) + len(expected.children) > 2:
            return None
        return actual.children[0], expected.children[0]


class Freedom(enum.Enum):
    """Of the values."""

    ANY = enum.auto()
    DATA = enum.auto()  # collections and long texts shrink, while names and numbers stay
    STEADY = enum.auto()  # for as long as the operands stay the same
    INFERRED = enum.auto()  # whole elements go, and the expected value is rebuilt
    NONE = enum.auto()


@dataclass(frozen=True)
class Round:
    """The passes run under these permissions until nothing moves."""

    with_values: bool = True
    only_drops: bool = False  # the steps that stay are as they were written
    may_go: Permission = always
    may_lose_turns: Permission = always
    may_flatten: Permission = always
    may_trim: Permission = always
    may_lose_arguments: Permission = always


@dataclass(frozen=True)
class Constraints:
    admits: Condition = always  # asked of each candidate that reproduces

    freedom: Freedom = Freedom.ANY
    withheld: Remark | None = None  # why there is no freedom
    only_data: bool = False  # the test's own inputs move, or else its long literals
    literals_frozen: bool = False
    keeps_words: bool = False
    # Asked of the values before and after they shrink. If it says no, no text is cut.
    is_valid: Callable[[Node, Values], bool] | None = None
    # Given the values before they shrink. What it returns is asked of each smaller candidate.
    admits_values: Callable[[Values], Condition] = lambda values: always
    expectation: Expectation | None = None
    discrepancy: Discrepancy | None = None  # if the expected value is rebuilt for each candidate

    kept: Kept = field(default_factory=Kept)
    rounds: tuple[Round, ...] = ()
    is_safe: Callable[[Plan], bool] = always  # a plan that is not, never runs
    releasable: frozenset[Site] = frozenset()  # protective steps that may go last
    is_steady: bool = False  # an edit of the steps has to leave the operands the same
    keeps_arguments: bool = False  # so has the loss of a keyword argument
    needs_nothing: bool = False  # it fails with no other step and with empty values
    held: frozenset[Site] = frozenset()  # these could go, but for the anchors
    doubtful: frozenset[Site] = frozenset()  # if one of these goes, the result gets a doubt
    trigger: tuple[Site, ...] = ()  # the steps that set the failure off

    def anchoring(self, sites: Iterable[Site]) -> Constraints:
        return replace(self, kept=replace(self.kept, anchors=self.kept.anchors.union(sites)))


class SearchEnd(NamedTuple):
    """What a search has come to."""

    smallest: Candidate
    values_moved: bool
    has_new_expectation: bool
    is_controlled: bool  # some candidate did not reproduce


class Policy(Protocol):
    """In the order of their calls."""

    def for_values(self, target: Target) -> Constraints: ...

    def for_steps(self, target: Target, constraints: Constraints) -> Constraints:
        """Once the inputs have shrunk, so that its reruns are quick."""

    def finish(self, target: Target, constraints: Constraints) -> Constraints:
        """Once no pass has an edit left."""

    def to_show(self, target: Target, smallest: Candidate) -> list[Candidate]:
        """Larger candidates that are safer to show, the safest first."""

    def doubts(self, target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]: ...
