"""Saving a reproduction, and running its command in a fresh process before anyone is shown it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..remarks import Doubt, Note, Reason, Remark, Status
from ..reproduction.file import Reproduction
from ..reproduction.store import Saved, replay_path
from ..runner.new_pytests import Command
from ..runner.process import CannotStart
from ..runner.protocol import Address
from ..runner.runner import SETBACKS
from ..runner.scenario import Observation
from ..runner.spawn import Go
from ..runner.task import FailedTest, Task
from ..search.oracle import Stopped, Verdict
from .finding import Unreduced, how_it_ended
from .oracle import RerunOracle

HASH_SEEDS = range(1, 9)
_SHARE_OF_A_HANG = 1 / 4  # of the time left


class Verified(NamedTuple):
    saved: Saved
    command: str
    remarks: tuple[Remark, ...]
    hash_seed: int | None


def saved_path(test: FailedTest) -> Path:
    return replay_path(test.settings.directory, Address.of(test.item), test.item.config.rootpath)


def expect_command(task: Task) -> None:
    """Starts the command's pytest, so that it loads while the search runs."""
    arguments = _replay_arguments(task, saved_path(task.test), optional=False)
    task.launchers.standby.start(Command(task.invocation, arguments))


def save_and_verify(
    task: Task, oracle: RerunOracle, reproduction: Reproduction, tries: int, *, has_a_change: bool
) -> Verified | Unreduced:
    """Saves the reproduction and runs its command. If that does not reproduce, the file goes."""
    test, invocation = task.test, task.invocation
    saved = Saved(test.settings.directory, Address.of(test.item), test.item.config.rootpath)
    remarks = [Note.UNWRITABLE(folder=test.settings.directory)] if saved.moved else []
    arguments: list[str] = []
    seed = reproduction.hash_seed

    def run(seed: int | None) -> Observation:
        # A slow test could pass for one that hangs, so its own timeout counts if there is time.
        timeout = test.timeout and test.timeout._replace(
            seconds=max(test.timeout.seconds, _SHARE_OF_A_HANG * task.deadline.left)
        )
        command = Command(invocation.with_hash_seed(seed), arguments)
        return task.launchers.run_command(command, Go(timeout=timeout), task.deadline)

    def reproduces(seen: Observation) -> bool:
        candidate = reproduction.turns[-1].candidate
        matcher = oracle.matcher.having_seen(seen, candidate)  # any new word comes from its process
        return matcher.verdict(seen, candidate) is Verdict.REPRODUCES

    def fault_of(version: Reproduction) -> Observation | None:
        """Tries it with the arguments that it must have, then with those that it might need."""
        saved.write(version, task.run.secrets)
        for optional in (False, True) if invocation.has_optional_arguments else (False,):
            arguments[:] = _replay_arguments(task, saved.path, optional=optional)
            for _ in range(tries):
                if reproduces(seen := run(seed)):
                    return None
        return seen

    try:
        try:
            fault = fault_of(version := reproduction.by_name())
        except CannotStart:
            if not any("[" in turn.address.names[-1] for turn in reproduction.turns):
                raise
            fault = fault_of(version := reproduction)  # its ids are new in every run
        is_open = seed is None and tries == 1 and not reproduction.is_order
        if is_open and (oracle.orders_a_set or (fault and fault.passed)):
            found = _find_hash_seed(
                task,
                lambda each: reproduces(run(each)),
                has_missed=bool(fault),
                any_will_do=has_a_change,
            )
            if found:
                (seed, notes), fault = found, None
                saved.write(replace(version, hash_seed=seed), task.run.secrets)
                remarks += notes
    except Stopped:
        fault = None
        remarks.append(Doubt.UNCHECKED_COMMAND(was_interrupted=bool(task.run.interruption.cause)))
    except BaseException:
        saved.undo()
        raise
    if fault:
        saved.undo()
        how = how_it_ended(fault, invocation.folder)
        return Unreduced(Status.INCONCLUSIVE, Reason.NOT_IN_A_NEW_PYTEST(how=how))
    return Verified(saved, invocation.to_type(arguments), tuple(remarks), seed)


def _find_hash_seed(
    task: Task, reproduces: Callable[[int], bool], *, has_missed: bool, any_will_do: bool
) -> tuple[int, list[Remark]] | None:
    """Returns a seed with which the command fails, and a note if another one hides the failure.

    `has_missed` says that the command has just passed. Each seed costs a new pytest, which is
    not worth a note once the edit is known.
    """
    deadline, shows, misses = task.deadline, list[int](), list[int]()
    end = deadline.elapsed + deadline.left / 2  # the rest is for the files
    with contextlib.suppress(*SETBACKS):
        for seed in HASH_SEEDS:
            (shows if reproduces(seed) else misses).append(seed)
            is_settled = shows and (misses or has_missed or any_will_do)
            if is_settled or (deadline.elapsed > end and len(misses) != 1):
                break
        # A flaky test would also fail with one seed and pass with another, but not each time.
        if shows and (misses or has_missed):
            is_steady = all(reproduces(shows[0]) for _ in range(task.settings.repeats))
            return (shows[0], [Note.HASH_SEED(seed=shows[0])]) if is_steady else None
    return (shows[0], []) if shows and not has_missed else None


def _replay_arguments(task: Task, path: Path, *, optional: bool) -> list[str]:
    arguments = task.invocation.arguments(task.test.item.path, optional=optional)
    if task.run.settings.unguarded:
        arguments.append("--minimize-unguarded")
    named = task.invocation.config.getoption("minimize_disposable") or ()
    arguments += (f"--minimize-disposable={name}" for name in named)
    return [*arguments, f"--minimize-replay={task.invocation.relative(path)}"]
