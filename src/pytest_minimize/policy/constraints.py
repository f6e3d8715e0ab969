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
    from .twin import Twin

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

    def operands(self, candidate: Candidate, comparison: Site) -> Seen: ...

    def differs_only_in_its_message(self, candidate: Candidate) -> bool:
        """Returns whether it would reproduce, but for the user's match=."""

    def chances(self, candidate: Candidate) -> set[str]:
        """Returns who reads a clock in it, or draws from a generator that it has not seeded."""

    def lines_run(self, candidate: Candidate) -> Mapping[Line, int]:
        """Returns how often it runs each line of test code."""

    def lines_under_test(self, candidate: Candidate) -> Collection[Line]:
        """Returns the lines of the project's own code that it runs."""

    def recorded(self, candidate: Candidate) -> Mapping[tuple[Site, int], Tree]:
        """Returns the values of the expressions that its steps record."""

    def files_read(self, candidate: Candidate) -> Collection[str]:
        """Returns the files among its inputs that it read when it last reproduced."""

    def derive_expected(self, rule: ExpectedRule) -> None:
        """Applies the rule, from now on, to every candidate whose comparison is PROBING."""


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
        """Returns the condition that the failing assertion compares what it compares now."""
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
    """How far the values may move."""

    ANY = enum.auto()
    DATA = enum.auto()  # collections and long texts shrink, while names and numbers stay
    REAL = enum.auto()  # parts go, and no value is made up
    STEADY = enum.auto()  # the same, for as long as the operands stay as they are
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
    may_lose_elements: Permission = always


@dataclass(frozen=True)
class Constraints:
    admits: Condition = always  # asked of each candidate that reproduces

    freedom: Freedom = Freedom.ANY
    withheld: Remark | None = None  # why there is no freedom, or none unless there is a twin
    only_data: bool = False  # the test's own inputs move, or else its long literals
    literals_frozen: bool = False
    twin: Twin | None = None
    has_sought_a_twin: bool = False
    is_idle: bool = False  # the test fails alike with all its values emptied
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
    trigger: tuple[Site, ...] = ()  # the steps that set the failure off

    def guiding(self, work: Callable[[], object]) -> bool:
        """Does the work, with the twin if there is one. Returns False if that has undone it."""
        if self.twin:
            return self.twin.guiding(work)
        work()
        return True

    def anchoring(self, sites: Iterable[Site]) -> Constraints:
        return replace(self, kept=replace(self.kept, anchors=self.kept.anchors.union(sites)))


class SearchEnd(NamedTuple):
    """What a search has come to."""

    smallest: Candidate
    values_moved: bool
    has_new_expectation: bool


class Policy(Protocol):
    """The functions of a policy's module, in the order of their calls."""

    def for_values(self, target: Target) -> Constraints: ...

    def for_steps(self, target: Target, constraints: Constraints) -> Constraints:
        """Is called once the inputs have shrunk, so that its reruns are quick."""

    def finish(self, target: Target, constraints: Constraints) -> Constraints:
        """Is called once no pass has an edit left."""

    def to_show(self, target: Target, smallest: Candidate) -> list[Candidate]:
        """Returns larger candidates that are safer to show, the safest first."""

    def doubts(self, target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]: ...
