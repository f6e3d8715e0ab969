"""Running what we offer in a fresh process, before anyone is shown it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ... import system
from ...guard.rules import Footprint
from ...report.result import Result, Status
from ...reproduction.file import Reproduction
from ...reproduction.store import Saved, replay_path
from ...runner.address import Address
from ...runner.invocation import Invocation
from ...runner.process import TICK, CannotStart
from ...runner.protocol import Ending, Outcome
from ...search.oracle import Stopped, Verdict
from ..baseline import Unreduced
from ..bench import Bench
from ..failed import FailedTest, headline
from ..oracle.pace import Pace

Judge = Callable[[Outcome], Verdict]


def expect_command(test: FailedTest, bench: Bench) -> None:
    address = Address.of(test.item)
    path = replay_path(test.settings.directory, address, test.item.config.rootpath)
    bench.standby.start(bench.invocation, _replay_arguments(bench, address, path, False))


def _replay_arguments(bench: Bench, address: Address, path: Path, optional: bool) -> list[str]:
    arguments = bench.invocation.arguments(address.path, optional=optional)
    arguments += ["--minimize-unguarded"] * bench.settings.unguarded
    return [*arguments, f"--minimize-replay={bench.invocation.relative(path)}"]


class NotInANewPytest(Unreduced):
    """What failed in a runner does not fail in that way in a fresh process."""


@dataclass(frozen=True)
class Verifier:
    bench: Bench
    result: Result
    pace: Pace

    def save_and_verify(
        self, test: FailedTest, reproduction: Reproduction, judge: Judge, tries: int
    ) -> Saved:
        """Sets the result's command. A file that does not reproduce is taken away again."""
        saved = Saved(test.settings.directory, reproduction.address, test.item.config.rootpath)
        try:
            try:
                self._find_command(saved, reproduction.by_name(), judge, tries)
            except CannotStart:
                if not any("[" in turn.address.names[-1] for turn in reproduction.turns):
                    raise
                self._find_command(
                    saved, reproduction, judge, tries
                )  # its ids are new in every run
        except Stopped:
            why = "it was interrupted" if self.bench.interruption else "the budget ran out first"
            self.result.caveats.append(f"the command was not checked in a fresh process: {why}")
        except BaseException:
            saved.undo()
            raise
        self.result.replay = None if saved.moved else saved.path.name
        if saved.moved:
            self.result.notes.append(f"{test.settings.directory} cannot be written")
        return saved

    def _find_command(
        self, saved: Saved, reproduction: Reproduction, judge: Judge, tries: int
    ) -> None:
        """Try it with the arguments that it must have, then with those that it might need."""
        invocation = self.bench.invocation
        saved.write(reproduction)
        for optional in (False, True)[: 1 + invocation.has_optional_arguments]:
            arguments = _replay_arguments(self.bench, reproduction.address, saved.path, optional)
            self.result.command = invocation.to_type(arguments)
            for _ in range(tries):
                if judge(outcome := self.run(invocation, arguments)) is Verdict.REPRODUCES:
                    return
        raise NotInANewPytest(
            Status.INCONCLUSIVE,
            f"in a new pytest the reproduction {self.describe(outcome)}: the failure may "
            "depend on state in this process, or on chance",
        )

    def run(
        self, invocation: Invocation, arguments: Sequence[str], allowed: Footprint | None = None
    ) -> Outcome:
        """Raises CannotStart if pytest does not get as far as the test."""
        bench, began = self.bench, time.monotonic()
        end = self.pace.end_of_checks()

        def pulse() -> None:
            if bench.interruption or self.pace.elapsed > end:
                raise Stopped
            bench.show_progress(self.result.nodeid, "checking the reproduction")

        pulse()
        child = bench.standby.take(invocation, arguments)
        channel = child.connect(pulse, allowed)
        bench.startup_seconds = time.monotonic() - began
        self.result.reruns += 1
        outcome, is_gone = None, False
        try:
            while not channel.is_ready(TICK):
                pulse()
            outcome = channel.receive()
        except (EOFError, OSError):
            is_gone = True
        finally:
            channel.close()
            code = child.end(patient=outcome is not None or is_gone)
        return outcome or Outcome(Ending.CRASHED, system.describe_exit(code))

    def describe(self, outcome: Outcome) -> str:
        """An outcome that was not the one that we wanted."""
        if not outcome.failures:
            return outcome.ending.value
        return (
            f"failed in another way ({headline(outcome.failures[0], self.bench.invocation.folder)})"
        )
